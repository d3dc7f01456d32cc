"""The store: Iceberg tables with one row per fact.

Writers take turns under a lock and settle repeats as they write, so a reader needs no lock and
never sees a fact twice. Each commit also does its share of the upkeep.
"""

import logging
import shutil
import threading
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl
from pyiceberg.manifest import DataFile

from trail import compaction, seals, sweeping
from trail.bucket import Bucket
from trail.catalog import LAST_REDACTION, SharedCatalog, open_catalog
from trail.cost_facts import COST_TABLES
from trail.erased.redactor import without_erased
from trail.errors import StoreError
from trail.facts import REJECTED, REPORTS, SHAPES, STATEMENTS, FactTable
from trail.files import BucketFiles, DamagedFileError, Files, check_on_disk
from trail.folder import NAMESPACE, StoreFolder
from trail.leases import await_readers, lease
from trail.machines import KEY_CHECK, REGISTER, Machine
from trail.run_facts import RUN_TABLES
from trail.settings.storage import StorageSettings
from trail.tables import Table
from trail.versions import changed, fold_versions

FACT_TABLES = (STATEMENTS, *RUN_TABLES, *COST_TABLES, REJECTED, SHAPES, REPORTS)
"""Facts before the shapes and reports that they name: the order in which to read them."""

_DRIFT_MICROSECONDS = 2 * 24 * 3600 * 10**6
_PURGE_PATIENCE_SECONDS = 30
_log = logging.getLogger("audit")


