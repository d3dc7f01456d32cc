"""A folder of Parquet files, in which a table is a subfolder or a file."""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from erasure.holders import parquet_swap as swap
from erasure.holders.holder import BlockedError, Described, Found, Verified
from erasure.holders.matching import (
    distinct_text,
    key_mask,
    mask_of,
    resolve_column,
    selection_columns,
)
from erasure.holders.parquet_folder import SUMMARY, FileSet, is_hidden, locate, table_names
from erasure.holders.parquet_rows import WRITER_SECONDS, copy_without, lists_category
from erasure.selection import Selection
from trail.errors import ErasureError, SettingsError
from trail.files import flush
from trail.names import Name

_LIMITS = ("Backups and free disk blocks are out of reach.",)
_LOGS = ("_delta_log", ".hoodie", "_spark_metadata")


class ParquetHolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def describe(self, table: Name) -> Described | None:
        if locate(self._root(), table) is None:
            return None
        with self._opened(table) as files:
            rows = sum(pq.read_metadata(path).num_rows for path in files.visible)
            return Described("table", tuple(files.columns), rows)

    def find(self, table: Name, selection: Selection) -> Found:
        with self._opened(table) as files:
            hits, visible = _hits(files, selection), set(files.visible)
            counts = {path: mask.true_count if mask else 0 for path, mask in hits.items()}
            rows = sum(count for path, count in counts.items() if path in visible)
            hidden = sum(max(count, 1) for count in counts.values()) - rows
            hidden += len(_traces(files, selection))
            return Found(rows, hidden, blocked=_obstacle(files, list(hits)))

    def values(self, table: Name, selection: Selection, columns: Sequence[str]) -> pa.Table:
        def parts(files: FileSet) -> Iterator[list[pa.Array]]:
            for path, mask in _hits(files, selection).items():
                if mask is not None:
                    length, arrays = files.read(path, columns)
                    yield [pc.filter([*arrays[c], pa.nulls(length)][0], mask) for c in columns]

        with self._opened(table, columns) as files:
            return distinct_text(parts(files), columns)

    def rows(
        self, table: Name, selection: Selection, *, keys_only: bool = False
    ) -> pa.RecordBatchReader:
        with self._opened(table) as files:
            schema, hits = files.schema(), _hits(files, selection)

        def batches() -> Iterator[pa.RecordBatch]:
            for path in (path for path in files.visible if path in hits):
                length, arrays = files.read(path, schema.names)
                columns = [[*arrays[name], pa.nulls(length)][0] for name in schema.names]
                yield from pa.table(columns, schema=schema).filter(hits[path]).to_batches()

        return pa.RecordBatchReader.from_batches(schema, batches())

    def delete(self, table: Name, selection: Selection) -> None:
        with self._locked(), self._opened(table) as files:
            _discard_drafts(files)
            files = FileSet(files.root)
            seen = {path: swap.fingerprint(path) for path in files.files}
            hits = _hits(files, selection)
            if obstacle := _obstacle(files, list(hits)):
                raise BlockedError(obstacle)
            for summary in (path for path in files.paths if path.name == SUMMARY):
                if hits or summary in _traces(files, selection):
                    summary.unlink()
            emptied = {path for path, mask in hits.items() if not mask or not mask.false_count}
            if files.visible and emptied.issuperset(files.visible):
                if files.partition_types:
                    emptied.discard(kept := swap.keep_schema(files))
                    hits.pop(kept, None)
                else:
                    emptied.remove(files.visible[0])
            hidden = set(_passed_over(files))
            for path, mask in hits.items():
                if swap.fingerprint(path) != seen[path]:
                    raise BlockedError(swap.CHANGED)
                _remove_rows(path, None if path in emptied else mask)
                if path in hidden and path.exists():  # It must not look like a running writer's.
                    os.utime(path, ns=(seen[path][2],) * 2)
            _prune(files, selection, emptied)

    def replace(self, table: Name, rows: pa.RecordBatchReader) -> None:
        with self._locked(), self._opened(table) as files:
            if obstacle := _obstacle(files, files.files):
                raise BlockedError(obstacle)
            swap.replace_content(files, rows)

    def forget_history(self, table: Name) -> None:
        """Files keep no history, but a killed writer leaves copies that readers pass over."""
        if locate(self._root(), table):
            with self._locked(), self._opened(table) as files:
                _discard_drafts(files)
                files = FileSet(files.root)
                if obstacle := _obstacle(files, _passed_over(files)):
                    raise BlockedError(obstacle)
                for path in _passed_over(files):
                    path.unlink()

    def settle(self) -> None:
        """Each call finishes its own table."""

    def verify(self, table: Name, selection: Selection) -> Verified:
        with self._opened(table) as files:
            counts = {
                "Parquet files": len(_hits(files, selection)),
                "folder names, footer summaries and drafts": len(_traces(files, selection)),
            }
            others = set(files.paths) - set(files.files)
            unread = sum(path.is_file() and not is_hidden(path.name) for path in others)
            note = f"{unread} files in the table's folder are not Parquet, and were not read."
            return Verified(
                tuple(f"{what}: {count}" for what, count in counts.items() if count),
                f"Decoded the selected columns of {len(files.files)} files, and folder names",
                (*_LIMITS, note) if unread else _LIMITS,
            )

    def verify_forgotten(self, table: Name) -> Verified:
        left = 0
        if locate(self._root(), table):
            with self._opened(table) as files:
                left = len(_passed_over(files)) + swap.draft_of(files.root).exists()
        remains = (f"copies that readers pass over: {left}",) if left else ()
        return Verified(remains, "Listed the table's folder for hidden copies", _LIMITS)

    def tables(self) -> Iterator[Name]:
        return table_names(self._root())

    def close(self) -> None:
        """No file stays open between calls."""

    def _root(self) -> Path:
        if not self._folder.is_dir():  # Or every table would pass for erased.
            raise SettingsError(f"there is no folder {self._folder}")
        return self._folder

    @contextmanager
    def _opened(self, table: Name, columns: Sequence[str] = ()) -> Iterator[FileSet]:
        name, root = ".".join(table), locate(self._root(), table)
        if root is None:
            raise ErasureError(f"{self._folder} has no table {name}")
        try:
            files = FileSet(root)
            _check_columns(files, columns)
            yield files
        except (OSError, pa.ArrowInvalid, pa.ArrowTypeError) as error:
            number = getattr(error, "errno", None)  # The message may quote a path, and so a key.
            cause = os.strerror(number) if number else "it is damaged, or unlike the others"
            raise ErasureError(f"a file of {name} cannot be read or written: {cause}") from error

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Of two rewrites of one file, the later would bring back what the earlier removed."""
        descriptor = os.open(self._root(), os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _check_columns(files: FileSet, columns: Sequence[str]) -> None:
    """A column that only some files have is NULL in the others."""
    known = [name.lower() for name in files.columns]
    for column in columns:
        if files.visible and column.lower() not in known:
            resolve_column(column, files.columns)


def _hits(files: FileSet, selection: Selection) -> dict[Path, pa.Array | None]:
    """The files that hold the selection, with a mask. None for a hidden file that is torn."""
    columns, visible = selection_columns(selection), set(files.visible)
    _check_columns(files, columns)
    keys = () if selection.older_than else selection.keys or ()
    hits: dict[Path, pa.Array | None] = {}
    for path in files.files:
        try:
            length, arrays = files.read(path, columns)
        except (pa.ArrowInvalid, OSError):
            if path in visible:
                raise
            hits[path] = None
            continue
        mask = mask_of(arrays.__getitem__, length, selection)
        listed = any(lists_category(array, key) for key in keys for array in arrays[key.column])
        if mask.true_count or listed or (keys and _names_key(files, path.parent, selection)):
            hits[path] = mask
    return hits


def _names_key(files: FileSet, folder: Path, selection: Selection) -> bool:
    if selection.keys is None:
        return False
    return bool(mask_of(lambda name: files.constant(folder, name, 1), 1, selection).true_count)


def _traces(files: FileSet, selection: Selection) -> list[Path]:
    """Where a key may be, other than in a file of rows."""
    occupied = {folder for path in files.files for folder in path.parents}
    folders = (path for path in files.paths if path.is_dir() and path not in occupied)
    traces = [folder for folder in folders if _names_key(files, folder, selection)]
    traces += (p for p in files.paths if p.name == SUMMARY and _bounded_by_key(p, selection))
    return traces + [draft for draft in [swap.draft_of(files.root)] if draft.exists()]


def _bounded_by_key(summary: Path, selection: Selection) -> bool:
    footer = pq.read_metadata(summary)
    groups = (footer.row_group(group) for group in range(footer.num_row_groups))
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    return any(
        key_mask(pa.array([chunk.statistics.min, chunk.statistics.max]), key).true_count
        for key in (() if selection.older_than else selection.keys or ())
        for chunk in chunks
        if chunk.path_in_schema.lower() == key.column.lower() and chunk.statistics
    )


def _passed_over(files: FileSet) -> list[Path]:
    return sorted(set(files.files) - set(files.visible))


def _obstacle(files: FileSet, changing: list[Path]) -> str | None:
    if _has_log(files):
        return (
            "it belongs to a Delta, Iceberg or Hudi table or to a Spark stream, which changing "
            "its files would break"
        )
    if any(path.stat().st_nlink > 1 for path in changing):
        return "a file has hard links, which would keep the rows: remove the other links"
    hidden = set(changing).intersection(_passed_over(files))
    foreign = (path for path in hidden if not path.name.endswith(swap.DRAFT))
    if any(time.time() - path.stat().st_mtime < WRITER_SECONDS for path in foreign):
        return "a hidden file may hold the rows, and be a writer's: wait until it is a day old"
    return None


def _has_log(files: FileSet) -> bool:
    """Whether something lists the files with their sizes, in the table's folder or above it."""
    return any(p.name in _LOGS or p.name.endswith(".metadata.json") for p in files.paths) or any(
        any((above / log).is_dir() for log in _LOGS) or any(above.glob("metadata/*.metadata.json"))
        for above in files.root.resolve().parents
    )


def _discard_drafts(files: FileSet) -> None:
    for path in (*files.paths, swap.draft_of(files.root)):
        if path.name.endswith(swap.DRAFT):
            swap.discard(path)


def _remove_rows(path: Path, mask: pa.Array | None) -> None:
    if mask is None:
        swap.drop_checksum(path)
        (target := path.resolve()).unlink()
        path.unlink(missing_ok=True)  # A link to it.
        flush(target.parent)
    else:
        with swap.rewriting(path) as sink, pa.OSFile(str(path)) as source:
            copy_without(source, mask, sink)


def _prune(files: FileSet, selection: Selection, emptied: set[Path]) -> None:
    """A partition folder that is left without rows goes, since its name is one of their values."""
    left = {folder for path in emptied for folder in path.parents}
    for folder in files.paths:
        if folder.is_dir() and (folder in left or _names_key(files, folder, selection)):
            markers = [p for p in folder.iterdir() if p.name == "_SUCCESS" or p.suffix == ".crc"]
            if len(markers) == len(list(folder.iterdir())):
                for marker in markers:
                    marker.unlink()
                folder.rmdir()
