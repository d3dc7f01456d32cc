"""Trino's access control rules, as the file declares them and as Trino reads them.

Trino takes the first rule that matches, so the declared rules come first. It refuses unknown
keys, so they are known again by a named group in their `user` pattern.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlglot import exp

from governance.grants.model import PUBLIC, TABLE_PRIVILEGES, Grants, GrantsError
from governance.grants.resolve import Declared
from trail.names import Name, dotted

Rule = dict[str, Any]
Document = dict[str, Any]

_MARK = "(?<audit>"
_EVERYTHING = ["SELECT", "INSERT", "UPDATE", "DELETE", "OWNERSHIP", "GRANT_SELECT"]
WHEN_ABSENT: dict[str, list[Rule]] = {
    "schemas": [{"owner": True}],
    "tables": [{"privileges": _EVERYTHING}],
}
"""A missing section allows everything to everyone."""


class Principal(NamedTuple):
    """A user, the group of a role whose members the file does not list, or everyone."""

    name: str
    kind: str


class Applier(NamedTuple):
    user: str
    groups: tuple[str, ...]

    def under(self, rule: Rule) -> bool:
        groups = self.groups or (None,)
        return any(matches(rule, user=self.user, group=each, role=None) for each in groups)


class Access(NamedTuple):
    privileges: frozenset[str] = frozenset()
    hidden: frozenset[str] = frozenset()


def principals(grants: Grants, applier: str) -> list[Principal]:
    users = {member for member, _ in grants.memberships} - {*grants.roles, applier}
    groups = [name for name, role in grants.roles.items() if role.members is None]
    return [
        *(Principal(user, "user") for user in sorted(users)),
        *(Principal(group, "group") for group in groups if group != PUBLIC),
        Principal(PUBLIC, PUBLIC),
    ]


def matches(rule: Rule, **actual: str | None) -> bool:
    """None stands for having no such thing, as a user may have no group."""
    try:
        return all(
            value is not None and re.fullmatch(re.sub(r"\(\?<(?=\w)", "(?P<", rule[key]), value)
            for key, value in actual.items()
            if rule.get(key) is not None
        )
    except (re.error, TypeError) as error:
        raise GrantsError(f"cannot read the pattern in the rule {rule}: {error}") from None


def applies_to(rule: Rule, who: Principal) -> bool:
    user, group = (who.name if who.kind == kind else None for kind in ("user", "group"))
    return matches(rule, user=user or "\0", group=group, role=group)


def covers(rule: Rule, table: Name) -> bool:
    return matches(rule, catalog=table[0], schema=table[1], table=table[2])


def access_by(rules: Iterable[Rule], table: Name) -> Access:
    rule = next((rule for rule in rules if covers(rule, table)), {})
    hidden = (c["name"] for c in rule.get("columns", ()) if "mask" in c or c.get("allow") is False)
    return Access(frozenset(map(str.upper, rule.get("privileges", ()))), frozenset(hidden))


def is_declared(rule: Rule, catalog: str) -> bool:
    return str(rule.get("user")).startswith(_MARK) and rule.get("catalog") == re.escape(catalog)


def subject(rule: Rule) -> str:
    """Whom a rule is for, in words."""
    named = [str(rule[k]) for k in ("user", "group", "role") if rule.get(k) not in (None, ".*")]
    return " and ".join(named) or PUBLIC


def is_managed(rule: Rule, grants: Grants, applier: str) -> bool:
    """Whether a rule that someone else wrote is only for the file's roles, or for everyone."""
    ours = {*grants.roles, *(member for member, _ in grants.memberships), PUBLIC} - {applier}
    return ours.issuperset(subject(rule).replace("\\", "").strip("()").split("|"))


def gives(rule: Rule) -> list[str]:
    return list(rule.get("privileges", ())) or ["schema owner"] * bool(rule.get("owner"))


def rewritten(document: Document, declared: Declared, catalog: str, applier: Applier) -> Document:
    people = principals(declared.grants, applier.user)
    new = dict(document)
    for section, default in WHEN_ABSENT.items():
        others = [rule for rule in document.get(section, default) if not is_declared(rule, catalog)]
        new[section] = list(_without_managed(others, declared.grants, catalog, applier))
    tables = list(_table_rules(declared, people, catalog, applier.user))
    new["tables"] = sorted([*tables, *new["tables"]], key=_place)
    if "catalogs" in document:  # Its rules only open the door: the table rules still decide.
        doors = ({**dict(w), "catalog": re.escape(catalog), "allow": "all"} for w in _whose(tables))
        others = [rule for rule in document["catalogs"] if not is_declared(rule, catalog)]
        new["catalogs"] = sorted([*doors, *others], key=_place)
    return new


def _place(rule: Rule) -> tuple[int, str]:
    """Declared rules by catalog, then others' as they were, then those declared for everyone."""
    user = str(rule.get("user"))
    if not user.startswith(_MARK):
        return 1, ""
    return 2 if user.startswith(f"{_MARK}(?!") and "group" not in rule else 0, str(
        rule.get("catalog")
    )