class Store:
    def __init__(self, folder: Path, storage: StorageSettings | None = None) -> None:
        self.folder = StoreFolder(folder.resolve())
        self.catalog = open_catalog(self.folder, storage)
        self.storage = Files(self.folder.path)
        self.copies: Files | None = None
        self._machine: Machine | None = None
        self._turn = threading.RLock()
        self._locked = False
        self._loaded: dict[str, Table] = {}
        self._check_once = lru_cache(10_000)(lambda path: check_on_disk([path]))
        self.folder.create()
        if storage and storage.warehouse and isinstance(self.catalog, SharedCatalog):
            self.copies = self.storage
            self.storage = BucketFiles(self.copies, storage.warehouse, Bucket(storage.properties))
            self._machine = Machine(self.folder, self.catalog)
        if not self.catalog.exists():
            with (
                self.folder.lock("format"),
                self.catalog.exclusive(),
                self.catalog.transaction() as catalog,
            ):
                # With a new catalog, every file that is there would be swept as unused.
                if self.storage.names("tables") and not self.catalog.exists():
                    fault = "is missing, or knows nothing of " + self.storage.place("tables")
                    raise DamagedFileError("the catalog", fault, missing=True)
                catalog.create_tables()
        if self._machine:
            self._machine.join(self.storage.root)
            self._machine.fetch(KEY_CHECK)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other writers, in any process and on any machine. A holder may take it again."""
        with self._turn, ExitStack() as held:
            if not self._locked:
                held.enter_context(self.folder.lock("write"))
                held.enter_context(self.catalog.exclusive())
                if self._machine:
                    self._machine.catch_up()
                    self._machine.fetch(KEY_CHECK, REGISTER)
                self._locked = True
                held.callback(setattr, self, "_locked", False)
            yield

    def merge(self, table: FactTable, rows: pl.DataFrame) -> int:
        return len(self.upsert(table, rows))

    def upsert(self, table: FactTable, rows: pl.DataFrame) -> pl.Series:
        """Store `rows` in one commit, and return the keys of the facts that were new or changed."""
        rows = fold_versions(table, table.conform(rows))
        if rows.is_empty():
            return rows["key"]
        with self.lock():
            rows = without_erased(self.folder.path, table, rows)
            stored = self.current(table)
            added: list[DataFile] = []
            removed: list[DataFile] = []
            altered: list[pl.Series] = []
            for file in stored.overlapping(_ranges(table, rows)):
                known = rows["key"].is_in(self._columns(stored, file, ["key"])["key"].implode())
                if not known.any():
                    continue
                arrived, rows = rows.filter(known), rows.filter(~known)
                before = self._rows(table, stored, file)
                after = changed(table, before.join(arrived, "key", "semi"), arrived)
                if not after.is_empty():
                    unchanged = before.join(after, "key", "anti")
                    added.append(_write(table, stored, pl.concat([unchanged, after])))
                    removed.append(file)
                    altered.append(after["key"])
            if not rows.is_empty():
                added.append(_write(table, stored, rows))
            if added:
                self._keep_up(table, self._commit(table, stored, "ingest", added, removed))
        return pl.concat([rows["key"], *altered])

    def rewrite(self, table: FactTable, change: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        """Redact: pass each file's rows through `change`, and swap those that differ at once."""
        with self.lock():
            if self._machine:
                self._machine.share_register()
            stored = self.current(table)
            added, removed = [], []
            for file in stored.files:
                before = self._rows(table, stored, file)
                after = table.conform(change(before))
                if not after.equals(before):
                    removed.append(file)
                    added += [_write(table, stored, after)] if after.height else []
            if removed:
                if self._machine:
                    self._machine.promise_purge()
                self._commit(table, stored, "redaction", added, removed)

    def purge(self) -> None:
        """Remove replaced rows for good, along with all that was derived from them."""
        with self.lock():
            await_readers(self.folder, _PURGE_PATIENCE_SECONDS)
            with self.folder.lock("index"):
                for sweeper in self._sweepers():
                    sweeper.remove(sweeper.unused())
                if self.folder.index.exists():
                    shutil.rmtree(self.folder.index)
                if self._machine:
                    self._machine.announce_purge()

    def leftovers(self) -> dict[str, int]:
        """What may hold redacted rows beyond this machine's folder."""
        if not self._machine:
            return {}
        with self.lock():
            found = {f"copies on {name}": 1 for name in self._machine.others_behind()}
            return found | ({"unpurged objects": 1} if self._machine.owes_purge() else {})

    def maintain(self) -> None:
        """The upkeep that commits leave for a quiet moment. Writers get turns between its steps."""
        for table in FACT_TABLES:
            while self._merge_neighbours(table):
                pass
        with self.lock():
            for sweeper in self._sweepers():
                sweeper.sweep_if_due()

    def sweep_copies(self) -> None:
        """For a machine that only asks. It needs no lock, since a copy can be fetched again."""
        for sweeper in self._sweepers()[1:]:
            sweeper.sweep_if_due()

    def files(self, table: FactTable, checked: Container[str] = ()) -> list[str]:
        """Checked paths on this machine. Hold the lock or a lease while reading them."""
        stored = self.current(table)
        paths = [self.storage.on_disk(stored.name(file)) for file in stored.files]
        check_on_disk(path for path in paths if str(path) not in checked)
        return list(map(str, paths))

    def read(self, table: FactTable, columns: Sequence[str] | None = None) -> pl.DataFrame:
        empty = pl.DataFrame(schema=table.columns).select(columns or pl.all())
        with lease(self.folder):
            stored = self.current(table)
            parts = (
                self._columns(stored, file, columns) if columns else self._rows(table, stored, file)
                for file in stored.files
            )
            return pl.concat([empty, *parts])

    def current(self, table: FactTable) -> Table:
        with self.catalog.transaction() as catalog:
            pointer = catalog.pointers().get(table.name)
        if pointer:
            return self.load(table.name, pointer)
        schema = pl.DataFrame(schema=table.columns).to_arrow().schema
        return Table.new(self.storage, f"tables/{table.name}", schema)

    def load(self, name: str, pointer: str) -> Table:
        table = self._loaded.get(name)
        if not table or table.pointer != pointer:
            table = self._loaded[name] = Table.load(self.storage, f"tables/{name}", pointer, table)
        return table

    def _commit(
        self,
        table: FactTable,
        old: Table,
        reason: seals.Reason,
        added: Sequence[DataFile],
        removed: Sequence[DataFile],
    ) -> Table:
        new = old.changed(added, removed)
        before, after = map(seals.metadata_name, (old.pointer, new.pointer))
        seal = seals.Seal(seals.now(), table.name, reason, before, after, old.records, new.records)
        with self.catalog.transaction() as catalog:
            catalog.point(table.name, old.pointer, new.pointer, NAMESPACE)
            seals.append(catalog, seal)
            if reason == "redaction":
                catalog.remember(LAST_REDACTION, after or "")
        self._loaded[table.name] = new
        return new

    def _keep_up(self, table: FactTable, stored: Table) -> None:
        """The rows are stored by now, so a failure here is not the ingest's."""
        try:
            for sweeper in self._sweepers():
                sweeper.sweep_if_due()
            if small := compaction.after_commit(_sizes(stored.files)):
                self._compact(table, stored, [stored.files[place] for place in small])
        except (StoreError, OSError) as error:
            _log.warning("the store's upkeep failed, and will be tried again: %s", error)

    def _merge_neighbours(self, table: FactTable) -> bool:
        with self.lock():
            stored = self.current(table)
            if stored.moved:
                stored = self._commit(table, stored, "move", [], [])
            order = table.time or "key"
            files = sorted(stored.files, key=lambda file: stored.bounds(file, order) or ())
            groups = compaction.at_leisure(_sizes(files))
            if groups:
                self._compact(table, stored, [files[place] for place in groups[0]])
            return bool(groups)

    def _compact(self, table: FactTable, stored: Table, files: list[DataFile]) -> None:
        rows = pl.concat([self._rows(table, stored, file) for file in files])
        self._commit(table, stored, "compaction", [_write(table, stored, rows)], files)

    def _sweepers(self) -> list[sweeping.Sweeper]:
        """The store's own files come first, and then this machine's copies of them."""
        places = [(self.storage, sweeping.UNUSED, sweeping.FOLDER_GRACE_SECONDS)]
        if self.copies and self._machine:
            places = [
                (self.storage, sweeping.UNUSED, sweeping.BUCKET_GRACE_SECONDS),
                (self.copies, f"unused on {self._machine.name}", sweeping.FOLDER_GRACE_SECONDS),
            ]
        return [sweeping.Sweeper(self.folder, self.catalog, *at, self._in_use) for at in places]

    def _in_use(self) -> set[str]:
        with self.catalog.transaction() as catalog:
            pointers = catalog.pointers()
        return {name for table, at in pointers.items() for name in self.load(table, at).names()}

    def _rows(self, table: FactTable, stored: Table, file: DataFile) -> pl.DataFrame:
        name = stored.name(file)
        self.storage.on_disk(name)
        return table.conform(pl.read_parquet((self.copies or self.storage).read(name)))

    def _columns(self, stored: Table, file: DataFile, columns: Sequence[str]) -> pl.DataFrame:
        """Checked once: a damaged key would let its record be stored a second time."""
        path = self.storage.on_disk(stored.name(file))
        self._check_once(path)
        try:
            return pl.read_parquet(path, columns=list(columns), glob=False)
        except FileNotFoundError:
            raise DamagedFileError(str(path), "is missing", missing=True) from None
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise DamagedFileError(str(path), f"is damaged ({error})") from error


def _write(table: FactTable, stored: Table, rows: pl.DataFrame) -> DataFile:
    bounded = ["key", table.time] if table.time else ["key"]
    return stored.write(rows.sort(table.time or "key").to_arrow(), bounded)


def _sizes(files: Sequence[DataFile]) -> list[compaction.Size]:
    return [compaction.Size(file.record_count, file.file_size_in_bytes) for file in files]


def _ranges(table: FactTable, rows: pl.DataFrame) -> dict[str, tuple[Any, Any]]:
    """Where earlier versions of these rows could be."""
    ranges: dict[str, tuple[Any, Any]] = {"key": (rows["key"].min(), rows["key"].max())}
    if table.time:
        times = rows[table.time].dt.epoch("us")
        ranges[table.time] = (
            (times - _DRIFT_MICROSECONDS).min(),
            (times + _DRIFT_MICROSECONDS).max(),
        )
    return ranges
