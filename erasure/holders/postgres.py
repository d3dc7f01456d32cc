"""Erasure in a PostgreSQL database: delete, rewrite the files, and show that it worked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from erasure.holders.holder import BlockedError, Described, Found, Verified
from erasure.holders.matching import distinct_text
from erasure.selection import Selection
from trail.errors import ErasureError, MissingExtraError
from trail.names import Name, dotted

try:
    import psycopg
    from psycopg import errors, sql
except ImportError:
    raise MissingExtraError("erasure in PostgreSQL", "postgres") from None

from erasure.holders import postgres_catalog as catalog
from erasure.holders import postgres_storage as storage
from erasure.holders.postgres_catalog import Connection, Relation, scalar
from erasure.holders.postgres_rows import fetch, load
from erasure.holders.postgres_traces import traces

_METHOD = (
    "read the table and its partitions without row security, and its planner statistics; "
    "VACUUM FULL wrote new heap, TOAST and index files, and their freeze horizon shows that no "
    "deleted row was carried over"
)
_LIMITS = (
    "PostgreSQL's write-ahead log, until its segments are reused, and any archive of it",
    "backups, replicas and subscribers, and disk blocks that the file system has freed",
    "the server log, where it records statements or their parameters",
    "values written into comments, and definitions that were changed or dropped",
    "enum labels of columns other than the key, and large objects that the rows referred to",
)
_STATISTICS_LIMIT = (
    "old planner statistics in pg_statistic, until the database's owner runs VACUUM FULL on it"
)
_DROPPED_METHOD = "no table has that name, and PostgreSQL empties the files of a dropped one"
_CHANGES = """
SELECT relid, schemaname || '.' || relname, n_tup_ins + n_tup_upd, n_tup_del
FROM pg_stat_xact_user_tables
"""


class PostgresHolder:
    def __init__(self, dsn: str, *, patience: float = 10) -> None:
        """`patience` is how many seconds to wait for a lock, or for an older transaction to end."""
        self._dsn = dsn
        self._patience = patience
        self._connection: Connection | None = None
        self._rewritten: dict[int, frozenset[int]] = {}

    def describe(self, table: Name) -> Described | None:
        with self._open(table) as connection:
            found = catalog.find_relation(connection, table)
            if found is None:
                return None
            rows = 0 if found.kind == "view" else _count(connection, found, Selection(None))
            return Described(found.kind, tuple(catalog.columns(connection, found)), rows)

    def find(self, table: Name, selection: Selection) -> Found:
        with self._open(table) as connection:
            found = _require(connection, table)
            return Found(
                rows=_count(connection, found, selection),
                hidden=len(traces(connection, found, selection)),
                caveats=("the table is locked against readers while its files are rewritten",),
                blocked=storage.obstacle(connection, found),
            )

    def values(self, table: Name, selection: Selection, columns: Sequence[str]) -> pa.Table:
        with self._open(table) as connection:
            found = _require(connection, table)
            known = catalog.columns(connection, found)
            chosen = sql.SQL(", ").join(_key(catalog.column_named(c, known)) for c in columns)
            rows = _select(connection, found, selection, sql.SQL("DISTINCT {}").format(chosen))
            return distinct_text((batch.columns for batch in rows), columns)

    def rows(
        self, table: Name, selection: Selection, *, keys_only: bool = False
    ) -> pa.RecordBatchReader:
        with self._open(table) as connection:
            return _select(connection, _require(connection, table), selection, sql.SQL("*"))

    def query(self, text: str) -> pa.RecordBatchReader:
        """The result of a read-only query, which can be handed to `replace`."""
        with self._open(("the query",)) as connection:
            return fetch(connection, text)

    def delete(self, table: Name, selection: Selection) -> None:
        with self._open(table) as connection:
            found = _require_writable(connection, table)
            with connection.transaction():
                _delete(connection, found, selection)
            # Also where no row was left: an earlier delete, ours or not, leaves the bytes.
            self._rewrite(connection, found)

    def replace(self, table: Name, rows: pa.RecordBatchReader) -> None:
        with self._open(table) as connection:
            found = _require_writable(connection, table)
            if found.relkind == "r" and len(catalog.family(connection, found)) > 1:
                raise BlockedError(
                    f"other tables inherit from {dotted(table)}, and new rows cannot be sorted "
                    "among them; recompute it with a command"
                )
            self._rewritten.clear()
            with connection.transaction():
                connection.execute(sql.SQL("LOCK {} IN EXCLUSIVE MODE").format(found.sql))
                _delete(connection, found, Selection(None))
                load(connection, found, rows)

    def refresh(self, table: Name) -> None:
        """Fill a materialized view again from its definition."""
        with self._open(table) as connection:
            found = _require(connection, table)
            if _populated(connection, found):
                connection.execute(sql.SQL("REFRESH MATERIALIZED VIEW {}").format(found.sql))

    def forget_history(self, table: Name) -> None:
        with self._open(table) as connection:
            found = catalog.find_relation(connection, table)
            if found and found.kind != "view":
                self._rewrite(connection, found)

    def settle(self) -> None:
        """Each table has files of its own, which `delete` and `forget_history` rewrite."""

    def verify(self, table: Name, selection: Selection) -> Verified:
        with self._open(table) as connection:
            whole = storage.may_rewrite_statistics(connection)
            found = catalog.find_relation(connection, table)
            if found is None or found.kind == "view":
                return Verified((), _DROPPED_METHOD, (*_LIMITS, _STATISTICS_LIMIT))
            remains = []
            if rows := _count(connection, found, selection):
                remains.append(f"{rows} rows of {dotted(found.name)}")
            elif self._rewritten.get(found.oid) != storage.files_of(connection, found):
                # SQL cannot read dead rows. They are known to be absent only from files that this
                # holder wrote, so any others are written again.
                try:
                    self._rewrite(connection, found)
                except BlockedError as blocked:
                    remains.append(str(blocked))
            remains += traces(connection, found, selection)
            limits = _LIMITS if whole else (*_LIMITS, _STATISTICS_LIMIT)
            return Verified(tuple(remains), _METHOD, limits)

    def verify_forgotten(self, table: Name) -> Verified:
        return self.verify(table, Selection(keys=()))

    def tables(self) -> Iterator[Name]:
        with self._open(("the catalog",)) as connection:
            return iter(sorted(r.name for r in catalog.relations(connection) if r.kind != "view"))

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _rewrite(self, connection: Connection, table: Relation) -> None:
        self._rewritten.pop(table.oid, None)
        storage.rewrite(connection, table, self._patience)
        self._rewritten[table.oid] = storage.files_of(connection, table)

    @contextmanager
    def _open(self, table: Name) -> Iterator[Connection]:
        """Errors leave out the server's detail, which quotes keys."""
        name = dotted(table)
        if self._connection is None or self._connection.closed:
            self._connection = self._connect()
        try:
            yield self._connection
        except (errors.LockNotAvailable, errors.DeadlockDetected):
            raise BlockedError(
                f"{name} is locked by another transaction; let it end, then resume"
            ) from None
        except errors.InsufficientPrivilege as error:
            raise BlockedError(
                f"{name}: {error.diag.message_primary}; connect as a role that owns the table "
                "and sees all of its rows"
            ) from None
        except psycopg.DataError as error:
            kind = type(error).__name__
            raise ErasureError(f"{name}: a value does not fit its type ({kind})") from None
        except psycopg.Error as error:
            raise ErasureError(f"{name}: {error.diag.message_primary or error}") from None

    def _connect(self) -> Connection:
        try:
            connection = psycopg.connect(
                self._dsn,
                autocommit=True,
                cursor_factory=psycopg.RawCursor,
                prepare_threshold=None,
                client_encoding="UTF8",
                fallback_application_name="audit",
            )
        except psycopg.ProgrammingError:  # Its message quotes the text, password included.
            raise ErasureError("the PostgreSQL dsn is not a connection string") from None
        except psycopg.Error as error:
            cause = " ".join(str(error).split())
            raise BlockedError(f"cannot connect to PostgreSQL: {cause}") from None
        for setting, value in {
            "row_security": "off",  # A policy that would hide rows is then an error.
            "lock_timeout": str(max(1, round(self._patience * 1000))),
            "TimeZone": "UTC",
            "DateStyle": "ISO",
            "default_transaction_isolation": "read committed",
        }.items():
            connection.execute("SELECT set_config($1, $2, false)", [setting, value])
        return connection


