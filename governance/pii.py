"""PII in the trail: the columns that hold it, by what path, and which others look personal."""

from collections import defaultdict
from dataclasses import dataclass

from correlate.answer import Answer, Window
from correlate.graph import Graph, Version, load_graph
from correlate.index import Index
from correlate.investigations.columns import Link
from correlate.investigations.rows import Mark, Record, relation
from correlate.lookup import find_dataset
from correlate.silence import coverage_notes
from governance.pii_reach import Reach, reach
from governance.pii_tags import Declared, Tag, declared, looks_like
from governance.remembered import remembered
from trail.names import Dataset

_TYPES = {
    **{"dataset": "text", "column": "text", "status": "text", "reason": "text", "path": ["text"]},
    **{"dbt_node": "text", "instance": "text"},
}
_ORDER = ("tagged", "reached", "possible", "suggested")
_UNDEFINED_VIEWS = """
select s.instance, s.name, v.instance, v.name
from edges_by_source join dataset_ids s on s.id = source join dataset_ids v on v.id = target
where basis = 'read'
order by 1, 2, 3, 4
"""


@dataclass(frozen=True)
class Survey:
    graph: Graph
    columns: dict[Dataset, list[str]]
    declared: Declared
    links: dict[tuple[Version, Version], list[list[Link]]]
    reached: dict[tuple[Version, str], Reach[Version]]
    """Past versions too, since a copy outlives what it was copied from."""


@remembered
def survey(index: Index) -> Survey:
    graph = load_graph(index)
    columns: dict[Dataset, list[str]] = {dataset: [] for dataset in graph.nodes}
    for instance, name, column in index.fetch(
        """
        select instance, d.name, c.name from known_columns c join dataset_ids d on d.id = c.dataset
        order by 1, 2, 3
        """
    ):
        columns[Dataset(instance, name)].append(column)
    tags = index.fetch(
        'select instance, dataset, "column", key, value, source from tags order by 1, 2, 3, 4, 5, 6'
    )
    told = declared(
        (Tag(Dataset(instance, name), *rest) for instance, name, *rest in tags),
        index.settings.governance,
        columns,
    )
    links: dict[tuple[Version, Version], list[list[Link]]] = defaultdict(list)
    for target, derivations in graph.derivations.items():
        for derivation in derivations:
            for source, edges in derivation.items():
                links[source, target].append([Link(*edge[1:5]) for edge in edges])
    for instance, name, *view in index.fetch(_UNDEFINED_VIEWS):
        for present in (True, False):
            pair = Version(Dataset(instance, name), present), Version(Dataset(*view), present)
            links[pair].append([Link(None, None, "untraced")])
    reached = reach(
        ((Version(d, present), column) for d, column in told.pii for present in (True, False)),
        links,
        lambda version, column: told.is_anonymised(version.dataset, column),
    )
    return Survey(graph, columns, told, dict(links), reached)


def marks(index: Index) -> list[Mark]:
    """Every column that holds PII or once did, as the questions of `correlate` take them."""
    if not index.settings.governance.pii and not index.fetch("select 1 from tag_rows limit 1"):
        return []
    found: dict[tuple[Dataset, str], bool] = defaultdict(bool)
    for (version, column), how in survey(index).reached.items():
        found[version.dataset, column.lower()] |= how.certain
    return [Mark(dataset, column, certain) for (dataset, column), certain in found.items()]


def pii(index: Index, dataset: str | None = None) -> Answer:
    """The columns that hold PII now, and then the untagged source columns that look personal."""
    found = survey(index)
    rows = [*_holding(found), *_suggested(found)]
    if dataset:
        known = find_dataset(index, dataset)
        rows = [r for r in rows if (r["instance"], r["dataset"]) == (known.instance, known.name)]
    rows.sort(key=lambda row: (_ORDER.index(row["status"]), row["dataset"], row["column"]))
    notes = [f"This setting matches no known column: {each}" for each in found.declared.unmatched]
    if not found.declared.pii:
        notes.append("Nothing is tagged: add meta.pii in dbt, or governance.pii to the settings.")
    return Answer(relation(index, rows, _TYPES), notes + coverage_notes(index, Window()))


def _holding(found: Survey) -> list[Record]:
    rows = []
    for ((dataset, present), column), (path, certain) in found.reached.items():
        if present and not found.graph.node(dataset).dropped:
            tag = found.declared.pii[path.first[0].dataset, path.first[1]]
            said = tag.key if tag.value.lower() == "true" else f"{tag.key}={tag.value}"
            status = "tagged" if not path.steps else "reached" if certain else "possible"
            names = path.shown(lambda stop: f"{stop[0].dataset.name}.{stop[1]}")
            rows.append(_row(found, dataset, column, status, f"{said}, from {tag.source}", names))
    return rows


def _suggested(found: Survey) -> list[Record]:
    derived = {
        (target.dataset, edge.column)
        for target, derivations in found.graph.derivations.items()
        for derivation in derivations
        for source, edges in derivation.items()
        for edge in edges
        if source.dataset != target.dataset
    }
    marked = {(version.dataset, column.lower()) for version, column in found.reached}
    return [
        _row(found, dataset, column, "suggested", f"its name suggests {what}", [])
        for dataset, columns in found.columns.items()
        if not found.graph.node(dataset).dropped and (dataset, "*") not in derived
        for column in columns
        if (dataset, column) not in derived
        and (dataset, column.lower()) not in marked
        and not found.declared.is_anonymised(dataset, column)
        and (what := looks_like(column))
    ]


def _row(
    found: Survey, dataset: Dataset, column: str, status: str, reason: str, path: list[str]
) -> Record:
    row = {"dataset": dataset.name, "column": column, "status": status, "reason": reason}
    node = found.graph.node(dataset).dbt_node
    return {**row, "path": path, "dbt_node": node, "instance": dataset.instance}
