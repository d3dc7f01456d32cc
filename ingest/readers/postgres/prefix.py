"""Turns a `log_line_prefix` into a pattern, and knows the common ones."""

import re
from itertools import product

import polars as pl

from trail.errors import SettingsError

FIELDS = ("stamp", "pid", "session", "user", "database", "application", "command_tag", "sqlstate")

_STAMP = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?(?: [A-Za-z]+| ?[+-]\d\d(?::?\d\d)?|Z)?"
_ESCAPES = {
    "m": ("stamp", _STAMP),
    "t": ("stamp", _STAMP),
    "n": ("stamp", r"\d+\.\d+"),
    "p": ("pid", r"\d+"),
    "c": ("session", r"[0-9a-f]+\.[0-9a-f]+"),
    "u": ("user", r".*?"),
    "d": ("database", r"[^@]*?"),  # User names are often e-mail addresses, in `%u@%d`.
    "a": ("application", r".*?"),
    "i": ("command_tag", r"[A-Za-z ]*?"),
    "e": ("sqlstate", r"[0-9A-Z]{5}"),
    "s": (None, _STAMP),
    "b": (None, r".*?"),
    "v": (None, r"[\d/-]*"),
    **dict.fromkeys("rhL", (None, r"\S*?")),
    **dict.fromkeys("lxPQ", (None, r"-?\d*")),
}
# A guessed prefix takes only ordinary names, so that it cannot swallow a field it does not know.
_ORDINARY = {"u": r"[\w$.@#+-]*|\[unknown\]", "d": r"[\w$.-]*|\[unknown\]", "a": r"[^=]*?"}

_LEADS = ("%m [%p] ", "%m [%p]: ", "%m [%p]: [%l-1] ", "%m [%p-%l] ", "%m [%p]: [%l-1] [%x] ")
_NAMES = (
    "%u@%d ",
    "user=%u,db=%d,app=%a,client=%h ",
    "db=%d,user=%u,app=%a,client=%h ",
    "user=%u,db=%d ",
    "db=%d,user=%u ",
    "usr=%u,db=%d,appli=%a ",
    "[queryid=%Q] %u@%d ",
)
COMMON = (
    *(f"{lead}%q{names}" for lead, names in product(_LEADS, _NAMES)),
    "%m:%r:%u@%d:[%p]:",  # Amazon RDS
    "%m-%c-",  # Azure
    "%m ",
)


def pattern(prefix: str, *, guessed: bool = False) -> str:
    """A regular expression for the whole prefix, with a group named after each field it has."""
    pieces, named, optional = ["^"], set(), 0
    for padding, letter, literal in re.findall(r"%(-?\d*)(.)|([^%]+)", prefix.rstrip()):
        if literal or letter == "%":
            pieces.append(pl.escape_regex(literal or "%"))
        elif letter == "q":
            pieces.append("(?:")
            optional += 1
        elif letter in _ESCAPES:  # The server ignores other escapes too.
            field, body = _ESCAPES[letter]
            body = _ORDINARY.get(letter, body) if guessed else body
            body = body.replace(r"\d", "[0-9]")  # Unicode's digits are slow to compile and match.
            group = f"(?P<{field}>{body})" if field and field not in named else f"(?:{body})"
            pieces.append(f" *{group} *" if padding else group)
            named.add(field)
    if "stamp" not in named:
        raise SettingsError(f"--log-line-prefix {prefix!r} has no time: it needs %m, %t or %n")
    return "".join(pieces) + ")?" * optional + " *$"


def recognise(prefixes: pl.Series) -> list[str]:
    """The patterns of the common prefixes, those that fit most of a sample first."""
    patterns = [pattern(prefix, guessed=True) for prefix in COMMON]
    sample = prefixes.drop_nulls().tail(200)
    return sorted(patterns, key=lambda candidate: -sample.str.contains(candidate).sum())


def split_prefixes(prefixes: pl.Series, patterns: list[str]) -> pl.DataFrame:
    """The fields of each prefix, by the first pattern that fits. With none, `stamp` is null."""
    # A message's lines share their prefix, as do the messages of one process and moment.
    runs = prefixes.rle().struct.unnest()
    todo = runs.select(row=pl.int_range(pl.len()), prefix="value")
    parts = [todo.filter(pl.col("prefix").is_null()).select("row")]
    todo = todo.drop_nulls()
    for candidate in patterns:
        if todo.is_empty():
            break
        fields = todo["prefix"].str.extract_groups(candidate).struct.unnest()
        fits = fields["stamp"].is_not_null()
        parts.append(fields.with_columns(todo["row"]).filter(fits))
        todo = todo.filter(~fits)
    parts += [todo.select("row"), pl.DataFrame(schema=dict.fromkeys(FIELDS, pl.String))]
    return pl.concat(parts, how="diagonal").sort("row").select(FIELDS)[prefixes.rle_id()]
