"""Turns an event's datasets and their facets into a report."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from ingest.openlineage import spec
from ingest.openlineage.naming import mention, symlink
from ingest.remembered import Remembered
from trail.dbt import VERBS
from trail.names import STORAGE_PLATFORMS, fold_column, platform_of
from trail.outline import FlowKind
from trail.reports import Mention, Report, ReportedFlow, Touched
from trail.shapes import Verb

_LIFECYCLE: dict[str, Verb] = {
    "ALTER": "alter",
    "CREATE": "create",
    "DROP": "drop",
    "OVERWRITE": "overwrite",
    "RENAME": "rename",
    "TRUNCATE": "truncate",
}
# The first that applies wins: a value that is also aggregated no longer belongs to one row.
_KINDS: dict[str, FlowKind] = {
    "AGGREGATION": "aggregate",
    "WINDOW": "window",
    "TRANSFORMATION": "transform",
    "CONDITIONAL": "transform",
    "MASKED": "transform",
    "IDENTITY": "identity",
}
_CHOOSES_ROWS = {"JOIN", "FILTER", "GROUP_BY", "SORT"}
_NO_FACETS = spec.DatasetFacets()


class Datasets(Struct, frozen=True, gc=False):
    """What follows from an event's datasets alone, and so is worked out once."""

    report: str | None
    digest: bytes
    engines: tuple[str, ...]
    """The origins that are no storage, those written first."""


class _Given(Struct, array_like=True, gc=False):
    namespace: str
    name: str
    facets: Raw


_decode_given = Decoder(tuple[bool, list[_Given], list[_Given], list[_Given]]).decode
_DATASETS = Remembered[bytes, Datasets](
    lambda given: _datasets(*_decode_given(given)),
    lambda given, found: len(given) + len(found.report or ""),
)


def datasets_of(event: spec.Event, *, from_dbt: bool) -> Datasets:
    described = (event.dataset,) if event.dataset else ()
    given = [
        [(dataset.namespace, dataset.name, dataset.facets) for dataset in datasets]
        for datasets in (event.inputs or (), event.outputs or (), described)
    ]
    return _DATASETS[encode((from_dbt, *given))]


def _datasets(
    from_dbt: bool, inputs: list[_Given], outputs: list[_Given], described: list[_Given]
) -> Datasets:
    reads = _all_touched(inputs, None, from_dbt)
    writes = _all_touched(outputs, reads, from_dbt)
    body = encode(Report(reads, writes, _all_touched(described, (), from_dbt)))
    origins = dict.fromkeys(touched.dataset.origin or "" for touched in writes + reads)
    engines = tuple(one for one in origins if platform_of(one) not in STORAGE_PLATFORMS)
    return Datasets(None if body == b"{}" else body.decode(), blake2b(body).digest(), engines)


def _all_touched(
    datasets: Sequence[_Given], inputs: Sequence[Touched] | None, from_dbt: bool
) -> tuple[Touched, ...]:
    """`inputs` is None for the inputs themselves."""
    found = (_touched(dataset, inputs, from_dbt) for dataset in datasets)
    return tuple(dict.fromkeys(filter(None, found)))


def _touched(dataset: _Given, inputs: Sequence[Touched] | None, from_dbt: bool) -> Touched | None:
    if not dataset.name.strip():
        raise ValueError("a dataset has no name")
    facets = spec.decode_facets(dataset.facets) or _NO_FACETS
    config = facets.dbt_model and facets.dbt_model.config
    materialized = config.materialized if config else None
    if materialized == "ephemeral":
        return None
    named = mention(dataset.namespace, dataset.name)
    kind = facets.dataset_type or spec.DatasetType()
    view = materialized == "view" or (kind.dataset_type == "VIEW" and not kind.sub_type)
    links = (facets.symlinks and facets.symlinks.identifiers) or ()
    # dbt's integration lists the columns that are documented, which may be any few of them.
    fields = None if from_dbt or not facets.schema else facets.schema.fields
    lifecycle = facets.lifecycle_state_change or spec.Lifecycle()
    previous = lifecycle.previous_identifier
    verb = _LIFECYCLE.get(lifecycle.lifecycle_state_change.upper(), VERBS.get(materialized or ""))
    written = inputs is not None
    return Touched(
        named,
        verb=("create_view" if view and verb == "create" else verb) if written else None,
        previous=mention(previous.namespace, previous.name) if previous and written else None,
        flows=tuple(dict.fromkeys(_flows(facets, named, inputs))) if inputs is not None else (),
        schema=tuple(_column(field.name, named) for field in fields) if fields else None,
        symlinks=tuple(
            symlink(link.namespace, link.name, link.type) for link in links if link.name
        ),
        view=view,
        tags=tuple(
            (tag.field and _column(tag.field, named), tag.key, tag_value(tag))
            for tag in (facets.tags and facets.tags.tags) or ()
        ),
    )


def tag_value(tag: spec.Tag) -> str:
    return "true" if tag.value is None or tag.value is True else str(tag.value)


def _column(name: str, dataset: Mention) -> str:
    return fold_column(name, platform_of(dataset.origin or ""), quoted=True)


def _flows(
    facets: spec.DatasetFacets, target: Mention, inputs: Sequence[Touched]
) -> Iterator[ReportedFlow]:
    lineage = facets.column_lineage or spec.ColumnLineage()
    sources: dict[tuple[str, str], Mention] = {}

    def flow(column: str | None, field: spec.InputField, kind: FlowKind) -> ReportedFlow:
        named = field.namespace, field.name
        if named not in sources:
            sources[named] = _among(mention(*named), inputs)
        return ReportedFlow(column, sources[named], _column(field.field, sources[named]), kind)

    for column, origins in sorted((lineage.fields or {}).items()):
        for field in origins.input_fields or ():
            steps = {step.subtype for step in field.transformations or ()}
            if steps & _CHOOSES_ROWS:
                yield flow(None, field, "unknown")
            if not steps or steps - _CHOOSES_ROWS:
                steps = steps or {origins.transformation_type}
                kind = next((kind for word, kind in _KINDS.items() if word in steps), None)
                yield flow(_column(column, target), field, kind or "unknown")
    for field in lineage.dataset or ():
        yield flow(None, field, "unknown")


def _among(source: Mention, inputs: Sequence[Touched]) -> Mention:
    """The one input that `source` names, perhaps by a symlink, in part, or in another case."""
    if any(source == read.dataset for read in inputs):
        return source
    ending = tuple(part.lower() for part in source.name)
    candidates = {
        read.dataset
        for read in inputs
        for known in (read.dataset, *read.symlinks)
        if source.origin in (known.origin, "")
        and tuple(part.lower() for part in known.name[-len(ending) :]) == ending
    }
    return candidates.pop() if len(candidates) == 1 else source
