"""Outlines a query, and lists the real tables that it names."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace
from sqlglot import exp

from ingest.sql.expressions import Clauses
from ingest.sql.functions import computed, files_read, hidden_reads, is_outer_array, pivoted
from ingest.sql.outputs import items_of
from ingest.sql.spelling import UnanalysableError, alias_of, column_of, path_of, table_of
from trail.outline import (
    ALL,
    EVERYTHING,
    Cte,
    Item,
    Query,
    Ref,
    Role,
    Source,
    Value,
    whole,
)
from trail.shapes import Table

DEEPEST_QUERY = 100

_HANDLED = frozenset(
    {"with_", "from_", "joins", "laterals", "expressions", "into", "windows", "locks", "hint"}
    | {"this", "expression", "alias", "pivots", "where", "match"}
)
_ROLES: dict[str, Role] = {
    "group": "group",
    "order": "sort",
    "sort": "sort",
    "distinct": "partition",
}
_SUBTOTALS = (exp.Rollup, exp.Cube, exp.GroupingSets)


class Outliner:
    """One for each step, since a step numbers its own tables."""

    def __init__(self, platform: str) -> None:
        self.platform = platform
        self.tables: list[Table] = []
        self.problem: str | None = None
        self._visited: set[int] = set()
        self._ctes: dict[str, int] = {}
        self._numbered = self._depth = 0

    def clauses(self) -> Clauses:
        return Clauses(self.platform, self.query)

    def add(self, table: Table, alias: tuple[str, ...] = ()) -> Source:
        self.tables.append(table)
        return Source(alias, table=len(self.tables) - 1)

    def checked(self, root: exp.Expr, query: Query, *written: exp.Expr) -> Query:
        """Add each table that stands where this module does not look, so that none is missed."""
        self._visited.update(map(id, written))
        found: list[exp.Expr] = list(root.find_all(exp.Table, exp.Anonymous))
        self.problem = next(hidden_reads(n for n in found if isinstance(n, exp.Anonymous)), None)
        missed = [
            Ref(role="filter", query=self.query(node))
            for node in found
            if isinstance(node, exp.Table)
            and id(node) not in self._visited
            # FOR UPDATE OF names an alias, and WITH FUNCTION a function.
            and not isinstance(node.parent, exp.Lock | exp.UserDefinedFunction)
        ]
        return replace(query, conditions=(*query.conditions, *missed)) if missed else query

    def query(self, node: exp.Expr) -> Query:
        self._depth += 1
        if self._depth > DEEPEST_QUERY:
            raise UnanalysableError(f"its queries nest over {DEEPEST_QUERY} deep")
        outer = self._ctes
        ctes = self.define(node)
        clauses = self.clauses()
        if isinstance(node, exp.Select):
            query = self._select(node, clauses)
        elif isinstance(node, exp.SetOperation):
            query = self._set_operation(node, clauses)
        elif isinstance(node, exp.Subquery) and isinstance(node.this, exp.Query):
            inner = self.query(node.this)
            self._modifiers(node, clauses)
            query = whole(Source(query=inner)) if ctes or clauses.windows else inner
            if query is inner and clauses.conditions:
                query = whole(Source(query=inner))
        elif isinstance(node, exp.Values):
            query = self._values(node, clauses)
        elif isinstance(node, exp.Insert | exp.Update | exp.Delete | exp.Merge):
            query = self._returned(node, clauses)
        else:
            query = Query(tuple(self.sources(node, clauses)), EVERYTHING)
        self._ctes = outer
        self._depth -= 1
        return clauses.finished(query, ctes)

    def define(self, node: exp.Expr) -> list[Cte]:
        """Bring a statement's CTEs into scope."""
        clause = node.args.get("with_")
        ctes = []
        for cte in self._in_order_of_use(clause) if clause else ():
            self._numbered += 1
            number, name = self._numbered, column_of(cte.args["alias"], self.platform)
            # Some platforms let a UNION's later arms refer to it without the keyword.
            anchor = cte.this.unnest()
            implied = self.platform in ("snowflake", "tsql", "oracle") and isinstance(
                anchor, exp.Union
            )
            while isinstance(anchor, exp.SetOperation):
                anchor = anchor.this
            implied = implied and name not in self._bare_names(anchor)
            recursive = bool(clause and clause.args.get("recursive")) or implied
            if recursive:
                self._ctes = {**self._ctes, name: number}
            query = self.query(cte.this)
            self._ctes = {**self._ctes, name: number}
            loops = recursive and name in self._bare_names(cte.this)
            ctes.append(Cte(number, query, alias_of(cte, self.platform)[1], loops))
        return ctes

    def _bare_names(self, node: exp.Expr) -> set[str]:
        return {
            column_of(t, self.platform) for t in node.find_all(exp.Table) if t.this and not t.db
        }

    def _in_order_of_use(self, clause: exp.Expr) -> list[exp.Expr]:
        """Under RECURSIVE, a CTE may name a later one."""
        if not clause.args.get("recursive"):
            return clause.expressions
        ctes = {column_of(cte.args["alias"], self.platform): cte for cte in clause.expressions}
        needs = {
            name: sorted(self._bare_names(cte) & ctes.keys() - {name}) for name, cte in ctes.items()
        }
        try:
            return [ctes[name] for name in TopologicalSorter(needs).static_order()]
        except CycleError:
            return clause.expressions

    def sources(self, node: exp.Expr, clauses: Clauses) -> Iterator[Source]:
        """An item of FROM, and those that are joined to it."""
        alias, columns = alias_of(node, self.platform)
        if isinstance(node, exp.Subquery) and not alias and not isinstance(node.this, exp.Query):
            yield from self.sources(node.this, clauses)
        else:
            source = self._source(node, clauses)
            source = replace(source, alias=alias or source.alias, columns=columns or source.columns)
            for pivot in node.args.get("pivots") or ():
                source = pivoted(source, pivot, self.clauses())
            yield source
        yield from self.joined(node, clauses)

    def joined(self, node: exp.Expr, clauses: Clauses) -> Iterator[Source]:
        for join in node.args.get("joins") or ():
            first, *rest = self.sources(join.this, clauses)
            using = tuple(column_of(each, self.platform) for each in join.args.get("using") or ())
            using = (ALL,) if join.method == "NATURAL" else using
            side = "FULL" if join.method == "POSITIONAL" else join.side
            side = "LEFT" if join.this.args.get("cross_apply") is False else side
            first = replace(first, using=using, keeps_unmatched=side in ("RIGHT", "FULL"))
            first = replace(first, only_filters=join.kind in ("SEMI", "ANTI"))
            for each in (first, *rest):
                yield replace(each, optional=True) if side in ("LEFT", "FULL") else each
            clauses.match(join.args.get("on"))
            clauses.read(join.args.get("match_condition"), "filter")
        for lateral in node.args.get("laterals") or ():
            outer = bool(lateral.args.get("outer")) or lateral.args.get("cross_apply") is False
            yield from (replace(each, optional=outer) for each in self.sources(lateral, clauses))

    def _select(self, node: exp.Select, clauses: Clauses) -> Query:
        windows = node.args.get("windows") or ()
        clauses.named_windows = {column_of(each, self.platform): each for each in windows}
        origin = node.args.get("from_")
        sources = [*(self.sources(origin.this, clauses) if origin else ())]
        sources += self.joined(node, clauses)
        if recognize := node.args.get("match"):
            sources = [self._recognized(sources, recognize)]
        items = items_of(node.expressions, clauses)
        self._modifiers(node, clauses)
        group = node.args.get("group")
        distinct = node.args.get("distinct")
        if (group and group.args.get("all")) or (distinct and not distinct.args.get("on")):
            for place, each in enumerate(node.expressions, 1):
                if not each.is_star and not each.find(exp.AggFunc, exp.Window):
                    clauses.conditions[Ref(role="group", position=place)] = None
        totals = group and (group.args.get("totals") or group.find(*_SUBTOTALS))
        return Query(tuple(sources), items, totals=bool(totals))

    def _recognized(self, sources: list[Source], node: exp.Expr) -> Source:
        """MATCH_RECOGNIZE: the rows' own columns, and measures taken over several of them."""
        clauses = self.clauses()
        clauses.windows[()] = None
        variables = [
            (column_of(e.args["alias"], self.platform),) for e in node.args.get("define") or ()
        ]
        for column in node.find_all(exp.Column):
            if path_of(column, self.platform)[:-1] in variables:
                column.set("table", None)
        for each in node.iter_expressions():
            clauses.read(None if each.arg_key in ("measures", "alias") else each, "filter")
        measures = items_of([each.this for each in node.args.get("measures") or ()], clauses)
        query = clauses.finished(Query(tuple(sources), (*EVERYTHING, *measures)))
        return Source(alias_of(node, self.platform)[0], query=query)

    def _modifiers(self, node: exp.Expr, clauses: Clauses) -> None:
        clauses.match(node.args.get("where"))
        for name, argument in node.args.items():
            if name in _HANDLED or not argument:
                continue
            role = _ROLES.get(name, "filter")
            for clause in argument if isinstance(argument, list) else [argument]:
                if not isinstance(clause, exp.Expr):
                    continue
                if name in ("limit", "offset", "sample", "connect"):
                    clauses.windows[()] = None
                keys = clause.iter_expressions() if name in _ROLES else [clause]
                refs = tuple(ref for key in keys for ref in self._key(key, role, clauses))
                if name == "distinct" and refs:
                    clauses.windows[refs] = None
                else:
                    clauses.conditions.update(dict.fromkeys(refs))

    def _key(self, node: exp.Expr, role: Role, clauses: Clauses) -> Iterator[Ref]:
        """In GROUP BY and ORDER BY, a number is an output's place."""
        if isinstance(node, (exp.Ordered, exp.Tuple, *_SUBTOTALS)):
            for each in node.iter_expressions():
                yield from self._key(each, role, clauses)
        elif isinstance(node, exp.Literal) and node.is_int:
            yield Ref(role=role, position=max(1, min(int(node.name), 2**31)))
        else:
            yield from clauses.refs(node, role)

    def _set_operation(self, node: exp.SetOperation, clauses: Clauses) -> Query:
        arms, link = [], node
        by_name = False
        while True:  # A long UNION is a deep tree.
            by_name = by_name or bool(link.args.get("by_name"))
            arms.append((link.expression, isinstance(link, exp.Union)))
            if not isinstance(link.this, exp.SetOperation) or link.this.args.get("with_"):
                break
            link = link.this
        outlined = [self.query(link.this)]
        for arm, adds_rows in reversed(arms):
            if adds_rows:
                outlined.append(self.query(arm))
            else:
                clauses.conditions[Ref(role="filter", query=self.query(arm))] = None
        self._modifiers(node, clauses)
        return Query(arms=tuple(dict.fromkeys(outlined)), by_name=by_name)

    def _values(self, node: exp.Values, clauses: Clauses) -> Query:
        rows = (
            row.expressions if isinstance(row, exp.Tuple) else [row] for row in node.expressions
        )
        arms = dict.fromkeys(
            Query(
                items=tuple(
                    Item(Value(f"column{place}", clauses.refs(each)))
                    for place, each in enumerate(row, 1)
                )
            )
            for row in rows
        )
        return Query(arms=tuple(arms))

    def _returned(self, node: exp.Expr, clauses: Clauses) -> Query:
        """The rows that a change returns."""
        sources = [
            s for each in (target_of(node), *inputs_of(node)) for s in self.sources(each, clauses)
        ]
        clauses.read(node.args.get("where"), "filter")
        returning = node.args.get("returning")
        # Its other tables belong to the step that makes the change.
        self._visited.update(map(id, node.find_all(exp.Table)))
        return Query(tuple(sources), items_of(returning.expressions if returning else (), clauses))

    def _source(self, node: exp.Expr, clauses: Clauses) -> Source:
        self._visited.add(id(node))
        if node.args.get("sample"):
            clauses.windows[()] = None
        if isinstance(node, exp.Lateral) and isinstance(node.this, exp.Query):
            alias, columns = alias_of(node.this, self.platform)
            return Source(alias, query=self.query(node.this), columns=columns, lateral=True)
        if isinstance(node, exp.Subquery):
            return Source(query=self.query(node.this))
        if isinstance(node, exp.Query | exp.Values):
            return Source(query=self.query(node), lateral=isinstance(node, exp.Values))
        named = isinstance(node, exp.Table | exp.TableFromRows)
        table = table_of(node, self.platform) if named else None
        if table is None:
            files = [whole(self.add(file)) for file in files_read(node, self.platform)]
            if files:
                return Source(query=Query(arms=tuple(files), by_name=True))
            return computed(node, clauses)
        if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier | exp.Dot):
            return self.add(table, table.name)
        path = path_of(node, self.platform)
        if self.platform == "bigquery" and is_outer_array(node):
            elements = Item(Value(ALL, (Ref(path, "transform"),)))
            return Source(path[-1:], query=Query(items=(elements,)), lateral=True)
        if len(path) == 1 and path[0] in self._ctes:
            return Source(path, cte=self._ctes[path[0]])
        return self.add(table, path)


def target_of(change: exp.Expr) -> exp.Expr:
    target: exp.Expr = change.this
    return target.this if isinstance(target, exp.Schema) else target


def inputs_of(change: exp.Expr) -> list[exp.Expr]:
    """The FROM or USING of an UPDATE, DELETE or MERGE."""
    origin, using = change.args.get("from_"), change.args.get("using") or []
    return [*([origin.this] if origin else []), *(using if isinstance(using, list) else [using])]