def _require(connection: Connection, table: Name) -> Relation:
    found = catalog.find_relation(connection, table)
    if found is None:
        raise ErasureError(f"{connection.info.dbname} has no table {dotted(table)}")
    return found


def _require_writable(connection: Connection, table: Name) -> Relation:
    found = _require(connection, table)
    if found.kind != "table":
        kind = found.kind.replace("_", " ")
        raise ErasureError(f"{dotted(table)} is a {kind}, whose rows follow from its sources")
    if reason := storage.obstacle(connection, found):
        raise BlockedError(reason)
    return found


def _populated(connection: Connection, table: Relation) -> bool:
    query = "SELECT relispopulated FROM pg_class WHERE oid = $1::oid"
    return bool(scalar(connection, query, table.oid))


def _count(connection: Connection, table: Relation, selection: Selection) -> int:
    selected = catalog.condition(connection, table, selection)
    if not _populated(connection, table):
        return 0
    query = sql.SQL("SELECT count(*) FROM {} WHERE {}").format(table.sql, selected.sql)
    return int(scalar(connection, query, *selected.parameters))


def _key(column: catalog.Column) -> sql.Composable:
    """Without the padding or trailing zeros that would keep it from matching elsewhere."""
    template = {"bpchar": "{}::text", "numeric": "trim_scale({})"}.get(column.type, "{}")
    return sql.SQL(template).format(sql.Identifier(column.name))


