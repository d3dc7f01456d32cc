"""The changes that bring a PostgreSQL database to what the file declares."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from governance.grants.engine import Change, Difference, masked_view
from governance.grants.model import (
    PUBLIC,
    SCHEMA_PRIVILEGES,
    TABLE_PRIVILEGES,
    inheritance,
    nearest,
)
from governance.grants.postgres import statements
from governance.grants.postgres.guard import guard_changes
from governance.grants.postgres.state import Privilege, State
from governance.grants.postgres.statements import statement
from governance.grants.resolve import Declared
from trail.names import Name, dotted, fold

_NOT_DECLARED = "not in the file"


class Comparison:
    def __init__(self, declared: Declared, state: State) -> None:
        self._declared, self._grants, self._state = declared, declared.grants, state
        held = inheritance((each.member, each.role) for each in state.memberships)
        # The roles through which this session has its access.
        self._in_use = {state.user, *held.get(state.user, ())}
        self._governed = {name[1:] for name in declared.catalog.tables if declared.governs(name)}
        self._governed |= {view[1:] for view in state.masked_views}
        self._schemas = {name[0] for name in self._governed}
        self._named_schemas = {name[1] for name in declared.catalog.tables if declared.names(name)}
        self._views = {
            masked_view(table): table
            for table in declared.masked
            if any(declared.hidden(role, table) for role in self._grants.roles)
        }
        self._dropped: set[Name] = set()
        self._notes: list[str] = []

    def difference(self) -> Difference:
        self._check_names()
        created = [
            Change("create", name, None, None, f"line {r.line}", statement("CREATE ROLE {}", name))
            for name, r in self._grants.roles.items()
            if name != PUBLIC and name not in self._state.accounts
        ]
        changes = [*created, *self._masked_views(), *self._privileges(), *self._members()]
        return Difference([*changes, *self._beyond_privileges()], self._notes)

    def _check_names(self) -> None:
        known = {*self._state.accounts, *self._grants.roles}
        for role in self._grants.roles.values():
            if role.name.startswith("pg_") or _too_long(role.name):
                raise self._grants.error(role.line, f"PostgreSQL cannot create a role {role.name}")
            for name, line in role.members or ():
                if name not in known:
                    hint = nearest(name, sorted(known))
                    raise self._grants.error(line, f"unknown user or role {name}{hint}")
        for view, table in self._views.items():
            if view in self._state.catalog.tables or _too_long(view[1]):
                line = min(m.line for masks in self._declared.masked[table].values() for m in masks)
                fault = "is too long a name" if _too_long(view[1]) else "is another table's name"
                raise self._grants.error(line, f"the masked view {dotted(view[1:])} {fault}")

    def _masked_views(self) -> Iterator[Change]:
        state = self._state
        for view, found in state.masked_views.items():
            table = self._views.get(view)
            columns = list(state.catalog.tables[table].columns.items()) if table else []
            # PostgreSQL replaces a view only by one that keeps its columns' names and places.
            if list(found.columns.items()) != columns[: len(found.columns)]:
                self._dropped.add(view[1:])
                reason = "its table's columns changed" if table else "no reader needs a mask"
                drop = statement("DROP VIEW {}", view[1:])
                yield Change("drop", None, None, dotted(view[1:]), reason, drop)
        for schema in sorted({view[1] for view in self._views} - set(state.schema_owners)):
            create = statement("CREATE SCHEMA {}", schema)
            yield Change("create", None, None, schema, "holds masked views", create)
        yield from self._records()
        yield from self._guard()
        for view, table in self._views.items():
            types, hidden = state.catalog.tables[table].columns, self._declared.masked[table]
            shown = {(table, column, view, column) for column in types if column not in hidden}
            live = state.masked_views.get(view)
            same = live and list(live.columns) == list(types) and set(live.flows) == shown
            if not same or view not in state.invoker_views or view[1:] in self._dropped:
                reason = f"hides {self._declared.why_masked(table, hidden)}"
                create = statements.create_masked_view(table[1:], types, hidden)
                yield Change("mask", None, None, dotted(view[1:]), reason, create)

    def _records(self) -> Iterator[Change]:
        """A rebuild drops the views, so their schema keeps the list of what must stay masked."""
        wanted: dict[str, dict[str, list[str]]] = {schema: {} for schema in self._state.records}
        for view, table in self._views.items():
            wanted.setdefault(view[1], {})[view[2]] = sorted(self._declared.masked[table])
        for schema, columns in wanted.items():
            if columns != self._state.records.get(schema):
                text = statements.record(schema, columns)
                yield Change("mask", None, None, schema, "lists the masked columns", text)

    def _guard(self) -> Iterator[Change]:
        state, schema = self._state, min((view[1] for view in self._views), default=None)
        for change in guard_changes(self._declared, state, schema):
            if state.accounts[state.user].superuser:
                yield change
            elif state.guard:
                yield change._replace(action="manual", reason="only a superuser can update it")
            else:
                self._notes.append(
                    "dbt's own `grants` on a masked model expose it until the next apply. A "
                    "superuser's apply adds an event trigger that prevents this."
                )

    def _wanted(self) -> dict[Privilege, str]:
        wanted: dict[Privilege, str] = {}
        for role in self._grants.roles.values():
            for schema in sorted(self._state.catalog.schemas):
                for privilege in SCHEMA_PRIVILEGES:
                    if pattern := role.pattern(privilege, schema):
                        for each in ("usage", privilege):
                            key = Privilege(role.name, each, "schema", schema[1:])
                            wanted[key] = f"line {pattern.line}"
            for table in self._state.catalog.tables:
                for key, reason in self._wanted_on(role.name, table):
                    wanted.setdefault(Privilege(role.name, "usage", "schema", key.name[:1]), reason)
                    wanted[key] = reason
            for table, sequence in self._state.sequences:
                if why := wanted.get(Privilege(role.name, "insert", "table", table)):
                    wanted[Privilege(role.name, "usage", "sequence", sequence)] = why
        return {key: reason for key, reason in wanted.items() if key.role != self._owner(key)}

    def _wanted_on(self, role: str, table: Name) -> Iterator[tuple[Privilege, str]]:
        declared = self._declared
        for privilege in TABLE_PRIVILEGES:
            granted = self._grants.granting(role, privilege, table)
            if not granted or not declared.may(role, privilege, table):
                continue
            giver, reason = granted[0], f"line {granted[1].line}"
            hidden = declared.hidden_from(role, table) if privilege == "select" else frozenset()
            if giver != role and (privilege != "select" or hidden == declared.hidden(giver, table)):
                continue  # It is inherited.
            whole = Privilege(role, privilege, "table", table[1:])
            if hidden:
                for column in declared.catalog.tables[table].columns:
                    if column not in hidden:
                        without = f"{reason}, without {', '.join(sorted(hidden))}"
                        yield whole._replace(column=column), without
            else:
                yield whole, reason
            if privilege == "select" and masked_view(table) in self._views:
                yield whole._replace(name=masked_view(table[1:])), reason

    def _owner(self, privilege: Privilege) -> str | None:
        state, name = self._state, (self._state.database, *privilege.name)
        if privilege.kind == "schema":
            return state.schema_owners.get(name[1], state.user)
        table = state.catalog.tables.get(name) or state.masked_views.get(name)
        return table.owner if table else state.user if name in self._views else None

    def _privileges(self) -> Iterator[Change]:
        wanted = self._wanted()
        live = [each for each in self._state.privileges if each.name not in self._dropped]
        extra = [each for each in live if each not in wanted]
        managed = [each for each in extra if self._manages(each)]
        revoked = {each for each in managed if not self._needed(each)}
        yield from self._left_alone(each for each in extra if each not in revoked)
        lost = set()
        # A grant that was passed on goes first, while its giver still has the right to revoke it.
        ordered = sorted(filter(revoked.__contains__, live), key=self._depth, reverse=True)
        for what, columns in _by_table(ordered):
            plain = what._replace(grantable=False)
            plains = {plain._replace(column=column) for column in columns} or {plain}
            keep = plains <= wanted.keys()
            reason = "the right to grant it on is " * keep + _NOT_DECLARED
            if what.kind == "default":
                reason = "it would give each new table away, masked or not"
            elif exposed := self._exposed(what, columns):
                reason = f"it shows masked {', '.join(exposed)}"
            text = statements.revoke(what, columns, option_only=keep)
            yield Change("revoke", what.role, *_described(what, columns), reason, text)
            if not keep and not what.grantor:  # Revoking on a table also revokes on its columns.
                lost |= plains
        held = {each._replace(grantable=False) for each in live}
        missing = (w for w in wanted if w not in held or {w, w._replace(column=None)} & lost)
        for what, columns in _by_table(missing):
            reason = wanted[what._replace(column=columns[0] if columns else None)]
            text = statements.grant(what, columns)
            yield Change("grant", what.role, *_described(what, columns), reason, text)

    def _depth(self, privilege: Privilege) -> tuple[bool, bool, bool]:
        return bool(privilege.grantor), not privilege.grantable, privilege.kind != "schema"

    def _manages(self, privilege: Privilege) -> bool:
        if privilege.role != PUBLIC:
            return privilege.role in self._grants.roles
        if privilege.kind == "default":
            return not privilege.name[1:] or privilege.name[1] in self._schemas
        if privilege.kind == "schema":  # Every database lets PUBLIC use `public`.
            usual = (privilege.name, privilege.privilege) == (("public",), "usage")
            return privilege.name[0] in self._named_schemas and not usual
        return privilege.name in self._governed

    def _needed(self, privilege: Privilege) -> bool:
        """Whether the next apply may depend on it. Reading rows is no part of applying."""
        if self._state.accounts[self._state.user].superuser or privilege.kind == "default":
            return False
        if self._owner(privilege) in self._in_use:
            return False
        mine = privilege.role in self._in_use or privilege.role == PUBLIC
        return mine and (privilege.kind == "schema" or privilege.grantable)

    def _left_alone(self, privileges: Iterable[Privilege]) -> Iterator[Change]:
        for what, columns in _by_table(privileges):
            privilege, name = _described(what, columns)
            if self._manages(what):
                self._notes.append(f"Kept, as apply uses it: {privilege} on {name} to {what.role}.")
                continue
            if what.role == PUBLIC and what.kind == "table":
                reason = "the file does not name this table; declare it under `public`, or revoke"
            elif exposed := self._exposed(what, columns):
                reason = f"it shows masked {', '.join(exposed)} to a role outside the file"
            elif what.name in self._governed and what.kind == "table":
                reason = "the file does not manage this role; declare it, or revoke"
            elif what.kind == "default" and self._manages(what._replace(role=PUBLIC)):
                reason = "it gives each new table to a role outside the file"
            else:
                continue
            if what.role != self._state.user:
                text = statements.revoke(what, columns)
                yield Change("manual", what.role, privilege, name, reason, text)

    def _exposed(self, what: Privilege, columns: list[str]) -> list[str]:
        table = (self._state.database, *what.name)
        if what.privilege != "select" or table not in self._declared.masked:
            return []
        return self._declared.exposed(what.role, table, columns or self._declared.masked[table])

    def _members(self) -> Iterator[Change]:
        roles, wanted = self._grants.roles, self._grants.memberships
        for held in self._state.memberships:
            listed = held.role in roles and roles[held.role].members is not None
            declared = (held.member, held.role) in wanted
            if not (listed or held.member in roles) or (declared and not held.admin):
                continue
            if held.member in self._in_use and not self._superuser_by_role(held.member):
                self._notes.append(f"Kept, as apply may use it: {held.member} in {held.role}.")
                continue
            reason = "the right to add members is " * declared + _NOT_DECLARED
            text = statements.leave(held, option_only=declared)
            yield Change("revoke", held.member, "member", held.role, reason, text)
        live = {(held.member, held.role) for held in self._state.memberships}
        for member, role in sorted(wanted - live):
            text = statement("GRANT {} TO {}", role, member)
            yield Change("grant", member, "member", role, "in the file", text)

    def _superuser_by_role(self, member: str) -> bool:
        """A superuser's session needs nothing of the roles that it happens to be in."""
        return member != self._state.user and self._state.accounts[self._state.user].superuser

    def _beyond_privileges(self) -> Iterator[Change]:
        """Ways to a masked column that no REVOKE closes."""
        declared, state = self._declared, self._state
        people = sorted({*self._grants.roles, *(member for member, _ in self._grants.memberships)})
        pairs = ((each.member, each.role) for each in state.memberships)
        unmanaged = inheritance(
            pair for pair in pairs if self._grants.roles.keys().isdisjoint(pair)
        )
        for name in people:
            seen = [table for table in declared.masked if declared.hidden_from(name, table)]
            if not seen or name == state.user:
                continue
            account = state.accounts.get(name)
            if account and account.superuser:
                yield Change("manual", name, "superuser", None, "no mask holds for a superuser")
            outside = unmanaged.get(name, ())
            if "pg_read_all_data" in outside:
                reason = "no mask holds for this role's members"
                yield Change("manual", name, "member", "pg_read_all_data", reason)
            for table in seen:
                if state.catalog.tables[table].owner in (name, *outside):
                    reason = "no mask holds for a table's owner; exempt it in the policy"
                    yield Change("manual", name, "owner", dotted(table[1:]), reason)
        callable_ = [f for f, roles in state.definers.items() if {*roles} & {PUBLIC, *people}]
        if callable_ and declared.masked:
            self._notes.append(
                f"These functions run as their owners, past any mask: {', '.join(callable_)}."
            )


def _by_table(privileges: Iterable[Privilege]) -> list[tuple[Privilege, list[str]]]:
    """One entry for a privilege on a whole object, and one for all of its columns."""
    groups: dict[tuple[Privilege, bool], list[str]] = defaultdict(list)
    for each in privileges:
        groups[each._replace(column=None), bool(each.column)] += filter(None, [each.column])
    return [(what, columns) for (what, _), columns in groups.items()]


def _described(what: Privilege, columns: list[str]) -> tuple[str, str]:
    privilege = f"{what.privilege} ({', '.join(columns)})" if columns else what.privilege
    if what.kind == "default":
        return privilege, " in ".join((f"new tables of {what.name[0]}", *what.name[1:]))
    return privilege, dotted(what.name)


def _too_long(name: str) -> bool:
    return fold(name, "postgres", quoted=True) != name
