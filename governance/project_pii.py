"""The columns of a dbt project that hold PII."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from governance.pii_reach import Reach, reach
from governance.pii_tags import Declared, Tag, declared
from governance.project import Project
from governance.project_flows import Flows, trace
from ingest.dbt.nodes import columns_of, tags_of
from trail.names import Dataset, fold_column
from trail.outline import ALL
from trail.settings.governance import GovernanceSettings


@dataclass(frozen=True)
class ProjectPii:
    held: dict[str, dict[str, Reach[str]]]
    """By node and column. What came from a column that cannot be named is all under ALL."""
    flows: Flows
    unmatched: list[str]


def follow_pii(
    project: Project, settings: GovernanceSettings, also: Mapping[str, Collection[str]]
) -> ProjectPii:
    """`also` has other columns that the flows should follow."""
    # A setting ends the name of a dataset, and the node in front keeps namesakes apart.
    datasets = {id_: Dataset(f"{id_}/", project.name(id_)) for id_ in project.tables}
    nodes = {dataset: id_ for id_, dataset in datasets.items()}
    tags = [
        Tag(datasets[id_], *tag, "dbt")
        for id_, node in project.tables.items()
        for tag in tags_of(node, project.platforms[id_])
    ]
    columns = {d: [*columns_of(project.nodes[n], project.platforms[n])] for d, n in nodes.items()}

    def traced(told: Declared) -> Flows:
        followed = defaultdict(list, {id_: list(names) for id_, names in also.items()})
        for dataset, column in told.pii:
            id_ = nodes[dataset]
            known = column in columns[dataset]
            followed[id_].append(column if known else fold_column(column, project.platforms[id_]))
        return trace(project, followed)

    told = declared(tags, settings, columns)
    flows = traced(told) if told.pii or also or settings.pii else Flows()
    if settings.pii or settings.anonymised:  # They also match columns that only the SQL names.
        for dataset, id_ in nodes.items():
            columns[dataset] += set(flows.columns.get(id_, ())) - {ALL, *columns[dataset]}
            columns[dataset] += sorted(_read(project, flows, id_) - set(columns[dataset]))
        told = declared(tags, settings, columns)
        flows = traced(told)
    reached = reach(
        ((nodes[dataset], column) for dataset, column in told.pii),
        flows.links,
        lambda id_, column: told.is_anonymised(datasets[id_], column),
    )
    held: dict[str, dict[str, Reach[str]]] = defaultdict(dict)
    for (id_, column), how in reached.items():
        unnamed = any(name == ALL for _, name in how.path.backwards())
        held[id_].setdefault(ALL if unnamed else column, how)
    return ProjectPii(dict(held), flows, told.unmatched)


def _read(project: Project, flows: Flows, id_: str) -> set[str]:
    """Its columns that models name, directly or after a `*`, if its own SQL does not list them."""
    found: set[str] = set()
    queue = [id_] if ALL in flows.columns.get(id_, ()) else []
    for source in queue:
        for child in project.children.get(source, ()):
            for way in flows.links.get((source, child), ()):
                own = flows.columns[source] if source != id_ else ()
                found |= {x.source_column for x in way if x.source_column} - {ALL, *own}
                if child not in queue and any(x.column == ALL for x in way):
                    queue.append(child)
    return found
