"""The file beside the logs: grants that nobody used, and reads that no grant allows."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from correlate.answer import Window, iso
from correlate.index import Index
from correlate.silence import coverage_notes
from governance.grants.engine import masked_view
from governance.grants.model import PUBLIC, TABLE_PRIVILEGES, inheritance
from governance.grants.people import People, account
from governance.grants.plan import Site
from trail.errors import QuestionError
from trail.names import Dataset, Name, dotted

Row = dict[str, Any]

# A read through a view uses the grant on the view, which has a row of its own.
_USES = """
select a."user", s.role, d.instance, d.name, action, {columns}, a.certain,
    count(*), min(a.time), max(a.time), arg_max(a.query_id, (a.time, a.query_id))
from access_rows a
join dataset_ids d on d.id = a.dataset
left join statement_facts s on s.id = a.statement
where a.via is null and a.status in ('ok', 'rolled_back', 'unconfirmed', 'running')
    and a.end_time >= $1 and a.time < $2
group by all
"""
_HISTORY = """
select min(since), max(until) from coverage where source not in ('openlineage', 'dbt', 'git')
"""
_USUAL_LAG = timedelta(days=1)
_REFUSES_MASKED = ("postgres", "redshift", "bigquery")
"""Elsewhere a masked column may be named, and gives NULL."""


class Use(NamedTuple):
    user: str
    role: str | None
    table: Name
    masked_view: bool
    action: str
    columns: list[str] | None
    certain: bool
    statements: int
    first: datetime
    last: datetime
    query_id: str | None


def _uses(site: Site, window: Window, *, columns: bool) -> Iterator[Use]:
    """Telling uses apart by their columns makes many times as many."""
    tables = site.declared.catalog.tables
    behind = {masked_view(name): name for name in tables}
    query = _USES.format(columns="a.columns" if columns else "cast(null as text)")
    rows = _index(site).fetch(query, *window.parameters().values())
    for user, role, instance, dataset, *rest in rows:
        if name := site.datasets.get(Dataset(instance, dataset)):
            table = name if name in tables else behind[name]
            yield Use(user or "(unknown)", role, table, table != name, *rest)


def _index(site: Site) -> Index:
    if site.index is None:
        raise QuestionError("there is no store; run `audit ingest` on the warehouse's query log")
    return site.index


def unused(site: Site, days: int, now: datetime) -> tuple[list[Row], list[str]]:
    declared, grants, since = site.declared, site.declared.grants, now - timedelta(days=days)
    people = People(grants, site.engine.rights([]))
    by_table: dict[tuple[Name, str], list[Use]] = defaultdict(list)
    for use in _uses(site, Window(), columns=False):
        by_table[use.table, use.action].append(use)
    notes = coverage_notes(_index(site), Window(since, now))
    ((first, last),) = _index(site).fetch(_HISTORY)
    covered = bool(by_table) and first is not None and first <= since and last >= now - _USUAL_LAG
    if not covered:
        notes.append(f"The query history does not reach from {iso(since)} to now: none is certain.")
    rows: list[Row] = []
    last_by_member: dict[tuple[str, str], datetime] = {}
    for name, role in grants.roles.items():
        heirs = {name, *(m for m, held in inheritance(grants.memberships).items() if name in held)}
        for table in declared.catalog.tables:
            for privilege in (p for p in TABLE_PRIVILEGES if role.pattern(p, table)):
                uses = by_table[table, "read" if privilege == "select" else "write"]
                theirs = [use for use in uses if name in people.roles(use.user, use.role)]
                for use in theirs:
                    key = account(use.user), name
                    last_by_member[key] = max(use.last, last_by_member.get(key, use.last))
                latest = max((use.last for use in theirs), default=None)
                if latest is None or latest < since:
                    others = heirs & people.open_roles and any(u.last >= since for u in uses)
                    rows.append(
                        _row(name, privilege, dotted(table), latest, covered and not others)
                    )
    for member, name in sorted(grants.memberships):
        if member not in grants.roles and not member.startswith(("group:", "domain:")):
            held = (last_by_member.get((account(member), role)) for role in grants.held_by(name))
            latest = max(filter(None, held), default=None)
            # A role may exist only to lift masks, so any use of what it inherits counts.
            if latest is None or latest < since:
                rows.append(_row(member, "member", name, latest, covered))
    return rows, notes


def _row(role: str, privilege: str, on: str, last: datetime | None, certain: bool) -> Row:
    return {
        "role": role,
        "privilege": privilege,
        "object": on,
        "last_used": last,
        "certain": certain,
    }


def violations(site: Site, window: Window) -> tuple[list[Row], list[str]]:
    declared = site.declared
    people = People(declared.grants, site.engine.rights([]))
    governed = set(filter(declared.governs, declared.catalog.tables))
    found: dict[tuple[str, Name, str, bool], list[Use]] = defaultdict(list)
    owners = set()
    for use in _uses(site, window, columns=site.kind in _REFUSES_MASKED):
        if use.action != "read":
            continue
        # Outside the file's schemas, only its own roles are held to it.
        if use.table not in governed and people.roles(use.user, use.role) in ([], [PUBLIC]):
            continue
        if use.user == declared.catalog.tables[use.table].owner:
            owners.add(use.user)
            continue
        hidden = people.hidden(declared, use.user, use.table, use.role)
        named = {column.lower() for column in use.columns or ()}
        if hidden is None:
            reason, needed = "no role of theirs may read it", set()
        elif use.masked_view or site.kind not in _REFUSES_MASKED:
            continue
        elif needed := {column for column in hidden if column.lower() in named}:
            reason = f"it read masked {', '.join(sorted(needed))}"
        else:
            continue
        might = (declared.hidden(role, use.table) for role in people.open_roles)
        excused = any(each is not None and not needed & each for each in might)
        found[use.user, use.table, reason, use.certain and not excused].append(use)
    rows = [
        {
            "user": user,
            "dataset": dotted(table),
            "reason": reason,
            "reads": sum(use.statements for use in uses),
            "first_read": min(use.first for use in uses),
            "last_read": latest.last,
            "query_id": latest.query_id,
            "certain": certain,
        }
        for (user, table, reason, certain), uses in sorted(found.items())
        for latest in [max(uses, key=lambda use: (use.last, use.query_id or ""))]
    ]
    notes = coverage_notes(_index(site), window)
    notes.append("Reads are judged by the file as it is now, not as it was then.")
    if owners:
        notes.append(f"Left out: {', '.join(sorted(owners))}, reading tables that they own.")
    return rows, notes
