"""Streams Parquet as frames of text, keeping only its times typed."""

import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import polars as pl

from ingest.batch import Rejection
from ingest.files import open_bytes, reject
from ingest.forms.frame import LINE, Records, UnreadableError, Wanted, wanted_name

if TYPE_CHECKING:
    import pyarrow as pa

_READ_BYTES = 1 << 20
_ROWS_AT_ONCE = 2048


def read_parquet(path: Path, wanted: Wanted, batch_bytes: int) -> Iterator[Records]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with _seekable(path) as stream:
            file = pq.ParquetFile(stream, buffer_size=_READ_BYTES, pre_buffer=False)
            names = {n: key for key in file.schema_arrow.names if (n := wanted_name(key, wanted))}
            if not names:
                raise UnreadableError("it has none of the columns")
            # Sizes in the footer are of encoded values, so rows are gathered by their real size.
            pending, size, done, total = [], 0, 0, file.metadata.num_rows
            for batch in file.iter_batches(
                _ROWS_AT_ONCE, columns=list(names.values()), use_threads=False
            ):
                pending.append(batch)
                size += batch.nbytes
                if size >= batch_bytes or done + sum(map(len, pending)) == total:
                    table = pa.Table.from_batches(pending).rename_columns(list(names))
                    yield _records(table, done + 1, (done + len(table)) / total)
                    pending, size, done = [], 0, done + len(table)
    except (pa.ArrowException, pl.exceptions.PolarsError, OSError, EOFError, zlib.error) as error:
        raise UnreadableError(f"the Parquet is cut off or damaged ({error})") from error


def _records(table: "pa.Table", first_row: int, progress: float) -> Records:
    lines = pl.int_range(first_row, first_row + len(table), eager=True).alias(LINE)
    rejected: list[Rejection] = []
    # Neither library checks text as it reads it.
    if not _is_valid(table):
        valid = [_is_valid(table.slice(at, 1)) for at in range(len(table))]
        for line in lines.filter(~pl.Series(valid)):
            reject(rejected, line, "it is not valid UTF-8", b"")
        table, lines = table.filter(valid), lines.filter(pl.Series(valid))
    rows = pl.DataFrame([lines, *map(_plain, pl.DataFrame(table))])
    return Records(rows.rechunk(), rejected, progress)


def _is_valid(table: "pa.Table") -> bool:
    try:
        table.validate(full=True)
    except ValueError:
        return False
    return True


@contextmanager
def _seekable(path: Path) -> Iterator[IO[bytes]]:
    """Parquet is read from its end, which a gzip stream reaches only by reading all of it."""
    with open_bytes(path) as stream:
        if not hasattr(stream, "fileobj"):
            yield stream
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy, _READ_BYTES)
            yield copy


def _plain(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Datetime):
        return column
    if column.dtype.is_nested():
        wrapped = column.to_frame("v").to_struct().struct.json_encode().alias(column.name)
        return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").set(column.is_null(), None)
    return column.cast(pl.String)
