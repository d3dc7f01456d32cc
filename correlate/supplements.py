"""Tables that only some questions need, derived from the index when one first does.

Each is a DuckDB file that is named after all that it depends on.
"""

import hashlib
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import duckdb

from trail.errors import StoreError
from trail.folder import StoreFolder

Work = Callable[[duckdb.DuckDBPyConnection], object]
SESSION_SETTINGS = "set TimeZone = 'UTC'; set enable_progress_bar = false"
CANNOT_KEEP = (OSError, StoreError, duckdb.OperationalError, duckdb.FatalException)
"""A full or read-only disk must not stop a question: it then works in memory."""


def attach(db: duckdb.DuckDBPyConnection, file: Path, name: str) -> bool:
    try:
        db.execute(f"attach {duckdb.ConstantExpression(str(file))} as {name} (read_only)")
    except duckdb.IOException:
        return False  # Absent, just replaced by a newer one, or damaged.
    return True


def supplement(
    db: duckdb.DuckDBPyConnection, store: StoreFolder, name: str, work: Work, inputs: object = ()
) -> None:
    """Attach the database `name`, which `work` fills from the index and from `inputs`."""
    attached = dict(db.execute("select database_name, path from duckdb_databases()").fetchall())
    if name in attached:
        return
    files = db.execute("select path from fact_files order by all").fetchall()
    digest = hashlib.sha256(repr((attached["trail"], files, inputs)).encode()).hexdigest()
    file = store.index / name / f"{digest[:32]}.duckdb"
    if attach(db, file, name):
        return
    if attached["trail"]:  # An index that is not kept has supplements that are not.
        with suppress(*CANNOT_KEEP), store.lock(name):
            if attach(db, file, name):
                return
            file.parent.mkdir(parents=True, exist_ok=True)
            for stale in file.parent.iterdir():
                stale.unlink()
            draft = file.with_name("draft.duckdb")
            try:
                work_out(db, str(draft), name, work)
                db.execute(f"checkpoint {name}")
            finally:
                db.execute(f"detach database if exists {name}")
            attach(db, draft.replace(file), name)
            return
    work_out(db, ":memory:", name, work)


def work_out(db: duckdb.DuckDBPyConnection, database: str, name: str, work: Work) -> None:
    db.execute(f"attach {duckdb.ConstantExpression(database)} as {name}")
    with closing(db.cursor()) as own:  # Its temporary tables go with it.
        own.execute(f"use trail; {SESSION_SETTINGS}")
        work(own)
