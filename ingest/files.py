"""Opens source files, gzipped or not, and streams them in blocks of whole lines."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path, PosixPath
from typing import BinaryIO, NamedTuple, Self, cast

from ingest.batch import Rejection
from trail.errors import SourceError

MAX_RECORD_BYTES = 64 << 20
"""Warehouses cap a statement at 16 MB or less, and Trino's events reach about 7 MB."""
MAX_REJECTIONS = 100_000
"""In one batch. Past this the file is of some other kind, and listing its lines helps nobody."""
MOST_GUNZIPPED = 200
"""Times the packed size. Logs shrink some tens of times, and a run of one byte a thousand."""
CUT_OFF = "the gzip stream is cut off or damaged here; nothing after it could be read"

_GZIP_MAGIC = b"\x1f\x8b"
_READ_BYTES = 1 << 20
_GUNZIPPED_FREELY = 16 << 20
_KEPT_OF_REJECTED = 1 << 20


class Block(NamedTuple):
    data: bytes
    """Whole lines, except at the end of the file and where `read_blocks` was told otherwise."""
    progress: float
    last: bool
    lost: bytes | None = None
    """Where the gzip stream broke: what there was of the line after `data`."""


class InMemory(PosixPath):
    """Bytes that readers take for a file, so that unscrubbed text is not copied to the disk."""

    data = b""

    def holding(self, data: bytes) -> Self:
        self.data = data
        return self

    def absolute(self) -> Self:
        return self


class _Gunzipped(gzip.GzipFile):
    def read(self, size: int | None = -1) -> bytes:
        return self._counted(super().read(size))

    def read1(self, size: int = -1) -> bytes:
        return self._counted(super().read1(size))

    def _counted(self, data: bytes) -> bytes:
        packed = cast(BinaryIO, self.fileobj).tell()
        if self.tell() > _GUNZIPPED_FREELY + packed * MOST_GUNZIPPED:
            raise SourceError(
                f"{self.name} gunzips to over {MOST_GUNZIPPED} times its size, the limit; "
                "if it is sound, gunzip it first"
            )
        return data


def open_bytes(path: Path) -> BinaryIO:
    """The file's bytes, gunzipped if they are gzipped, whatever the file is called."""
    if isinstance(path, InMemory):
        return io.BytesIO(path.data)
    try:
        with path.open("rb") as probe:
            zipped = probe.read(2) == _GZIP_MAGIC
        return cast(BinaryIO, _Gunzipped(path)) if zipped else path.open("rb")
    except OSError as error:
        raise SourceError(f"{path} cannot be opened: {error.strerror}") from error


def version_of(path: Path) -> str:
    """Changes whenever the file is written or replaced."""
    status = path.stat()
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"


def read_head(path: Path, size: int = 1 << 20) -> bytes:
    """The start of the file, without a byte-order mark."""
    with open_bytes(path) as stream:
        return _read(stream, size)[0].removeprefix(codecs.BOM_UTF8)


def read_blocks(path: Path, size: int, *, whole_lines: bool = True) -> Iterator[Block]:
    """The file in blocks of about `size` bytes, without a byte-order mark."""
    with open_bytes(path) as stream:
        on_disk = max(len(path.data) if isinstance(path, InMemory) else path.stat().st_size, 1)
        raw = getattr(stream, "fileobj", stream)
        rest, broken = _read(stream, len(codecs.BOM_UTF8))
        rest = rest.removeprefix(codecs.BOM_UTF8)
        while not broken:
            wanted = max(size, len(rest))  # Doubling keeps a long line's cost linear.
            data, broken = _read(stream, wanted, rest)
            if not broken and len(data) < len(rest) + wanted:
                yield Block(data, 1.0, last=True)
                return
            end = data.rfind(b"\n") + 1 if whole_lines else len(data)
            data, rest = data[:end], data[end:]
            if len(rest) > MAX_RECORD_BYTES:
                raise too_large(path)
            if data:
                yield Block(data, min(raw.tell() / on_disk, 1.0), last=False)
        yield Block(b"", 1.0, last=True, lost=rest)


def too_large(path: Path) -> SourceError:
    return SourceError(f"{path} has a record of over {MAX_RECORD_BYTES >> 20} MB, the limit")


def reject(rejected: list[Rejection], line: int, cause: str, record: bytes) -> None:
    """Set a record aside."""
    if len(rejected) >= MAX_REJECTIONS:
        first = rejected[0]
        raise SourceError(
            f"gave up after {MAX_REJECTIONS:,} unreadable records; line {first.line}: {first.cause}"
        )
    text = record[:_KEPT_OF_REJECTED].decode(errors="replace")
    rejected.append(Rejection(line, cause, text.rstrip("\r\n")))


def is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _read(stream: BinaryIO, size: int, start: bytes = b"") -> tuple[bytes, bool]:
    """`start` and up to `size` more bytes, and whether the stream broke after them."""
    parts = [start]
    try:
        # Unlike `read`, `read1` hands over what came before a fault.
        while size > 0 and (part := cast(io.BufferedIOBase, stream).read1(min(size, _READ_BYTES))):
            parts.append(part)
            size -= len(part)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return b"".join(parts), True
    return b"".join(parts), False
