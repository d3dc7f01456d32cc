"""Decides which events tell of the same statement.

Events come sorted by process, then in log order. No decision looks further back than the
process's latest group, so that group is all that has to wait for the next batch.
"""

import polars as pl

from ingest.readers.postgres.entries import Fidelity

_SUBJECT = pl.col("subject")


def is_kind(*kinds: str) -> pl.Expr:
    return pl.any_horizontal(pl.col("kind") == kind for kind in kinds)


def group_events(events: pl.DataFrame) -> pl.DataFrame:
    """Add `group`, a rising number, and `opens` on each group's first event."""
    events = _identified(events).filter(~_says_nothing_new())
    follows = _continues() | (is_kind("duration") & _same_connection())
    events = events.with_columns(follows=follows, closed=_before(is_kind("duration")))
    heads = events.filter(~pl.col("follows"))
    kinds = set(heads["kind"].unique())
    joins = pl.col("fetch") & _repeats() & ~_before(is_kind("error"))
    if "error" in kinds:
        joins |= _is_its_error()
    if "audit" in kinds and kinds & {"start", "done"}:
        joins |= _audits_logged_script() | _is_its_twin()
    opening = heads.select(~(joins & _same_connection()).fill_null(False)).to_series()
    opens = (~events["follows"]).scatter((~events["follows"]).arg_true(), opening)
    return events.drop("follows", "closed", "connection").with_columns(
        opens=opens, group=opens.cum_sum()
    )


def _before(value: pl.Expr) -> pl.Expr:
    return value.shift(1)


def _same_connection() -> pl.Expr:
    return pl.col("connection").eq_missing(_before(pl.col("connection")))


def _identified(events: pl.DataFrame) -> pl.DataFrame:
    """Number the connections, and give their events the names that they were authorised with."""
    other_process = pl.col("pid").ne_missing(_before(pl.col("pid")))
    begins = other_process | is_kind("connect") | _before(is_kind("disconnect"))
    begins |= pl.col("pid") == 0  # Without process ids, neighbours may be anyone.
    source = pl.when(begins | pl.col("user").is_not_null()).then(pl.int_range(pl.len()))
    unnamed = pl.col("user").is_null()
    events = events.with_columns(
        pl.when(unnamed)
        .then(pl.col(name).gather(source.forward_fill()))
        .otherwise(name)
        .alias(name)
        for name in ("user", "database")
    )
    changed = (pl.col(n).ne_missing(_before(pl.col(n))) for n in ("session", "user", "database"))
    return events.with_columns(connection=pl.any_horizontal(other_process, *changed).cum_sum())


def _says_nothing_new() -> pl.Expr:
    """A duration that follows no open statement is that of a parse or a bind."""
    awaited = _before(is_kind("start", "audit")) & _same_connection()
    return is_kind("duration") & ~awaited.fill_null(False)


def _continues() -> pl.Expr:
    """More objects of an audited statement, or what a function does for a running one."""
    same_id = pl.col("audit_id") == _before(pl.col("audit_id"))
    inside = (pl.col("substatement") > 1) & _before(is_kind("start"))
    return ((same_id | inside) & _same_connection()).fill_null(False)


def _repeats() -> pl.Expr:
    return _SUBJECT.eq(_before(_SUBJECT))


def _only(where: pl.Expr, text: pl.Expr) -> pl.Expr:
    """Polars runs a pattern over masked rows too, so they are given nothing to search."""
    return pl.when(where).then(text).otherwise(pl.lit(""))


def _holds(script: pl.Expr, statement: pl.Expr, where: pl.Expr) -> pl.Expr:
    def delimited(text: pl.Expr) -> pl.Expr:
        whole = _only(where & script.ne_missing(statement), pl.format(";{};", _only(where, text)))
        return whole.str.replace_all(r"[\s;]*;[\s;]*", ";")

    known = where & script.is_not_null() & statement.is_not_null()
    return known & delimited(script).str.contains(delimited(statement), literal=True)


def _is_its_error() -> pl.Expr:
    """The error ends the statement just logged, and is not that of a second attempt at it."""
    own = _only(is_kind("error"), _SUBJECT)
    cut_short = (pl.col("fidelity") == Fidelity.MAYBE_CUT) & _before(_SUBJECT).str.starts_with(own)
    # Privileges are checked before pgAudit logs, and for a prepared query before the server does.
    refused = pl.col("denied") & ~pl.col("nested")
    refused_query = refused & own.str.contains(r"(?i)^\(*\s*(?:select|table)\b")
    retried = _before(pl.col("extended")) & (pl.col("before_execution") | refused_query)
    logged = _before(is_kind("start")) & (_repeats() | cut_short) & ~retried
    audited = _holds(own, _before(_SUBJECT), is_kind("error") & _before(is_kind("audit")))
    audited &= ~refused & ~pl.col("before_execution")
    return is_kind("error") & ~pl.col("closed") & (logged | audited)


def _audits_logged_script() -> pl.Expr:
    """Every audit of the statements in a query that log_statement has just logged whole."""
    unaudited = ~is_kind("audit") | ~_same_connection()
    script = pl.when(unaudited).then(pl.int_range(pl.len())).forward_fill()
    simple = (is_kind("start") & ~pl.col("extended")).gather(script)
    inside = _holds(
        _SUBJECT.gather(script), _SUBJECT, simple & is_kind("audit") & ~pl.col("closed")
    )
    strays = (is_kind("audit") & ~inside.fill_null(False)).cum_sum()
    return is_kind("audit") & simple & (strays == strays.gather(script))


def _is_its_twin() -> pl.Expr:
    """The second of an audit and a server line for one execution, which come in either order."""
    executes = is_kind("start") & pl.col("extended")
    twins = (is_kind("audit") & _before(executes)) | (executes & _before(is_kind("audit")))
    link = (twins & _repeats() & _same_connection()).fill_null(False)
    row = pl.int_range(pl.len())
    second_of_pair = (row - pl.when(~link).then(row).forward_fill()) % 2 == 1
    timed = _holds(_SUBJECT, _before(_SUBJECT), is_kind("done") & _before(is_kind("audit")))
    return second_of_pair | timed
