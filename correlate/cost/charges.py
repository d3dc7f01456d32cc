"""The charges: worked out when a question first needs them, and kept apart from the index."""

from datetime import UTC, datetime
from pathlib import Path

import duckdb

from correlate.index import Index
from correlate.supplements import supplement
from trail.folder import StoreFolder

_FOLDER = Path(__file__).parent


def script(name: str) -> str:
    return (_FOLDER / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def attach_charges(index: Index) -> None:
    """Make `spend.charges` and `spend.labels` readable through the index's connection."""
    cost, today = index.settings.cost, datetime.now(UTC).date()

    def work_out(db: duckdb.DuckDBPyConnection) -> None:
        from correlate.cost.allocation import allocate

        allocate(db, cost, today)

    # A bill accrues day by day.
    inputs = (cost.model_dump(exclude={"budgets", "products"}), today if cost.bills else None)
    supplement(index.db, StoreFolder(index.settings.store), "spend", work_out, inputs)
