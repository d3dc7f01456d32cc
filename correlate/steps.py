"""Follows the steps of one statement, and records what they did to which datasets."""

from collections.abc import Sequence

from correlate.catalog import Definition, Located, View
from correlate.derive import Columns, Source
from correlate.families import attach
from correlate.meaning import Edge, Effect, Write, edges_within, through
from correlate.naming import lasting_name
from correlate.places import DEFINING, Place, Places
from correlate.renames import rename, swap
from correlate.session import Stone
from correlate.spread import ITSELF, spread, write_under
from correlate.wholesale import each_table
from trail.shapes import Step

WHOLESALE = frozenset({"drop_schema", "clone_schema", "rename_schema"})
RESHAPING = DEFINING | WHOLESALE | {"rename", "swap", "alter", "drop", "attach", "detach"}
_REPLACING = DEFINING | {"overwrite", "truncate", "refresh"}
_DDL_COMMITS = frozenset({"snowflake", "mysql", "oracle"})


def follow(places: Places, steps: Sequence[Step]) -> None:
    session = places.session
    for step in steps:
        match step.verb:
            case "use":
                session.use(_use_meant(places, step), places.logged)
            case "reset":
                session.chosen, session.temporary, session.prepared = None, {}, {}
            case "begin":
                session.begin(chained=step.chained)
            case "commit":
                session.commit(places.end, unchain=step.chained)
            case "rollback":
                session.rollback(places.end, step.label)
            case "savepoint":
                session.savepoint(step.label or "")
            case "prepare":
                session.prepared[step.label or ""] = step.body
            case "execute" if step.label in session.prepared:
                follow(places, [s for s in session.prepared[step.label] if s.verb != "execute"])
            case "execute":
                places.outcome.opaque = True
            case verb if verb in WHOLESALE and step.target:
                for each, sources, target in each_table(places, step, step.target):
                    perform(places, each, sources, target)
            case _:
                sources = places.sources(step)
                perform(places, step, sources, places.target(step, sources))
        if step.verb in RESHAPING and places.scope.platform in _DDL_COMMITS:
            session.commit(places.end)
    if not session.transaction:
        session.drop_short_lived()


def _use_meant(places: Places, step: Step) -> Step:
    """DuckDB's `USE x` takes a schema as well as a database."""
    is_schema = places.scope.platform == "duckdb" and places.world.catalog.has_schema(step.database)
    if is_schema and step.database and step.search_path is None:
        return Step("use", search_path=(step.database,))
    return step


def perform(
    places: Places,
    step: Step,
    named: Sequence[Place],
    target: Place | None,
    reported: frozenset[Edge] | None = None,
    select: Step | None = None,
) -> None:
    """One step on located names.

    With `reported` edges, the step stands for a write that only a report tells of. The report
    lists its reads apart. With `select`, it stands for a tool writing that query's result.
    """
    if step.verb in RESHAPING and places.scope.platform in _DDL_COMMITS:
        places.session.commit(places.end)
    if step.verb in ("rename", "swap") and named and target:
        (rename if step.verb == "rename" else swap)(places, named[0], target)
        return
    if step.verb in ("attach", "detach") and named and target:
        if not (named[0].temporary or target.temporary):
            attach(places, step, named[0].dataset, target.dataset)
        return
    deriver = places.world.deriver
    sources: Sequence[Source] = [places.source(place) for place in named]
    held = places.held(target) if target else Stone()
    bound = None
    if step.verb == "refresh" and held.view:
        sources = held.view.sources
        if held.view.step:
            bound = deriver.bind(held.view.step, sources, (), places.time)
    elif reported is None:
        existing = target and not select and step.verb not in DEFINING
        into = places.source(target) if target and existing else ()
        bound = deriver.bind(select or step, sources, into, places.time)
    if reported is None and step.verb != "create_view" and not step.no_rows:
        for read in deriver.reads(bound, sources, places.time):
            places.outcome.meaning.read(read)
    if target and not (step.if_not_exists and step.verb in DEFINING and places.exists(target)):
        columns, edges = deriver.derive(bound, sources)
        edges = frozenset() if step.no_rows else edges | reported if reported else edges
        view = _view(step, bound and (select or step), sources)
        inner = {Edge(ITSELF, old, new, "identity") for old, new in step.renamed}
        inner |= edges_within(bound, ITSELF) if bound else set()
        _change(
            places, step, target, held, Stone(columns or step.columns or None, edges, view), inner
        )


def _change(
    places: Places, step: Step, target: Place, held: Stone, arriving: Stone, inner: set[Edge]
) -> None:
    verb = step.verb
    builder = places.outcome if arriving.edges or verb in DEFINING else held.builder
    if verb in DEFINING:
        after = arriving._replace(builder=builder)
    else:
        edges = arriving.edges if verb in _REPLACING else held.edges | arriving.edges
        edges |= {each for edge in inner for each in through(edge, held.edges)}
        after = held._replace(columns=_altered(held.columns, step), edges=edges, builder=builder)

    if target.is_stone:
        places.keep(target, None if verb == "drop" else after)
        if step.local and target.temporary:
            places.session.short_lived.append(target.temporary)
        if target.temporary and held.view:
            write_under(places, held.view, Write(ITSELF, verb, edges=arriving.edges), inner, set())
        if verb in DEFINING and not places.lasts and not target.temporary:
            # A build that fails is never renamed, but it was an attempt on the model.
            model = target.dataset._replace(name=lasting_name(target.dataset.name))
            places.write(Write(model, verb))
        return

    replaces = verb in _REPLACING and not step.if_not_exists
    effect: Effect = "removes" if verb == "drop" else "replaces" if replaces else "changes"
    for dataset, certain in target.located:
        columns = arriving.columns or (*step.added, *step.dropped) or None
        write = Write(dataset, verb, effect, columns, arriving.edges, None, certain)
        spread(places, write, inner, set())
        if verb in RESHAPING and certain:
            if verb in DEFINING and places.lasts and not (step.replace or step.if_not_exists):
                places.world.catalog.absent_until_created(dataset)
            # A dropped table's columns remain the best guess for its next life.
            view = None if verb == "drop" else after.view
            places.define(dataset, Definition(after.columns, view), exists=verb != "drop")


def _view(step: Step, query: Step | None, sources: Sequence[Source]) -> View | None:
    if step.verb != "create_view" and not step.materialized:
        return None
    lasting = tuple(_behind(each) if isinstance(each, Stone) else each for each in sources)
    nested = any(isinstance(each, Stone) and each.view for each in sources)
    return View(None if nested else query, lasting, step.materialized)


def _behind(stone: Stone) -> tuple[Located, ...]:
    """The lasting datasets that reading a stone reads: those under a temporary view."""
    return tuple(each for source in stone.view.sources for each in source) if stone.view else ()


def _altered(columns: Columns, step: Step) -> Columns:
    if columns is None or step.verb != "alter":
        return columns
    renamed = dict(step.renamed)
    kept = (renamed.get(name, name) for name in columns if name not in step.dropped)
    return tuple(dict.fromkeys((*kept, *step.added)))
