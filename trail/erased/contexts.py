"""Tells where a bare word is a person's value, and where it is the name of something."""

import re
from bisect import bisect_right
from collections.abc import Callable
from enum import Enum, auto
from functools import cache

from trail.erased.spelling import EXTENSION, Span

ValueTest = Callable[[int, int], bool]


class Context(Enum):
    SQL = auto()
    """Values are in strings and comments."""
    PROSE = auto()
    """Values are anywhere."""
    SETTINGS = auto()
    """JSON whose keys are ours, or the names of columns."""
    NAMES = auto()
    """JSON that names datasets. Values are path segments and partition values."""


_NO_BACKSLASHES = {"postgres", "duckdb", "trino", "presto", "athena", "oracle", "tsql", "sqlite"}
_DOUBLE_QUOTED_STRINGS = {"bigquery", "databricks", "spark", "hive", "mysql"}
_BACKSLASHES = _DOUBLE_QUOTED_STRINGS | {"snowflake", "redshift"}
_OBJECT = re.compile(r"""(?i)\b(?:column|relation|table|schema|identifier) \\*["'`]$""")
_ABSENT = re.compile(r"""\\*["'`] (?:does not exist|not found|cannot be resolved)""")
_SEGMENT_END = re.compile(rf'[/"]|{EXTENSION}')


def value_test(text: str, context: Context, platform: str) -> ValueTest:
    """Whether a word at that place in `text` is a value."""
    if context is Context.SQL:
        # Where the dialect is unknown, a string by either rule counts.
        rules = [platform in _BACKSLASHES]
        rules += [] if platform in _BACKSLASHES | _NO_BACKSLASHES else [True]
        lexed = [_strings_and_comments(text, _lexer(rule, platform)) for rule in rules]
        return lambda start, _: any(_within(spans, start) for spans in lexed)
    if context is Context.SETTINGS:
        return lambda _, end: not text.startswith('":', end)
    if context is Context.NAMES:
        return lambda start, end: (
            (text[start - 1] in "/=" or text[start - 1] + text[end : end + 1] == '"/')
            and bool(_SEGMENT_END.match(text, end))
        )
    return lambda start, end: (
        not _OBJECT.search(text[max(0, start - 16) : start]) or bool(_ABSENT.match(text, end))
    )


@cache
def _lexer(backslashes: bool, platform: str) -> re.Pattern[str]:
    escaped = r"'(?:[^'\\]|\\.)*'?"
    values = [rf"\b[eE]{escaped}", escaped if backslashes else r"'[^']*'?"]
    values += [r"--[^\n]*", r"/\*.*?(?:\*/|\Z)", r"\{#.*?#\}"]
    values += [r"\$(?P<tag>\w*)\$(?!\s*(?i:begin|declare|select|with)\b).*?\$(?P=tag)\$"]
    values += {"snowflake": [r"//[^\n]*"], "bigquery": [r"#[^\n]*"], "mysql": [r"#[^\n]*"]}.get(
        platform, []
    )
    if platform in _DOUBLE_QUOTED_STRINGS:
        values.append(r'"(?:[^"\\]|\\.)*"?')
    elif platform not in _BACKSLASHES | _NO_BACKSLASHES:
        values.append(r'=\s*"[^"]*"(?!\.)')
    return re.compile(rf'(?P<value>{"|".join(values)})|"[^"]*"|`[^`]*`', re.DOTALL)


def _strings_and_comments(text: str, lexer: re.Pattern[str]) -> list[Span]:
    return [match.span() for match in lexer.finditer(text) if match["value"]]


def _within(spans: list[Span], place: int) -> bool:
    before = bisect_right(spans, place, key=lambda span: span[0])
    return before > 0 and place < spans[before - 1][1]
