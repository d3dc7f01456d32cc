"""Puts new content in the place of a Parquet file or folder in one step."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from erasure.holders.holder import BlockedError
from erasure.holders.matching import as_text
from erasure.holders.parquet_folder import NULL_PARTITION, SUMMARY, FileSet
from erasure.holders.parquet_rows import fitted_parts, layout_of
from trail.errors import ErasureError
from trail.files import flush

DRAFT = ".audit-draft"
CHANGED = "another writer changed a file meanwhile: try again"
_WORKING_FOLDER, _EXCHANGE = -100, 2


def draft_of(path: Path) -> Path:
    """Readers pass over this name, and the next run knows it for a killed run's."""
    target = path.resolve()
    return target.with_name(f".{target.name}{DRAFT}")


def discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def drop_checksum(path: Path) -> None:
    """Hadoop would refuse a file that no longer fits the checksum beside it."""
    path.with_name(f".{path.name}.crc").unlink(missing_ok=True)


def fingerprint(path: Path) -> tuple[int, int, int]:
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


@contextmanager
def rewriting(path: Path) -> Iterator[pa.NativeFile]:
    draft, before = draft_of(path), fingerprint(path)
    try:
        draft.touch(0o600)
        with pa.OSFile(str(draft), "wb") as sink:
            yield sink
        flush(draft)
        _copy_access(path, draft)
        if fingerprint(path) != before:
            raise BlockedError(CHANGED)
        drop_checksum(path)
        draft.replace(path.resolve())
        flush(draft.parent)  # Or a power cut could bring the erased rows back.
    finally:
        draft.unlink(missing_ok=True)


def keep_schema(files: FileSet) -> Path:
    """Add a file without rows, outside any real partition, to a table about to lose all others."""
    first = files.visible[0]
    path = _null_partition(files, files.root) / "empty.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pq.ParquetFile(first).schema_arrow.empty_table(), draft_of(path))
    return draft_of(path).replace(path)


def replace_content(files: FileSet, rows: pa.RecordBatchReader) -> None:
    if not files.visible:
        raise ErasureError("it has no Parquet file whose schema could be kept")
    schema, options = files.schema(), layout_of(pq.ParquetFile(files.visible[0]))
    parts = fitted_parts(rows, schema)
    if len(files.visible) == 1 and not files.partition_types:
        with rewriting(files.visible[0]) as sink, pq.ParquetWriter(sink, schema, **options) as to:
            for part in parts:
                to.write_table(part)
            (files.visible[0].parent / SUMMARY).unlink(missing_ok=True)
        return
    if any(path.is_symlink() for path in files.paths):
        raise BlockedError(
            "a symbolic link in its folder leads to files that would keep the old rows: "
            "move them into the folder"
        )
    draft = draft_of(files.root)
    discard(draft)
    try:
        draft.mkdir(0o700)
        _write_folder(files, draft, parts, options)
        _exchange(draft, files.root.resolve())
        flush(draft.parent)
    finally:
        discard(draft)


def _write_folder(
    files: FileSet, folder: Path, parts: Iterator[pa.Table], options: dict[str, object]
) -> None:
    by = list(files.partition_types)
    stored = [n for n in files.columns if any(n in schema.names for schema in files.schemas)]
    for number, part in enumerate(parts):
        for values, group in _groups(part, by):
            texts = (NULL_PARTITION if text is None else quote(text, safe="") for text in values)
            partition = folder.joinpath(*(f"{n}={text}" for n, text in zip(by, texts, strict=True)))
            partition.mkdir(parents=True, exist_ok=True)
            pq.write_table(group.select(stored), partition / f"part-{number}.parquet", **options)
    if not any(folder.iterdir()):
        empty = _null_partition(files, folder)
        empty.mkdir(parents=True, exist_ok=True)
        pq.write_table(files.schemas[0].empty_table(), empty / "empty.parquet")
    for written in FileSet(folder).files:
        flush(written)
        _copy_access(files.visible[0], written)
    others = set(files.paths) - set(files.files)
    for path in others:
        if path.is_file() and path.name != SUMMARY and path.suffix != ".crc":
            copy = folder / path.relative_to(files.root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy)
    _copy_access(files.root, folder)


def _groups(rows: pa.Table, by: list[str]) -> Iterator[tuple[list[str | None], pa.Table]]:
    if not by:
        yield [], rows
        return
    places = [str(place) for place in range(len(by))]
    keys = pa.table([*(as_text(rows[n]) for n in by), pa.arange(0, len(rows))], [*places, "row"])
    groups = keys.group_by(places, use_threads=False).aggregate([("row", "list")])
    for group, members in enumerate(groups["row_list"]):
        yield [groups[place][group].as_py() for place in places], rows.take(members.values)


def _null_partition(files: FileSet, root: Path) -> Path:
    return root.joinpath(*(f"{name}={NULL_PARTITION}" for name in files.partition_types))


def _copy_access(source: Path, target: Path) -> None:
    shutil.copymode(source, target)
    with suppress(PermissionError):
        os.chown(target, source.stat().st_uid, source.stat().st_gid)


def _exchange(first: Path, second: Path) -> None:
    """Python has no call for this, and two renames would leave a moment without the table."""
    system, one, other = ctypes.CDLL(None), bytes(first), bytes(second)
    if hasattr(system, "renameat2"):
        failed = system.renameat2(_WORKING_FOLDER, one, _WORKING_FOLDER, other, _EXCHANGE)
    else:
        failed = not hasattr(system, "renamex_np") or system.renamex_np(one, other, _EXCHANGE)
    if failed:
        raise BlockedError("this filesystem cannot exchange two folders: recompute it by a command")
