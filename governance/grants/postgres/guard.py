"""An event trigger that takes back at once what dbt's own `grants` would expose.

dbt grants whole tables, as the last step of each build. An administrator's GRANT is left to
stand, and is drift for the next plan. So only tables whose catalog rows changed since the
transaction's first write are looked at. That also keeps dbt's threads off each other's tables.
"""

import json
from collections.abc import Iterator

from psycopg.sql import Literal

from governance.grants.engine import Change
from governance.grants.model import PUBLIC
from governance.grants.postgres.state import GUARD, State
from governance.grants.postgres.statements import statement
from governance.grants.resolve import Declared

_BODY = """
DECLARE open record;
BEGIN
    IF current_setting('application_name') !~* '^dbt' AND current_query() !~ '"app": "dbt"' THEN
        RETURN;
    END IF;
    FOR open IN
        SELECT DISTINCT c.oid::regclass AS name,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(role) END AS role
        FROM json_to_recordset({}) hidden(schema text, name text, role text, columns text[])
        JOIN pg_namespace n ON nspname = schema
        JOIN pg_class c ON (relnamespace, relname) = (n.oid, hidden.name)
        JOIN pg_attribute a ON attrelid = c.oid AND attname = ANY(columns),
        aclexplode(relacl || attacl)
        WHERE privilege_type = 'SELECT' AND grantee <> relowner AND pg_has_role(relowner, 'USAGE')
          AND least(age(c.xmin), age(a.xmin)) <= 0
          AND role = CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END
    LOOP
        EXECUTE format('REVOKE SELECT ON %s FROM %s CASCADE', open.name, open.role);
        RAISE WARNING '% has masked columns: % can read it after the next audit grants apply',
            open.name, open.role;
    END LOOP;
END
"""


def guard_changes(declared: Declared, state: State, schema: str | None) -> Iterator[Change]:
    """`schema` is one that holds masked views, and so takes the function. None removes it."""
    hidden = [
        {"schema": table[1], "name": table[2], "role": role, "columns": sorted(columns)}
        for table in sorted(declared.masked)
        for role in sorted({*declared.grants.roles, PUBLIC})
        if (columns := declared.hidden_from(role, table))
    ]
    body = " ".join(_BODY.split()).format(Literal(json.dumps(hidden)).as_string())
    if state.guard == ((schema, body) if schema else None):
        return
    # Never replaced: a function that someone else had made under this name would stay theirs.
    homes = sorted(filter(None, {schema, state.guard and state.guard[0]}))
    texts = [statement("DROP FUNCTION IF EXISTS {}() CASCADE", (home, GUARD)) for home in homes]
    if schema is None:
        yield Change("drop", None, None, GUARD, "no reader needs a mask", "; ".join(texts))
        return
    create = statement(
        "CREATE FUNCTION {}() RETURNS event_trigger LANGUAGE plpgsql "
        "SET search_path = pg_catalog, pg_temp AS {}; "
        "CREATE EVENT TRIGGER {} ON ddl_command_end WHEN TAG IN ('GRANT') EXECUTE FUNCTION {}()",
        *((schema, GUARD), Literal(body), GUARD, (schema, GUARD)),
    )
    reason = "takes back what dbt's own grants would expose"
    yield Change("mask", None, None, GUARD, reason, "; ".join([*texts, create]))
