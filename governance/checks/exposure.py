"""The rules on PII: who can read it, which exposures show it, and where it cannot be followed."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from fnmatch import fnmatchcase

from governance.checks.dbt_grants import DbtGrants
from governance.checks.finding import Finding, finding
from governance.grants.model import EVERYONE, Grants, Pattern
from governance.pii_reach import Reach
from governance.project import Project
from governance.project_pii import ProjectPii
from trail.names import Name, dotted
from trail.outline import ALL

_SLIP = 0.85


def readable(
    project: Project, pii: ProjectPii, grants: Grants | None, *, masked_counts: bool
) -> Iterator[Finding]:
    file = grants or Grants("", {})
    grantees = DbtGrants(project)
    for id_, columns in pii.held.items():
        if (table := project.relations.get(id_)) is None:
            continue
        if grants is None:
            message = f"It holds PII in {', '.join(columns)}, and no file says who may read it."
            mend = "Write governance/grants.yml, or name the file with --grants."
            path = _path(project, next(iter(columns.values())))
            yield finding(project, "grants_missing", id_, message, mend, path=path)
        by_dbt = [role for name in grantees.of(id_) for role in _broad_holders(file, name)]
        for column, how in columns.items():
            masks = file.masks_on(table, column, ["pii"])
            routes = {
                (reader.role, reader.masked): f"{reader.pattern.text} on line {reader.pattern.line}"
                for reader in file.readers(table, masks)
                if reader.broad
            }
            # PostgreSQL masks by column privileges, which a grant of the whole table overrides.
            can_mask = project.platforms[id_] != "postgres"
            routes |= {(r, can_mask and not file.exempt(r, masks)): "dbt's grants" for r in by_dbt}
            clear = {route: why for route, why in routes.items() if not route[1]}
            if counted := routes if masked_counts else clear:
                who = ", ".join(f"{role} (by {why})" for (role, _), why in counted.items())
                state = "unmasked" if clear else "masked"
                mend = "Drop the column" + (", mask it" if clear and not masks else "")
                yield finding(
                    project,
                    "pii_exposed",
                    id_,
                    f"{_holds(project, column, how)}, and can be read {state} by {who}.",
                    f"{mend}, or narrow the grant. If it identifies nobody, tag it anonymised.",
                    column=column,
                    path=_path(project, how),
                    readers=dict.fromkeys(role for role, _ in counted),
                )


def mistyped(project: Project, pii: ProjectPii, grants: Grants) -> Iterator[Finding]:
    """A broad role's name that matches nothing, but nearly names PII, must not make it pass."""
    for role in sorted(grants.broad):
        held = (grants.roles[name] for name in grants.held_by(role))
        for pattern in (p for each in held for p in each.privileges.get("select", ())):
            if any(map(pattern.matches, project.relations.values())):
                continue
            for id_, columns in pii.held.items():
                table = project.relations.get(id_)
                if table and _nearly(pattern, table):
                    yield finding(
                        project,
                        "grant_unmatched",
                        id_,
                        f"{role} is given {pattern.text} on line {pattern.line}, which matches "
                        f"nothing, and may mean this table with PII in {', '.join(columns)}.",
                        f"Write the name as {dotted(table[-2:])}, or {dotted(table[-2:-1])}.* for "
                        "its schema. If it means a table outside dbt, add an exception.",
                        path=_path(project, next(iter(columns.values()))),
                        readers=[role],
                    )


def _nearly(pattern: Pattern, table: Name) -> bool:
    """It names the table's schema or database, another database, or has a slip of the finger."""
    typed = pattern.text.lower().replace('"', "").split(".")
    name = [part.lower() for part in table]
    if pattern.matches(table[-2:]) or typed in (name[-2:-1], name[:-1], [name[0], "*"]):
        return True
    pairs = zip(typed[::-1], name[::-1], strict=False)
    return all(fnmatchcase(b, a) or SequenceMatcher(None, a, b).ratio() >= _SLIP for a, b in pairs)


def _broad_holders(grants: Grants, grantee: str) -> list[str]:
    if EVERYONE.fullmatch(grantee):
        return [grantee]
    return [
        name for name in sorted(grants.broad) if grantee in map(str.lower, grants.held_by(name))
    ]


def shown(
    project: Project, pii: ProjectPii, domains: Mapping[str, Sequence[str]]
) -> Iterator[Finding]:
    members = {name.lower(): {name, *owners} for name, owners in domains.items()}
    for id_, group in project.of_type("group").items():
        members.setdefault(str(group.name).lower(), set()).update(project.owners(id_))
    for id_, exposure in project.of_type("exposure").items():
        name, owner = project.name(id_), project.owner(id_) or "nobody"
        spellings = {each.lower() for each in project.owners(id_)}
        for parent in exposure.parents:
            for column, how in pii.held.get(parent, {}).items():
                onwards = reversed([node for node, _ in how.path.backwards()])
                domain = next(filter(None, (_domain(project, node) for node in onwards)), None)
                message = f"{_holds(project, column, how)}, and is in the exposure {name}, "
                if domain is None:
                    message += f"owned by {owner}. The data has no domain to compare that with."
                    mend = f"Give {project.name(how.path.first[0])} a meta.domain or a group."
                elif domain == _domain(project, id_) or spellings & {
                    each.lower() for each in (domain, *members.get(domain, ()))
                }:
                    continue
                else:
                    message += f"whose owner {owner} is outside the domain {domain}."
                    mend = "Point the exposure at a model without the column. If its owner is in "
                    mend += f"{domain}, say so in the exposure's meta.domain or governance.domains."
                yield finding(
                    project,
                    "pii_in_exposure",
                    parent,
                    message,
                    mend,
                    column=column,
                    path=(*_path(project, how), name),
                    readers=[name],
                    severity="error" if domain else "warning",
                )


def _domain(project: Project, id_: str) -> str | None:
    node = project.nodes[id_]
    named = node.said("domain") or project.group(id_) or node.said("group")
    return str(named).lower() if named else None


def unanalysed(project: Project, pii: ProjectPii) -> Iterator[Finding]:
    reported = set()
    for (source, id_), problem in pii.flows.problems.items():
        if source in pii.held and id_ in pii.held and id_ not in reported:
            reported.add(id_)
            yield finding(
                project,
                "pii_unanalysed",
                id_,
                f"It depends on {project.name(source)}, which holds PII, and {problem}.",
                "Check a manifest from `dbt compile`, or simplify the model. If no PII survives "
                "it, tag it anonymised.",
                path=(*_path(project, next(iter(pii.held[source].values()))), project.name(id_)),
            )


def _holds(project: Project, column: str, how: Reach[str]) -> str:
    subject = "Some column" if column == ALL else column
    if not how.path.steps:
        return f"{subject} is tagged as PII"
    return f"{subject} {'holds' if how.certain else 'may hold'} PII from {_path(project, how)[0]}"


def _path(project: Project, how: Reach[str]) -> list[str]:
    return how.path.shown(lambda stop: f"{project.name(stop[0])}.{stop[1]}")
