"""The newest manifests in the store as a project, and who has read its datasets."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import msgspec

from correlate.answer import Window
from correlate.index import Index
from correlate.investigations.rows import listed
from governance.project import Project
from governance.remembered import remembered
from ingest.dbt.nodes import Node
from ingest.dbt.rendering import Code
from trail.names import platform_of

_NODES = """
with newest as (
    select project, origin, invocation, row_number() over (
        partition by project, origin order by max(time) desc, invocation
    ) as place
    from facts.dbt_nodes
    group by project, origin, invocation
)
select
    node, n.project, n.origin, text, details, resource_type, package, path, relation, depends_on,
    "group", access, contract
from facts.dbt_nodes n join newest on newest.invocation = n.invocation and place = 1
where resource_type <> 'macro'
-- A project's own account of a model beats that of one which only depends on it.
order by coalesce(package = n.project, false), time, node, revision
"""
_MODELS = """
select dbt_node, dataset from dbt_models join dataset_ids d on d.id = dataset order by d.instance
"""
_READS = """
with jobs as (
    select id as statement, max(job) as job, max(dbt_node) as dbt_node
    from links join builds using (build)
    group by id
)
select
    a.dataset, a."user", coalesce(b.job, j.job, s.dbt_node),
    coalesce(b.dbt_node, j.dbt_node, s.dbt_node) is not null,
    surely, maybe, a.certain, count(*), max(a.time), array_agg(distinct s.shape_id)
from access_details a
left join builds b on b.build = a.build
left join jobs j on j.statement = a.statement
left join statement_facts s on s.id = a.statement
where action = 'read' and a.status = 'ok' and a.time >= $1 and a.dataset in ({ids})
group by 1, 2, 3, 4, 5, 6, 7
order by 1, 2, 3, 9
"""


class Reads(NamedTuple):
    """Of one dataset by one reader, with the same columns, which are in lower case."""

    dataset: int
    user: str | None
    job: str | None
    by_dbt: bool
    surely: list[str] | None
    maybe: list[str]
    certain: bool
    number: int
    last: datetime
    shapes: list[int | None]


@remembered
def stored_project(index: Index) -> Project:
    nodes, code, platforms, roots = {}, {}, {}, set()
    for id_, root, origin, text, details, *more in index.fetch(_NODES):
        kind, package, path, relation, parents, group, access, contract = more
        told = msgspec.json.decode(details) | {
            **{"resource_type": kind, "package_name": package, "original_file_path": path},
            **{"relation_name": relation, "depends_on": {"nodes": parents}, "group": group},
            **{"access": access, "contract": {"enforced": contract}},
        }
        nodes[id_], platforms[id_] = msgspec.convert(told, Node), platform_of(origin)
        roots.add(root)
        if kind in ("model", "snapshot"):
            code[id_] = Code((text,)) if text else msgspec.convert(told.get("code", {}), Code)
    return Project(nodes, code, platforms, frozenset(roots))


def datasets_of(index: Index, project: Project) -> dict[str, int]:
    """Each node's dataset. One that two instances have, and no run ties to it, is left out."""
    named = defaultdict(set)
    for name, number in index.fetch("select name, id from dataset_names"):
        named[name].add(number)
    found = {n: min(ids) for n in project.relations if len(ids := named[project.name(n)]) == 1}
    for id_, number in index.fetch(_MODELS):
        if id_ in project.relations and number in named[project.name(id_)]:
            found[id_] = number
    return found


def reads_of(index: Index, datasets: Iterable[int], window: Window) -> list[Reads]:
    rows = index.fetch(_READS.format(ids=listed(datasets)), window.parameters()["since"])
    return [Reads(*row) for row in rows]
