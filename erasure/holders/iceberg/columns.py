"""Finds a table's columns in its data files, whatever they were called when those were written."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote_plus

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import FixedType, IcebergType, UUIDType

from erasure.holders.iceberg.tree import Entry
from erasure.holders.matching import find_name, resolve_column, typed_values
from erasure.selection import KeyMatch


def field_id(field: pa.Field) -> int | None:
    text = (field.metadata or {}).get(b"PARQUET:field_id")
    return None if text is None else int(text)


class Columns:
    def __init__(self, metadata: TableMetadata) -> None:
        self.present = {field.name: field.field_id for field in metadata.schema().fields}
        self.names: dict[int, set[str]] = {}
        self.types: dict[int, IcebergType] = {}
        for schema in [*metadata.schemas, metadata.schema()]:
            for field in schema.fields:
                self.names.setdefault(field.field_id, set()).add(field.name)
            self.types |= {id_: schema.find_type(id_) for id_ in schema.field_ids}
        mapping = metadata.name_mapping()
        mapped = {name: f.field_id for f in mapping or () for name in f.names if f.field_id}
        self._mapped = mapped or self.present
        self.identities = {
            spec.spec_id: {
                place: field
                for place, field in enumerate(spec.fields)
                if isinstance(field.transform, IdentityTransform)
            }
            for spec in metadata.partition_specs
        }
        self._folder_ids = {name: id_ for id_, names in self.names.items() for name in names}
        for fields in self.identities.values():
            self._folder_ids |= {field.name: field.source_id for field in fields.values()}

    def ids(self, column: str) -> list[int]:
        """The field of that name, then dropped fields that had it. Their values are still there."""
        if (name := find_name(column, self.present)) is None:
            return self._once_called(column) or [
                self.present[resolve_column(column, [*self.present])]
            ]
        dropped = (id_ for id_ in self._once_called(name) if id_ not in self.present.values())
        return [self.present[name], *dropped]

    def namesakes(self, column: str) -> list[int]:
        """Fields that once had the name, and live on under another."""
        return [id_ for id_ in self._once_called(column) if id_ not in self.ids(column)]

    def present_name(self, id_: int) -> str | None:
        return next((name for name, present in self.present.items() if present == id_), None)

    def arrow_type(self, id_: int) -> pa.DataType:
        """A UUID is its sixteen bytes, which Arrow can compare."""
        kind = schema_to_pyarrow(self.types[id_])
        return getattr(kind, "storage_type", kind)

    def in_file(self, schema: pa.Schema) -> dict[int, str]:
        """The names that a data file has for the table's fields."""
        ids = {id_: field.name for field in schema if (id_ := field_id(field)) is not None}
        return ids or {self._mapped[name]: name for name in schema.names if name in self._mapped}

    def read(
        self, file: pq.ParquetFile, ids: Iterable[int], address: str, entry: Entry | None
    ) -> dict[int, pa.ChunkedArray]:
        """Those of the fields that the file or its partition holds.

        A file with no entry may be another table's, whose ids mean other things: names decide.
        """
        if entry:
            names, constants = self.in_file(file.schema_arrow), self.partition_values(entry)
        else:
            stored = file.schema_arrow.names
            names = {id_: n for id_, had in self.names.items() for n in stored if n in had}
            constants = self.folder_values(address)
        wanted = {id_: names[id_] for id_ in ids if id_ in names}
        rows = file.read(list(set(wanted.values())), use_threads=False)
        length = file.metadata.num_rows
        absent = (id_ for id_ in ids if id_ in constants and id_ not in wanted)
        return {id_: pa.chunked_array([pa.repeat(constants[id_], length)]) for id_ in absent} | {
            id_: rows.column(name) for id_, name in wanted.items()
        }

    def partition_values(self, entry: Entry) -> dict[int, pa.Scalar]:
        values = list(entry.file["partition"].values())
        return {
            field.source_id: self._scalar(field.source_id, value)
            for place, field in self.identities.get(entry.spec_id, {}).items()
            if place < len(values) and (value := values[place]) is not None
        }

    def folder_values(self, path: str) -> dict[int, pa.Scalar]:
        """What the `name=value` parts of a path say."""
        values = {}
        for name, is_pair, text in (part.partition("=") for part in path.split("/")):
            id_ = self._folder_ids.get(unquote_plus(name))
            if is_pair and id_ is not None and text != "null" and self.types[id_].is_primitive:
                key = KeyMatch(name, frozenset([unquote_plus(text)]))
                with suppress(IndexError):
                    values[id_] = typed_values(key, self.arrow_type(id_))[0]
        return values

    def _scalar(self, id_: int, value: object) -> pa.Scalar:
        if isinstance(self.types.get(id_), UUIDType | FixedType):
            return pa.scalar(getattr(value, "bytes", value), self.arrow_type(id_))
        return pa.scalar(value)

    def _once_called(self, column: str) -> list[int]:
        exact = sum(name.lower() == column.lower() for name in self.present) > 1
        fold = str if exact else str.lower
        had = (id_ for id_, names in self.names.items() if fold(column) in map(fold, names))
        return sorted(had, reverse=True)
