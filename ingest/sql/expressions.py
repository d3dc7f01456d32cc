"""What an expression takes its value from, and what it reads besides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import cast

from msgspec.structs import replace
from sqlglot import exp

from ingest.sql.spelling import column_of, path_of
from trail.names import Name, split
from trail.outline import ALL, Cte, FlowKind, Query, Ref, Role, stronger

_COUNTS = (exp.Count, exp.CountIf, exp.ApproxDistinct)
_TRANSPARENT = (exp.Paren, exp.Alias, exp.Ordered, exp.Tuple, exp.Rollup, exp.Cube, exp.Group)
_LEAVES = {exp.Literal, exp.Identifier, exp.DataType, exp.Null, exp.Var}
_QUERIES = {exp.Select, exp.SetOperation, exp.Subquery, exp.Table, exp.Values}
_STARS = {exp.Star, exp.Columns}
_POSITIONS = {exp.PositionalColumn, exp.Parameter}
_FORMS = (
    *(*_LEAVES, *_QUERIES, *_STARS, *_POSITIONS),
    *(exp.Column, exp.Collate, exp.DynamicIdentifier, exp.Dot),
    *(exp.Exists, exp.Window, exp.Filter, exp.Count),
)
_CONJUNCTIONS = (exp.And, exp.Paren, exp.Where)
_EQUALITIES = (exp.EQ, exp.NullSafeEQ)


@dataclass(slots=True)
class Clauses:
    """Collects the references of one SELECT. The walk is a loop, since chains of OR are deep."""

    platform: str
    outline: Callable[[exp.Expr], Query]
    conditions: dict[Ref, None] = field(default_factory=dict)
    windows: dict[tuple[Ref, ...], None] = field(default_factory=dict)
    named_windows: dict[str, exp.Expr] = field(default_factory=dict)

    def read(self, node: exp.Expr | None, role: Role) -> None:
        if node is not None:
            self.conditions.update(dict.fromkeys(self.refs(node, role)))

    def finished(self, query: Query, ctes: Sequence[Cte] = ()) -> Query:
        return replace(
            query,
            ctes=(*ctes, *query.ctes),
            conditions=(*query.conditions, *self.conditions),
            windows=(*query.windows, *self.windows),
        )

    def match(self, condition: exp.Expr | None) -> None:
        """ON or WHERE. Only an equality of columns that every row must meet can be a join."""
        waiting = [condition] if condition else []
        while waiting:
            node = waiting.pop()
            if isinstance(node, _CONJUNCTIONS):
                waiting += node.iter_expressions(reverse=True)
            elif (
                isinstance(node, _EQUALITIES)
                and isinstance(left := node.this, exp.Column)
                and isinstance(right := node.expression, exp.Column)
            ):
                one, other = path_of(left, self.platform), path_of(right, self.platform)
                self.conditions[Ref(one, role="filter", equals=other)] = None
                self.conditions[Ref(other, role="filter", equals=one)] = None
            else:
                self.read(node, "filter")

    def refs(
        self, root: exp.Expr, role: Role = "output", kind: FlowKind = "identity"
    ) -> tuple[Ref, ...]:
        found: dict[Ref, None] = {}
        waiting: list[tuple[exp.Expr, FlowKind]] = [(root, kind)]
        while waiting:
            node, kind = waiting.pop()
            form, effect = _nature(type(node))  # type: ignore[arg-type]
            if form is exp.Column:
                path = path_of(cast(exp.Column, node), self.platform)
                if self._is_positional(node.this):
                    found[Ref((*path[:-1], ALL), kind, role, certain=False)] = None
                elif len(path) > 1 or not _is_default(node):
                    found[Ref(path, kind, role)] = None
            elif form in _LEAVES:
                continue
            elif form is exp.Collate:
                waiting.append((node.this, stronger(kind, "transform")))
            elif form is exp.DynamicIdentifier:
                found[self._named_by_text(node.this, kind, role)] = None
            elif form is exp.Dot and (receiver := self._receiver(node)):
                kind = stronger(kind, "transform")
                found[Ref(receiver, kind, role)] = None
                waiting.append((node.expression, kind))
            elif form in _QUERIES:
                query = self.outline(node)
                found[Ref(kind=stronger(kind, "window"), role=role, query=query)] = None
            elif form is exp.Exists and isinstance(node.this, exp.Query):
                self.conditions[Ref(role="filter", query=self.outline(node.this))] = None
            elif form in _STARS or (form in _POSITIONS and self._is_positional(node)):
                every = form is exp.Star or isinstance(node.this, exp.Star)
                found[Ref((ALL,), kind, role, certain=every and not node.args.get("ilike"))] = None
            elif form is exp.Window:
                self._window(node)
                waiting.append((node.this, stronger(kind, "window")))
            elif form is exp.Filter:
                self.read(node.expression, "filter")
                waiting.append((node.this, kind))
            elif form is exp.Count and not isinstance(node.this, exp.Distinct | exp.Column):
                found[Ref(kind="count", role=role)] = None
                counted = (each for each in node.iter_expressions() if not each.is_star)
                waiting += ((each, "count") for each in counted)
            else:
                kind = stronger(kind, effect)
                if kind in ("aggregate", "count") and isinstance(node, exp.AggFunc):
                    # sum(1) names no column, and still counts rows.
                    found.update({} if node.find(exp.Column) else {Ref(kind="count"): None})
                for child in node.iter_expressions(reverse=True):
                    waiting.append((child, kind))
        return tuple(found)

    def _named_by_text(self, text: exp.Expr, kind: FlowKind, role: Role) -> Ref:
        if text.is_string and (name := split(text.name, self.platform)):
            return Ref(name, kind, role)
        return Ref((ALL,), stronger(kind, "unknown"), role, certain=False)

    def _receiver(self, node: exp.Expr) -> Name:
        """The column in DuckDB's `email.lower()`. Elsewhere that would be a function's schema."""
        if self.platform != "duckdb" or not isinstance(node.expression, exp.Func):
            return ()
        parts = list(node.this.flatten()) if isinstance(node.this, exp.Dot) else [node.this]
        if not all(isinstance(part, exp.Identifier) for part in parts):
            return ()
        name = tuple(column_of(part, self.platform) for part in parts)
        return () if name[-1] in ("main", "pg_catalog") else name

    def _is_positional(self, node: exp.Expr) -> bool:
        numbered = isinstance(node, exp.Parameter) and isinstance(node.this, exp.Literal)
        return isinstance(node, exp.PositionalColumn) or (numbered and self.platform == "snowflake")

    def _window(self, node: exp.Expr) -> None:
        partition: list[Ref] = []
        unused, chain = dict(self.named_windows), [node]
        for each in chain:  # A window may build on a named one, and that on another.
            alias = each.args.get("alias")
            if alias and (named := unused.pop(column_of(alias, self.platform), None)):
                chain.append(named)
            self.read(each.args.get("order"), "sort")
            for key in each.args.get("partition_by") or ():
                partition += self.refs(key, "partition")
        self.windows[tuple(partition)] = None


def _is_default(column: exp.Expr) -> bool:
    """The keyword in `SET a = DEFAULT`, which SQLGlot takes for a column."""
    return column.name.lower() == "default" and not column.this.args.get("quoted")


@cache
def _nature(kind: type[exp.Expr]) -> tuple[type[exp.Expr] | None, FlowKind]:
    """Which of `_FORMS` a class of node is, if any, and what it does to a value."""
    form = next((form for form in _FORMS if issubclass(kind, form)), None)
    if issubclass(kind, _TRANSPARENT):
        return form, "identity"
    if issubclass(kind, _COUNTS):
        return form, "count"
    return form, "aggregate" if issubclass(kind, exp.AggFunc | exp.WithinGroup) else "transform"
