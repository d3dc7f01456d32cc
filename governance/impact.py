"""What a change to one column would reach, how each thing uses it, and how to make the change."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import get_args

from correlate.answer import Answer, Window
from correlate.index import Index
from correlate.investigations.columns import Link, carry
from correlate.investigations.focus import find_focus
from correlate.investigations.neighbours import Neighbours
from correlate.investigations.rows import FOREVER, Record, labels_of, relation
from correlate.silence import coverage_notes
from governance.grants.model import nearest
from governance.paths import Path
from governance.project import Project
from governance.project_flows import Flows, trace
from governance.read_roles import ReadRoles
from governance.stored_project import Reads, datasets_of, reads_of, stored_project
from ingest.dbt.nodes import Node
from trail.errors import QuestionError
from trail.names import fold_column
from trail.outline import ALL, Role

Table = int | str
"""A dataset's number, or the id of a dbt node that has none."""
Spot = tuple[Table, str | None]
"""A column, or with None the rows of a table."""
Onward = Callable[[Table], dict[Table, list[list[Link]]]]

_TYPES = {
    **{"kind": "text", "name": "text", "dataset": "text", "columns": ["text"], "use": ["text"]},
    **{"depth": "int", "owner": "text", "reads": "bigint", "last_read": "timestamptz"},
    **{"certain": "bool", "path": ["text"], "recommendation": "text"},
}
_KINDS = ("model", "dataset", "exposure", "user", "job")
_SHAPING = frozenset(get_args(Role)) - {"output"}
_USES = {"identity": "pass", "unknown": "unknown"}
_EDGES = """
select source, target, since, basis, source_column, target_column, e.kind, e.certain
from edges_by_source e join dataset_ids d on d.id = e.target
where {which} and until >= $1
order by 1, d.instance, d.name, 3, 4, 5, 6, 7, 8
"""


@dataclass
class Affected:
    path: Path[Spot]
    certain: bool = False
    columns: set[str] = field(default_factory=set)
    uses: set[str] = field(default_factory=set)


def spread(start: Spot, onward: Onward) -> dict[Table, Affected]:
    """A table that only chooses its rows by the column affects all that is made from it."""
    found: dict[Table, Affected] = {}
    queue = [(Path(start), True)]
    seen = {(start, True)}
    for path, sure in queue:
        table, column = path.last
        for target, ways in onward(table).items():
            for name, use, certain in (each for way in ways for each in _uses(column, way)):
                there, certain = (target, name), sure and certain
                affected = found.setdefault(target, Affected(Path(there, path)))
                if name and not affected.columns:
                    affected.path = Path(there, path)
                affected.certain |= certain
                affected.columns |= {name} if name else set()
                affected.uses.add(use)
                if (there, certain) not in seen:
                    seen.add((there, certain))
                    queue.append((Path(there, path), certain))
    found.pop(start[0], None)
    return found


def _uses(column: str | None, way: list[Link]) -> Iterator[tuple[str | None, str, bool]]:
    if column is None:
        yield None, "indirect", any(link.certain for link in way)
        return
    for name, kind, certain in carry(column, way):
        yield name, "unknown" if column == ALL else _USES.get(kind, "compute"), certain
    for link in way:
        if link.kind in _SHAPING and (link.source_column or "").lower() in (column.lower(), ALL):
            yield None, link.kind, link.certain and link.source_column != ALL


def impact(index: Index, typed: str, window: Window) -> Answer:
    focus, project = find_focus(index, typed), stored_project(index)
    if focus.column is None:
        raise QuestionError(f"name a column, as in {typed}.COLUMN")
    datasets, start = datasets_of(index, project), focus.dataset.id
    own = [id_ for id_, number in datasets.items() if number == start]
    flows = trace(project, {n: [fold_column(focus.column, project.platforms[n])] for n in own})
    affected = spread((start, focus.column), _onward(index, project, flows, datasets))
    affected[start] = Affected(Path((start, focus.column)), True, {focus.column})
    nodes = defaultdict(list)
    for id_ in sorted(project.tables):
        nodes[datasets.get(id_, id_)].append(id_)
    numbers = [table for table in affected if isinstance(table, int)]
    names: dict[Table, str] = {t: project.name(t) for t in affected if isinstance(t, str)}
    names |= {number: label for number, (label, _) in labels_of(index, numbers).items()}
    rows: list[Record] = []
    exposed: set[str] = set()
    about: dict[Table, Record] = {}
    for table, how in sorted(affected.items(), key=lambda x: (not x[1].columns, x[1].path.steps)):
        path = how.path.shown(lambda at: f"{names[at[0]]}.{at[1]}" if at[1] else names[at[0]])
        row: Record = {"dataset": names[table], "columns": sorted(how.columns), "path": path}
        about[table] = row = row | {"depth": how.path.steps, "certain": how.certain}
        for id_ in nodes[table]:
            how.uses.update(_configured(project.nodes[id_], how.columns))
            for child in set(project.children.get(id_, ())) - project.tables.keys() - exposed:
                exposed.add(child)
                name, use = project.name(child), "show" if how.columns else "indirect"
                shown = {"kind": "exposure", "name": name, "owner": project.owner(child)}
                beyond = {"path": [*path, name], "depth": how.path.steps + 1}
                rows.append(row | shown | beyond | {"use": [use]})
        if how.uses:
            model = next((n for n in nodes[table] if n in project.code), None)
            row = row | {"kind": "model" if model else "dataset", "name": names[table]}
            uses = sorted(how.uses - {"indirect"}) or ["indirect"]
            rows.append(row | {"use": uses, "owner": model and project.owner(model)})
    holding = [number for number in numbers if affected[number].columns]
    rows += _readers(index, reads_of(index, holding, window), about)
    rows.sort(key=lambda r: (_KINDS.index(r["kind"]), r["depth"], r["name"], r["dataset"]))
    listed = [[c.lower() for c in flows.columns[n]] for n in own if n in project.code]
    for columns in listed:
        if focus.notes and not {ALL, focus.column.lower()} & set(columns):
            hint = nearest(focus.column, columns)
            raise QuestionError(f"{focus.dataset.name} has no column {focus.column}{hint}")
    advice, reason = _recommend(rows)
    notes = [
        reason,
        *(() if listed and ALL not in listed[0] else focus.notes),
        *coverage_notes(index, window),
    ]
    if not project.nodes:
        notes.append("No dbt manifest is ingested, so exposures and owners are missing.")
    return Answer(relation(index, [r | {"recommendation": advice} for r in rows], _TYPES), notes)


