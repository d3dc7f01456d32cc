"""Decodes CSV so that one bad record costs only itself, and every record knows its line.

Polars pads short rows and lets a stray quote run on, so it is handed only records that a strict
pattern has passed. The pattern crosses a whole run of good records in one call.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import polars as pl

from ingest.batch import Rejection
from ingest.files import CUT_OFF, MAX_RECORD_BYTES, Block, is_utf8, read_blocks, reject
from ingest.forms.frame import LINE, Records, UnreadableError, Wanted, wanted_name

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_BLOCK_BYTES = 1 << 20
"""A block is copied and searched several times, so it should fit the processor's cache."""
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_OPEN_QUOTE = re.compile(_QUOTED[:-1] + rb"\Z")
_UNBALANCED = "a quote is not closed, or text follows the closing quote"


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: tuple[str, ...]
    names: dict[int, str]
    """The wanted columns, by position."""

    @property
    def positions(self) -> list[str]:
        return [str(at) for at in range(len(self.cells))]


@dataclass
class _Sifted:
    """The good records of a batch, and how to find their lines again."""

    kept: io.BytesIO = field(default_factory=io.BytesIO)
    kept_lines: int = 0
    shifts: dict[int, int] = field(default_factory=dict)
    """From this many kept lines on, add this much to get the line in the file."""
    rejected: list[Rejection] = field(default_factory=list)

    def keep(self, piece: bytes | memoryview, line: int, lines: int) -> None:
        self.kept.write(piece)
        self.shifts[self.kept_lines] = line - self.kept_lines
        self.kept_lines += lines


def find_header(head: bytes, wanted: Wanted) -> Header:
    """The early line that names the most wanted columns. Titles and `sep=` may stand above it."""
    candidates: list[Header] = []
    for number, line in enumerate(islice(head.split(b"\n"), _HEADER_WITHIN_LINES), 1):
        text, _, more = line[: 1 << 16].decode(errors="replace").strip("\r").partition("\r")
        if "\0" in text:
            break
        for separator in _SEPARATORS:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            names = {
                at: name for at, cell in enumerate(cells) if (name := wanted_name(cell, wanted))
            }
            if len(names) > 1 and more and not candidates:
                raise UnreadableError("its lines end in a bare CR; save it with LF or CRLF")
            if len(names) > 1:
                candidates.append(Header(number, separator, tuple(cells), names))
        if candidates and wanted is None:
            break
    if not candidates:
        raise UnreadableError("no line near its top names the columns")
    return max(candidates, key=lambda candidate: len(set(candidate.names.values())))


def read_csv(path: Path, header: Header, batch_bytes: int) -> Iterator[Records]:
    grammar = _Grammar(header)
    blocks = read_blocks(path, min(batch_bytes, _BLOCK_BYTES))
    line, rest, last = 1, b"", False
    while not last:
        sifted, taken = _Sifted(), 0
        sifted.kept.write(f"{header.separator.join(header.positions)}\n".encode())
        while taken < batch_bytes and not last:
            # Reading as much again keeps the cost of a record that spans blocks linear.
            data, block = _extended(rest, blocks, min(len(rest), batch_bytes))
            start, last = 0, block.last
            while line <= header.line and start < len(data):
                start, line = data.index(b"\n", start) + 1, line + 1
            end, line = grammar.sift(data, start, line, sifted, last=last)
            rest, taken = data[end:], taken + len(data) - len(rest)
            if block.lost is not None:
                reject(sifted.rejected, line, CUT_OFF, block.lost)
        yield Records(_frame(sifted, header), sifted.rejected, block.progress)


def _extended(rest: bytes, blocks: Iterator[Block], least: int) -> tuple[bytes, Block]:
    """`rest` and one block or more, of at least so many bytes, and the last of those blocks."""
    parts = [rest]
    for block in blocks:
        parts.append(block.data)
        if (least := least - len(block.data)) <= 0:
            break
    data = b"".join(parts)
    return data + b"\n" if data and not data.endswith(b"\n") else data, block


