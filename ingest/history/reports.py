"""Builds each distinct report once, from the columns that hold the engine's own account."""

from collections.abc import Callable, Iterable, Sequence

import msgspec
import polars as pl

from ingest.history.statements import FAULT
from ingest.remembered import Remembered
from trail.reports import Report, Touched

MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)
"""What walking a JSON value of an unexpected shape raises."""

_Build = Callable[..., Report]
_Texts = tuple[str | None, ...]
_OUTCOMES = Remembered[tuple[_Build, _Texts], _Texts](
    lambda given: _attempt(*given),
    lambda given, outcome: sum(len(str(each)) for each in (*given[1], *outcome)),
)


def with_reports(rows: pl.DataFrame, columns: Sequence[str], build: _Build) -> pl.DataFrame:
    """Add `report`, from `build` called with these columns, and `FAULT` where that fails."""
    distinct = rows.select(columns).unique()
    outcomes = [_OUTCOMES[build, values] for values in distinct.iter_rows()]
    built = pl.DataFrame(outcomes, schema={"report": pl.String, FAULT: pl.String}, orient="row")
    return rows.join(
        distinct.hstack(built), on=columns, how="left", nulls_equal=True, maintain_order="left"
    )


def encode(report: Report) -> str | None:
    """JSON that is the same in whatever order the engine listed things; None if it lists none."""
    if not (report.reads or report.writes):
        return None
    body = msgspec.json.encode(Report(_ordered(report.reads), _ordered(report.writes)))
    # A number for a name, once stored, would stop every question.
    msgspec.json.decode(body, type=Report)
    return body.decode()


def _ordered(touched: Iterable[Touched]) -> tuple[Touched, ...]:
    return tuple(sorted(set(touched), key=msgspec.json.encode))


def _attempt(build: _Build, values: _Texts) -> _Texts:
    try:
        return encode(build(*values)), None
    except MALFORMED as error:
        return None, f"its list of tables cannot be read: {error}"