def _onward(index: Index, project: Project, flows: Flows, datasets: dict[str, int]) -> Onward:
    """The newest code says how a model uses its parents, and the trail says the rest."""
    coded: dict[Table, dict[Table, list[list[Link]]]] = defaultdict(dict)
    doubted: set[tuple[Table, Table]] = set()
    for (source, target), ways in flows.links.items():
        pair = datasets.get(source, source), datasets.get(target, target)
        coded[pair[0]][pair[1]] = ways
        doubted |= {pair} if (source, target) in flows.problems else set()
    models = {number for id_, number in datasets.items() if id_ in project.code}
    neighbours = Neighbours(index, _EDGES, "source", FOREVER)

    @cache
    def onward(table: Table) -> dict[Table, list[list[Link]]]:
        seen: dict[Table, dict[object, list[Link]]] = defaultdict(lambda: defaultdict(list))
        edges = neighbours.of([table]) if isinstance(table, int) else []
        for _, target, since, basis, *link in edges:
            if basis != "declared" or target not in models:
                seen[target][since, basis].append(Link(*link))
        found = {target: list(ways.values()) for target, ways in seen.items()}
        better = (t for t in coded[table] if t not in found or (table, t) not in doubted)
        return found | {target: coded[table][target] for target in better}

    return onward


def _configured(node: Node, columns: set[str]) -> Iterator[str]:
    """A model's unique key is what its MERGE joins on."""
    config = node.config
    for use, said in (
        ("partition", config.partition_by),
        ("partition", config.cluster_by),
        ("join", config.unique_key),
    ):
        named = said.get("field") if isinstance(said, dict) else said
        if named and set(re.findall(r"\w+", str(named).lower())) & {c.lower() for c in columns}:
            yield use


def _readers(index: Index, reads: list[Reads], about: dict[Table, Record]) -> list[Record]:
    roles = ReadRoles(index, reads)
    rows: dict[tuple[str, str, int], Record] = {}
    for each in reads:
        base = about[each.dataset]
        wanted = {column.lower() for column in base["columns"]}
        if ALL in wanted or not wanted.isdisjoint(each.maybe) or ALL in each.maybe:
            kind, name = ("job", each.job) if each.job else ("user", each.user or "(unknown)")
            new = {"kind": kind, "name": name, "use": ["read"], "reads": 0, "certain": False}
            row = rows.setdefault((kind, name, each.dataset), base | new | {"last_read": each.last})
            row["owner"] = each.user if each.job else None
            row["use"] = sorted({*row["use"], *roles.of(each, wanted)})
            row["reads"] += each.number
            row["last_read"] = max(row["last_read"], each.last)
            named = not (wanted - {ALL}).isdisjoint(each.surely or ())
            row["certain"] |= named and each.certain and base["certain"]
    return list(rows.values())


def _recommend(rows: list[Record]) -> tuple[str, str]:
    if not rows:
        return "change", "Change it in place: nothing known uses it."
    shaped = [row for row in rows if (_SHAPING | {"unknown"}) & set(row["use"])]
    if not shaped:
        how = "Add a column beside it, move these over, and then drop it"
        return "add_column", f"{how}: nothing known chooses its rows by it."
    first = shaped[0]
    uses = ", ".join(use for use in first["use"] if use not in ("pass", "compute", "read"))
    more = f" and {len(shaped) - 1} more" if len(shaped) > 1 else ""
    why = f"a change could alter the rows of {first['name']} ({uses}){more}"
    return "new_version", f"Make a new model version, with a deprecation date on the old: {why}."
