"""Mask the literals and comments of SQL, so that texts with one analysis become one text.

Exact masking is one pass. Its few distinct results are then searched for a masked literal that
the analysis may depend on, and only those texts are masked again, more sparingly. From the first
point where a regular expression cannot be sure how a text is read, it is kept as it is.
"""

from functools import cache

import polars as pl

from ingest.sql.lexicon import (
    EDGE,
    Lexicon,
    certain_body,
    comment_rest,
    escaped_body,
    lexicon_of,
)
from ingest.sql.positions import END, verdicts

LONGEST_MASKED = 1_000_000
"""In bytes. A longer text is its own shape, since the analysis refuses by size."""

_SPACE = r"[ \t\r\n]"
_NAME = r"[a-z_][a-z0-9_.]*"

_SORT_KEY = rf"(?:[0-9]+|{_NAME}){EDGE}(?:{_SPACE}+(?:asc|desc){EDGE})?"
_ORDINALS = rf"{EDGE}by{_SPACE}+(?:{_SORT_KEY}{_SPACE}*,{_SPACE}*)*[0-9]+{EDGE}"
_NAMED_OBJECT = rf"{EDGE}(?:identifier|read_[a-z_]+)\('[^'\\]+'\)"
_NUMBER = r"[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?"
_BEFORE_OPERAND = rf"(?:[=<>]{_SPACE}*|{EDGE}(?:between|and|limit|offset){_SPACE}+)-?"
_BEFORE_NUMBER = r"[ \t\r\n(,=<>+*\[]-?"

# A string's stand-in has no digits, or the pass over numbers would stop at each one.
_SOME_STRING, _SOME_NUMBER = "_zqxjvkwzq", "7302918465"
_PLAIN_STRING = r"'(?:[A-Za-z%](?:[-/]?[A-Za-z0-9_.:,%@+ ])*|[0-9](?:[-/]?[A-Za-z0-9_.:@+])*)'"
_LONG_NUMBER = rf"{EDGE}[0-9](?:[0-9]*\.[0-9]+|[0-9]+){EDGE}"
# Tools sign a statement with a comment at one end, which often holds a run or a trace. Elsewhere,
# a quote in what looks like a comment might close a string.
_BLOCK, _LINE = r"/\*[^*/+!\r\n][^*\r\n]*[^*/\r\n]\*/", r"--[^\r\n]+"
_SIGNATURES = {
    f"^{_BLOCK}": f"/*{_SOME_STRING}*/",
    f"{_BLOCK}$": f"/*{_SOME_STRING}*/",
    f"{_BLOCK};$": f"/*{_SOME_STRING}*/;",
    f"^{_LINE}": f"--{_SOME_STRING}",
    f"{_LINE}$": f"--{_SOME_STRING}",
}
_SAMPLED_EVERY = 100
_MOST_REMEMBERED = 64 << 20


class Masker:
    """Texts that come out equal have the same analysis. The result is not SQL.

    Exact masking needs capture groups, which are slow. So a rough pass first puts a stand-in for
    what looks like a literal, leaving alone every character that could open or close a quote or a
    comment. Where exact masking then removes every stand-in, they were all literals or comments,
    and its result holds for each text with that rough form.
    """

    def __init__(self, platform: str) -> None:
        self._lexicon = lexicon_of(platform)
        self._seen = pl.DataFrame(
            schema={"rough": pl.String, "shape": pl.String, "holds": pl.Boolean}
        )

    def mask(self, texts: pl.Series) -> pl.Series:
        text = pl.col("text")
        maskable = (text.str.len_bytes() <= LONGEST_MASKED) & ~text.str.contains(r"[\x00-\x04]")
        rows = texts.to_frame("text").with_columns(
            rough=_unsigned(pl.when(maskable).then(text), texts.gather_every(_SAMPLED_EVERY))
            .str.replace_all(_PLAIN_STRING, f"'{_SOME_STRING}'")
            .str.replace_all(_LONG_NUMBER, f"{_SOME_NUMBER}.7")
        )
        shapes = self._by_rough_form(rows["rough"])
        if shapes.has_nulls():
            left = rows.select(pl.when(shapes.is_null() & maskable).then(text)).to_series()
            unmasked = "\x02" + pl.when(~maskable).then(text)
            shapes = rows.select(pl.coalesce(shapes, self._exactly(left), unmasked)).to_series()
        return shapes.alias(texts.name)

    def _by_rough_form(self, rough: pl.Series) -> pl.Series:
        """Null where the rough form does not settle it."""
        if self._seen.estimated_size() > _MOST_REMEMBERED:
            self._seen = self._seen.clear()
        rows = _looked_up(rough, self._seen)
        new = rows.filter(pl.col("holds").is_null())["rough"].drop_nulls().unique()
        if len(new):
            shape = self._exactly(new)
            holds = ~shape.str.contains(f"{_SOME_STRING}|{_SOME_NUMBER}")
            # A copy, or each of these few texts would keep its whole batch in memory.
            learnt = pl.select(rough=new + "", shape=pl.when(holds).then(shape), holds=holds)
            self._seen = pl.concat([self._seen, learnt], rechunk=True)
            rows = _looked_up(rough, self._seen)
        return rows["shape"]

    def _exactly(self, texts: pl.Series) -> pl.Series:
        text = pl.col("text")
        rows = texts.to_frame("text").with_columns(masked=_masked(text, self._lexicon))
        distinct = verdicts(rows["masked"].drop_nulls().unique(), self._lexicon)
        distinct = distinct.with_columns(shape=_collapsed(pl.col("masked")))
        rows = _looked_up(rows["masked"], distinct).with_columns(text=texts)
        shapes = []
        for strings, numbers in distinct.select("strings", "numbers").unique().rows():
            if strings or numbers:
                chosen = (pl.col("strings") == strings) & (pl.col("numbers") == numbers)
                again = _masked(pl.when(chosen).then(text), self._lexicon, strings, numbers)
                # The prefix keeps apart results that were masked in different ways.
                shapes.append(f"\x01{strings:d}{numbers:d}" + again)
        return rows.select(pl.coalesce(*shapes, "shape")).to_series()


