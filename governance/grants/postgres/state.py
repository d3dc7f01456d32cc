"""What a PostgreSQL database holds now: its tables, roles, members and privileges."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import psycopg

from governance.grants.engine import MASKED_COMMENT, MASKED_SUFFIX, Catalog, Flow, Table
from governance.grants.views import with_view_flows
from trail.names import Name

Connection = psycopg.Connection[tuple[Any, ...]]

RECORD = "Columns masked by audit grants: "
GUARD = "audit_grants_guard"

_SCHEMAS = """
SELECT oid, nspname, nspowner, nspacl FROM pg_namespace
WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
"""
_RELATIONS = f"""
SELECT c.*, nspname FROM pg_class c JOIN ({_SCHEMAS}) n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND NOT EXISTS (
    SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, c.oid, 'e')
)
"""
# A domain may refuse NULL, so a masked column takes the type beneath it.
_TABLES = f"""
SELECT nspname, relname, relkind, pg_get_userbyid(relowner),
    coalesce((
        SELECT json_object_agg(attname, CASE typtype
            WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod)
        END ORDER BY attnum)
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    ), '{{}}'),
    CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) END,
    obj_description(c.oid, 'pg_class'),
    coalesce((
        SELECT option_value::bool FROM pg_options_to_table(reloptions)
        WHERE option_name = 'security_invoker'
    ), false)
FROM ({_RELATIONS}) c WHERE relkind <> 'S' ORDER BY 1, 2
"""
_FAMILIES = f"""
SELECT p.nspname, p.relname, c.nspname, c.relname
FROM pg_inherits JOIN ({_RELATIONS}) p ON p.oid = inhparent
JOIN ({_RELATIONS}) c ON c.oid = inhrelid
"""
_GENERATED = f"""
SELECT nspname, relname, source.attname, made.attname
FROM ({_RELATIONS}) c
JOIN pg_attribute made ON made.attrelid = c.oid AND made.attgenerated <> ''
JOIN pg_attrdef e ON (adrelid, adnum) = (c.oid, made.attnum)
JOIN pg_depend ON (classid, objid, refobjid) = ('pg_attrdef'::regclass, e.oid, c.oid)
JOIN pg_attribute source ON (source.attrelid, source.attnum) = (c.oid, refobjsubid)
"""
_SEQUENCES = f"""
SELECT t.nspname, t.relname, s.nspname, s.relname
FROM ({_RELATIONS}) t JOIN pg_attrdef e ON adrelid = t.oid
JOIN pg_depend ON (classid, objid) = ('pg_attrdef'::regclass, e.oid)
JOIN ({_RELATIONS}) s ON s.oid = refobjid AND s.relkind = 'S'
"""
_PRIVILEGES = f"""
WITH lists(kind, name, "column", owner, acl) AS (
    SELECT CASE relkind WHEN 'S' THEN 'sequence' ELSE 'table' END, ARRAY[nspname, relname],
        NULL::name, relowner, relacl FROM ({_RELATIONS}) c
    UNION ALL
    SELECT 'table', ARRAY[nspname, relname], attname, relowner, attacl
    FROM ({_RELATIONS}) c JOIN pg_attribute ON attrelid = c.oid AND NOT attisdropped
    WHERE attacl IS NOT NULL
    UNION ALL
    SELECT 'schema', ARRAY[nspname], NULL, nspowner, nspacl FROM ({_SCHEMAS}) n
    UNION ALL
    SELECT 'default', array_remove(ARRAY[pg_get_userbyid(defaclrole), nspname], NULL), NULL,
        defaclrole, defaclacl
    FROM pg_default_acl LEFT JOIN pg_namespace n ON n.oid = defaclnamespace
    WHERE defaclobjtype = 'r'
)
SELECT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END, lower(privilege_type),
    kind, name, "column", is_grantable,
    CASE WHEN grantor <> owner THEN pg_get_userbyid(grantor) END
