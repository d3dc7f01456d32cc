"""Decodes the server's text log, where a message is a prefixed line and those that annotate it."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from ingest.batch import ReadOptions
from ingest.readers.log_lines import TEXT, UNFINISHED, join_lines, rejections, whole_records
from ingest.readers.postgres.entries import Decoded, Fidelity, as_entries
from ingest.readers.postgres.prefix import pattern, recognise, split_prefixes

_PRIMARY = ["LOG", "ERROR", "FATAL", "PANIC", "WARNING", "NOTICE", "INFO", "DEBUG"]
_ANNOTATIONS = ["DETAIL", "HINT", "QUERY", "CONTEXT", "LOCATION", "STATEMENT", "BACKTRACE"]
SEVERITY = f"(?:{'|'.join(_PRIMARY + _ANNOTATIONS)}): "
_PRIMARY_LABEL = f"(?:{'|'.join(_PRIMARY)}): "
UNKNOWN_PREFIX = "the line prefix is not recognised: give the server's with --log-line-prefix"

# The server puts a tab after each line break in a message, so SQL cannot pass for a log line.
CONTINUES = TEXT.str.starts_with("\t") | TEXT.str.starts_with("    ")
UNINDENTED = re.compile(r"\n(?:(?!\t)|(?<![^\n]\n))")
"""The line feeds that end a blank line or have no tab after them. The others need no joining."""
_MEANT_AS_A_MESSAGE = rf"{SEVERITY}|^\d{{4}}-\d\d-\d\d|statement: |AUDIT: "


def prefix_patterns(head: pl.DataFrame, options: ReadOptions) -> list[str]:
    if options.log_line_prefix is not None:
        return [pattern(options.log_line_prefix)]
    return recognise(prefixes(head))


def prefixes(lines: pl.DataFrame) -> pl.Series:
    """What stands before the severity, on the lines that have one."""
    first_lines = lines.filter(~CONTINUES & TEXT.str.contains(SEVERITY))
    return first_lines.select(TEXT.str.extract(f"^(.*?){SEVERITY}")).to_series()


def decode_stderr(
    frames: Iterable[pl.DataFrame], patterns: list[str], options: ReadOptions
) -> Iterator[Decoded]:
    filled = (lines.filter(TEXT != "") for lines in frames)
    for lines, last in whole_records(filled, _starts_message):
        yield _decode(lines, patterns, Fidelity.MAYBE_CUT if last else Fidelity.TEXT, options)


def _starts_message(lines: pl.DataFrame) -> pl.Series:
    label = TEXT.str.find(SEVERITY)
    return lines.select(~CONTINUES & (TEXT.str.find(_PRIMARY_LABEL) == label)).to_series()


def _decode(
    lines: pl.DataFrame, patterns: list[str], fidelity: Fidelity, options: ReadOptions
) -> Decoded:
    """Decode lines that hold whole messages."""
    untabbed = TEXT.str.replace_all("\n\t", "\n", literal=True).str.strip_prefix("\t")
    records = join_lines(lines, ~CONTINUES, untabbed)
    rejected = rejections(records.filter(~pl.col("ended")), UNFINISHED)
    records = _split(records.filter("ended"), patterns)
    unread = records.filter(pl.col("stamp").is_null())
    rejected += rejections(unread.filter(TEXT.str.contains(_MEANT_AS_A_MESSAGE)), UNKNOWN_PREFIX)
    return as_entries(_annotate(records.drop_nulls("stamp")), fidelity, rejected, options)


def _split(records: pl.DataFrame, patterns: list[str]) -> pl.DataFrame:
    at = records["text"].str.find(SEVERITY)
    severity, message = records["text"].str.slice(at).str.splitn(": ", 2).struct.unnest()
    records = records.with_columns(
        *split_prefixes(records["text"].str.head(at), patterns),
        severity=severity,
        message=message.str.strip_prefix(" "),
    )
    message = records["message"]
    # With log_error_verbosity = verbose, a message begins with its SQLSTATE.
    verbose = message.str.contains("^[0-9A-Z][0-9][0-9A-Z]{3}: ") & severity.is_in(_PRIMARY)
    if not verbose.any():
        return records
    return records.with_columns(
        sqlstate=pl.when(verbose).then(message.str.head(5)).otherwise("sqlstate"),
        message=pl.when(verbose).then(message.str.slice(7)).otherwise(message),
    )


def _annotate(records: pl.DataFrame) -> pl.DataFrame:
    """Move DETAIL, CONTEXT and STATEMENT lines into the message that they follow."""
    primary = records["severity"].is_in(_PRIMARY)
    owners = primary.cum_sum().cast(pl.Int64) - 1
    messages = records.filter(primary)
    notes = records.with_columns(owner=owners).filter(~primary & (owners >= 0))
    for field in ("detail", "context", "statement"):
        first = notes.filter(severity=field.upper()).filter(pl.col("owner").is_first_distinct())
        own = first.filter(first["pid"].eq_missing(messages["pid"].gather(first["owner"])))
        places = pl.repeat(None, messages.height, dtype=pl.Int64, eager=True)
        places.scatter(own["owner"], pl.int_range(own.height, eager=True))
        messages = messages.with_columns(own["message"].gather(places).alias(field))
    return messages
