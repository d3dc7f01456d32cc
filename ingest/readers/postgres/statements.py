"""Sums up each group of events as one statement, with a row of its own for each substatement."""

import polars as pl

from ingest.readers.log_sequence import first_line
from ingest.readers.postgres.entries import Fidelity
from ingest.readers.postgres.grouping import is_kind
from ingest.readers.postgres.pgaudit import reports

_TEXT = pl.col("text")
_TIME = pl.col("time")


def to_statements(events: pl.DataFrame) -> pl.DataFrame:
    """Rows in the order of their events, with times as logged and no ids yet."""
    inner = _is_substatement() if (events["kind"] == "audit").any() else pl.repeat(False, pl.len())
    events = events.with_columns(inner=inner).with_columns(
        unit=pl.when("inner").then("substatement").otherwise(0)
    )
    rows = events.filter(pl.col("opens")).drop("object")
    if events["inner"].any():
        nested = events.filter("inner").unique(["group", "unit"], keep="first").drop("object")
        rows = pl.concat([rows, nested]).sort("group", "order", maintain_order=True)
    later = events.filter(~pl.col("opens") & ~pl.col("inner"))
    rows = rows.join(_outcomes(later), on="group", how="left", maintain_order="left")
    return _with_reports(rows, events).select(_summary())


def _is_substatement() -> pl.Expr:
    """pgAudit also numbers the phases of CREATE TABLE AS, but those repeat its text."""
    subject = pl.col("subject")
    row = pl.int_range(pl.len())
    outer = pl.when(pl.col("opens") | (pl.col("substatement") == 1) & subject.is_not_null())
    outer_text = subject.gather(outer.then(row).forward_fill())
    own_text = subject.drop_nulls().first().over("group", "audit_id", "substatement")
    return ((pl.col("substatement") > 1) & (own_text != outer_text)).fill_null(False)


def _outcomes(later: pl.DataFrame) -> pl.DataFrame:
    """What the events after its first add to a statement."""
    from_server = is_kind("start", "done", "error")
    cut = is_kind("error") & (pl.col("fidelity") == Fidelity.MAYBE_CUT)
    known = later.select(
        "group",
        later_text=pl.when(from_server & ~cut).then(_TEXT),
        later_parameters="parameters",
        later_prepared_as="prepared_as",
        later_micros="micros",
        later_error="error",
        later_denied=pl.when(is_kind("error")).then("denied"),
        later_start=pl.when(is_kind("start")).then(_TIME),
        later_duration=pl.when(is_kind("duration")).then(_TIME),
        later_end=pl.when(is_kind("done", "error")).then(_TIME),
        later_cut=pl.when(pl.col("fidelity") == Fidelity.MAYBE_CUT).then(True),
    )
    return known.group_by("group").agg(pl.all().last(ignore_nulls=True))


def _with_reports(rows: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    used = events.drop_nulls("object").group_by("group", "unit").agg("object")
    used = used.select("group", "unit", report=reports(used["object"]))
    return rows.join(used, on=["group", "unit"], how="left", maintain_order="left")


def _summary() -> list[pl.Expr]:
    inner = pl.col("inner")

    def known(name: str) -> pl.Expr:
        """The server's own word comes after pgAudit's, and is preferred."""
        later = pl.when(~inner).then(f"later_{name}")
        return (
            pl.when(is_kind("audit"))
            .then(pl.coalesce(later, name))
            .otherwise(pl.coalesce(name, later))
        )

    failed = pl.coalesce("error", "later_error").is_not_null()
    denied = ~inner & (pl.col("denied") | pl.col("later_denied").fill_null(False))
    started = is_kind("start") | pl.col("later_start").is_not_null()
    ended = pl.coalesce(
        "later_end",
        pl.when(is_kind("done", "error")).then(_TIME),
        pl.when(started).then("later_duration"),
    )
    end = pl.when(~inner).then(ended)
    began = pl.when(is_kind("done")).then(_TIME - pl.duration(microseconds="micros"))
    status = (
        pl.when(is_kind("connect", "disconnect"))
        .then(pl.lit("disconnected"))
        .when(denied)
        .then(pl.lit("denied"))
        .when(failed)
        .then(pl.lit("failed"))
        .otherwise(pl.lit("ok"))
    )
    # The PREPARE may be in no log at all, so an EXECUTE carries it along.
    text = pl.coalesce(known("prepared_as") + "\n;\n" + known("text"), known("text"))
    certainty = pl.when(failed).then(2).when(end.is_not_null()).then(1).otherwise(0)
    fidelity = pl.when("later_cut").then(Fidelity.MAYBE_CUT).otherwise("fidelity")
    return [
        pl.col("group", "inner", "kind", "micros", "pid", "session"),
        pl.col("user", "database", "application", "report"),
        _TIME.alias("logged"),
        pl.concat_str("micros", first_line(_TEXT), ignore_nulls=True).alias("mark"),
        pl.coalesce(began, _TIME).alias("start_time"),
        end.alias("end_time"),
        status.alias("status"),
        pl.coalesce("error", "later_error").alias("error"),
        pl.when(_TEXT.is_not_null()).then(text).alias("text"),
        known("parameters").alias("parameters"),
        (2 + len(Fidelity) * certainty + fidelity).alias("revision"),
    ]