def _unsigned(text: pl.Expr, sample: pl.Series) -> pl.Expr:
    """Each pass copies every text, so it is made only for signatures that vary in the sample."""
    for pattern, stand_in in _SIGNATURES.items():
        if sample.str.extract(pattern, 0).drop_nulls().n_unique() > 1:
            text = text.str.replace(pattern, stand_in)
    return text


def _looked_up(keys: pl.Series, table: pl.DataFrame) -> pl.DataFrame:
    return keys.to_frame().join(table, on=keys.name, how="left", maintain_order="left")


def _masked(
    text: pl.Expr, lexicon: Lexicon, keep_strings: bool = False, keep_numbers: bool = False
) -> pl.Expr:
    pattern = _tokens(lexicon, keep_strings, keep_numbers)
    # A group that does not exist is empty, so every "(" may be counted as one.
    groups = range(1, pattern.count("(") - pattern.count("(?") + 1)
    # With a final line break, what is kept to the end never looks like a masked token.
    return (text + "\n").str.replace_all(pattern, "".join(f"${{{n}}}" for n in groups) + END)


@cache
def _tokens(lexicon: Lexicon, keep_strings: bool, keep_numbers: bool) -> str:
    """Alternatives in order of priority. What a group captures stays, and the rest is dropped."""

    def string(opening: str, rest: str) -> str:
        return f"({opening}{rest})" if keep_strings else f"({opening}){rest}"

    quotes = lexicon.string_quotes
    body = escaped_body if lexicon.backslash_escapes else certain_body
    line = "|".join(lexicon.line_comments)
    kept = [
        _ORDINALS,
        _NAMED_OBJECT,
        rf"{EDGE}autocommit{_SPACE}*={_SPACE}*[01]{EDGE}",
        *(f"{q}{certain_body(q)}{q}" for q in lexicon.name_quotes),
        rf"/\*[+!]{comment_rest(lexicon)}",
    ]
    if lexicon.stages:
        kept.append(r"@[a-z0-9_.~%/=-]*")
    if r"\[" in lexicon.doubtful:
        kept.append(r"\[[a-z0-9_ ]*\]")
    tokens = [f"({'|'.join(kept)})"]
    if lexicon.triple_quotes:
        tokens += [string(q * 3, rf"(?:[^{q}\\]|{q}{q}?[^{q}\\]|\\[^{q}])*{q * 3}") for q in quotes]
        tokens.append("((?:'''|\"\"\").*)")
    if lexicon.raw_strings:
        tokens += [string(f"{EDGE}r{q}", rf"(?:[^{q}\\]|\\[^{q}])+{q}") for q in quotes]
    # What is left of an interval decides whether the next word is its unit or an alias.
    tokens.append(string(f"{EDGE}interval{_SPACE}+'", "[0-9.]+") + "([a-z ]*')")
    tokens.append(f"({EDGE}interval{_SPACE}+'{certain_body(chr(39))}')")
    tokens.append(string(f"{EDGE}x'", "[0-9a-f]+'"))
    if lexicon.doubled_quotes:
        tokens += [string(q, body(q) + q) for q in quotes]
    else:
        tokens += [string(q, rf"(?:[^{q}\\]|\\.)*{q}") for q in quotes]
    tokens.append(rf"(/\*){comment_rest(lexicon)}|({line})[^\r\n]*\r?\n")
    if keep_numbers:
        tokens.append(rf"({_BEFORE_OPERAND}){_NUMBER}([ \t\r\n,);])")
    else:
        hexadecimal = "0x[0-9a-f]+|" if lexicon.hex_numbers else ""
        tokens.append(rf"({_BEFORE_NUMBER})(?:{hexadecimal}{_NUMBER}){EDGE}")
    doubtful = [
        *lexicon.doubtful,
        *quotes,
        *lexicon.name_quotes,
        line,
        r"/\*|\{#|\$(?:[^0-9\s][^\s$]*)?\$",
        rf"{EDGE}(?:[xb]|u&|n?q{'|[br]{1,2}' if lexicon.raw_strings else ''})['\"]",
    ]
    tokens.append(f"((?:{'|'.join(doubtful)}).*)")
    return "(?is)" + "|".join(tokens)


def _collapsed(masked: pl.Expr) -> pl.Expr:
    """Without the length of IN lists, or the count and the types of plain inserted rows."""
    cast = "::(?:text|date|timestamp|timestamptz|uuid|int|bigint)"
    value = rf"""\s*(?:-?{END}|['"]{END}|null|true|false)(?:{cast})?\s*"""
    row = rf"\({value}(?:,{value})*\)"
    head = rf"""(?i)^(\s*insert\s+into\s[a-z0-9_$.,"`(){END}\s]*?{EDGE}values)\s*"""
    insert = pl.when(masked.str.contains(rf"{head}{row}(?:\s*,\s*{row})*\s*;?\s*$")).then(masked)
    width = insert.str.extract(rf"{head}({row})", 2).str.count_matches(",", literal=True)
    return pl.coalesce(
        pl.concat_str(insert.str.extract(head), pl.lit(END * 2), width),
        masked.str.replace_all(rf"(?i){EDGE}in\s*{row}", f"in ({END * 2})"),
    )