def _whose(rules: Iterable[Rule]) -> Iterable[tuple[tuple[str, str], ...]]:
    return dict.fromkeys(tuple((k, r[k]) for k in ("user", "group") if k in r) for r in rules)


def _without_managed(
    rules: Sequence[Rule], grants: Grants, catalog: str, applier: Applier
) -> Iterator[Rule]:
    """Take this catalog out of the rules that the file replaces, but not from who applies."""
    name, settled = re.escape(catalog), False
    for rule in rules:
        here = matches(rule, catalog=catalog)
        in_use = here and not settled and applier.under(rule)
        if not (here and gives(rule) and is_managed(rule, grants, applier.user)):
            yield rule
        else:
            if in_use:
                yield {**rule, "user": re.escape(applier.user), "catalog": name}
            if rule.get("catalog") not in (catalog, name):
                yield {**rule, "catalog": f"(?!{name}$)(?:{rule.get('catalog', '.*')})"}
        # No later rule is reached by someone whom this one matches on every table.
        settled |= in_use and all(rule.get(key, ".*") == ".*" for key in ("schema", "table"))


def _table_rules(
    declared: Declared, people: Sequence[Principal], catalog: str, applier: str
) -> Iterator[Rule]:
    alike: dict[tuple[str, ...], list[Principal]] = defaultdict(list)
    for who in people:
        alike[who.kind, *sorted(declared.grants.held_by(who.name))].append(who)
    rules = []
    for each in alike.values():
        who = each[0]
        users = _any_of(p.name for p in each) if who.kind == "user" else None
        head: Rule = {"user": f"{_MARK}{users or f'(?!{re.escape(applier)}$).*'})"}
        if who.kind == "group":
            head["group"] = re.escape(who.name)
        for schema, tables, access in _accesses(declared, who.name):
            rule = {**head, "catalog": re.escape(catalog), "schema": re.escape(schema)}
            rule["table"] = _any_of(tables) if tables else ".*"
            rule["privileges"] = [p for p in _EVERYTHING if p in access.privileges]
            if access.hidden:
                rule["columns"] = [{"name": c, "mask": "NULL"} for c in sorted(access.hidden)]
            if tables and _must_know_columns(declared, who.name, access):
                rule["filter"] = _only_known(declared, (catalog, schema, tables[0]))
            # Someone in two groups gets one rule, so the more generous must come first.
            generosity = "SELECT" not in access.privileges, len(access.hidden)
            rank = tables is None, who.kind != "user", generosity, -len(access.privileges)
            rules.append((rank, rule))
    return (rule for _, rule in sorted(rules, key=lambda ranked: ranked[0]))


def _accesses(declared: Declared, who: str) -> Iterator[tuple[str, list[str] | None, Access]]:
    """Tables are listed by name, so that a new one is closed until its masks are known."""
    grants = declared.grants
    creates = {s for s in declared.catalog.schemas if grants.granting(who, "create", s)}
    found: dict[tuple[str, Access, str | None], list[str]] = defaultdict(list)
    for table in declared.catalog.tables:
        privileges = {p.upper() for p in TABLE_PRIVILEGES if declared.may(who, p, table)}
        hidden = declared.hidden(who, table)
        # An owner could rename a column out from under its mask.
        if table[:2] in creates and not declared.hidden_from(who, table):
            privileges.add("OWNERSHIP")
        if creates and hidden == frozenset():
            privileges.add("GRANT_SELECT")  # Its views can be read only with this.
        if privileges or table[:2] in creates:
            access = Access(frozenset(privileges), hidden or frozenset())
            alone = table[2] if _must_know_columns(declared, who, access) else None
            found[table[1], access, alone].append(table[2])
    yield from ((schema, tables, access) for (schema, access, _), tables in found.items())
    for schema in sorted(creates):
        allowed = (p for p in TABLE_PRIVILEGES if grants.granting(who, p, (*schema, "\0")))
        privileges = {"OWNERSHIP", *map(str.upper, allowed)}
        if "SELECT" in privileges:
            privileges.add("GRANT_SELECT")
        if not grants.exempt(who, grants.masks):
            privileges -= {"SELECT", "GRANT_SELECT"}
        yield schema[1], None, Access(frozenset(privileges))


def _must_know_columns(declared: Declared, who: str, access: Access) -> bool:
    """Trino refuses writes through a row filter, so a writer gets one only beside a mask."""
    reads_only = access.privileges == {"SELECT"} or bool(access.hidden)
    return reads_only and not declared.grants.exempt(who, declared.grants.masks)


def _only_known(declared: Declared, table: Name) -> str:
    """A row filter that fails once the table has another column, since rules cannot deny one."""
    message = f"{dotted(table[1:])} has a new column, and is closed until `audit grants apply`"
    columns = exp.table_("columns", "information_schema", table[0], quoted=True)
    known = exp.column("column_name").isin(*declared.catalog.tables[table].columns)
    fail = exp.func("fail", exp.convert(message))
    verdict = exp.func("if", exp.Count(this=exp.Star()).eq(0), exp.true(), fail)
    here = exp.column("table_schema").eq(table[1]), exp.column("table_name").eq(table[2])
    return exp.select(verdict).from_(columns).where(*here, ~known).subquery().sql("trino")


def _any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, names))
