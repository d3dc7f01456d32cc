"""Writes Parquet rows again, changing nothing about them that a reader sees."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from erasure.holders.holder import BlockedError
from erasure.holders.matching import key_mask, resolve_column
from erasure.selection import KeyMatch
from trail.errors import ErasureError

WRITER_SECONDS = 24 * 3600
"""How long a writer is given to commit a file that it wrote."""

_NANOSECOND_REACH_MS = 2**63 // 10**6
_PART_BYTES = 2**27


def open_parquet(source: Path | pa.NativeFile) -> pq.ParquetFile:
    """As nanoseconds, Spark's INT96 times would wrap around, and the year 9999 pass for 1816."""
    return pq.ParquetFile(source, coerce_int96_timestamp_unit="us")


def copy_without(source: pa.NativeFile, removed: pa.Array, sink: pa.NativeFile) -> None:
    """Write the rows where `removed` is false, one row group at a time."""
    file = pq.ParquetFile(source)
    if not _fits_nanoseconds(source, _int96_columns(file)):
        file = open_parquet(source)
    if file.metadata.num_rows != len(removed):
        raise BlockedError("a file changed while it was being read: try again")
    schema = pa.schema(_without_inner_dictionaries(field) for field in file.schema_arrow)
    options = layout_of(file) | {"use_dictionary": _worth_a_dictionary(file)}
    with pq.ParquetWriter(sink, schema, store_schema=False, **options) as writer:
        start = 0
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group)
            kept = rows.filter(pc.invert(removed.slice(start, len(rows))))
            start += len(rows)
            if len(kept):
                columns = [_used_categories(column) for column in kept.columns]
                writer.write_table(pa.table(columns, schema=schema), row_group_size=len(kept))
        writer.add_key_value_metadata(file.metadata.metadata or {})


def fitted_parts(rows: pa.RecordBatchReader, schema: pa.Schema) -> Iterator[pa.Table]:
    """A table's new rows in its own column order and types, about a file's worth at a time."""
    names = [resolve_column(name, rows.schema.names) for name in schema.names]
    if extra := [name for name in rows.schema.names if name not in names]:
        raise ErasureError(f"the new rows have columns that the table lacks: {', '.join(extra)}")
    batches, size = [], 0
    for batch in filter(len, rows):
        try:
            batches.append(batch.select(names).rename_columns(schema.names).cast(schema))
        except (ValueError, pa.ArrowException) as error:  # Its message would quote a value.
            types = ", ".join(f"{field.name} {field.type}" for field in schema)
            raise ErasureError(f"the new rows do not fit the table's types: {types}") from error
        size += batch.nbytes
        if size >= _PART_BYTES:
            yield pa.Table.from_batches(batches)
            batches, size = [], 0
    if batches:
        yield pa.Table.from_batches(batches)


def layout_of(file: pq.ParquetFile) -> dict[str, Any]:
    """The writer's options that give the file's physical types and compression."""
    leaves = list(file.schema)
    options: dict[str, Any] = {
        "use_compliant_nested_type": False,  # Keeps the names that were read.
        "store_decimal_as_integer": any(
            leaf.logical_type.type == "DECIMAL" and leaf.physical_type.startswith("INT")
            for leaf in leaves
        ),
        "use_deprecated_int96_timestamps": bool(_int96_columns(file))
        and all(leaf.logical_type.type != "TIMESTAMP" for leaf in leaves),
    }
    if file.num_row_groups:
        group = file.metadata.row_group(0)
        codecs = {
            leaf.path: group.column(place).compression.replace("UNCOMPRESSED", "NONE")
            for place, leaf in enumerate(leaves)
        }
        distinct = set(codecs.values())
        options["compression"] = distinct.pop() if len(distinct) == 1 else codecs
    return options


def lists_category(column: pa.ChunkedArray, key: KeyMatch) -> bool:
    """Whether a categorical column lists the key. It may, though no row uses it."""
    return pa.types.is_dictionary(column.type) and any(
        key_mask(chunk.dictionary, key).true_count for chunk in column.chunks
    )


def _worth_a_dictionary(file: pq.ParquetFile) -> list[str]:
    """A column whose dictionary is most of it is smaller without one, and faster to write."""
    if not file.num_row_groups:
        return []
    group = file.metadata.row_group(0)
    categorical = [field.name for field in file.schema_arrow if pa.types.is_dictionary(field.type)]
    return categorical + [
        chunk.path_in_schema
        for chunk in map(group.column, range(group.num_columns))
        if any("DICTIONARY" in encoding for encoding in chunk.encodings)
        and chunk.data_page_offset - (chunk.dictionary_page_offset or chunk.data_page_offset)
        < chunk.total_compressed_size / 2
    ]


def _int96_columns(file: pq.ParquetFile) -> list[str]:
    return [leaf.path for leaf in file.schema if leaf.physical_type == "INT96"]


def _fits_nanoseconds(source: pa.NativeFile, int96_columns: list[str]) -> bool:
    """Whether a copy can keep the nanoseconds of INT96 times."""
    for path in int96_columns:
        coarse = pq.ParquetFile(source, coerce_int96_timestamp_unit="ms")
        times = coarse.read([path]).column(0)
        while pa.types.is_nested(times.type):
            is_struct = pa.types.is_struct(times.type)
            times = times.flatten()[0] if is_struct else pc.list_flatten(times)
        if (pc.max(pc.abs(times.cast(pa.int64()))).as_py() or 0) >= _NANOSECOND_REACH_MS:
            return False
    return True


def _used_categories(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Parquet stores every category, so a removed row's value would stay in the file."""
    if not pa.types.is_dictionary(column.type):
        return column
    whole = column.combine_chunks()
    used = pc.unique(whole.indices.drop_null()).sort()
    indices = pc.index_in(whole.indices, used).cast(whole.indices.type)
    return pa.DictionaryArray.from_arrays(
        indices, whole.dictionary.take(used), ordered=whole.type.ordered
    )


def _without_inner_dictionaries(field: pa.Field, inner: bool = False) -> pa.Field:
    kind = field.type
    parts = [_without_inner_dictionaries(kind.field(n), True) for n in range(kind.num_fields)]
    if pa.types.is_dictionary(kind) and inner:
        return field.with_type(kind.value_type)
    if all(part.type == kind.field(n).type for n, part in enumerate(parts)):
        return field
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(parts))
    if pa.types.is_map(kind):
        return field.with_type(pa.map_(*parts[0].type))
    return field.with_type(pa.large_list(parts[0]))
