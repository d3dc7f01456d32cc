"""What a statement says of itself in a comment or a query tag: its dbt node, run and tags."""

import polars as pl

from ingest.sql.lexicon import Lexicon, comments, lexicon_of, quotations

# Each in order of preference. A dbt invocation is more exact than the run that started it.
_NODE_KEYS = ("(?:dbt[_.-])?node_id", "dbt[_.-]node|(?:dbt[_.-])?unique_id")
_RUN_KEYS = (
    "(?:dbt[_.-])?invocation_?id",
    "(?:(?:openlineage|ol|audit)[_.-]?)?run_?id",
    "(?:openlineage[_.-]?)?parent_?run_?id|(?:airflow|dag|dagster)[_.-]run_id",
)
_ANY_KEY = "(?i)node|(?:tio|ru)n_?id|ue_id"  # As few letters as tell them apart, for speed.
# A comment of tags is JSON or pairs from its first word on, and opens or closes the statement.
_TAGS = r"""\s*(\{\s*"(?:[^*]|\*[^/])*\}|[\w.-]+=(?:[^*]|\*[^/])*?)\s*"""
_TAG_COMMENTS = (
    rf"^\s*/\*{_TAGS}\*/",
    rf"/\*{_TAGS}\*/[\s;]*$",
    r"""^\s*--[ \t]*(\{\s*".*\}|[\w.-]+=.*)""",
)
_BETWEEN_COMMENTS = "\x1e"  # ASCII's record separator.
_ESCAPES = {"%3A": ":", "%2B": "+", "%2F": "/", "%20": " "}
_BEFORE_KEY = r"""(?:^|[\s{,;*&"'#]|--|//)"""
_VALUE = r"""\\?["']?\s*[:=]\s*(?:\\?["']([^"'\\]+)\\?["']|([^\s"'\\;,&{}\[*]+))"""


def with_claims(rows: pl.DataFrame, platform: str) -> pl.DataFrame:
    """Add `comment_tags`, and fill `dbt_node` and `claimed_run` where they are null."""
    lexicon = lexicon_of(platform)
    commented = _Some(rows["text"], _opening(lexicon))
    naming = _Some(commented.texts, _ANY_KEY)
    tag = rows["query_tag"]
    comment = commented.spread(naming.spread(_comments(naming.texts, lexicon)))
    return rows.with_columns(
        # A tag lasts for the session, so it may still name the node before this one.
        dbt_node=pl.coalesce("dbt_node", _node(comment), _node(tag)),
        claimed_run=pl.coalesce("claimed_run", _claim(comment, _RUN_KEYS), _claim(tag, _RUN_KEYS)),
        comment_tags=commented.spread(_comment_tags(commented.texts)),
    )


class _Some:
    """The texts that hold a pattern. Polars would search even those that were set to null."""

    def __init__(self, texts: pl.Series, pattern: str) -> None:
        self._all, self._places = texts, texts.str.contains(pattern).arg_true()
        self.texts = texts.gather(self._places)

    def spread(self, values: pl.Series) -> pl.Series:
        """A value for each of `texts`, in its place among all, with nulls between."""
        return self._all.clear(len(self._all)).scatter(self._places, values)


def _opening(lexicon: Lexicon) -> str:
    return "|".join((r"/\*", *lexicon.line_comments))


def _comment_tags(texts: pl.Series) -> pl.Series:
    if texts.is_empty():
        return texts
    found = (_captured(texts, form) for form in _TAG_COMMENTS)
    joined = pl.concat_str(found, separator=_BETWEEN_COMMENTS, ignore_nulls=True)
    return pl.select(joined.replace("", None)).to_series()


def _comments(texts: pl.Series, lexicon: Lexicon) -> pl.Series:
    """The comments of each text, and nothing from its strings."""
    if texts.is_empty():
        return texts
    return (
        texts.str.extract_all(f"(?s){comments(lexicon)}|{quotations(lexicon)}")
        .list.filter(pl.element().str.contains(f"^(?:{_opening(lexicon)})"))
        .list.join("\n")
        # A filter that was commented out claims nothing.
        .str.replace_all(r"(?i)\b(?:where|and|or|on|set)\s+\w+\s*=", "")
    )


def _node(notes: pl.Series) -> pl.Series:
    # Other tools also have a `node_id`. dbt's is a resource type, a package and a name.
    return _claim(notes, _NODE_KEYS).str.extract(r"^([a-z_]+\.[^.]+\..+)")


def _claim(notes: pl.Series, keys: tuple[str, ...]) -> pl.Series:
    """The value of the first of `keys`: in JSON, `k=v;k=v`, or sqlcommenter's `k='v',k='v'`."""
    distinct = _Some(notes.unique(), _ANY_KEY).texts if notes.count() else notes.clear()
    if distinct.is_empty():
        return notes.clear(len(notes))
    patterns = (f"(?i){_BEFORE_KEY}(?:{key}){_VALUE}" for key in keys)
    found = (pl.lit(_captured(distinct, p)).replace(["null", "None"], None) for p in patterns)
    values = pl.select(pl.coalesce(found).str.replace_many(_ESCAPES)).to_series()
    return notes.replace_strict(distinct, values, default=None, return_dtype=pl.String)


def _captured(texts: pl.Series, pattern: str) -> pl.Series:
    """The group that the first match fills. Capturing is slow, so equal matches share it."""
    matches = texts.to_frame().select(pl.first().str.extract_all(pattern).list.first()).to_series()
    if not matches.count():
        return matches
    distinct = matches.drop_nulls().unique()
    groups = pl.lit(distinct).str.extract_groups(pattern).struct.unnest()
    return matches.replace_strict(distinct, pl.coalesce(groups), default=None)