def _select(
    connection: Connection, table: Relation, selection: Selection, chosen: sql.Composable
) -> pa.RecordBatchReader:
    selected = catalog.condition(connection, table, selection)
    query = sql.SQL("SELECT {} FROM {} WHERE {}").format(chosen, table.sql, selected.sql)
    return fetch(connection, query, selected.parameters)


def _delete(connection: Connection, table: Relation, selection: Selection) -> None:
    """Delete within a transaction, and raise if a cascade, trigger or rule changed anything else.

    The server's own count of this transaction's changes shows them all, whatever caused them.
    """
    name = dotted(table.name)
    if scalar(connection, "SELECT current_setting('track_counts')") != "on":
        raise BlockedError(f"track_counts is off, so a cascade from {name} would go unnoticed")
    selected = catalog.condition(connection, table, selection)
    before = {oid: counts for oid, _, *counts in connection.execute(_CHANGES)}
    try:
        deleted = connection.execute(
            sql.SQL("DELETE FROM {} WHERE {}").format(table.sql, selected.sql), selected.parameters
        ).rowcount
        connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
    except psycopg.IntegrityError as error:
        raise BlockedError(
            f"rows of {error.diag.schema_name}.{error.diag.table_name} point to those of {name} "
            "by a foreign key; erase or unlink them first"
        ) from None
    members = {member.oid for member in catalog.family(connection, table)}
    changed, removed = set(), 0
    for oid, other, written, gone in connection.execute(_CHANGES):
        written_before, gone_before = before.get(oid, (0, 0))
        if oid in members:
            removed += gone - gone_before
        if written > written_before or (gone > gone_before and oid not in members):
            changed.add(other)
    if removed != deleted:
        changed.add(name)
    if changed:
        raise BlockedError(
            f"deleting from {name} would also change other rows, in {', '.join(sorted(changed))}, "
            "through a foreign key, trigger or rule; erase or unlink those rows first, or disable "
            "the trigger"
        )
    if _count(connection, table, selection):
        raise BlockedError(f"a trigger, rule or concurrent writer keeps the rows in {name}")
