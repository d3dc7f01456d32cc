"""An Iceberg table with one snapshot, as a value. A change writes the files of the next one.

Files are found by the last two parts of their location. So a store that was moved or copied reads
and removes its own files, and never the original's.
"""

import io
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg import manifest as avro
from pyiceberg.conversions import from_bytes, to_bytes
from pyiceberg.io import FileIO, InputFile, OutputFile
from pyiceberg.io.pyarrow import _pyarrow_to_schema_without_ids
from pyiceberg.manifest import DataFile, ManifestContent, ManifestEntry, ManifestFile
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil, new_table_metadata
from pyiceberg.table.refs import SnapshotRef
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.typedef import Record

from trail.files import DamagedFileError, Files

ROW_GROUP_ROWS = 32_768
_FULL_MANIFEST = 16
"""Smaller manifests are merged by each commit, and larger ones are left alone."""
_MOSTLY_DISTINCT = frozenset(
    {"key", "query_id", "text", "body", "start_time", "end_time"}
    | {"bytes_scanned", "execution_ms", "compute_ms"}
)
_FILTERED_ON = frozenset({"end_time", "shape_id"})


@dataclass(frozen=True)
class Manifest:
    entry: ManifestFile
    files: list[DataFile]


@dataclass(frozen=True)
class Table:
    storage: Files
    folder: str
    metadata: TableMetadata
    pointer: str | None = None
    manifests: Sequence[Manifest] = ()

    @classmethod
    def new(cls, storage: Files, folder: str, schema: pa.Schema) -> Self:
        metadata = new_table_metadata(
            _pyarrow_to_schema_without_ids(schema),
            UNPARTITIONED_PARTITION_SPEC,
            UNSORTED_SORT_ORDER,
            storage.location(folder),
            {"format-version": "2"},
        )
        return cls(storage, folder, metadata)

    @classmethod
    def load(cls, storage: Files, folder: str, pointer: str, older: Self | None = None) -> Self:
        """Manifests never change, so those of `older` are not decoded again."""
        known = {each.entry.manifest_path: each for each in older.manifests} if older else {}
        reader = _Reader(storage, folder)
        try:
            metadata = TableMetadataUtil.parse_raw(storage.read(_name(folder, pointer)).decode())
            snapshot = metadata.current_snapshot()
            listed = snapshot and avro.read_manifest_list(reader.new_input(snapshot.manifest_list))
            manifests = [
                known.get(each.manifest_path)
                or Manifest(each, [entry.data_file for entry in each.fetch_manifest_entry(reader)])
                for each in listed or ()
                if each.content == ManifestContent.DATA
            ]
        except (ValueError, EOFError) as error:
            raise DamagedFileError(pointer, "cannot be decoded") from error
        return cls(storage, folder, metadata, pointer, manifests)

    @cached_property
    def files(self) -> list[DataFile]:
        return [file for manifest in self.manifests for file in manifest.files]

    @property
    def records(self) -> int:
        return sum(file.record_count for file in self.files)

    @property
    def moved(self) -> bool:
        return self.metadata.location != self.storage.location(self.folder)

    def name(self, file: DataFile) -> str:
        return _name(self.folder, file.file_path)

    def names(self) -> set[str]:
        """Of every file that the table needs."""
        snapshot = self.metadata.current_snapshot()
        locations = [self.pointer, snapshot and snapshot.manifest_list]
        locations += [manifest.entry.manifest_path for manifest in self.manifests]
        locations += [file.file_path for file in self.files]
        return {_name(self.folder, location) for location in locations if location}

    def bounds(self, file: DataFile, column: str) -> tuple[Any, Any] | None:
        """A column's least and greatest values, times in microseconds."""
        field = self.metadata.schema().find_field(column)
        sides = (file.lower_bounds or {}, file.upper_bounds or {})
        if not all(field.field_id in side for side in sides):
            return None
        low, high = (from_bytes(field.field_type, side[field.field_id]) for side in sides)  # type: ignore[arg-type]
        return low, high

    def overlapping(self, ranges: Mapping[str, tuple[Any, Any]]) -> list[DataFile]:
        """The files that may hold a row within every column's range."""
        files = self.files
        for column, (low, high) in ranges.items():
            spans = ((file, self.bounds(file, column) or (low, high)) for file in files)
            files = [file for file, (least, most) in spans if least <= high and most >= low]
        return files

    def write(self, rows: pa.Table, bounded: Sequence[str] = ()) -> DataFile:
        """A data file that no snapshot names yet.

        Only `bounded` columns get bounds: those of free text would copy people's data.
        """
        schema = self.metadata.schema()
        content = pa.BufferOutputStream()
        pq.write_table(
            rows.cast(schema.as_arrow()).replace_schema_metadata({"salt": secrets.token_hex(16)}),
            content,
            compression="zstd",
            row_group_size=ROW_GROUP_ROWS,
            use_dictionary=[name for name in rows.column_names if name not in _MOSTLY_DISTINCT],
            write_statistics=[*_FILTERED_ON.intersection(rows.column_names), *bounded],
        )
        written = memoryview(content.getvalue())
        name = self.storage.add(f"{self.folder}/data/", ".parquet", written)
        lower, upper = {}, {}
        for column in bounded:
            field, values = schema.find_field(column), rows[column]
            span = pc.min_max(values.cast("int64") if pa.types.is_temporal(values.type) else values)
            if span["min"].is_valid:
                lower[field.field_id] = to_bytes(field.field_type, span["min"].as_py())  # type: ignore[arg-type]
                upper[field.field_id] = to_bytes(field.field_type, span["max"].as_py())  # type: ignore[arg-type]
        return data_file(self.storage.location(name), len(rows), len(written), lower, upper)

    def changed(self, added: Sequence[DataFile], removed: Collection[DataFile] = ()) -> "Table":
        """The next version, which counts once the catalog points to it."""
        gone = {file.file_path for file in removed}
        kept: list[Manifest] = []
        listed: list[DataFile] = []
        for manifest in self.manifests:
            files = [file for file in manifest.files if file.file_path not in gone]
            if len(files) == len(manifest.files) >= _FULL_MANIFEST and not self.moved:
                kept.append(manifest)
            else:
                listed += map(self._at_home, files)
        snapshot_id, sequence = secrets.randbits(63), self.metadata.next_sequence_number()
        if listed or added:
            kept.append(self._write_manifest([*listed, *added], snapshot_id, sequence))
        output = _Buffer()
        with avro.write_manifest_list(2, output, snapshot_id, None, sequence, "null") as writer:
            writer.add_manifests([manifest.entry for manifest in kept])
        snapshot = Snapshot.model_validate(
            {
                "snapshot-id": snapshot_id,
                "sequence-number": sequence,
                "manifest-list": self._add_metadata(".avro", output.content),
                "summary": Summary(Operation.OVERWRITE),
                "schema-id": self.metadata.current_schema_id,
            }
        )
        main = SnapshotRef.model_validate({"snapshot-id": snapshot_id, "type": "branch"})
        metadata = self.metadata.model_copy(
            update={
                "location": self.storage.location(self.folder),
                "last_sequence_number": sequence,
                "last_updated_ms": snapshot.timestamp_ms,
                "current_snapshot_id": snapshot_id,
                "snapshots": [snapshot],
                "refs": {"main": main},
                "snapshot_log": [],
                "metadata_log": [],
            }
        )
        content = metadata.model_dump_json().encode()
        # Trino insists on the number.
        pointer = self._add_metadata(".metadata.json", content, f"{sequence:05}-")
        return Table(self.storage, self.folder, metadata, pointer, kept)

    def _write_manifest(self, files: list[DataFile], snapshot_id: int, sequence: int) -> Manifest:
        output = _Buffer()
        spec, schema = self.metadata.spec(), self.metadata.schema()
        with avro.write_manifest(2, spec, schema, output, snapshot_id, "null") as writer:
            for file in files:
                writer.add(ManifestEntry.from_args(data_file=file))
        output._location = self._add_metadata(".avro", output.content)
        entry = writer.to_manifest_file()
        entry.sequence_number = entry.min_sequence_number = sequence
        return Manifest(entry, files)

    def _add_metadata(self, suffix: str, content: bytes, prefix: str = "") -> str:
        name = self.storage.add(f"{self.folder}/metadata/{prefix}", suffix, content)
        return self.storage.location(name)

    def _at_home(self, file: DataFile) -> DataFile:
        if not self.moved:
            return file
        location = self.storage.location(self.name(file))
        sizes = (file.record_count, file.file_size_in_bytes)
        return data_file(location, *sizes, file.lower_bounds, file.upper_bounds)


