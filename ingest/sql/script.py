"""Splits a text into its statements, and gives the steps of each."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from sqlglot import Dialect
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from ingest.sql.changes import steps_of
from ingest.sql.functions import restore_tables
from ingest.sql.sessions import configured
from ingest.sql.spelling import UnanalysableError
from ingest.sql.statements import patterns
from ingest.sql.words import CLOSING, OPENING, Words
from trail.shapes import Step

DEEPEST_BRACKETS = 1_000
DEEPEST_CONSTRUCTORS = 16
"""Such as STRUCT(STRUCT(…)), each of which doubles the time to parse. BigQuery allows 15."""
_SPARE_NODES = 20_000
_NODES_PER_TOKEN = 10

_PARSED = frozenset(
    {TokenType.SELECT, TokenType.WITH, TokenType.INSERT, TokenType.UPDATE, TokenType.DELETE}
    | {TokenType.MERGE, TokenType.FROM, TokenType.VALUES, TokenType.L_PAREN, TokenType.TABLE}
)
_PUNCTUATION = OPENING | CLOSING | {TokenType.SEMICOLON, TokenType.DARROW}
_OTHER_ENDS = re.compile(r"end (?:if|loop|while|repeat|for)\b|(?<=end) case")
_IDLE_CLAUSES = re.compile(r"overriding (?:system|user) value|where current of \S+", re.IGNORECASE)
_BODIES = (
    r"create (?:(?!table |view )\S+ ){0,5}?"
    r"(?:procedure|function|trigger|task|rule|macro|alert|table function \S+ \(\))"
)


@cache
def dialect_of(platform: str) -> Dialect:
    return Dialect.get_or_raise(platform if Dialect.get(platform) else None)


@cache
def _tokenizer(platform: str) -> type[Tokenizer]:
    """One that does not take all that follows CALL, PREPARE and the like for one string."""
    return type("Plain", (dialect_of(platform).tokenizer_class,), {"COMMANDS": set()})


class Script:
    """The steps of a text. A statement that is not understood does not hide the others."""

    def __init__(self, text: str, platform: str) -> None:
        self.platform = platform
        self.problem: str | None = None
        self.steps: list[Step] = []
        self._dialect = dialect_of(platform)
        self.writes_early = False
        self._blocks, self._declaring = 0, False
        last = 0  # Where the last statement's steps begin.
        for tokens in filter(None, self._split(text)):
            last = len(self.steps)
            try:
                self.steps.extend(self._statement(tokens, text))
            except UnanalysableError as error:
                self.problem = self.problem or str(error)
        self.writes_early = any(step.target and not step.temporary for step in self.steps[:last])
        if self._blocks:
            self.problem = self.problem or "a routine's body does not end"

    def _split(self, text: str) -> Iterator[list[Token]]:
        try:
            tokens = _tokenizer(self.platform)(self._dialect).tokenize(text)
        except SqlglotError:
            self.problem = "a quote or a comment is not closed"
            return
        types = self._dialect.parser_class.TYPE_TOKENS
        pipes = self.platform == "snowflake"  # There, ->> chains statements.
        start, opened = 0, [0]  # For each open bracket, how many so far follow a type's name.
        for place in [n for n, token in enumerate(tokens) if token.token_type in _PUNCTUATION]:
            kind = tokens[place].token_type
            if kind in OPENING:
                opened.append(opened[-1] + (tokens[place - 1].token_type in types))
                if len(opened) > DEEPEST_BRACKETS or opened[-1] > DEEPEST_CONSTRUCTORS:
                    self.problem = "its brackets nest too deeply"
                    return
            elif kind in CLOSING and len(opened) > 1:
                opened.pop()
            elif kind == TokenType.SEMICOLON or (kind == TokenType.DARROW and pipes):
                yield tokens[start:place]
                start, opened = place + 1, [0]
        yield tokens[start:]

    def _statement(self, tokens: Sequence[Token], text: str) -> Iterator[Step]:
        if tokens[0].token_type in _PARSED and not self._blocks:
            yield from self._parsed(tokens, text)
        else:
            yield from self._spoken(Words(tokens, text, self.platform))

    def _spoken(self, words: Words | str) -> Iterator[Step]:
        if isinstance(words, str):
            nested = Script(words, self.platform)
            yield from nested.steps
            if nested.problem:
                raise UnanalysableError(nested.problem)
            return
        if not words:
            return
        if self._blocks or words.match(_BODIES):
            # A routine's body is not run by defining it, and has semicolons of its own.
            line = _OTHER_ENDS.sub("", words.line).split()
            opened = sum(map(line.count, ("begin", "case"))) - line.count("end")
            if self._declaring and "begin" in line:
                self._declaring, opened = False, opened - 1
            elif not self._blocks and "begin" not in line and words.search("as declare"):
                self._declaring, opened = True, opened + 1  # The BEGIN is yet to come.
            self._blocks = max(0, self._blocks + opened)
            return
        for pattern, handle in patterns(self.platform):
            if found := words.match(pattern):
                yield from handle(found, self._spoken)
                return
        yield from self._parsed(words.tokens, words.text)

    def _parsed(self, tokens: Sequence[Token], text: str) -> Iterator[Step]:
        # On some nestings the parser tries each level twice, and would never finish.
        budget = _SPARE_NODES + _NODES_PER_TOKEN * len(tokens)
        parser = self._dialect.parser(error_level=ErrorLevel.IMMEDIATE, max_nodes=budget)
        source = text[tokens[0].start : tokens[-1].end + 1].lower()
        if "overriding" in source or "current" in source:
            tokens = _without_idle_clauses(tokens)
        try:
            (tree,) = parser.parse(list(tokens), text)
        except ParseError:
            raise UnanalysableError("it could not be parsed") from None
        if tree is not None:
            if self.platform == "bigquery" or "table" in source:
                restore_tables(tree)
            yield from steps_of(tree, self.platform)
            if "set_config" in source:
                yield from configured(tree, self.platform)


def _without_idle_clauses(tokens: Sequence[Token]) -> list[Token]:
    """Drop two clauses that SQLGlot cannot parse and that name no table or column."""
    kept = list(tokens)
    for place in reversed(range(len(kept))):
        if kept[place].text.lower() in ("overriding", "where"):
            words = " ".join(token.text for token in kept[place : place + 4])
            if idle := _IDLE_CLAUSES.match(words):
                del kept[place : place + idle[0].count(" ") + 1]
    return kept
