"""Finds what a text compares with a key column: in SQL, JSON, paths and error messages.

It works on patterns and not on a parse tree, since much of what is stored does not parse.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from trail.erased.spelling import NUMBER, Span

_QUOTES = r"""[\\'"`]{0,8}"""
_TYPE = r"""[\w."]+(?:\([\d, ]*\))?(?:\[\])?"""
_CALLS = r"(?:\w*\(\s*){0,3}"
_CASTS = rf"(?:\s*::\s*{_TYPE}|\s+as\s+{_TYPE}|\s*\)){{0,6}}"
_VALUE = rf"""(?:{NUMBER}(?![\w@]|[.-]\w)|\$\d+|\?|\{{[-\d.,\s"\\]*\}})"""
_OPERAND = rf"{_CALLS}(?:[a-z]+\s*(?='))?{_QUOTES}(?P<value>{_VALUE})"
_EQUALS = (
    r"""(?:<=>|==?|<>|!=|\bis\s+(?:not\s+)?distinct\s+from\b|\bi?like\b|operator\([\w."]*=\))"""
)
_OPENS = r"(?:\(\s*(?:array\s*)?\[|(?:array\s*)?\[|\((?:\s*values\b)?)"
_CELL = re.compile(
    rf"\s*{_OPERAND}{_QUOTES}{_CASTS}\s*(?:(?:;|from\b|where\b|on\b)(?s:.*))?", re.IGNORECASE
)
_PIECE = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[][(),]""", re.DOTALL)
_COLUMN_LIST = re.compile(
    r"\((?P<names>[^()]*)\)\s*(?:overriding\s+\w+\s+value\s+)?"
    r"(?:values?|select\b|=|(?:not\s+)?in\s*\((?:\s*values)?)\s*",
    re.IGNORECASE,
)
_NAMES = re.compile(r"""[\w\s."`\\]+(?:,[\w\s."`\\]+)+""")
_NEXT_ROW = re.compile(r"\s*,?\s*(?:row\s*)?\(", re.IGNORECASE)
_NUMBERED = re.compile(r"\$(\d+) = ('(?:[^']|'')*'?|[^,]*)")
_BEFORE_PARAMETERS = re.compile(r"(?is)\s*execute\b(?:'[^']*'|[^'])*?\busing\b|\s*\[|")
_QUOTED = re.compile(r'(?<!\.)"[\w.]+"(?!\.)')
_EQUATED = re.compile(r'\{"name":\[("[^]]*")\][^{}]*?"equals":\[("[^]]*")\]')
_QUESTION = re.compile(r"'[^']*'|--.*|/\*(?s:.*?)\*/|(\?)")


def compared(text: str, columns: tuple[str, ...]) -> set[Span]:
    """The numbers, arrays of numbers and placeholders that stand for one of `columns`."""
    if not columns:
        return set()
    after, before, listed = _patterns(columns)
    # In `(n, id) = (1, 2)` the key is followed by another column's value.
    alone = _COLUMN_LIST.sub(lambda row: _blank_if_row(row, text), text)
    found = {match.span("value") for each in (after, before) for match in each.finditer(alone)}
    cells = [cell for match in listed.finditer(alone) for cell in _cells(text, match.end())]
    for cell in (*cells, *_in_position(text, columns)):
        if operand := _CELL.fullmatch(text, *cell):
            found.add(operand.span("value"))
    return found


def quoted_as_names(text: str, columns: tuple[str, ...], words: list[Span]) -> list[Span]:
    """The words that stand for one of `columns` in a name's quotes, as in `actor = "ann"`."""
    quoted = [(start, end) for start, end in words if _QUOTED.match(text, max(start - 1, 0))]
    digits = list(text if quoted else "")
    for start, end in quoted:
        digits[start:end] = "0" * (end - start)
    return list(compared("".join(digits), columns).intersection(quoted))


def equated(shape: str, columns: tuple[str, ...], start: int, end: int) -> bool:
    """Whether a shape, as JSON, has this word as a bare name that one of `columns` must equal."""
    ref = _EQUATED.match(shape, max(shape.rfind("{", 0, start), 0))
    return ref is not None and any(
        ref.span(word) == (start - 1, end + 1) and ref[key].split('"')[-2].lower() in columns
        for word, key in ((1, 2), (2, 1))
    )


def bound(text: str, columns: tuple[str, ...], parameters: str) -> set[Span]:
    """Where `parameters` has the values of the placeholders that `text` compares with a key."""
    values = {int(match[1]): match.span(2) for match in _NUMBERED.finditer(parameters)}
    if not values:
        opening = _BEFORE_PARAMETERS.match(parameters)
        values = dict(enumerate(_cells(parameters, opening.end() if opening else 0), 1))
    questions = [match.start() for match in _QUESTION.finditer(text) if match[1]]
    places = {start: place for place, start in enumerate(questions, 1)}
    wanted = (
        int(text[start + 1 : end]) if text[start] == "$" else places.get(start, 0)
        for start, end in compared(text, columns)
    )
    return {values[place] for place in wanted if place in values}


@lru_cache(maxsize=64)
def _patterns(columns: tuple[str, ...]) -> list[re.Pattern[str]]:
    name = rf"(?:{'|'.join(map(re.escape, columns))})(?!\w)"
    column = rf"(?:(?<!\w)|(?<=\\[nt])){name}{_QUOTES}\]?{_CASTS}\s*"
    qualifiers = r"""(?:[\w"`]+\.){0,3}["`\[]?"""
    member = r"(?:(?:not\s+)?in\b\s*(?:unnest\s*)?|" + rf"{_EQUALS}\s*any\s*|:\s*(?=\[))"
    patterns = (
        rf"{column}(?:{_EQUALS}|:|%3d)\s*{_OPERAND}",
        rf"(?<![\w.$-])(?P<value>{_VALUE}){_QUOTES}{_CASTS}\s*"
        rf"(?:{_EQUALS}|\bin\s*\(|\bas\b)\s*{_CALLS}{qualifiers}{name}(?![.(])",
        rf"{column}{member}{_OPENS}",
    )
    return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]


def _blank_if_row(columns: re.Match[str], text: str) -> str:
    is_row = _NAMES.fullmatch(columns["names"]) and text.startswith("(", columns.end())
    return " " * len(columns[0]) if is_row else columns[0]


def _in_position(text: str, columns: tuple[str, ...]) -> Iterator[Span]:
    """The key's cell in each row that follows a list of columns, as in INSERT."""
    for match in _COLUMN_LIST.finditer(text):
        names = [name.rpartition(".")[2].strip(' \t\r\n"`[]\\') for name in match[1].split(",")]
        places = [place for place, name in enumerate(names) if name.lower() in columns]
        if not places:
            continue
        rows, end = [], match.end()
        if match[0].rstrip().lower().endswith("select"):
            rows.append(_cells(text, end, len(names)))
        while row := _NEXT_ROW.match(text, end):
            rows.append(_cells(text, row.end()))
            end = rows[-1][-1][1] + 1
        yield from (cells[place] for cells in rows for place in places if place < len(cells))


def _cells(text: str, start: int, most: int | None = None) -> list[Span]:
    """The comma-separated parts from `start` to the bracket that closes them."""
    cells, depth = [], 0
    for piece in _PIECE.finditer(text, start):
        depth += (piece[0] in "([") - (piece[0] in ")]")
        if depth < 0 or (depth == 0 and piece[0] == ","):
            cells.append((start, piece.start()))
            start = piece.end()
        if depth < 0 or len(cells) == most:
            return cells
    return [*cells, (start, len(text.rstrip("; \n")))]
