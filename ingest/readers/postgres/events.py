"""Keeps the entries that bear on statements, and says what each one means."""

import polars as pl

from ingest.batch import Rejection
from ingest.readers.log_lines import rejections
from ingest.readers.postgres.pgaudit import AUDIT_MESSAGE, audit_fields

Kind = pl.Enum(
    [
        "connect",
        "start",  # From log_statement, before the statement runs.
        "done",  # From log_min_duration_statement: the text and its duration, afterwards.
        "audit",
        "duration",  # Alone, when the text was logged before.
        "error",
        "disconnect",
    ]
)

_MESSAGE = pl.col("message")
_DURATION = r"duration: [0-9.]+ ms +"
_LOGGED = rf"^(?:{_DURATION})?(?:statement|execute [^\n]*?):(?: |$)"
_NAME = r'("[^"]+"|\w+)'
_PREPARE = r"\s*((?i:prepare)\s[^;]*);?\s*$"
_TEXTS = ("text", "parameters", "prepared_as")
_DENIED = (
    r"^(?:permission denied|must be (?:owner|superuser|member|able|a )|must have "
    r"|new row violates row-level security|query would be affected by row-level security)"
)
# Raised while a prepared statement is parsed or bound, which log_statement does not log.
_BEFORE_EXECUTION = (
    pl.col("command_tag").is_in(["PARSE", "BIND"])
    | pl.col("context").str.contains(r"portal (?:.* )?parameter \$")
    | _MESSAGE.str.contains(
        r"^(?:bind message|current transaction is aborted|cached plan must not"
        r"|(?:relation|column) .* does not exist)"
    )
    & pl.col("context").is_null()
)
# Anyone can write what looks like a statement with RAISE LOG, but its context gives it away.
_RAISED = pl.col("context").str.contains(r"^[^\n]* at RAISE").fill_null(False)
_SHARED = ("order", "time", "pid", "session", "user", "database", "application", "fidelity")
_OWN: dict[str, pl.DataType | type[pl.DataType]] = {
    "kind": Kind,
    "text": pl.String,
    "parameters": pl.String,
    "micros": pl.Int64,
    "extended": pl.Boolean,  # Run through the extended protocol, as most drivers do.
    "fetch": pl.Boolean,
    "prepared_as": pl.String,
    "audit_id": pl.Int64,
    "substatement": pl.Int64,
    "object": pl.String,
    "error": pl.String,
    "denied": pl.Boolean,
    "nested": pl.Boolean,  # The error arose inside a function.
    "before_execution": pl.Boolean,
}


def to_events(entries: pl.DataFrame) -> pl.DataFrame:
    """`entries` need an `order`, which rises through the log."""
    failure = pl.col("severity").is_in(["ERROR", "FATAL", "PANIC"])
    notes = entries.filter(~failure & ~_RAISED)
    parts = [
        _statements(notes.filter(_MESSAGE.str.contains(_LOGGED))),
        _of_kind(notes.filter(_MESSAGE.str.contains(r"^duration: [\d.]+ ms\s*$")), "duration"),
        _audits(notes.filter(_MESSAGE.str.starts_with("AUDIT: "))),
        _errors(entries.filter(failure & pl.col("statement").is_not_null())),
        _connections(notes.filter(_MESSAGE.str.starts_with("connection authorized: "))),
        _of_kind(notes.filter(_MESSAGE.str.starts_with("disconnection: ")), "disconnect"),
        _of_kind(entries.filter(pl.col("severity") == "FATAL"), "disconnect"),
    ]
    events = pl.concat(map(_conform, parts)).with_columns(map(_tidy, _TEXTS))
    # By this, two events are known to be about one statement. pgAudit omits EXECUTE's arguments.
    executed = pl.col("text").str.extract(rf"^(?i:execute)\s+{_NAME}[^;]*;?$")
    return events.with_columns(subject=pl.coalesce("execute " + executed, "text"))


