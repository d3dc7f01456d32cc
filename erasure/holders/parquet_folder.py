"""Which files make up a table in a folder, and what their Hive partition folders say."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from erasure.holders.matching import find_name
from erasure.holders.parquet_rows import open_parquet
from trail.errors import ErasureError
from trail.names import Name

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
SUMMARY = "_metadata"
"""Spark's and Dask's copy of every footer, bounds included."""

_SUFFIXES = (".parquet", ".parq", ".pq")
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def is_parquet(path: Path) -> bool:
    """Hive and Trino give their files no suffix."""
    if path.name in (SUMMARY, "_common_metadata") or not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() in _SUFFIXES or file.read(4) == b"PAR1"


def is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def locate(folder: Path, table: Name) -> Path | None:
    path = folder
    for depth, part in enumerate(table, 1):
        children = sorted(path.iterdir()) if path.is_dir() else []
        names = {child.name: child for child in children}
        stems = {c.stem: c for c in children if c.suffix.lower() in _SUFFIXES}
        found = find_name(part, names | stems)
        if found is None:
            return None
        if depth == len(table) and found in names and found in stems:
            raise ErasureError(f"{'.'.join(table)} is both {found} and {stems[found].name}")
        path = (stems | names)[found]
    if not (path.is_dir() or is_parquet(path)):  # Or it would pass for dropped.
        raise ErasureError("it is not Parquet, so it cannot be searched: remove it, then resume")
    return path


def table_names(folder: Path, above: Name = ()) -> Iterator[Name]:
    """A folder that has partitions or only files is a table. In others, each file is one."""
    for child in sorted(folder.iterdir()):
        if is_hidden(child.name):
            continue
        name = (*above, child.stem if child.suffix.lower() in _SUFFIXES else child.name)
        if child.is_dir():
            inner = [path for path in child.iterdir() if not is_hidden(path.name)]
            if any(path.is_dir() and "=" not in path.name for path in inner):
                yield from table_names(child, name)
            elif FileSet(child).visible:
                yield name
        elif is_parquet(child):
            yield name


@dataclass(frozen=True)
class FileSet:
    root: Path

    @cached_property
    def paths(self) -> list[Path]:
        """Every file and folder, folders after what they hold."""
        if not self.root.is_dir():
            return [self.root]
        walk = os.walk(self.root, topdown=False, onerror=_raise, followlinks=True)
        return [Path(top, name) for top, inner, files in walk for name in sorted(files + inner)]

    @cached_property
    def files(self) -> list[Path]:
        return list(filter(is_parquet, self.paths))

    @cached_property
    def visible(self) -> list[Path]:
        """Readers pass over names that begin with a dot or an underscore."""
        return [f for f in self.files if not any(map(is_hidden, f.relative_to(self.root).parts))]

    @cached_property
    def partition_types(self) -> dict[str, pa.DataType]:
        """Folders hold only text. As readers do, take a column for integers if all of it is."""
        texts: dict[str, list[str]] = {}
        for path in self.visible:
            for name, text in self.partitions(path.parent).items():
                texts.setdefault(name, []).extend([] if text is None else [text])
        return {
            name: pa.int64() if seen and all(map(_INTEGER.fullmatch, seen)) else pa.string()
            for name, seen in texts.items()
        }

    @cached_property
    def schemas(self) -> list[pa.Schema]:
        return list(dict.fromkeys(open_parquet(path).schema_arrow for path in self.visible))

    @cached_property
    def columns(self) -> list[str]:
        stored = (name for schema in self.schemas for name in schema.names)
        return list(dict.fromkeys([*stored, *self.partition_types]))

    def schema(self) -> pa.Schema:
        stored = pa.unify_schemas(self.schemas or [pa.schema([])], promote_options="permissive")
        added = [pair for pair in self.partition_types.items() if pair[0] not in stored.names]
        return pa.schema([*stored, *added], stored.metadata)

    def partitions(self, folder: Path) -> dict[str, str | None]:
        parts = folder.relative_to(self.root).parts if self.root.is_dir() else ()
        pairs = (part.split("=", 1) for part in parts if "=" in part)
        return {unquote(n): None if text == NULL_PARTITION else unquote(text) for n, text in pairs}

    def constant(self, folder: Path, column: str, length: int) -> list[pa.Array]:
        """The column as the folder's name gives it, if it does."""
        partitions = self.partitions(folder)
        if (name := find_name(column, partitions)) is None:
            return []
        text = partitions[name]
        is_integer = self.partition_types.get(name) == pa.int64() and _INTEGER.fullmatch(text or "")
        return [pa.repeat(int(text) if text and is_integer else text, length)]

    def read(self, path: Path, columns: Sequence[str]) -> tuple[int, dict[str, list[pa.Array]]]:
        """The file's length, and each column from the file, its folders, both or neither."""
        with open_parquet(path) as file:
            stored = {column: find_name(column, file.schema_arrow.names) for column in columns}
            rows = file.read(list(set(filter(None, stored.values()))))
            length = file.metadata.num_rows
        return length, {
            column: ([rows[name]] if name else []) + self.constant(path.parent, column, length)
            for column, name in stored.items()
        }


def _raise(error: OSError) -> None:
    raise error
