"""Grants on Trino: its tables are read over its protocol, and its rules file is rewritten."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from trail.errors import MissingExtraError

try:
    from trino.auth import BasicAuthentication
    from trino.dbapi import Connection
    from trino.exceptions import Error, HttpError
except ImportError:
    raise MissingExtraError("grants on Trino", "trino") from None

from governance.grants.engine import Action, Catalog, Change, Difference, Holding, Rights, Table
from governance.grants.model import PUBLIC, GrantsError
from governance.grants.resolve import Declared
from governance.grants.trino import rules
from governance.grants.trino.rules import Access, Applier, Document, Principal, Rule
from governance.grants.views import with_view_flows
from trail.names import Name, dotted
from trail.settings import Warehouse

_COLUMNS = """
SELECT table_schema, table_name, column_name, data_type FROM information_schema.columns
WHERE table_schema <> 'information_schema' ORDER BY 1, 2, ordinal_position
"""
_VIEWS = "SELECT table_schema, table_name, view_definition FROM information_schema.views"
_MATERIALIZED = """
SELECT schema_name, name, definition FROM system.metadata.materialized_views WHERE catalog_name = ?
"""


@contextmanager
def open_engine(key: str, warehouse: Warehouse) -> Iterator["Trino"]:
    url, catalog = urlsplit(warehouse.dsn or ""), warehouse.database
    if url.scheme not in ("http", "https") or not (url.username and catalog and warehouse.rules):
        raise GrantsError(
            f"the warehouse {key} needs `dsn: https://USER:PASSWORD@HOST:PORT/CATALOG` and "
            "`rules`, the path of Trino's rules file, in the settings"
        )
    user = unquote(url.username)
    auth = BasicAuthentication(user, unquote(url.password)) if url.password else None
    address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    try:
        with closing(Connection(address, user=user, catalog=catalog, auth=auth)) as connection:
            found = _read_catalog(connection, catalog.lower())
            ((groups,),) = connection.cursor().execute("SELECT current_groups()").fetchall()
    except (Error, HttpError) as error:
        raise GrantsError(f"{key}: {getattr(error, 'message', error)}") from None
    yield Trino(found, catalog.lower(), Applier(user, tuple(groups)), warehouse.rules)


def _read_catalog(connection: Connection, catalog: str) -> Catalog:
    def rows(query: str, *parameters: str) -> list[list[str]]:
        return list(connection.cursor().execute(query, parameters or None).fetchall())

    columns: dict[Name, dict[str, str]] = {}
    for schema, table, column, kind in rows(_COLUMNS):
        columns.setdefault((catalog, schema, table), {})[column] = kind
    views: dict[Name, str] = {
        (catalog, schema, view): text
        for schema, view, text in (*rows(_VIEWS), *rows(_MATERIALIZED, catalog))
        if (catalog, schema, view) in columns
    }
    tables = {n: Table(each, "view" if n in views else "table") for n, each in columns.items()}
    schemas = {schema for (schema,) in rows("SHOW SCHEMAS")} - {"information_schema"}
    return Catalog(
        with_view_flows(tables, views, "trino"), frozenset((catalog, each) for each in schemas)
    )


class Trino:
    def __init__(self, catalog: Catalog, name: str, applier: Applier, file: Path) -> None:
        self._name, self._applier, self._user, self._file = name, applier, applier.user, file
        self._written = file.read_bytes()
        self._document = _parsed(self._written, file)
        self._tables: list[Rule] = self._document.get("tables", rules.WHEN_ABSENT["tables"])
        masked = frozenset(
            (table, column["name"])
            for rule in self._tables
            if rule.get("columns") and rules.is_declared(rule, name)
            for table in catalog.tables
            if rules.covers(rule, table)
            for column in rule["columns"]
        )
        self.catalog = Catalog(catalog.tables, catalog.schemas, masked)

    def compare(self, declared: Declared) -> Difference:
        new = rules.rewritten(self._document, declared, self._name, self._applier)
        changes = [*self._revoked(new), *self._per_principal(declared, new["tables"])]
        if not changes and new != self._document:
            reason = "its rules have drifted, or a table's columns have changed"
            changes.append(Change("create", None, None, self._file.name, reason))
        notes = []
        for rule in new["tables"]:
            who = rules.subject(rule)
            if rules.is_declared(rule, self._name) or not rules.gives(rule):
                continue
            reached = [t for t in self.catalog.tables if rules.covers(rule, t)]
            if who == re.escape(self._user) or not any(map(declared.governs, reached)):
                continue
            if "OWNERSHIP" in rules.gives(rule):
                notes.append(f"Outside the file, {who} owns tables here, and no mask holds for it.")
            else:
                reason = "the file does not manage this rule; declare it, or remove it"
                changes.append(_rule_change("manual", rule, reason))
        if any(member == self._user for member, _ in declared.grants.memberships):
            notes.append(f"Kept as it is, as apply uses it: the access of {self._user}.")
        if any(change.action != "manual" for change in changes):
            notes.append("Trino loads new rules at its security.refresh-period, or on a restart.")
        return Difference(changes, notes)

    def _revoked(self, new: Document) -> Iterator[Change]:
        for section, default in rules.WHEN_ABSENT.items():
            for rule in self._document.get(section, default):
                if rule not in new[section] and not rules.is_declared(rule, self._name):
                    absent = f"the rules have no `{section}`, which allows everything"
                    reason = "not in the file" if section in self._document else absent
                    yield _rule_change("revoke", {**rule, "catalog": self._name}, reason)

    def _per_principal(self, declared: Declared, new: list[Rule]) -> Iterator[Change]:
        old = [rule for rule in self._tables if rules.is_declared(rule, self._name)]
        new = [rule for rule in new if rules.is_declared(rule, self._name)]
        for who in dict.fromkeys([*rules.principals(declared.grants, self._user), *_named(old)]):
            before, after = ([r for r in each if rules.applies_to(r, who)] for each in (old, new))
            for table in self.catalog.tables if before != after else ():
                was, now = rules.access_by(before, table), rules.access_by(after, table)
                yield from _changes(declared, who.name, table, was, now)

    def apply(self, declared: Declared, changes: Sequence[Change]) -> None:
        new = rules.rewritten(self._document, declared, self._name, self._applier)
        if self._file.read_bytes() != self._written:
            raise GrantsError(f"nothing was applied, as {self._file} changed; run it again")
        draft = self._file.with_name(f".{self._file.name}.new")
        draft.write_text(json.dumps(new, indent=2) + "\n")
        shutil.copymode(self._file, draft)
        draft.replace(self._file)  # Trino may read it at any moment.

    def rights(self, tables: Sequence[Name]) -> Rights:
        holdings = []
        people = [*_named(self._tables), Principal(PUBLIC, PUBLIC)]
        for who in people:
            doors = self._document.get("catalogs", [{"allow": "all"}])
            doors = [rule for rule in doors if rules.matches(rule, catalog=self._name)]
            door: Rule = next((rule for rule in doors if rules.applies_to(rule, who)), {})
            if who.kind == PUBLIC and all(d.get("allow") in (None, "none", False) for d in doors):
                continue
            if who.kind != PUBLIC and door.get("allow", "all") in ("none", False):
                continue
            theirs = [rule for rule in self._tables if rules.applies_to(rule, who)]
            for table in tables:
                access = rules.access_by(theirs, table)
                if access.privileges & {"SELECT", "GRANT_SELECT"}:
                    basis = "owner" if "OWNERSHIP" in access.privileges else "rule"
                    holdings.append(Holding(who.name, table, access.hidden, basis))
        for rule in self._tables:  # A pattern has no list of users, so it stands for itself.
            if rules.subject(rule) != PUBLIC and not _named([rule]) and "audit>" not in str(rule):
                holdings += [
                    Holding(rules.subject(rule), table, access.hidden, "pattern")
                    for table in tables
                    for access in [rules.access_by([rule], table)]
                    if access.privileges & {"SELECT", "GRANT_SELECT"}
                ]
        users = frozenset(who.name for who in people if who.kind == "user")
        complete = bool(holdings) and all(
            each.grantee in users or each.grantee == PUBLIC for each in holdings
        )
        note = "Trino's group provider says who is in a group; groups are listed as roles."
        return Rights(holdings, frozenset(), users, [] if complete else [note], complete=complete)


def _parsed(written: bytes, file: Path) -> Document:
    try:
        document = json.loads(written)
    except ValueError as error:
        raise GrantsError(f"{file} is not JSON: {error}") from None
    sections = ("catalogs", "schemas", "tables")
    if not isinstance(document, dict) or not all(
        isinstance(listed := document.get(section, []), list)
        and all(isinstance(rule, dict) for rule in listed)
        for section in sections
    ):
        raise GrantsError(f"{file} is not an object whose {', '.join(sections)} list rules")
    return document


def _named(listed: Sequence[Rule]) -> list[Principal]:
    """The users and groups that rules name outright."""
    found = []
    for rule in listed:
        group = rule.get("group") or rule.get("role")
        pattern = re.sub(r"^\((?:\?<\w+>)?(.*)\)$", r"\1", str(group or rule.get("user", ".*")))
        alone = not group or "user" not in rule or "audit>" in rule["user"]
        if alone and re.fullmatch(r"(?:\\\W|[\w@|-])+", pattern):
            names = (re.sub(r"\\(.)", r"\1", name) for name in re.split(r"(?<!\\)\|", pattern))
            found += [Principal(name, "group" if group else "user") for name in names]
    return list(dict.fromkeys(found))


def _rule_change(action: Action, rule: Rule, reason: str) -> Change:
    where = ".".join(
        str(rule.get(k, "*")).replace(".*", "*") for k in ("catalog", "schema", "table")
    )
    return Change(action, rules.subject(rule), ", ".join(rules.gives(rule)).lower(), where, reason)


def _changes(
    declared: Declared, who: str, table: Name, was: Access, now: Access
) -> Iterator[Change]:
    name = dotted(table[1:])
    if lost := was.privileges - now.privileges:
        yield Change("revoke", who, ", ".join(sorted(lost)).lower(), name, "not in the file")
    if gained := now.privileges - was.privileges:
        yield Change("grant", who, ", ".join(sorted(gained)).lower(), name, "in the file")
    if hidden := now.hidden - was.hidden:
        yield Change("mask", who, "select", name, f"hides {declared.why_masked(table, hidden)}")
    if (shown := was.hidden - now.hidden) and "SELECT" in now.privileges:
        yield Change("grant", who, f"select ({', '.join(sorted(shown))})", name, "no longer masked")
