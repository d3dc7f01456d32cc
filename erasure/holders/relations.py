"""What the database holders share: finding a table, and keys as texts that are safe to cast."""

import tempfile
from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa

from erasure.holders.matching import as_text, typed_values
from erasure.selection import KeyMatch
from trail.errors import ErasureError
from trail.names import Name, dotted

UUID = pa.binary(16)


def find_table(wanted: Name, tables: Collection[Name], database: str, schema: str) -> Name | None:
    """The one of `tables` that is meant. `schema` is where a bare name is looked up."""
    spellings = [wanted if len(wanted) > 1 else (schema, *wanted)]
    if len(wanted) > 1 and wanted[0].lower() == database.lower():
        spellings.append(wanted[1:] if len(wanted) > 2 else (schema, wanted[1]))
    for spelling in spellings:
        if spelling in tables:
            return spelling
        alike = [name for name in tables if dotted(name).lower() == dotted(spelling).lower()]
        if len(alike) > 1:
            choices = " or ".join(sorted(map(dotted, alike)))
            raise ErasureError(f"{dotted(wanted)} could be {choices}: spell it exactly")
        if alike:
            return alike[0]
    return None


def held_texts(key: KeyMatch, kind: pa.DataType) -> list[str]:
    """The key's values that `kind` holds exactly, so that a database's cast cannot round them.

    Bytes come as hexadecimal digits.

    >>> held_texts(KeyMatch("id", frozenset({"02", "2.4", "abc"})), pa.int32())
    ['2']
    """
    held = typed_values(key, kind)
    if kind == pa.binary():
        return [raw.hex() for raw in held.to_pylist()]
    return list(as_text(held).to_pylist())


def spooled(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.RecordBatchReader:
    """Rows that outlive their connection, kept in a nameless file that dies with the process."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 - the reader closes it
    with pa.ipc.new_stream(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    file.seek(0)

    def read() -> Iterator[pa.RecordBatch]:
        with file:
            yield from pa.ipc.open_stream(file)

    return pa.RecordBatchReader.from_batches(schema, read())