def garbled(entries: pl.DataFrame) -> list[Rejection]:
    """Entries that begin as a statement's do, but from which `to_events` gets nothing."""
    meant = _MESSAGE.str.contains(r"^(?:duration:\s\S+\sms\s+)?(?:statement:|execute\s)")
    audits = entries.filter(_MESSAGE.str.starts_with("AUDIT:"))
    unread = pl.concat(
        [
            entries.filter(~_MESSAGE.str.contains(_LOGGED)).filter(meant),
            audits.filter(~_MESSAGE.str.contains(AUDIT_MESSAGE)),
        ]
    )
    unread = unread.filter(~_RAISED).select("line", text="message")
    return rejections(unread, "the message is cut off, or is not as the server writes it")


def _conform(part: pl.DataFrame) -> pl.DataFrame:
    def column(name: str) -> pl.Expr:
        absent = False if _OWN[name] == pl.Boolean else None
        value = pl.col(name) if name in part.columns else pl.lit(absent)
        return value.cast(_OWN[name]).alias(name)

    return part.select(*_SHARED, *map(column, _OWN))


def _tidy(name: str) -> pl.Expr:
    """The same text in every form: a text log cannot tell a client's CRLF from an editor's."""
    return pl.col(name).str.replace_all("\r\n", "\n", literal=True).str.strip_chars()


def _of_kind(entries: pl.DataFrame, kind: str) -> pl.DataFrame:
    return entries.with_columns(kind=pl.lit(kind))


def _statements(entries: pl.DataFrame) -> pl.DataFrame:
    timed = _MESSAGE.str.starts_with("duration: ")
    milliseconds = _MESSAGE.str.splitn(" ", 3).struct[1].cast(pl.Float64, strict=False)
    detail = pl.col("detail")
    return entries.with_columns(
        kind=pl.when(timed).then(pl.lit("done")).otherwise(pl.lit("start")),
        micros=pl.when(timed).then((milliseconds * 1000).round()),
        text=_MESSAGE.str.replace(_LOGGED, ""),
        extended=_MESSAGE.str.contains(rf"^(?:{_DURATION})?execute "),
        fetch=_MESSAGE.str.contains(rf"^(?:{_DURATION})?execute fetch from "),
        parameters=pl.when(detail.str.contains("^[Pp]arameters: ")).then(detail.str.slice(12)),
        # The detail is all that was sent with the PREPARE. Other statements in it did not run now.
        prepared_as=detail.str.extract(f"^prepare: {_PREPARE}"),
    )


def _audits(entries: pl.DataFrame) -> pl.DataFrame:
    """pgAudit logs an EXECUTE under the text of its PREPARE."""
    audits = _of_kind(audit_fields(entries).drop_nulls("audit_id"), "audit")
    executing = pl.when(~pl.col("command").str.starts_with("PREPARE"))
    prepared_as = executing.then(pl.col("text").str.extract(f"^{_PREPARE}"))
    name = prepared_as.str.extract(rf"^\w+\s+{_NAME}")
    return audits.with_columns(prepared_as=prepared_as, text=pl.coalesce("execute " + name, "text"))


def _errors(entries: pl.DataFrame) -> pl.DataFrame:
    return _of_kind(entries, "error").with_columns(
        text="statement",
        error=_MESSAGE.str.replace(r" at character \d+$", ""),  # Only the text log adds this.
        denied=pl.coalesce(pl.col("sqlstate") == "42501", _MESSAGE.str.contains(_DENIED)),
        nested=pl.col("context").is_not_null(),
        before_execution=_BEFORE_EXECUTION.fill_null(False),
    )


def _connections(entries: pl.DataFrame) -> pl.DataFrame:
    end = r"(?: application_name=| SSL enabled| GSS |$)"
    return _of_kind(entries, "connect").with_columns(
        user=pl.coalesce("user", _MESSAGE.str.extract(r"user=(.*?) ?database=")),
        database=pl.coalesce("database", _MESSAGE.str.extract(rf"database=(.*?){end}")),
    )
