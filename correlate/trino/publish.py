"""Publishes the index's tables as Iceberg tables beside the facts, each when it is first needed.

A published table never changes, so a question sees one state however many queries it takes. Facts
are not copied: their tables name the store's own data files.
"""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from trail.catalog import INDEX_NAMESPACE, open_catalog
from trail.errors import QuestionError
from trail.folder import StoreFolder
from trail.machines import last_purge
from trail.settings import Settings
from trail.sweeping import PUBLISHED, UNUSED

if TYPE_CHECKING:
    from trail.store import Store
    from trail.tables import Table

_FILE_ROWS = 1_000_000


def iceberg_type(duckdb_type: str) -> str:
    """Iceberg has nothing unsigned."""
    wide = re.sub(r"\b(UBIGINT|HUGEINT)\b", "DECIMAL(20,0)", duckdb_type)
    return wide.replace('"NULL"', "INTEGER")


class Publisher:
    def __init__(
        self, db: duckdb.DuckDBPyConnection, file: Path, settings: Settings, purge: str
    ) -> None:
        """`purge` is the last one before the index was opened."""
        self._db, self.index, self._settings = db, str(file), settings
        self._wanted: dict[str, Callable[[Store, str], Table]] = {}
        self._purge = purge
        catalog = open_catalog(StoreFolder(settings.store), settings.storage)
        with catalog.transaction() as transaction:
            # What a sweep has noted goes at the next one, so it is not used again.
            self._sweep = transaction.remembered_at(UNUSED)
            self._published = set(transaction.pointers(INDEX_NAMESPACE))

    def facts(self, table: str) -> str:
        """The name that a fact table will have, as the index saw it."""
        name = self._name(f"facts_{table}", self.index)
        self._wanted[name] = partial(self._name_files, table)
        return name

    def copy(self, label: str, rows: duckdb.DuckDBPyRelation, version: str) -> str:
        """The name that a copy of these rows will have. They are the same for one `version`."""
        name = self._name(label, version)
        self._wanted[name] = partial(self._copy, rows)
        return name

    def publish(self) -> None:
        if self._wanted.keys() <= self._published:
            return
        from trail.store import Store

        store = Store(self._settings.store, self._settings.storage)
        with store.lock():
            with store.catalog.transaction() as catalog:
                if last_purge(catalog) != self._purge:  # These rows may name the subject.
                    raise QuestionError("an erasure changed the store meanwhile; ask again")
                self._published = set(catalog.pointers(INDEX_NAMESPACE))
            for name in self._wanted.keys() - self._published:
                table = self._wanted[name](store, f"{PUBLISHED}/{name}")
                with store.catalog.transaction() as catalog:
                    catalog.point(name, None, table.pointer, INDEX_NAMESPACE)
                self._published.add(name)

    def _name(self, label: str, version: str) -> str:
        digest = hashlib.sha256(repr((version, self._sweep, self._purge)).encode())
        return f"{label}_{digest.hexdigest()[:16]}"

    def _copy(self, rows: duckdb.DuckDBPyRelation, store: "Store", folder: str) -> "Table":
        import pyarrow as pa

        from trail.tables import Table

        stored = (
            duckdb.SQLExpression(f"#{n}::{iceberg_type(str(kind))}").alias(name)
            for n, (name, kind) in enumerate(zip(rows.columns, rows.types, strict=True), 1)
        )
        batches = rows.select(*stored).to_arrow_reader(_FILE_ROWS)
        table = Table.new(store.storage, folder, batches.schema)
        return table.changed([table.write(pa.Table.from_batches([each])) for each in batches])

    def _name_files(self, name: str, store: "Store", folder: str) -> "Table":
        import pyarrow.parquet as pq

        from trail.store import FACT_TABLES
        from trail.tables import Table, data_file

        facts = store.current(next(table for table in FACT_TABLES if table.name == name))
        known = {facts.name(file): file for file in facts.files}
        files = []
        for (path,) in self._db.execute("select path from fact_files").fetchall():
            file = Path(path).relative_to(store.folder.path).as_posix()
            if file.startswith(f"{facts.folder}/"):
                # One that was compacted meanwhile is still there, though its bounds are not.
                sizes = pq.read_metadata(path).num_rows, Path(path).stat().st_size
                files.append(known.get(file) or data_file(store.storage.location(file), *sizes))
        return Table.new(store.storage, folder, facts.metadata.schema().as_arrow()).changed(files)