def data_file(
    location: str,
    records: int,
    size: int,
    lower: Mapping[int, bytes] | None = None,
    upper: Mapping[int, bytes] | None = None,
) -> DataFile:
    return DataFile.from_args(
        content=avro.DataFileContent.DATA,
        file_path=location,
        file_format=avro.FileFormat.PARQUET,
        partition=Record(),
        record_count=records,
        file_size_in_bytes=size,
        lower_bounds=dict(lower or {}),
        upper_bounds=dict(upper or {}),
    )


def _name(folder: str, location: str) -> str:
    return "/".join([folder, *location.split("/")[-2:]])


class _Buffer(InputFile, OutputFile):
    """A file in memory, since its name is known only once it is whole."""

    def __init__(self, content: bytes = b"") -> None:
        self._location, self.content = "", content

    def __len__(self) -> int:
        return len(self.content)

    def exists(self) -> bool:
        return True

    def to_input_file(self) -> InputFile:
        return self

    def open(self, seekable: bool = True) -> Any:
        return io.BytesIO(self.content)

    def create(self, overwrite: bool = False) -> Any:
        return self

    def write(self, more: bytes) -> None:
        self.content += more

    def close(self) -> None:
        pass


class _Reader(FileIO):
    def __init__(self, storage: Files, folder: str) -> None:
        self._storage, self._folder = storage, folder

    def new_input(self, location: str) -> InputFile:
        return _Buffer(self._storage.read(_name(self._folder, location)))

    def new_output(self, location: str) -> OutputFile:
        raise PermissionError(location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        raise PermissionError(location)
