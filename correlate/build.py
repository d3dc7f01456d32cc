"""Brings the index up to date with the facts. The same facts give the same answers, in any order.

It goes back to a checkpoint before the earliest record that has changed, and derives again from
there. A new index has no checkpoint, and so starts from the beginning.
"""

import gc
from collections.abc import Mapping

import duckdb

from correlate import checkpoints
from correlate.builds import families
from correlate.changes import earliest_change, expose_facts
from correlate.derivation import Derivation, Told
from correlate.linking import link
from correlate.runs import load_runs
from correlate.scripts import script
from trail.names import Dataset
from trail.settings import Settings
from trail.store import Store

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000

Schemas = Mapping[Dataset, tuple[str, ...]]


def build_index(
    db: duckdb.DuckDBPyConnection, settings: Settings, schemas: Schemas | None = None
) -> None:
    """`db` is empty, or an earlier index. `schemas` are of tables that no fact describes."""
    # Millions of small objects that all stay alive: collecting among them is a third of the time.
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *thresholds[1:])
    try:
        _build(db, settings, schemas or {})
    finally:
        gc.set_threshold(*thresholds)


def _build(db: duckdb.DuckDBPyConnection, settings: Settings, schemas: Schemas) -> None:
    is_new = not db.execute("show tables").fetchall()
    if is_new:
        db.execute(script("tables"))
    expose_facts(db, Store(settings.store, settings.storage))
    if is_new:
        db.execute(script("statement_facts"))
    runs, descriptions = load_runs(db)
    told = Told(runs, descriptions, families(runs), schemas)
    since: int | None = earliest_change(db, [*runs, *descriptions], told.families)
    while since is not None:
        since = Derivation(db, settings, told, checkpoints.latest_by(db, since)).run()
    link(db)
    for name in ("coverage", "labels", *(["views"] if is_new else [])):
        db.execute(script(name))
