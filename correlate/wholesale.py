"""What a statement on a whole schema or database does to each table in it."""

from collections.abc import Iterator

from correlate.catalog import Definition, Located, View
from correlate.meaning import Write
from correlate.places import Place, Places
from trail.names import Dataset
from trail.outline import ALL, Source, whole
from trail.shapes import Step, Table

_CLONE = Step("clone", query=whole(Source(table=0)), replace=True)


def each_table(
    places: Places, step: Step, target: Table
) -> Iterator[tuple[Step, list[Place], Place]]:
    """The step, sources and target that drop, clone or rename each known table."""
    world = places.world
    old, new = (
        world.locator.new(table, places.scope, places.time, ())
        for table in ((*step.tables, target)[0], target)
    )
    old_prefix, new_prefix = (each.name.partition(ALL)[0] for each in (old, new))
    for dataset in world.catalog.starting_with(old.instance, old_prefix):
        if world.catalog.exists(dataset, places.time) is False:
            continue
        # One that is first named later may have been cloned, but was not moved away.
        certain = world.catalog.first_named[dataset] <= places.time
        if not certain and step.verb != "clone_schema":
            continue
        here = Place((Located(dataset, certain),))
        name = new_prefix + dataset.name.removeprefix(old_prefix)
        there = Place((Located(new._replace(name=name), certain),))
        if step.verb == "drop_schema":
            yield Step("drop"), [], here
        elif step.verb == "rename_schema":
            yield Step("rename"), [here], there
        elif (view := world.catalog.view(dataset, places.time)) and not view.materialized:
            _clone_view(places, dataset, view, there.dataset, (old_prefix, new_prefix))
        else:
            yield _CLONE, [here], there


def _clone_view(
    places: Places, original: Dataset, view: View, copy: Dataset, prefixes: tuple[str, str]
) -> None:
    """It copies no rows. A name that spells out what was cloned still means the original."""
    old, new = prefixes
    spelled = [len(t.name) for t in view.step.tables] if view.step else [3] * len(view.sources)
    sources = tuple(
        tuple(
            each._replace(dataset=each.dataset._replace(name=new + each.dataset.name[len(old) :]))
            if each.dataset.name.startswith(old) and parts + old.count(".") <= 3
            else each
            for each in source
        )
        for source, parts in zip(view.sources, spelled, strict=True)
    )
    deriver = places.world.deriver
    bound = deriver.bind(view.step, view.sources, (), places.time) if view.step else None
    columns = places.world.catalog.columns(original, places.time)
    places.write(
        Write(copy, "create_view", "replaces", columns, deriver.derive(bound, sources).edges)
    )
    places.define(copy, Definition(columns, view._replace(sources=sources)))
