"""The steps of a parsed statement: a query, or a change to rows."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from sqlglot import exp

from ingest.sql.expressions import Clauses
from ingest.sql.queries import Outliner, inputs_of, target_of
from ingest.sql.spelling import (
    UnanalysableError,
    alias_of,
    column_of,
    is_temporary,
    location,
    path_of,
    table_of,
)
from trail.names import Name, fold_column
from trail.outline import ALL, PROPOSED, TARGET, Item, Query, Ref, Source, Star, Value, whole
from trail.shapes import Step, Table, Verb

_CHANGES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
_VERBS: dict[type, Verb] = {exp.Update: "update", exp.Delete: "delete", exp.Merge: "merge"}


def steps_of(node: exp.Expr, platform: str) -> Iterator[Step]:
    """Raises after yielding what it could, if a part is unanalysable."""
    yield from _changes_in_ctes(node, platform)
    if isinstance(node, exp.MultitableInserts):
        for branch in node.expressions:
            yield from steps_of(_branch_insert(node, branch), platform)
        return
    outliner = Outliner(platform)
    if isinstance(node, exp.Insert):
        yield _insert(node, outliner)
    elif isinstance(node, _CHANGES):
        yield _change(node, outliner)
    elif isinstance(node, exp.Query | exp.Values):
        yield _select(node, outliner)
    elif isinstance(node, exp.Pivot | exp.Summarize):
        query = Query(items=(Item(Value(ALL, outliner.clauses().refs(node.this))),))
        yield Step("select", query=outliner.checked(node, query), tables=tuple(outliner.tables))
    else:
        raise UnanalysableError("this kind of statement is not known")
    # A plain INSERT returns only the rows that it brought.
    shows_rows = not isinstance(node, exp.Insert) or node.args.get("conflict")
    if node.args.get("returning") and shows_rows:
        yield _select(node, Outliner(platform))
    if outliner.problem:
        raise UnanalysableError(outliner.problem)


def _changes_in_ctes(node: exp.Expr, platform: str) -> Iterator[Step]:
    ctes = node.args["with_"].expressions if node.args.get("with_") else []
    for place, cte in enumerate(ctes):
        if isinstance(cte.this, _CHANGES):
            change, earlier = cte.this.copy(), ctes[:place]
            named = {table.name.lower() for table in change.find_all(exp.Table)}
            if named & {each.alias.lower() for each in earlier}:
                change.set("with_", exp.With(expressions=[each.copy() for each in earlier]))
            outliner = Outliner(platform)
            yield (_insert if isinstance(change, exp.Insert) else _change)(change, outliner)


def _select(node: exp.Expr, outliner: Outliner) -> Step:
    first = node
    while isinstance(first, exp.SetOperation | exp.Subquery):
        first = first.this
    into = first.args.get("into")
    written = list(into.find_all(exp.Table)) if into else []
    query = outliner.checked(node, outliner.query(node), *written)
    step = Step("select", tuple(outliner.tables), query=query)
    if not into or not written or isinstance(written[0].this, exp.Parameter | exp.Placeholder):
        return step
    target = _target(written[0], outliner.platform)
    temporary = bool(into.args.get("temporary")) or is_temporary(target)
    return replace(step, verb="create", target=target, temporary=temporary)


def _insert(node: exp.Expr, outliner: Outliner) -> Step:
    platform, target = outliner.platform, target_of(node)
    listed = node.this.expressions if isinstance(node.this, exp.Schema) else []
    if not listed and isinstance(alias := target.args.get("alias"), exp.TableAlias):
        listed = alias.columns
    ctes, clauses = outliner.define(node), outliner.clauses()
    rows = node.args.get("expression") or node.args.get("source")
    query = outliner.query(rows) if rows else Query()
    on_conflict = _upsert(target, node.args.get("conflict"), outliner)
    if query.by_name or node.args.get("by_name"):
        query = replace(whole(Source(query=query)), by_name=bool(node.args.get("by_name")))
    query = outliner.checked(node, clauses.finished(query, ctes), target)
    partial = target.args.get("partition") or node.args.get("partition") or node.args.get("where")
    verb: Verb = "overwrite" if node.args.get("overwrite") and not partial else "insert"
    return Step(
        "export" if isinstance(target, exp.Directory) else verb,
        tuple(outliner.tables),
        _target(target, platform),
        query if outliner.tables or on_conflict else None,
        tuple(column_of(each, platform) for each in listed),
        on_conflict,
    )


def _upsert(target: exp.Expr, conflict: exp.Expr | None, outliner: Outliner) -> Query | None:
    if not conflict or not conflict.expressions:
        return None
    clauses, platform = outliner.clauses(), outliner.platform
    excluded = fold_column("excluded", platform)
    for call in list(conflict.find_all(exp.Anonymous)):
        if call.name.lower() == "values" and call.expressions:  # MySQL's spelling.
            call.replace(exp.column(call.expressions[0].name, table=excluded))
    own = _own_source(target, platform)
    clauses.read(conflict.args.get("where"), "filter")
    items = tuple(_assignments(conflict.expressions, own.alias, clauses))
    proposed = Source((excluded,), cte=PROPOSED, only_filters=True)
    return clauses.finished(Query((own, proposed), items, by_name=True))


def _own_source(target: exp.Expr, platform: str) -> Source:
    alias = alias_of(target, platform)[0]
    if isinstance(target, exp.Table) and isinstance(target.this, exp.Identifier | exp.Dot):
        return Source(alias or path_of(target, platform), table=TARGET)
    return Source(alias or _target(target, platform).name, table=TARGET)


def _branch_insert(node: exp.Expr, branch: exp.Expr) -> exp.Expr:
    """One INTO of a multi-table INSERT, as an INSERT of its own."""
    insert: exp.Expr = branch.this.copy()
    values = insert.expression.expressions[0].expressions if insert.expression else [exp.Star()]
    source = node.args["source"].copy()
    rows = exp.Select(
        expressions=values,
        from_=exp.From(this=source if isinstance(source, exp.Table) else exp.Subquery(this=source)),
        where=branch.expression and exp.Where(this=branch.expression.copy()),
    )
    insert.set("expression", rows)
    insert.set("overwrite", node.args.get("overwrite"))
    return insert


def _change(node: exp.Expr, outliner: Outliner) -> Step:
    platform = outliner.platform
    ctes, clauses = outliner.define(node), outliner.clauses()
    inputs = [node.this, *inputs_of(node)] if node.this else inputs_of(node)
    named = next(iter(node.args.get("tables") or inputs))
    # MySQL and T-SQL name the target by an alias that FROM defines.
    candidates = [t for each in inputs for t in each.find_all(exp.Table) if not t.parent_select]
    target = next((t for t in candidates if not named.text("db") and t.alias == named.name), named)
    if node.args.get("tables"):
        target = next((t for t in candidates if t.alias_or_name == named.name), target)
    own, sources = _own_source(target, platform), []
    for each in inputs:
        if each is target and isinstance(each, exp.Table):
            sources += [own, *outliner.joined(each, clauses)]
        elif each is not named:
            sources += outliner.sources(each, clauses)
    clauses.match(node.args.get("on"))
    clauses.match(node.args.get("where"))
    items = list(_assignments(node.expressions, own.alias, clauses))
    for when in node.args["whens"].expressions if node.args.get("whens") else ():
        clauses.read(when.args.get("condition"), "filter")
        items += _merged(when.args["then"], own.alias, clauses)
    query = clauses.finished(Query(tuple(sources), tuple(items), by_name=True), ctes)
    query = outliner.checked(node, query, target, named)
    return Step(_VERBS[type(node)], tuple(outliner.tables), _target(target, platform), query)


def _merged(action: exp.Expr, target: Name, clauses: Clauses) -> Iterator[Item]:
    clauses.read(action.args.get("where"), "filter")
    if not isinstance(action, exp.Insert | exp.Update):
        return
    values = action.expression.expressions if action.expression else []
    if isinstance(action, exp.Update) and action.expressions and not action.expressions[0].is_star:
        yield from _assignments(action.expressions, target, clauses)
    elif not values:  # SET *, INSERT *, INSERT ROW.
        yield Item(star=Star())
    else:
        listed = action.this.expressions if isinstance(action.this, exp.Tuple) else []
        for place, value in enumerate(values, 1):
            name = _assigned(listed[place - 1], target, clauses) if listed[place - 1 :] else ALL
            yield Item(Value(name, clauses.refs(value), place))


def _assignments(nodes: Sequence[exp.Expr], target: Name, clauses: Clauses) -> Iterator[Item]:
    for node in nodes:
        if not isinstance(node, exp.EQ):
            raise UnanalysableError("an assignment is not understood")
        columns, value = node.this, node.expression
        columns = columns.expressions if isinstance(columns, exp.Tuple) else [columns]
        is_row = isinstance(value, exp.Tuple) or value.name.lower() == "row"
        refs: list[tuple[Ref, ...]]
        if is_row and len(value.expressions) == len(columns):
            refs = [clauses.refs(each) for each in value.expressions]
        elif len(columns) > 1 and isinstance(value, exp.Subquery):
            (rows,) = clauses.refs(value)
            refs = [(replace(rows, position=place + 1),) for place in range(len(columns))]
        else:
            refs = [clauses.refs(value)] * len(columns)
        for column, each in zip(columns, refs, strict=True):
            yield Item(Value(_assigned(column, target, clauses), each))


def _assigned(node: exp.Expr, target: Name, clauses: Clauses) -> str:
    """The column in `t.column`, and in `column.field`."""
    column = node.find(exp.Column)
    path = path_of(column, clauses.platform) if column else (column_of(node, clauses.platform),)
    is_qualified = target[-1] in path[:-1]
    return path[path.index(target[-1]) + 1] if is_qualified else path[0]


def _target(node: exp.Expr, platform: str) -> Table:
    if isinstance(node, exp.Directory):
        return location(node.name, platform)
    if (table := table_of(node, platform)) is None:
        raise UnanalysableError("the target is not a table")
    return table
