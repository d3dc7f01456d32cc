"""Erasure in a DuckDB file. Each call opens the file and lets go of it again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from erasure.holders.duckdb_catalog import Catalog, Relation, connected, quoted, scalar, transaction
from erasure.holders.duckdb_rewrite import Stamp, rewrite, stamp_of, wal_of, workshop_of
from erasure.holders.duckdb_selection import Condition, condition, drop_labels, labels_left
from erasure.holders.holder import BlockedError, Described, Found, Verified
from erasure.holders.matching import distinct_text, resolve_column
from erasure.holders.relations import find_table, spooled
from erasure.selection import Selection
from trail.errors import ErasureError
from trail.names import Name, dotted

_METHOD = (
    "decoded the table's rows, its ENUM labels and its stored row counts, in a file that was "
    "newly written from live rows alone and has no write-ahead log"
)
_LIMITS = (
    "backups and copies of the DuckDB file, and disk blocks that the file system has freed",
    "values written into comments, and ENUM labels of columns other than the key",
)
_BATCH_ROWS = 65_536


class DuckDBHolder:
    def __init__(self, path: Path) -> None:
        self._file = path.resolve()
        self._rewritten: Stamp | None = None
        self._listed: tuple[Stamp, set[str]] | None = None

    def describe(self, table: Name) -> Described | None:
        if self._lacks(table):
            return None
        with self._open() as catalog:
            found = _find(catalog, table)
            if found is None:
                return None
            if found.view:  # Running it could be slow, or need what is not attached here.
                return Described("view", tuple(found.types), 0)
            return Described("table", tuple(found.types), _count(catalog, found))

    def find(self, table: Name, selection: Selection) -> Found:
        with self._open() as catalog:
            found = self._require(catalog, table)
            triggers = catalog.attachments("trigger", found)
            return Found(
                rows=_count(catalog, found, condition(catalog, found, selection)),
                hidden=0 if found.view else len(labels_left(catalog, found, selection)),
                caveats=tuple(f"the trigger {each.name} will not fire" for each in triggers),
            )

    def values(self, table: Name, selection: Selection, columns: Sequence[str]) -> pa.Table:
        with self._open() as catalog:
            found = self._require(catalog, table)
            chosen = ", ".join(quoted(resolve_column(name, list(found.types))) for name in columns)
            rows = _select(catalog, found, selection, f"DISTINCT {chosen}")
            return distinct_text((batch.columns for batch in rows), columns)

    def rows(
        self, table: Name, selection: Selection, *, keys_only: bool = False
    ) -> pa.RecordBatchReader:
        with self._open() as catalog:
            rows = _select(catalog, self._require(catalog, table), selection, "*")
            return spooled(rows.schema, rows)

    def query(self, sql: str) -> pa.RecordBatchReader:
        """The result of a read-only query, which can be handed to `replace`."""
        with self._open() as catalog:
            catalog.connection.execute("SET arrow_lossless_conversion = true")
            rows = catalog.connection.sql(sql).to_arrow_reader(_BATCH_ROWS)
            return spooled(rows.schema, rows)

    def delete(self, table: Name, selection: Selection) -> None:
        with self._open(write=True) as catalog:
            found = self._require_table(catalog, table)
            selected = condition(catalog, found, selection)
            # A row that others of its table point to can go only in a later transaction.
            childless = "".join(
                f" AND NOT EXISTS (FROM {found.sql} child WHERE {joined})"
                for _, joined in catalog.self_references(found)
            )
            delete = f"DELETE FROM {found.sql} parent WHERE {selected.sql}{childless}"
            while _count(catalog, found, selected):
                with _changing(catalog, found):
                    if not scalar(catalog.connection, delete, selected.parameters):
                        raise _referenced(found)
            labelled = labels_left(catalog, found, selection)
        if labelled:
            self._rewrite(lambda copy: drop_labels(copy, found, selection))

    def replace(self, table: Name, rows: pa.RecordBatchReader) -> None:
        with self._open(write=True) as catalog:
            found = self._require_table(catalog, table)
            given = {resolve_column(name, list(found.types)): name for name in rows.schema.names}
            stored = catalog.stored_columns(found)
            if missing := [column for column in stored if column not in given]:
                raise ErasureError(f"the new rows of {dotted(table)} lack {', '.join(missing)}")
            catalog.connection.register("audit new rows", rows)
            with _changing(catalog, found):
                catalog.connection.execute(f"DELETE FROM {found.sql}")
                try:
                    catalog.connection.execute(
                        f"INSERT INTO {found.sql} ({', '.join(map(quoted, stored))}) SELECT "
                        f'{", ".join(quoted(given[name]) for name in stored)} FROM "audit new rows"'
                    )
                except duckdb.ConstraintException:
                    raise ErasureError(
                        f"the new rows of {dotted(table)} break one of its constraints"
                    ) from None

    def update(self, table: Name, key: str, rows: pa.Table) -> None:
        """Give the rows that have these values of `key` the values of the other columns."""
        with self._open(write=True) as catalog:
            found = self._require_table(catalog, table)
            catalog.connection.register("audit new rows", rows)
            changes = [f"{c} = new.{c}" for c in map(quoted, set(rows.column_names) - {key})]
            with _changing(catalog, found):
                catalog.connection.execute(
                    f'UPDATE {found.sql} old SET {", ".join(changes)} FROM "audit new rows" new '
                    f"WHERE old.{quoted(key)} = new.{quoted(key)}"
                )

    def forget_history(self, table: Name) -> None:
        """Old versions belong to the file and not to a table, so `settle` removes them."""

    def settle(self) -> None:
        self._require_file()
        if stamp_of(self._file) != self._rewritten:
            self._rewritten = self._rewrite()

    def verify(self, table: Name, selection: Selection) -> Verified:
        remains = [] if self._lacks(table) else list(self._remains(table, selection))
        remains += [str(p) for p in (wal_of(self._file), workshop_of(self._file)) if p.exists()]
        if not remains:
            # Free space in a file cannot be decoded. It is known to be clean only in a file that
            # this holder wrote, so any other is written again.
            self.settle()
        return Verified(tuple(remains), _METHOD, _LIMITS)

    def verify_forgotten(self, table: Name) -> Verified:
        return self.verify(table, Selection(keys=()))

    def tables(self) -> Iterator[Name]:
        with self._open() as catalog:
            return iter(sorted(table.name for table in catalog.tables()))

    def close(self) -> None:
        self._listed = None

    def _rewrite(self, amend: Callable[[Catalog], None] | None = None) -> Stamp:
        try:
            return rewrite(self._file, amend)
        except OSError as error:
            raise BlockedError(f"{self._file} cannot be rewritten: {error}") from None

    def _lacks(self, table: Name) -> bool:
        """Lineage may name thousands of dropped tables, too many to open the file for each."""
        self._require_file()
        stamp = stamp_of(self._file)
        if not self._listed or self._listed[0] != stamp or wal_of(self._file).exists():
            with self._open() as catalog:
                self._listed = stamp, {dotted(name[-1:]).lower() for name in catalog.relations()}
        return dotted(table[-1:]).lower() not in self._listed[1]

    def _remains(self, table: Name, selection: Selection) -> Iterator[str]:
        with self._open() as catalog:
            found = _find(catalog, table)
            if found is None or found.view:
                return
            name = dotted(found.name)
            if rows := _count(catalog, found, condition(catalog, found, selection)):
                yield f"{rows} rows of {name}"
            for column in labels_left(catalog, found, selection):
                yield f"a label of the ENUM in {name}.{column}"
            stored = scalar(
                catalog.connection,
                "SELECT coalesce(sum(count), 0) FROM pragma_storage_info(?) "
                "WHERE column_path = '[0, 0]' AND segment_type = 'VALIDITY'",
                [found.sql],
            )
            if (deleted := stored - _count(catalog, found)) > 0:
                yield f"{deleted} deleted rows of {name} in {self._file}"

    @contextmanager
    def _open(self, *, write: bool = False) -> Iterator[Catalog]:
        self._require_file()
        with connected(self._file, write=write) as connection:
            yield Catalog(connection)

    def _require_file(self) -> None:
        if not self._file.is_file():
            raise ErasureError(f"there is no DuckDB file at {self._file}")

    def _require(self, catalog: Catalog, table: Name) -> Relation:
        found = _find(catalog, table)
        if found is None:
            raise ErasureError(f"{self._file} has no table {dotted(table)}")
        return found

    def _require_table(self, catalog: Catalog, table: Name) -> Relation:
        found = self._require(catalog, table)
        if found.view:
            raise ErasureError(f"{dotted(table)} is a view, and holds no rows of its own")
        return found


def _find(catalog: Catalog, table: Name) -> Relation | None:
    relations = catalog.relations()
    name = find_table(table, relations, catalog.database, "main")
    return relations[name] if name else None


def _count(catalog: Catalog, table: Relation, selected: Condition | None = None) -> int:
    selected = selected or Condition("true", [])
    query = f"SELECT count(*) FROM {table.sql} WHERE {selected.sql}"
    return int(scalar(catalog.connection, query, selected.parameters))


def _select(
    catalog: Catalog, table: Relation, selection: Selection, columns: str
) -> pa.RecordBatchReader:
    selected = condition(catalog, table, selection)
    query = f"SELECT {columns} FROM {table.sql} WHERE {selected.sql}"
    return catalog.connection.sql(query, params=selected.parameters).to_arrow_reader(_BATCH_ROWS)


@contextmanager
def _changing(catalog: Catalog, table: Relation) -> Iterator[None]:
    """One transaction, without triggers: they could archive the rows, or delete other people's."""
    try:
        with (
            transaction(catalog.connection),
            catalog.without(catalog.attachments("trigger", table)),
        ):
            yield
    except duckdb.ConstraintException:
        raise _referenced(table) from None


def _referenced(table: Relation) -> BlockedError:
    return BlockedError(
        f"other rows point to those of {dotted(table.name)} by a foreign key; "
        "erase or unlink them first"
    )
