"""Replaces erased identifiers in rows of facts. Erasure and ingest both come through here."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path

import polars as pl

from trail.digests import Digester
from trail.erased.comparisons import bound, compared, equated, quoted_as_names
from trail.erased.contexts import Context, ValueTest, value_test
from trail.erased.register import Fingerprint, registered
from trail.erased.spelling import (
    ENCODED,
    EXTENSION,
    ITEM,
    JOINERS,
    NUMBER,
    PERCENT_ESCAPE,
    UNICODE_ESCAPE,
    Span,
    canonical_number,
    meaning,
    readings,
)
from trail.facts import SHAPES, STATEMENTS, FactTable
from trail.names import platform_of

ERASED = "[erased]"

_SQL_COLUMNS = ("text", "compiled_code")
_CONTEXTS = {
    "details": Context.SETTINGS,
    "body": Context.NAMES,
    "row_counts": Context.NAMES,
    "file": Context.PROSE,
}
_CHUNK_ROWS = 20_000  # Bounds the memory that the items of the texts take.
_WORD = r"[\p{L}\p{N}_]+"  # Python's \w, for Polars.
_NAME = re.compile(r"\w+(?:\.\w+)*")
_NUMBER = re.compile(NUMBER)
_MARKER = re.compile(r"\[erased(?: [0-9a-f]{12})?\]")
_JSON_KEY = re.compile(r'(\\*"+)\s*:\s*(?:\[[^][]*)?$')
_MISQUOTED = (pl.col("status") == "failed") & pl.col("text").str.contains(
    f'"{ERASED}"', literal=True
)

Edit = tuple[int, int, str]


def without_erased(folder: Path, table: FactTable, rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` without anyone who was erased from the store. The caller holds the store's lock."""
    erased = registered(folder)
    return Redactor(erased, Digester.for_store(folder)).redact(table, rows) if erased else rows


def redacted_columns(table: FactTable) -> list[str]:
    return [name for name in table.columns if name in table.free_text or name in _CONTEXTS]


