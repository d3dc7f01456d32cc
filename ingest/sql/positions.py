"""Tell from a masked text whether one of its literals stands where the analysis would read it.

Each rule errs towards yes, which costs an analysis. A wrong no would give one statement the
tables of another.
"""

import polars as pl

from ingest.sql.lexicon import EDGE, Lexicon, certain_body

END = "\x00"
"""Follows every token that masking matched."""

_STRING, _NUMBER, _LIST, _NO_LIST = "\x01", "\x02", "\x03", "\x04"
_LITERAL = f"[{_STRING}{_NUMBER}]"
_WORD = r"[a-z0-9_$[:^ascii:]]"

# Statements that take strings only as values.
_TAKES_VALUES = (
    r"(?:select|with|from|insert|update|delete|merge|values|begin|commit|end|rollback|explain|call"
    r"|comment|show|prepare|declare|alter session set query_tag|set application_name"
    r"|create (?:or replace )?(?:(?:temp|temporary|transient|unlogged|materialized|secure) )*"
    rf"(?:table|view)|execute {_WORD}+ ?\()"
)
_NAMES_BY_STRING = (
    rf"{EDGE}(?:(?:un)?pivot|immediate|location|outfile|dumpfile|uris?|copy|unload){EDGE}"
    rf"|{EDGE}(?:identifier|columns|set_config|glob|dblink\w*|\w*query\w*|read_\w+|\w+_scan\w*"
    r"|table_\w+|\w+_files|parquet_\w+|st_read|openrowset|crosstab|result_scan|changes|appends"
    rf"|options|to_file) ?\("
    rf"|{EDGE}table ?\( ?{_STRING}|{EDGE}(?:as|with) {_WORD}+ ?\( ?{_STRING}"
    rf"|\* ?(?:not )?(?:i?like|glob|similar|exclude|except|rename|replace){EDGE}"
    rf"|{_STRING} ?(?:\.|=>|:[^:])|\. ?{_STRING}|{_STRING}, ?{_STRING}\) ?as ?\("
)
_BEFORE_VALUE = (
    r"and|or|not|i?like|rlike|regexp|between|case|when|then|else|select|distinct|where|having|on"
    r"|date|time|datetime|timestamp(?:_?[a-z]?tz)?|interval|zone|escape|json|decimal|numeric|uuid"
    r"|limit|offset|top|first|next|rows|range|for|is|of|similar to"
)


def _balanced(depth: int) -> str:
    """Parentheses and their contents. Deeper ones are taken to close anywhere."""
    return rf"\((?:[^()]|{_balanced(depth - 1)})*\)" if depth else r"\(.*\)"


_EARLIER_ITEMS = rf"(?:(?:[^();{_NO_LIST}]|{_balanced(4)})*,)? ?"
# In FROM, a literal by itself names a table. In GROUP BY or ORDER BY, it names a column.
_ITEM = rf"{_LIST}{_EARLIER_ITEMS}(?:\({_EARLIER_ITEMS})*"
# A table's alias may list its columns as strings.
_COLUMN_ALIAS = (
    rf"{_ITEM}(?:(?:{_WORD}|\.)+ |(?:{_WORD}|\.)*{_balanced(4)} ?)(?:as )?{_WORD}+ ?"
    rf"\( ?(?:{_WORD}+ ?, ?)*{_STRING} ?[,)]"
)


def verdicts(masked: pl.Series, lexicon: Lexicon) -> pl.DataFrame:
    """The flags `strings` and `numbers`: whether that kind of literal must stay in the shape."""
    code = _code(masked, lexicon)
    takes_values = code.str.replace_all(rf"(?:^|;)[ (]*{_TAKES_VALUES}", "=")
    other_statement = takes_values.str.contains(rf"(?:^|;)[ (]*[^ (=;].*{_STRING}")
    places = (
        code.str.replace_all(rf"{EDGE}(?:{_BEFORE_VALUE}) ?{_STRING}", f"={_STRING}")
        .str.replace_all(rf"{EDGE}(?:{_BEFORE_VALUE}) ?{_NUMBER}", f"={_NUMBER}")
        .str.replace_all(rf"{EDGE}(?:rollup|cube|grouping sets){EDGE}", "")
        .str.replace_all(
            rf"{EDGE}(?:from|join|using|by|distinct on|into (?:{_WORD}|\.)+){EDGE} ?", _LIST
        )
        .str.replace_all(rf"{EDGE}(?:select|where|having|values) ", _NO_LIST)
    )

    def is_a_name(literal: str) -> pl.Series:
        return places.str.contains(rf"(?:{_WORD}|[)\]]|{_LITERAL}) ?{literal}|{_ITEM}{literal}")

    aliased = places.str.replace_all(rf"{EDGE}lateral ", "").str.contains(_COLUMN_ALIAS)
    names = code.str.contains(_NAMES_BY_STRING) | is_a_name(_STRING) | aliased
    return pl.select(
        masked.alias("masked"),
        (other_statement | names).alias("strings"),
        (
            code.str.contains(rf"{EDGE}(?:un)?pivot{EDGE}|{_NUMBER}(?:{_WORD}|\.)|\. ?{_NUMBER}")
            | is_a_name(_NUMBER)
        ).alias("numbers"),
    )


def _code(masked: pl.Series, lexicon: Lexicon) -> pl.Series:
    """In lower case and on one line, with a mark for each literal and nothing quoted left."""
    names = "|".join(f"{q}{certain_body(q)}{q}" for q in lexicon.name_quotes)
    return (
        masked.str.to_lowercase()
        .str.replace_all(rf"/\*[+!][^{END}]*\*/{END}", " ")
        .str.replace_all(rf"(?:{names}|{EDGE}(?:identifier|read_\w+)\('[^'{END}]+'\)){END}", "q")
        .str.replace_all(rf"(?:/\*|--|//|#){END}", " ")
        .str.replace_all(rf"""(?:{EDGE}[enrx])?(?:'[a-z ]*'|'+|"+){END}""", _STRING)
        .str.replace_all(rf"([ \t\r\n(,=<>+*\[])-?{END}", f"${{1}}{_NUMBER}")
        .str.replace_all(rf"[\s{END}]{{2,}}|[[\s{END}]--[ ]]", " ")
    )
