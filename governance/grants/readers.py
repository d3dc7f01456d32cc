"""Who can read a table or a column, by any role and any view, beside who did."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from correlate.answer import Window
from correlate.silence import coverage_notes
from governance.grants.engine import Catalog, Holding, Rights, masked_view
from governance.grants.model import PUBLIC, inheritance, nearest
from governance.grants.people import People, account
from governance.grants.plan import Site
from governance.grants.resolve import Declared
from trail.errors import QuestionError
from trail.names import Name, dotted, split

Row = dict[str, Any]
Shown = dict[str, set[str]]
"""For each column of a table or view, the columns asked about that it shows."""

_NO_READS = {"reads": 0, "possible_reads": 0, "last_read": None}
_PLAIN = ("grant", "rule", "file", "predefined role")
_READS = """
with reads as (
    select "user", time, coalesce(cast(statement as text), build) as id, w.name, a.certain,
        a.columns is null as untold, list_contains([lower(c) for c in a.columns], w.name) as named,
        list_has_any([lower(c) for c in a.columns || possible_columns], ['*', w.name]) as may_name
    from access_rows a
    join dataset_ids d on d.id = a.dataset
    cross join unnest($1) as t(w)
    where d.instance = w.instance and d.name = w.dataset and action = 'read'
        and a.status = 'ok' and a.end_time >= $2 and time < $3
)
select "user", count(distinct id) filter (certain and (name = '' or named)), count(distinct id),
    max(time)
