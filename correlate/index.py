"""The index: a DuckDB file of all that is derived from the facts, updated when they change.

It is updated under another name and then only read, so it locks nobody out. While it is fresh, a
question needs neither pyiceberg nor Polars, whose imports would be most of its time.
"""

import fcntl
import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from correlate.scripts import FOLDER, script
from correlate.supplements import CANNOT_KEEP, SESSION_SETTINGS, attach, supplement, work_out
from trail.catalog import SharedCatalog, current_state, open_catalog
from trail.errors import QuestionError, StoreError
from trail.files import check_on_disk
from trail.folder import StoreFolder
from trail.leases import lease
from trail.machines import Machine
from trail.names import Dataset
from trail.settings import Settings

if TYPE_CHECKING:
    from correlate.trino.engine import Trino

_READ_FAILURES = (duckdb.Error, duckdb.IOException, duckdb.InvalidInputException)
SUPPLEMENTS = ("graph", "claims")
"""SQL files whose tables take a pass over all history, and so wait until a query names one."""


@dataclass(frozen=True)
class Index:
    db: duckdb.DuckDBPyConnection
    settings: Settings
    trino: "Trino | None" = None
    """Where `ask`, `query` and `fetch` run, if not in `db`."""
    version: str | None = None
    """It changes whenever the content does. None for an index that is not kept."""

    def ask(self, name: str, /, **parameters: Any) -> duckdb.DuckDBPyRelation:
        """The rows of one of the SQL files."""
        return self.query(script(name), **parameters)

    def query(self, query: str, /, **parameters: Any) -> duckdb.DuckDBPyRelation:
        self._prepare_for(query)
        if self.trino:
            return self.trino.rows(query, parameters)
        return self.db.sql(query, params=parameters or None)

    def fetch(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        self._prepare_for(query)
        if self.trino:
            return self.trino.rows(query, parameters).fetchall()
        return self.db.execute(query, parameters).fetchall()

    def _prepare_for(self, query: str) -> None:
        for name in SUPPLEMENTS:
            if _relations_of(name).search(query):
                work = f"set search_path = '{name}.main,trail.main';\n{script(name)}"
                supplement(
                    self.db, StoreFolder(self.settings.store), name, methodcaller("execute", work)
                )
                ((path,),) = self.db.execute("select current_setting('search_path')").fetchall()
                if name not in path:
                    self.db.execute("set search_path = ?", [f"{path},{name}.main"])


@contextmanager
def open_index(settings: Settings) -> Iterator[Index]:
    """The files that the index names are kept until the block ends, so keep it short."""
    folder = StoreFolder(settings.store)
    catalog = open_catalog(folder, settings.storage)
    if isinstance(catalog, SharedCatalog):
        if not catalog.exists():
            raise StoreError("the catalog holds no store; run `audit ingest` to start one")
        purge = Machine(folder, catalog).catch_up()
    folder.check()
    with ExitStack() as stack:
        stack.enter_context(lease(folder))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="audit-")))
        db = stack.enter_context(closing(_connect(":memory:", scratch)))
        file = folder.index / _file_name(folder, settings)
        if not _attach(db, file, stack):
            try:
                with folder.lock("index"):
                    # Named before it is built, so it is never older than its name says.
                    file = folder.index / _file_name(folder, settings)
                    if not _attach(db, file, stack):
                        _build(file, settings, scratch)
                        _attach(db, file, stack)
            except CANNOT_KEEP:
                _build_in_memory(db, settings, {})
        trino = None
        if settings.storage.trino:
            from correlate.trino.engine import Trino
            from correlate.trino.publish import Publisher

            publisher = Publisher(db, file, settings, purge)
            trino = stack.enter_context(closing(Trino(db, publisher, settings.storage.trino)))
        try:
            yield Index(db, settings, trino, str(file))
        except (duckdb.Error, QuestionError) as error:
            if type(error.__cause__ or error) in _READ_FAILURES:
                files = db.cursor().execute("select path from trail.fact_files").fetchall()
                check_on_disk(Path(path) for (path,) in files)
            raise


@contextmanager
def informed_index(
    settings: Settings, schemas: Mapping[Dataset, tuple[str, ...]]
) -> Iterator[Index]:
    """One that is not kept, and also knows the columns that a warehouse itself has told."""
    with (
        lease(StoreFolder(settings.store)),
        tempfile.TemporaryDirectory(prefix="audit-") as scratch,
        closing(_connect(":memory:", Path(scratch))) as db,
    ):
        _build_in_memory(db, settings, schemas)
        yield Index(db, settings)


def _connect(database: str, scratch: Path) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(
        database,
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(scratch / "spill"),
        },
    )
    db.execute(SESSION_SETTINGS)
    return db


def _attach(db: duckdb.DuckDBPyConnection, file: Path, stack: ExitStack) -> bool:
    """The shared lock tells whoever updates the file to work on a copy."""
    try:
        fcntl.flock(stack.enter_context(file.open("rb")), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False
    return attach(db, file, "trail") and bool(db.execute("use trail"))


@cache
def _relations_of(name: str) -> re.Pattern[str]:
    names = re.findall(r"^create (?:table|view) (\w+)", script(name), re.MULTILINE)
    return re.compile(rf"\b({'|'.join(names)})\b")


def _file_name(folder: StoreFolder, settings: Settings) -> str:
    """A digest of how the index is derived, this package's code included, and one of the facts."""
    sources = sorted([*FOLDER.parent.rglob("*.py"), *FOLDER.parent.rglob("*.sql")])
    redaction, pointers = current_state(folder, settings.storage)
    rules = (
        folder,
        redaction,  # An update would keep what was redacted.
        [(key, w.kind, w.namespaces, w.database) for key, w in settings.warehouses.items()],
        settings.aliases,
        duckdb.__version__,
        [source.stat().st_mtime_ns for source in sources],
    )
    inputs = (rules, pointers)
    return "-".join(hashlib.sha256(repr(i).encode()).hexdigest()[:24] for i in inputs) + ".duckdb"


def _build(file: Path, settings: Settings, scratch: Path) -> None:
    """One that fails or is killed leaves only a draft, and the next starts afresh."""
    from correlate.build import build_index
    from trail.store import Store

    file.parent.mkdir(exist_ok=True)
    draft = file.with_name("draft.duckdb")
    for left in file.parent.glob("draft.*"):
        left.unlink()
    for earlier in file.parent.glob("*-*.duckdb"):
        if earlier.name.partition("-")[0] == file.name.partition("-")[0]:
            _take(earlier, draft)
        earlier.unlink(missing_ok=True)
    with closing(_connect(str(draft), scratch)) as db:
        build_index(db, settings)
        db.execute("checkpoint")
    draft.replace(file)
    if settings.storage.catalog:
        Store(settings.store, settings.storage).sweep_copies()


def _take(earlier: Path, draft: Path) -> None:
    """Move it if nobody is reading it, and otherwise copy it."""
    with earlier.open("rb") as held, suppress(OSError):
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        earlier.rename(draft)
        return
    shutil.copyfile(earlier, draft)


def _build_in_memory(
    db: duckdb.DuckDBPyConnection, settings: Settings, schemas: Mapping[Dataset, tuple[str, ...]]
) -> None:
    from correlate.build import build_index

    try:
        work_out(db, ":memory:", "trail", lambda own: build_index(own, settings, schemas))
    except (duckdb.IOException, duckdb.InvalidInputException) as error:
        raise StoreError(f"cannot index {settings.store}: {error}") from error
    db.execute("use trail")