FROM lists, aclexplode(acl) WHERE grantee <> owner ORDER BY 3, 4, 1, 2, 5
"""
_MEMBERS = """
SELECT pg_get_userbyid(member), pg_get_userbyid(roleid), admin_option, g.rolname
FROM pg_auth_members LEFT JOIN pg_roles g ON g.oid = grantor ORDER BY 2, 1
"""
_DEFINERS = f"""
SELECT p.oid::regprocedure::text, array(
    SELECT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END::text
    FROM aclexplode(coalesce(proacl, acldefault('f', proowner))) WHERE grantee <> proowner
)
FROM pg_proc p JOIN ({_SCHEMAS}) n ON n.oid = pronamespace
WHERE prosecdef AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype) ORDER BY 1
"""
_GUARD = f"""
SELECT nspname, CASE evtenabled WHEN 'D' THEN '' ELSE prosrc END
FROM pg_event_trigger JOIN pg_proc p ON p.oid = evtfoid JOIN pg_namespace n ON n.oid = pronamespace
WHERE evtname = '{GUARD}'
"""
_COMMENTS = f"SELECT nspname, obj_description(oid, 'pg_namespace') FROM ({_SCHEMAS}) n"
_KINDS = {"v": "view", "m": "materialized view"}


class Privilege(NamedTuple):
    role: str
    privilege: str
    kind: str
    name: Name
    """Without the database. For a default privilege, its creator and perhaps a schema."""
    column: str | None = None
    grantable: bool = False
    grantor: str | None = None
    """None for the object's owner."""


class Membership(NamedTuple):
    member: str
    role: str
    admin: bool
    grantor: str | None


class Account(NamedTuple):
    login: bool
    superuser: bool


@dataclass(frozen=True)
class State:
    database: str
    user: str
    catalog: Catalog
    masked_views: Mapping[Name, Table]
    invoker_views: frozenset[Name]
    schema_owners: Mapping[str, str]
    accounts: Mapping[str, Account]
    memberships: tuple[Membership, ...]
    privileges: tuple[Privilege, ...]
    sequences: tuple[tuple[Name, Name], ...]
    """Each table, with a sequence that its defaults draw on."""
    definers: Mapping[str, list[str]]
    """Functions that run as their owner, and who may call them."""
    records: Mapping[str, dict[str, list[str]]]
    """For each schema of masked views, the columns that the last apply masked, by table."""
    guard: tuple[str, str] | None
    """The schema and body of the event trigger's function."""


def read_state(connection: Connection) -> State:
    def rows(query: str) -> list[tuple[Any, ...]]:
        return connection.execute(query.encode()).fetchall()

    # With no search path, view definitions and types name every schema.
    connection.execute("SET search_path = ''; SET jit = off")
    ((database, user),) = rows("SELECT current_database(), session_user")
    tables, definitions, ours, invokers = {}, {}, set(), set()
    for schema, last, kind, owner, columns, definition, comment, invoker in rows(_TABLES):
        name: Name = (database, schema, last)
        tables[name] = Table(columns, _KINDS.get(kind, "table"), owner)
        if definition:
            definitions[name] = definition
        if comment == MASKED_COMMENT and kind == "v" and schema.endswith(MASKED_SUFFIX):
            ours.add(name)
        if invoker:
            invokers.add(name)
    tables = with_view_flows(tables, definitions, "postgres")

    def add(target: Name, flows: list[Flow], *sources: Name) -> None:
        table = tables[target]
        tables[target] = replace(
            table, flows=(*table.flows, *flows), sources=table.sources.union(sources)
        )

    for row in rows(_FAMILIES):
        parent, child = (database, *row[:2]), (database, *row[2:])
        add(parent, [Flow(child, c, parent, c) for c in tables[parent].columns], child)
        add(child, [Flow(parent, c, child, c) for c in tables[parent].columns], parent)
    for schema, last, source, made in rows(_GENERATED):
        name = (database, schema, last)
        add(name, [Flow(name, source, name, made)])
    owners = dict(rows(f"SELECT nspname, pg_get_userbyid(nspowner) FROM ({_SCHEMAS}) n"))
    accounts = rows("SELECT rolname, rolcanlogin, rolsuper FROM pg_roles")
    records = {
        schema: json.loads(comment.removeprefix(RECORD))
        for schema, comment in rows(_COMMENTS)
        if schema.endswith(MASKED_SUFFIX) and (comment or "").startswith(RECORD)
    }
    masked = frozenset(
        ((database, schema.removesuffix(MASKED_SUFFIX), table), column)
        for schema, record in records.items()
        for table, columns in record.items()
        for column in columns
    )
    return State(
        database,
        user,
        Catalog(
            {name: table for name, table in tables.items() if name not in ours},
            frozenset((database, schema) for schema in owners),
            masked,
        ),
        {name: tables[name] for name in sorted(ours)},
        frozenset(invokers),
        owners,
        {name: Account(*attributes) for name, *attributes in accounts},
        tuple(map(Membership._make, rows(_MEMBERS))),
        tuple(Privilege._make((*row[:3], tuple(row[3]), *row[4:])) for row in rows(_PRIVILEGES)),
        tuple((row[:2], row[2:]) for row in rows(_SEQUENCES)),
        dict(rows(_DEFINERS)),
        records,
        next(iter(rows(_GUARD)), None),
    )