from reads where name = '' or untold or named or may_name
group by 1 order by 1
"""


class Route(NamedTuple):
    holding: Holding
    roles: tuple[str, ...]
    clear: frozenset[str]


def who_can_read(site: Site, typed: str, window: Window) -> tuple[list[Row], list[str]]:
    declared = site.declared
    table, column = find_column(declared.catalog, typed, site.key)
    asked = frozenset([column] if column else declared.catalog.tables[table].columns)
    shown = _views_over(declared.catalog, table, asked, whole=column is None)
    rights = site.engine.rights(list(shown)) or _declared_rights(declared, list(shown))
    people = People(declared.grants, rights)
    notes = list(rights.notes)
    able = _routes(rights, shown, table)
    reads = _reads(site, shown, column, window, able)
    notes += coverage_notes(site.index, window) if site.index else ["No store says who did read."]
    rows = []
    for principal, routes in sorted(able.items()):
        hidden = asked.difference(*(route.clear for route in routes))
        allowed = [
            asked.intersection(frozenset().union(*(s for c, s in each.items() if c not in masked)))
            for name, each in shown.items()
            if (masked := people.hidden(declared, principal, name)) is not None
        ]
        access = "masked" if hidden == asked else "partly masked" if hidden else "clear"
        kind = (
            "user" if principal in rights.users else "everyone" if principal == PUBLIC else "role"
        )
        rows.append(
            {
                **reads.pop(principal, _NO_READS if site.index else {}),
                "principal": principal,
                "kind": kind,
                "access": access,
                "masked": sorted(hidden),
                "through": list(dict.fromkeys(_described(route, table) for route in routes)),
                "declared": bool(allowed) and asked - hidden <= frozenset().union(*allowed),
            }
        )
    everyone = next((row for row in rows if row["principal"] == PUBLIC), None)
    for read in reads.values():
        now = everyone or {"access": "none" if rights.complete else "unknown"}
        rows.append({**now, **read, "kind": "user"})
    return rows, notes


def find_column(catalog: Catalog, typed: str, key: str) -> tuple[Name, str | None]:
    """Any unambiguous ending of a table's name, or of a column's."""
    parts = split(typed.strip(), "sql", exact=True)
    tables: list[tuple[Name, str | None]] = [(name, None) for name in catalog.tables]
    columns = [(name, column) for name, table in catalog.tables.items() for column in table.columns]
    spellings: dict[tuple[Name, str | None], set[Name]] = {
        (name, column): {
            (first, *name[1:], *filter(None, [column]))[-len(parts) :] for first in (name[0], key)
        }
        for name, column in (*tables, *(columns if len(parts) > 1 else ()))
    }
    lowered = tuple(map(str.lower, parts))
    found = [
        each
        for each, names in spellings.items()
        if any(tuple(map(str.lower, name)) == lowered for name in names)
    ]
    if len(found) > 1 and ('"' in typed or parts != lowered):
        found = [each for each in found if parts in spellings[each]] or found
    if len(found) == 1:
        return found[0]
    if found:
        choices = ", ".join(dotted((*name, *filter(None, [column]))) for name, column in found)
        raise QuestionError(f"{typed} is ambiguous; it may be {choices}")
    known = sorted({dotted(name) for names in spellings.values() for name in names})
    raise QuestionError(f"{key} has no table or column named {typed}{nearest(typed, known)}")


def _views_over(
    catalog: Catalog, table: Name, asked: frozenset[str], *, whole: bool
) -> dict[Name, Shown]:
    """The table, and all that the warehouse fills from it. Repeats until nothing is added."""
    shown: dict[Name, Shown] = {table: {column: {column} for column in asked}}
    onward = defaultdict(list)
    for name, view in catalog.tables.items():
        for source in view.sources | {flow.source for flow in view.flows}:
            onward[source].append(name)
    queue = [table]
    for source in queue:
        for name in onward[source]:
            new = {column: set(origins) for column, origins in shown.get(name, {}).items()}
            for flow in catalog.tables[name].flows:
                origins = {
                    origin
                    for column, each in (shown[source].items() if flow.source == source else ())
                    if (flow.source_column or column).lower() == column.lower()
                    for origin in each
                }
                targets = (
                    [flow.target_column] if flow.target_column else catalog.tables[name].columns
                )
                for target in targets if origins else ():
                    new.setdefault(target, set()).update(origins)
            if (new or whole) and new != shown.get(name):
                shown[name] = new
                queue.append(name)
    return shown


def _declared_rights(declared: Declared, tables: list[Name]) -> Rights:
    grants = declared.grants
    holdings = [
        Holding(role, table, declared.hidden_from(role, table), "file")
        for role in grants.roles
        for table in tables
        if declared.may(role, "select", table)
    ]
    users = frozenset(member for member, _ in grants.memberships) - set(grants.roles)
    note = f"This is what {grants.file} declares; the live grants and views are not read."
    return Rights(holdings, grants.memberships, users, [note])


def _routes(rights: Rights, shown: Mapping[Name, Shown], table: Name) -> dict[str, list[Route]]:
    members: dict[str, list[tuple[str, tuple[str, ...]]]] = defaultdict(list)
    for member, chains in inheritance(rights.memberships).items():
        for role, chain in chains.items():
            members[role].append((member, chain))
    routes: dict[str, list[Route]] = defaultdict(list)
    for holding in rights.holdings:
        if holding.table != table and holding.table in rights.invokers:
            continue
        if holding.table != table and holding.basis in ("superuser", "predefined role"):
            continue
        visible = (each for c, each in shown[holding.table].items() if c not in holding.hidden)
        clear = frozenset[str]().union(*visible)
        for principal, chain in ((holding.grantee, ()), *members[holding.grantee]):
            routes[principal].append(Route(holding, chain, clear))
    for principal, theirs in routes.items():
        if principal != PUBLIC and PUBLIC in routes:
            theirs += (route._replace(roles=(PUBLIC,)) for route in routes[PUBLIC])
    return routes


def _described(route: Route, table: Name) -> str:
    holding = route.holding
    steps = [*route.roles, *([holding.basis] if holding.basis not in _PLAIN else [])]
    if holding.table != table:
        steps.append(f"view {dotted(holding.table[1:])}")
    return " > ".join(steps) or "direct"


def _reads(
    site: Site,
    shown: Mapping[Name, Shown],
    column: str | None,
    window: Window,
    principals: Collection[str],
) -> dict[str, Row]:
    """By the principal of that very name, or else of that account, or else by the logged name."""
    wanted = [
        {"instance": dataset.instance, "dataset": dataset.name, "name": name.lower()}
        for dataset, relation in site.datasets.items()
        for name in _columns_showing(site.declared, shown, relation, column)
    ]
    if not site.index or not wanted:
        return {}
    rows = site.index.fetch(_READS, wanted, *window.parameters().values())
    spelt = {account(name): name for name in sorted(principals)}
    found: dict[str, Row] = {}
    for logged, certain, every, last in rows:
        user = logged or "(unknown)"
        name = user if user in principals else spelt.get(account(user), user)
        row = found.setdefault(name, {**_NO_READS, "principal": name, "last_read": last})
        row["reads"] += certain
        row["possible_reads"] += every - certain
        row["last_read"] = max(row["last_read"], last)
    return found


def _columns_showing(
    declared: Declared, shown: Mapping[Name, Shown], relation: Name, column: str | None
) -> Iterator[str]:
    """The empty name stands for any read of the relation."""
    for name, columns in shown.items():
        if relation in (name, masked_view(name)):
            hidden = declared.masked.get(name, ()) if relation != name else ()
            yield from (c for c in columns if c not in hidden) if column else [""]
