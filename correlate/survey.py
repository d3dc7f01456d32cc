"""Learns what holds at all times before any is replayed: instances, other names, known datasets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from correlate.catalog import Hint, Located, View
from correlate.locate import Scope
from correlate.naming import Naming, is_stepping_stone
from correlate.places import DEFINING, World
from correlate.reported import columns_of, mentions, sole_select
from correlate.run import Description, Run
from correlate.steps import RESHAPING, WHOLESALE
from correlate.variants import Variant, all_steps, microseconds, tables_of
from trail.names import Dataset, Name
from trail.outline import ALL
from trail.reports import Touched
from trail.settings import Settings
from trail.shapes import Shape, Step

NO_ORIGIN = "sql"
T = TypeVar("T")


def survey(
    settings: Settings,
    variants: Sequence[Variant],
    runs: Sequence[Run],
    descriptions: Sequence[Description],
    shapes: dict[int | None, Shape],
) -> World:
    variants = sorted(variants, key=lambda variant: (variant.first, variant.id))
    touched = _earliest(_touched(variants, runs, descriptions))
    origins = {variant.scope.origin for variant in variants}
    origins |= {each.dataset.origin or origin for origin, each in touched}
    world = World(naming := Naming(settings, origins))

    written = _earliest(_written_in_full(world, variants))
    for origin, name in written:
        naming.saw_exactly(origin, name)
    for origin, each in touched:
        if each.dataset.origin is None:
            naming.saw_exactly(origin, each.dataset.name)

    def datasets() -> dict[Dataset, int]:
        reported = ((naming.mention(o, each.dataset), t) for (o, each), t in touched.items())
        return _earliest([*reported, *((naming.table(*key), t) for key, t in written.items())])

    symlinks = [
        (naming.mention(origin, each.dataset), naming.mention(origin, link))
        for origin, each in touched
        for link in each.symlinks
    ]
    naming.join(symlinks, datasets().keys() | {link for _, link in symlinks})
    temporary = set(_temporary(world, variants))
    for dataset, time in sorted(datasets().items()):
        if not is_stepping_stone(dataset.name) and dataset not in temporary:
            world.catalog.know(dataset, time)

    world.catalog.first_absent.update(_created_first(world, variants))

    hints: dict[Dataset, list[Hint]] = defaultdict(list)
    for dataset, hint in (
        *_described(world, descriptions, shapes),
        *_seen_in_runs(naming, runs),
        *_made_later(world, variants),
    ):
        hints[dataset].append(hint)
    for dataset, each_hint in hints.items():
        world.catalog.assume(dataset, sorted(each_hint, key=lambda hint: hint.time))
    return world


def contributions(variant: Variant) -> Iterator[str]:
    """What the survey learns from it. Of those that share one, it needs only the earliest."""
    yield variant.scope.origin
    steps = list(all_steps(variant.shape.steps))
    if any(step.verb in RESHAPING or step.verb == "use" or step.temporary for step in steps):
        yield str(variant.id)
        return  # What it drops, renames or makes temporary is no stand-in for an ordinary mention.
    yield from (f"{variant.scope[:3]}{table}" for step in steps for table in tables_of(step))
    for report in variant.reports:
        yield from (f"{variant.scope.origin}{t.dataset}{t.symlinks}" for t in mentions(report))


def schema_of(naming: Naming, origin: str, touched: Touched) -> tuple[Dataset, tuple[str, ...]]:
    dataset = naming.mention(origin, touched.dataset)
    return dataset, tuple(columns_of(naming, dataset, touched, touched.schema or ()))


def _earliest(sightings: Iterable[tuple[T, int]]) -> dict[T, int]:
    return dict(sorted(sightings, key=lambda each: -each[1]))


def _touched(
    variants: Sequence[Variant], runs: Sequence[Run], descriptions: Sequence[Description]
) -> Iterator[tuple[tuple[str, Touched], int]]:
    reports = [((v.scope.origin, report), v.first) for v in variants for report in v.reports]
    # Runs come oldest first and share their reports, which are slow to hash.
    firsts = {(run.origin, id(run.report)): run for run in reversed(runs)}.values()
    reports += (((r.origin or NO_ORIGIN, r.report), microseconds(r.start_time)) for r in firsts)
    for (origin, report), time in _earliest(reports).items():
        yield from (((origin, each), time) for each in mentions(report))
    for told in descriptions:
        origin, time = told.origin or NO_ORIGIN, microseconds(told.time)
        yield from (((origin, each), time) for each in (told.dataset, *told.inputs))


def _written_in_full(
    world: World, variants: Sequence[Variant]
) -> Iterator[tuple[tuple[str, Name], int]]:
    """Names in SQL that ran, and that no search path could have sent elsewhere."""
    for variant in variants:
        scope = variant.scope
        for step in all_steps(variant.shape.steps) if variant.succeeded else ():
            for table in tables_of(step) if step.verb not in ("drop", *WHOLESALE) else ():
                qualified = len(table.name) > 1 or (scope.path and not variant.has("use"))
                new_name = table is step.target and (step.temporary or step.verb == "rename")
                if qualified and not table.location and not new_name:
                    name = world.locator.completions(table.name, scope)[0]
                    if world.locator.is_complete(name, scope):
                        yield (scope.origin, name), variant.first


def _temporary(world: World, variants: Sequence[Variant]) -> Iterator[Dataset]:
    """Snowflake's temporary tables, whose names look like any other's."""
    for variant in variants:
        for step in variant.shape.steps if variant.scope.platform == "snowflake" else ():
            if step.temporary and step.target:
                yield world.locator.new(step.target, variant.scope, variant.first, ())


def _created_first(world: World, variants: Sequence[Variant]) -> Iterator[Dataset]:
    """Tables that a plain CREATE made before anything could have removed an earlier one."""
    removed: set[str] = set()
    for variant in variants:
        for step in variant.shape.steps if variant.succeeded else ():
            if step.verb in ("drop", "rename", *WHOLESALE):
                removed.update(table.name[-1] for table in tables_of(step))
            elif step.verb in DEFINING and step.target and len(step.target.name) > 1:
                plain = not (step.replace or step.if_not_exists or step.temporary)
                if plain and not removed & {step.target.name[-1], ALL}:
                    yield world.locator.new(step.target, variant.scope, variant.first, ())


def _described(
    world: World, descriptions: Sequence[Description], shapes: dict[int | None, Shape]
) -> Iterator[tuple[Dataset, Hint]]:
    for told in descriptions:
        origin, time = told.origin or NO_ORIGIN, microseconds(told.time)
        dataset, columns = schema_of(world.naming, origin, told.dataset)
        inputs = [world.naming.mention(origin, each.dataset) for each in told.inputs]
        select = sole_select(shapes[told.shape_id])
        view = None
        if told.dataset.view and select:
            view = _view(world, select, Scope(origin), time, inputs)
        elif told.dataset.view and inputs:
            view = View(None, tuple((Located(each),) for each in inputs))
        tells_kind = bool(view or (not told.dataset.view and (select or inputs)))
        yield dataset, Hint(time, columns or None, view, tells_kind)


def _seen_in_runs(naming: Naming, runs: Sequence[Run]) -> Iterator[tuple[Dataset, Hint]]:
    schemas: dict[tuple[str | None, int], list[tuple[Dataset, tuple[str, ...]]]] = {}
    for run in runs:
        if (key := (run.origin, id(run.report))) not in schemas:
            told = (touched for touched in mentions(run.report) if touched.schema)
            schemas[key] = [schema_of(naming, run.origin or NO_ORIGIN, each) for each in told]
        time = microseconds(run.end_time or run.start_time)
        yield from ((dataset, Hint(time, columns)) for dataset, columns in schemas[key])


def _made_later(world: World, variants: Sequence[Variant]) -> Iterator[tuple[Dataset, Hint]]:
    """DDL also says something about the time before it: the likely columns, a replaced view."""
    for variant in variants:
        scope, time = variant.scope, variant.first
        for step in variant.shape.steps if variant.succeeded else ():
            replaces_view = step.verb == "create_view" and step.replace
            declares = step.verb == "create" and step.columns
            if step.target and not step.temporary and (replaces_view or declares):
                dataset = world.locator.new(step.target, scope, time, ())
                view = _view(world, step, scope, time, ()) if replaces_view else None
                # It is only ever a guess: once the DDL has run, the replay knows.
                view = view and view._replace(certain=False)
                if len(step.target.name) > 1 or scope.path:
                    yield dataset, Hint(time, step.columns or None, view, tells_kind=True)


def _view(world: World, step: Step, scope: Scope, time: int, inputs: Sequence[Dataset]) -> View:
    scope = world.locator.scope_of(step, scope)
    return View(step, tuple(world.locator.existing(t, scope, time, inputs) for t in step.tables))
