"""Swaps a DuckDB file for a copy of its live content, which is all that removes old values."""

import fcntl
import os
import shutil
from collections.abc import Callable
from graphlib import TopologicalSorter
from pathlib import Path

import duckdb

from erasure.holders.duckdb_catalog import (
    Catalog,
    Relation,
    connected,
    in_use,
    literal,
    quoted,
    scalar,
)
from erasure.holders.holder import BlockedError
from trail.files import flush
from trail.names import dotted

Stamp = tuple[int, int, int, bool]

_ORIGINAL = "audit original"


def wal_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.wal")


def workshop_of(file: Path) -> Path:
    """Where the copy is made. In a folder it keeps its name, which views may mention."""
    return file.with_name(f".{file.name}.erasing")


def stamp_of(file: Path) -> Stamp:
    """Changes with any commit."""
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, wal_of(file).exists()


def rewrite(file: Path, amend: Callable[[Catalog], None] | None = None) -> Stamp:
    """Returns the stamp of the new file. `file` is no symbolic link.

    `amend` changes the finished copy, for what DuckDB cannot do in one transaction.
    """
    if file.stat().st_nlink > 1:
        raise BlockedError(
            f"{file} has another hard link, which would keep the old rows; remove it, then resume"
        )
    workshop = workshop_of(file)
    with connected(file, write=True) as connection:
        # Only under the lock is a copy known to be that of a dead process.
        if workshop.exists():
            shutil.rmtree(workshop)
        connection.execute("CHECKPOINT")
        [(tags,)] = Catalog(connection).list_of("databases", "tags")
        [(block_size,)] = connection.execute(
            "SELECT block_size FROM pragma_database_size() WHERE database_name = current_database()"
        ).fetchall()
    layout = {
        "storage_compatibility_version": tags["storage_version"].removesuffix("+").split()[0],
        "default_block_size": str(block_size),
    }
    copy = workshop / file.name
    with file.open("r+b") as original:
        _lock(original.fileno(), file)
        before = stamp_of(file)
        if wal_of(file).exists() or before[0] != os.fstat(original.fileno()).st_ino:
            raise in_use(file)
        workshop.mkdir(mode=0o700)
        try:
            with connected(copy, write=True, **layout) as connection:
                connection.execute(
                    f"ATTACH {literal(str(file))} AS {quoted(_ORIGINAL)} (READ_ONLY)"
                )
                _lock(original.fileno(), file)
                _copy(Catalog(connection, _ORIGINAL), file)
                if amend:
                    amend(Catalog(connection))
                connection.execute("CHECKPOINT")
            # A process loses its lock whenever it closes any handle of the file, as DuckDB just
            # did. So the lock is taken again, and the stamp shows whether a writer got in.
            _lock(original.fileno(), file)
            if stamp_of(file) != before:
                raise in_use(file)
            after = _swap(copy, file)
            # A writer that opened the old file and has yet to lock it must not commit there.
            original.truncate(1)
        finally:
            shutil.rmtree(workshop)
    return after


def _lock(descriptor: int, file: Path) -> None:
    """The lock that a DuckDB writer takes."""
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise in_use(file) from None


def _copy(old: Catalog, file: Path) -> None:
    connection = old.connection
    database = scalar(connection, "SELECT current_database()")
    try:
        connection.execute(
            f"COPY FROM DATABASE {quoted(old.database)} TO {quoted(database)} (SCHEMA)"
        )
        new = Catalog(connection)
        with new.without(new.attachments("index")):
            for table in _parents_first(old):
                _copy_rows(old, table, quoted(database, *table.name))
        new.create(old.attachments("trigger"))  # COPY leaves them out.
        expected, found = old.contents(), new.contents()
    except duckdb.Error as error:
        # The message is left out where it would quote a row.
        quotes_rows = isinstance(error, duckdb.DataError | duckdb.IntegrityError)
        cause = type(error).__name__ if quotes_rows else str(error).partition("\n")[0]
        raise BlockedError(f"{file} was left as it is: DuckDB cannot copy it ({cause})") from None
    if differing := sorted({entry[:2] for entry in (expected - found) + (found - expected)}):
        raise BlockedError(
            f"{file} was left as it is, because a copy would differ in "
            + ", ".join(f"{name} ({kind})" for kind, name in differing)
            + "; drop or rebuild these, then resume"
        )


def _parents_first(catalog: Catalog) -> list[Relation]:
    tables = {dotted(table.name).lower(): table for table in catalog.tables()}
    parents = {
        name: {dotted((*table.name[:-1], key[0])).lower() for key in catalog.foreign_keys(table)}
        - {name}
        for name, table in tables.items()
    }
    return [tables[name] for name in TopologicalSorter(parents).static_order() if name in tables]


def _copy_rows(old: Catalog, table: Relation, target: str) -> None:
    columns = ", ".join(map(quoted, old.stored_columns(table)))
    insert = f"INSERT INTO {target} ({columns}) SELECT {columns} FROM {table.sql} child"
    references = old.self_references(table)
    if not references:
        old.connection.execute(insert)
        return
    # DuckDB wants a row's parent stored by an earlier statement, so generations go one by one.
    ready = " AND ".join(
        f"({rootless} OR EXISTS (FROM {target} parent WHERE {joined}))"
        for rootless, joined in references
    )
    run = old.connection.execute
    run(f"CREATE OR REPLACE TEMP TABLE audit_waiting AS SELECT rowid AS id FROM {table.sql}")
    while scalar(
        old.connection,
        f"CREATE OR REPLACE TEMP TABLE audit_ready AS SELECT rowid AS id FROM {table.sql} child "
        f"WHERE rowid IN (FROM temp.audit_waiting) AND {ready}",
    ):
        run(f"{insert} WHERE rowid IN (FROM temp.audit_ready) ORDER BY rowid")
        run("DELETE FROM temp.audit_waiting WHERE id IN (FROM temp.audit_ready)")


def _swap(copy: Path, file: Path) -> Stamp:
    status = file.stat()
    try:
        os.chown(copy, status.st_uid, status.st_gid)
    except PermissionError:
        raise BlockedError(
            f"a copy of {file} cannot be given its owner and group; resume as its owner"
        ) from None
    shutil.copystat(file, copy)
    os.utime(copy)
    flush(copy)
    stamp = stamp_of(copy)
    copy.replace(file)
    flush(file.parent)
    return stamp
