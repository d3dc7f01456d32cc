"""Iceberg's SQL catalog, in SQLite or PostgreSQL, with the store's own two tables beside it.

It is used directly, so that a commit and its seal are one transaction, and so that a question
finds out cheaply whether anything has changed.
"""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from trail.errors import MissingExtraError, SettingsError, StoreError
from trail.folder import NAMESPACE, StoreFolder
from trail.settings.storage import StorageSettings

if TYPE_CHECKING:
    import psycopg

INDEX_NAMESPACE = "audit_index"
LAST_REDACTION = "last redaction"
WRITERS_LOCK = 0x6175646974

# The first two are laid down by Iceberg's JDBC catalog.
_TABLES = (
    """iceberg_tables (
        catalog_name varchar(255) not null, table_namespace varchar(255) not null,
        table_name varchar(255) not null, metadata_location varchar(1000),
        previous_metadata_location varchar(1000), iceberg_type varchar(5),
        primary key (catalog_name, table_namespace, table_name))""",
    """iceberg_namespace_properties (
        catalog_name varchar(255) not null, namespace varchar(255) not null,
        property_key varchar(255) not null, property_value varchar(1000) not null,
        primary key (catalog_name, namespace, property_key))""",
    "audit_state (name text primary key, time double precision not null, content text not null)",
    "audit_seals (number bigint primary key, entry text not null, digest text not null)",
)

Rows = list[tuple[Any, ...]]


class Transaction:
    def __init__(self, catalog_name: str, run: Callable[[str, tuple[Any, ...]], Rows]) -> None:
        self._catalog_name, self._run = catalog_name, run

    def run(self, statement: str, *values: Any) -> Rows:
        return self._run(statement, values)

    def create_tables(self) -> None:
        for table in _TABLES:
            self.run(f"create table if not exists {table}")
        for namespace in (NAMESPACE, INDEX_NAMESPACE):
            self.run(
                "insert into iceberg_namespace_properties values (?, ?, 'exists', 'true') "
                "on conflict do nothing",
                *(self._catalog_name, namespace),
            )

    def pointers(self, namespace: str = NAMESPACE) -> dict[str, str]:
        """Each table's current metadata file, all as of one moment."""
        return dict(
            self.run(
                "select table_name, metadata_location from iceberg_tables "
                "where catalog_name = ? and table_namespace = ? order by 1",
                *(self._catalog_name, namespace),
            )
        )

    def point(self, table: str, old: str | None, new: str | None, namespace: str) -> None:
        """Give a table other metadata, or none, unless someone else has done so meanwhile."""
        key = (self._catalog_name, namespace, table)
        found = self.run(
            "delete from iceberg_tables where catalog_name = ? and table_namespace = ? "
            "and table_name = ? returning metadata_location",
            *key,
        )
        if found != ([(old,)] if old else []):
            raise StoreError(f"another program changed the table {table} meanwhile; try again")
        if new:
            self.run(
                "insert into iceberg_tables (catalog_name, table_namespace, table_name, "
                "metadata_location) values (?, ?, ?, ?)",
                *(*key, new),
            )

    def recall(self, name: str) -> str | None:
        found = self.run("select content from audit_state where name = ?", name)
        return str(found[0][0]) if found else None

    def remembered_at(self, name: str) -> float:
        found = self.run("select time from audit_state where name = ?", name)
        return float(found[0][0]) if found else 0.0

    def remember(self, name: str, content: str) -> None:
        self.run(
            "insert into audit_state values (?, ?, ?) "
            "on conflict (name) do update set time = excluded.time, content = excluded.content",
            *(name, time.time(), content),
        )


class LocalCatalog:
    def __init__(self, folder: StoreFolder) -> None:
        self._file = folder.catalog

    def exists(self) -> bool:
        if not self._file.exists():
            return False
        with self.transaction() as catalog:
            return bool(catalog.run("pragma table_info(audit_seals)"))

    def exclusive(self) -> AbstractContextManager[None]:
        return nullcontext()  # The folder's lock is enough.

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        try:
            with closing(sqlite3.connect(self._file, timeout=60)) as db, db:
                yield Transaction(NAMESPACE, lambda *query: db.execute(*query).fetchall())
        except sqlite3.Error as error:
            raise StoreError(f"cannot use {self._file}: {error}") from error


class SharedCatalog:
    def __init__(self, url: str, name: str) -> None:
        self._url, self.name = url, name
        self._held = threading.local()

    def exists(self) -> bool:
        with self.transaction() as catalog:
            return catalog.run("select to_regclass('audit_seals')") != [(None,)]

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Exclude writers on other machines.

        The holder commits over the connection that has the lock, so it cannot commit without it.
        """
        with self._connection() as connection:
            connection.execute("select pg_advisory_lock(%s)", [WRITERS_LOCK])
            self._held.connection = connection
            try:
                yield
            finally:
                self._held.connection = None

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self._connection() as connection, connection.transaction():

            def run(statement: str, values: tuple[Any, ...]) -> Rows:
                cursor = connection.execute(statement.replace("?", "%s"), values)
                return cursor.fetchall() if cursor.description else []

            yield Transaction(self.name, run)

    @contextmanager
    def _connection(self) -> Iterator["psycopg.Connection[Any]"]:
        try:
            import psycopg
        except ImportError as error:
            raise MissingExtraError("A PostgreSQL catalog", "postgres") from error
        try:
            if held := getattr(self._held, "connection", None):
                yield held
                return
            with psycopg.connect(
                self._url,
                autocommit=True,
                connect_timeout=10,
                # So that the lock of a machine that has vanished is soon let go.
                options="-c tcp_keepalives_idle=30 -c tcp_keepalives_interval=10",
            ) as connection:
                yield connection
        except psycopg.Error as error:
            raise StoreError(f"cannot use the PostgreSQL catalog: {error}") from error


Catalog = LocalCatalog | SharedCatalog


def open_catalog(folder: StoreFolder, storage: StorageSettings | None) -> Catalog:
    """A folder serves one kind of store for good: a mix-up would split the trail in two."""
    if not (storage and storage.catalog):
        if folder.machine.exists():
            raise SettingsError(
                f"{folder.path} belongs to a shared store; give the settings with its `storage`"
            )
        return LocalCatalog(folder)
    if folder.catalog.exists():
        raise SettingsError(
            f"{folder.path} holds a local store, which `storage` would hide; "
            "name a new folder as `store`"
        )
    return SharedCatalog(storage.catalog, storage.catalog_name)


class State(NamedTuple):
    last_redaction: str | None
    pointers: dict[str, str]
    """They change with every commit. There are none until a fact is stored."""


def current_state(folder: StoreFolder, storage: StorageSettings | None) -> State:
    catalog = open_catalog(folder, storage)
    if not catalog.exists():
        return State(None, {})
    with catalog.transaction() as transaction:
        return State(transaction.recall(LAST_REDACTION), transaction.pointers())
