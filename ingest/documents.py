"""Cuts a stream into JSON objects: JSON Lines, an array, or objects one after another."""

import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec

from ingest.files import CUT_OFF, MAX_RECORD_BYTES, Block, too_large

T = TypeVar("T")

UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_BETWEEN_OBJECTS = re.compile(rb"[\s,\[\]]*+")
_UP_TO_BRACE = re.compile(rb'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+')
_UP_TO_OBJECT = re.compile(rb'(?:[^"{]++|"(?:[^"\\]++|\\.)*+"|"(?=.*+\n))*+')
_UNINDENTED = re.compile(rb'\{\r?\n"')  # Inner objects of such a layout also begin their lines.


class Unreadable(NamedTuple):
    cause: str
    data: bytes


class Documents(Generic[T]):
    """Decodes the objects of one file, block by block. A damaged one costs only itself."""

    def __init__(self, path: Path, decode: Callable[[bytes], T]) -> None:
        self._path = path
        self._decode = decode
        self._line = 1
        self._at_line_start = True
        self._open: list[bytes] = []
        self._open_bytes = 0
        self._open_line = 0
        self._open_column = 0
        self._depth = 0
        self._cut_string = b""

    def feed(self, block: Block) -> Iterator[tuple[int, T | Unreadable]]:
        """Each object that ends in `block`, with the line on which it began."""
        for piece in io.BytesIO(block.data):
            if self._open and self._at_line_start and self._begins_another(piece):
                yield self._abandon()
            if not self._open and piece.startswith(b"{") and piece[-3:].rstrip().endswith(b"}"):
                whole = self._decoded(piece)
                if isinstance(whole, Unreadable):
                    yield from self._scan(piece)
                else:
                    yield self._line, whole
            else:
                yield from self._scan(piece)
            self._at_line_start = piece.endswith(b"\n")
            self._line += self._at_line_start
        if block.lost is not None:
            yield from self.feed(Block(block.lost, 1.0, last=False))
            yield self._line, Unreadable(CUT_OFF, b"".join(self._open))
        elif block.last and (self._open or self._cut_string):
            yield self._abandon()

    def _scan(self, piece: bytes) -> Iterator[tuple[int, T | Unreadable]]:
        """Follow the braces through a line, or the part of one that a block holds."""
        piece, self._cut_string = self._cut_string + piece, b""
        start = at = 0
        while at < len(piece):
            if not self._depth:
                start = _end(_BETWEEN_OBJECTS, piece, at)
                at = _end(_UP_TO_OBJECT, piece, start)
                if at > start:
                    yield self._line, Unreadable("not a JSON object", piece[start:at])
                start = self._open_column = at
                self._open_line = self._line
            at = _end(_UP_TO_BRACE, piece, at)
            mark = piece[at : at + 1]
            if mark == b'"' and not piece.endswith(b"\n"):
                piece, self._cut_string = piece[:at], piece[at:]
            if mark not in (b"{", b"}"):
                break
            at += 1
            self._depth += 1 if mark == b"{" else -1
            if not self._depth:
                yield self._open_line, self._decoded(self._close() + piece[start:at])
        if self._depth:
            self._open.append(piece[start:])
            self._open_bytes += len(piece) - start
        if self._open_bytes + len(self._cut_string) > MAX_RECORD_BYTES:
            raise too_large(self._path)

    def _begins_another(self, line: bytes) -> bool:
        """Whether a line opens an object no deeper than the unfinished one, which is thus cut."""
        text = line.lstrip()
        if not text.startswith(b"{") or len(line) - len(text) > self._open_column:
            return False
        unindented = _UNINDENTED.match(b"".join(self._open[:4]))
        return not (unindented and b"".join(self._open[-4:]).rstrip().endswith((b"[", b",", b":")))

    def _abandon(self) -> tuple[int, Unreadable]:
        return self._open_line, Unreadable("the JSON object is cut short", self._close())

    def _close(self) -> bytes:
        data = b"".join(self._open)
        self._open, self._open_bytes, self._depth, self._cut_string = [], 0, 0, b""
        return data

    def _decoded(self, data: bytes) -> T | Unreadable:
        try:
            return self._decode(data)
        except UNDECODABLE as error:
            return Unreadable(str(error), data)


def _end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    found = pattern.match(data, start)
    return found.end() if found else start