class _Grammar:
    """What a record is, in a file with this header."""

    def __init__(self, header: Header) -> None:
        self.separator = header.separator.encode()
        self.width = len(header.cells)
        # A header that ends in a separator has unnamed columns, which rows may leave out.
        self.named = max(at for at, cell in enumerate(header.cells, 1) if cell.strip())
        sep = re.escape(self.separator)
        cell = rb'(?:%b|[^%b"\r\n]*+)' % (_QUOTED, sep)
        self.good_run = re.compile(rb"(?:%b\r?\n)*+" % sep.join([cell] * self.width))
        self.blank_run = re.compile(rb"[\s%b]*\n" % sep)
        # As people type: padding around quotes, and quotes within a bare cell.
        self.loose_cell = re.compile(rb' *+(?:(%b) *+|(?!")([^%b\n]*+))' % (_QUOTED, sep))

    def sift(
        self, data: bytes, at: int, line: int, into: _Sifted, *, last: bool
    ) -> tuple[int, int]:
        """Sort records into good and bad. Returns the offset and the line where it stopped."""
        valid = is_utf8(data)
        while at < len(data):
            if valid and (run := self.good_run.match(data, at)) and run.end() > at:
                end = run.end()
                into.keep(memoryview(data)[at:end], line, lines := data.count(b"\n", at, end))
                at, line = end, line + lines
                continue
            if blank := self.blank_run.match(data, at):
                end = blank.end()
            else:
                cells, end = self._cells(data, at)
                if cells is None:
                    may_close = not last and len(data) - at < MAX_RECORD_BYTES
                    if may_close and _OPEN_QUOTE.match(data, end):
                        break
                    end = self._end_of_damage(data, at, len(data))
                elif self._is_ragged(cells):  # Two stray quotes may have paired up.
                    end = self._end_of_damage(data, at, end)
                self._judge(data[at:end], cells, line, into)
            at, line = end, line + data.count(b"\n", at, end)
        return at, line

    def _cells(self, data: bytes, at: int) -> tuple[list[bytes] | None, int]:
        """One record's cells, each quoted, and its end; or None, and where it went wrong."""
        cells = []
        while cell := self.loose_cell.match(data, at):
            cells.append(cell[1] or b'"%b"' % cell[2].rstrip(b"\r").replace(b'"', b'""'))
            at = cell.end()
            if not data.startswith(self.separator, at):
                if data.startswith((b"\n", b"\r\n"), at):
                    return cells, data.index(b"\n", at) + 1
                return None, data.index(b"\n", at)
            at += 1
        return None, data.index(b'"', at)

    def _end_of_damage(self, data: bytes, at: int, limit: int) -> int:
        """Where the next whole record starts. The lines before it belong to the broken one."""
        while (at := data.index(b"\n", at) + 1) < limit:
            cells, end = self._cells(data, at)
            if self.named <= len(cells or ()) <= self.width:
                break
            if not cells and limit == len(data) and _OPEN_QUOTE.match(data, end):
                break  # Whether this one is whole shows only in the next block.
        return at

    def _is_ragged(self, cells: list[bytes]) -> bool:
        return len(cells) < self.named or any(cell.strip(b'" ') for cell in cells[self.width :])

    def _judge(self, record: bytes, cells: list[bytes] | None, line: int, into: _Sifted) -> None:
        if cells is None:
            cause = _UNBALANCED
        elif not is_utf8(record):
            cause = "it is not valid UTF-8; save the file as UTF-8"
        elif self._is_ragged(cells):
            cause = f"it has {len(cells)} fields where the header has {self.named}"
        else:
            mended = (cells + [b""] * self.width)[: self.width]
            into.keep(self.separator.join(mended) + b"\n", line, record.count(b"\n"))
            return
        reject(into.rejected, line, cause, record)


def _breaks(cells: pl.DataFrame, total: int) -> pl.Series:
    """Line breaks within each record. The search ends early, as the longest column has most."""
    breaks = pl.zeros(cells.height, pl.Int64, eager=True)
    for column in sorted(cells, key=pl.Series.estimated_size, reverse=True):
        breaks += column.str.count_matches("\n").fill_null(0)
        if breaks.sum() == total:
            break
    return breaks


def _frame(sifted: _Sifted, header: Header) -> pl.DataFrame:
    positions = header.positions
    cells = pl.read_csv(
        sifted.kept.getvalue(),
        separator=header.separator,
        schema=dict.fromkeys(positions, pl.String),
    )
    kept = pl.int_range(pl.len(), dtype=pl.Int64)
    if cells.height != sifted.kept_lines:
        breaks = _breaks(cells, sifted.kept_lines - cells.height)
        kept += breaks.cum_sum().shift(1, fill_value=0)
    before = cells.select(kept).to_series()
    piece = pl.Series(list(sifted.shifts), dtype=pl.Int64).search_sorted(before, side="right") - 1
    lines = before + pl.Series(list(sifted.shifts.values()), dtype=pl.Int64).gather(piece)
    # A join of two views repeats their common columns; the first that has a value speaks.
    columns = [
        pl.coalesce(str(at) for at in header.names if header.names[at] == name).alias(name)
        for name in dict.fromkeys(header.names.values())
    ]
    first = next(iter(header.names))
    repeated_header = pl.all_horizontal(
        pl.col(str(at)).str.strip_prefix("\ufeff").eq_missing(header.cells[at])
        for at in (first, max(header.names))
    )
    empty = pl.all_horizontal(pl.col(positions).str.strip_chars().fill_null("") == "")
    rows = cells.with_columns(lines.alias(LINE)).filter(~repeated_header)
    if (rows[str(first)].str.strip_chars().fill_null("") == "").any():
        rows = rows.filter(~empty)
    return rows.select(LINE, *columns)