class Redactor:
    def __init__(self, erased: Collection[Fingerprint], digester: Digester) -> None:
        self._digest = lru_cache(maxsize=1 << 16)(digester.digest)
        self._by_anchor: dict[str, list[Fingerprint]] = defaultdict(list)
        self._lengths: dict[str | None, set[int]] = defaultdict(set)
        """Of the anchors, by joiner; None stands for numbers."""
        self._numbers: dict[tuple[str, ...], set[str]] = defaultdict(set)
        """Digests, by the columns that they are keys of."""
        self._misquoted: set[int] = set()
        """The shapes of failed statements, seen so far, that had a value in a name's quotes."""
        self._anchors = {each.anchor for each in erased}
        for each in sorted(erased):
            if not each.number:
                self._by_anchor[each.anchor].append(each)
                self._lengths[each.joiner].add(each.anchor_length)
            elif each.columns:
                self._numbers[each.columns].add(each.digest)
                self._lengths[None].add(each.anchor_length)

    def redact(self, table: FactTable, rows: pl.DataFrame) -> pl.DataFrame:
        for name in redacted_columns(table):
            suspects = self._suspects(rows, name)
            if suspects.is_empty():
                continue
            cases = rows[suspects].select(
                pl.col(name).alias("value"),
                statement=pl.col("text") if name == "parameters" else pl.lit(""),
                origin=pl.col("origin") if "origin" in rows.columns else pl.lit(""),
                path=pl.col("path") if name == "content" else pl.lit(""),
                misquoted=pl.col("key").is_in(self._misquoted) if table is SHAPES else False,
            )
            redacted = [
                self._text(text, _context(name, path), platform_of(origin), statement, misquoted)
                for text, statement, origin, path, misquoted in cases.fill_null("").iter_rows()
            ]
            rows = rows.with_columns(rows[name].clone().scatter(suspects, redacted))
        if table is STATEMENTS:
            self._misquoted.update(
                rows.lazy().filter(_MISQUOTED).select("shape_id").collect()[:, 0]
            )
        return rows

    def _suspects(self, rows: pl.DataFrame, name: str) -> pl.Series:
        """The rows whose text has an anchor, found with no Python object per row."""
        texts = rows.select(
            pl.col(name).alias("text"), keyed=pl.col("text" if name == "parameters" else name)
        )
        texts = texts.with_row_index("row").drop_nulls("text")
        texts = pl.concat([texts, _unescaped(texts)])
        found = [
            self._anchored(chunk, joiner)
            for chunk in texts.iter_slices(_CHUNK_ROWS)
            for joiner in self._lengths
        ]
        return pl.concat([texts["row"].clear(), *found]).unique().sort()

    def _anchored(self, texts: pl.DataFrame, joiner: str | None) -> pl.Series:
        text, item = pl.col("text"), pl.col("item")
        if joiner is None:
            columns = sorted({column for columns in self._numbers for column in columns})
            named = "(?i)" + "|".join(map(pl.escape_regex, columns))
            texts = texts.filter(pl.col("keyed").str.contains(named))
            items = text.str.extract_all(r"[1-9][0-9]*|\b0\b")
        elif joiner:
            texts = texts.filter(text.str.contains(joiner, literal=True))
            joined = f"(?:{_WORD}[{JOINERS}])*{_WORD}[{joiner}]{_WORD}(?:[{JOINERS}]{_WORD})*"
            items = text.str.replace_all(EXTENSION, " $0").str.extract_all(joined)
        else:
            items = text.str.extract_all(_WORD)
        candidates = (
            texts.select("row", item=items)
            .explode("item")
            .filter(item.str.len_chars().is_in(list(self._lengths[joiner])))
        )
        hits = [
            each
            for each in candidates["item"].unique().to_list()
            if self._digest(each.lower()) in self._anchors
        ]
        return candidates.filter(item.is_in(pl.Series(hits, dtype=pl.String).implode()))["row"]

    def _text(
        self, text: str, context: Context, platform: str, statement: str, misquoted: bool
    ) -> str:
        is_value = value_test(text, context, platform)
        edits = [
            *self._words(text, context, is_value, misquoted),
            *self._keys(text, context, is_value, statement),
        ]
        edits += [(*marker.span(), marker[0]) for marker in _MARKER.finditer(text)]
        parts, done = [], 0
        for start, end, replacement in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
            if start >= done:
                parts += [text[done:start], replacement]
            done = max(done, end)
        return "".join(parts) + text[done:]

    def _words(
        self, text: str, context: Context, is_value: ValueTest, misquoted: bool
    ) -> Iterator[Edit]:
        names: dict[tuple[str, ...], list[Span]] = defaultdict(list)
        for (start, end), value, known in self._occurrences(text) if self._by_anchor else ():
            if not _NAME.fullmatch(value) or is_value(start, end):
                yield start, end, _marker(context, known.digest)
            elif context is Context.SQL:
                names[known.columns].append((start, end))
            elif context is Context.NAMES and (
                equated(text, known.columns, start, end)
                or (misquoted and text[start - 2 : end + 2] == f'["{value}"]')
            ):
                yield start, end, ERASED
        for columns, words in names.items():
            yield from ((*word, ERASED) for word in quoted_as_names(text, columns, words))

    def _occurrences(self, text: str) -> Iterator[tuple[Span, str, Fingerprint]]:
        for reading in readings(text):
            items = [item.span() for item in ITEM.finditer(reading.text)]
            for place, (first, last) in enumerate(items):
                anchor = self._digest(reading.text[first:last].lower())
                for known in self._by_anchor.get(anchor, ()):
                    start = first - known.anchor_start
                    end = start + known.length
                    value = reading.text[start:end]
                    nearby = items[max(0, place - known.length) : place + known.length]
                    if (
                        start >= 0
                        and end <= len(reading.text)
                        and self._digest(value.lower() if known.ignore_case else value)
                        == known.digest
                        and reading.whole(start, end, nearby)
                    ):
                        yield (reading.places[start], reading.places[end]), value, known

    def _keys(
        self, text: str, context: Context, is_value: ValueTest, statement: str
    ) -> Iterator[Edit]:
        """Numbers, where compared with a key column. `statement` is the one that `text` binds."""
        for columns, digests in self._numbers.items():
            spans = compared(text, columns)
            if statement:
                spans |= bound(statement, columns, text)
            for start, end in spans:
                if text[start : start + 1] == "$":
                    continue
                for number in _NUMBER.finditer(text, start, end):
                    digest = self._digest(canonical_number(number[0]) or "")
                    if digest in digests:
                        in_code = context is Context.SQL and not is_value(start, end)
                        quote = _quote_for(text, number.start(), in_code)
                        yield *number.span(), quote + _marker(context, digest) + quote


def _unescaped(texts: pl.DataFrame) -> pl.DataFrame:
    """The other readings of those texts that have any, as far as their items go."""
    encoded = texts.filter(pl.col("text").str.contains(ENCODED))
    text = pl.col("text").str.replace_all(r"\\+[nrt]", " ").str.replace_all(r"\\+_", "_")
    encoded = encoded.with_columns(text)
    others = []
    for escape in (UNICODE_ESCAPE, PERCENT_ESCAPE):
        spelled = encoded["text"].str.extract_all(escape).explode().drop_nulls().unique().to_list()
        # Half of a surrogate pair is no text for Polars, and no part of an item either.
        meant = [meaning(each).encode(errors="replace").decode() for each in spelled]
        if spelled:
            undone = pl.col("text").str.replace_many(spelled, meant)
            others.append(encoded.filter(pl.col("text").str.contains(escape)).with_columns(undone))
    return pl.concat([encoded, *others])


def _context(column: str, path: str) -> Context:
    if column in _SQL_COLUMNS or path.lower().endswith(".sql"):
        return Context.SQL
    return _CONTEXTS.get(column, Context.PROSE)


def _marker(context: Context, digest: str) -> str:
    """Two people's folders must not become one dataset."""
    return f"[erased {digest[:12]}]" if context is Context.NAMES else ERASED


def _quote_for(text: str, start: int, in_code: bool) -> str:
    """What keeps JSON or SQL well-formed where a marker takes the place of a number."""
    if text[start - 1 : start] in ("'", '"'):
        return ""
    if key := _JSON_KEY.search(text, max(0, start - 4096), start):
        return key[1]
    return "'" if in_code else ""
