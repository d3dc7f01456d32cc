"""Masks after dbt has built the tables again, and after an erasure has recomputed them."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.governance.grants.site import EMAIL

MODELS = {
    "dim_actors.sql": "select id, login, email from {{ source('raw', 'actors') }}",
    "contacts.sql": "select id, lower(email) as contact from {{ ref('dim_actors') }}",
    "shown.sql": "{{ config(materialized='view') }} select * from {{ ref('contacts') }}",
    "leads.sql": "select id, email as lead from {{ source('raw', 'actors') }}",
    "sources.yml": """
sources:
  - name: raw
    tables: [{name: actors, columns: [{name: email, config: {meta: {pii: true}}}]}]
""",
}
CARRIERS = {
    f"marts.{c}" for c in ("dim_actors.email", "contacts.contact", "shown.contact", "leads.lead")
}


def dbt_run(site, readers):
    project = site.folder / "dbt"
    (project / "models").mkdir(parents=True, exist_ok=True)
    for name, text in MODELS.items():
        (project / "models" / name).write_text(text)
    output = {"type": "postgres", "host": site.server.host, "port": site.server.port}
    output |= {"user": "postgres", "password": "", "dbname": site.database, "schema": "marts"}
    (project / "profiles.yml").write_text(json.dumps({"p": {"outputs": {"default": output}}}))
    config = {"+materialized": "table", "+grants": {"select": readers}}
    (project / "dbt_project.yml").write_text(
        json.dumps({"name": "shop", "profile": "p", "models": config})
    )
    done = subprocess.run(
        [Path(sys.executable).with_name("dbt"), "run"],
        cwd=project,
        env={**os.environ, "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    site.trail.ingest("dbt", project / "target")


def test_masks_hold_after_a_dbt_rebuild(site):
    for readers in ([], ["analytics_reader", "public"]):
        dbt_run(site, readers)
        assert site.leaks("analyst") == site.leaks("loader") == set()
        assert len(site.apply())
        assert site.leaks("analyst") == site.leaks("loader") == set()
        assert site.leaks("officer") == CARRIERS
        assert site.sql("select * from marts_masked.leads", "analyst") == [(1, None)]


def test_the_guard_touches_only_what_dbt_has_just_granted(site):
    site.sql("create user builder; grant create, usage on schema marts to builder")
    site.sql("alter table marts.dim_actors owner to builder")
    site.apply()
    site.sql("grant select on marts.dim_actors to analytics_reader")
    as_dbt = "set application_name = dbt; "
    other = "create table marts.other (n int); grant select on marts.other to analytics_reader"
    site.sql(as_dbt + other, "builder")
    assert site.leaks("analyst") == {"marts.dim_actors.email"}
    for privilege in ("select", "select (email)"):
        site.apply()
        site.sql(f"{as_dbt} grant {privilege} on marts.dim_actors to analytics_reader", "builder")
        assert site.leaks("analyst") == set()
    site.sql(f"{as_dbt} revoke all on marts.dim_actors from builder", "builder")
    site.sql(f"{as_dbt} grant usage on schema marts to intern")


def test_masks_hold_after_an_erasure_recomputes_a_table(site, run):
    grouped = "select max(email) as email, count(*) as n from {}raw.actors"
    site.sql(
        "insert into raw.actors values (2, 'zed', 'zed@example.com'); drop table marts.dim_actors"
    )
    site.configure(
        erasure={
            "subjects": {"actor": {"dw.raw.actors": "login"}},
            "recompute": {"dw.marts.dim_actors": {"sql": grouped.format("dw.")}},
        }
    )
    site.logged(f"postgres: create table marts.dim_actors as {grouped.format('')}")
    site.apply()
    outcome = run("erase", "--subject", "zed", "--yes", "-f", "json")
    assert outcome.code == 0, outcome.err
    assert "recompute" in {row["action"] for row in outcome.rows}
    assert site.sql("select * from marts.dim_actors", "officer") == [(EMAIL, 1)]
    assert site.sql("select * from marts_masked.dim_actors", "analyst") == [(None, 1)]
    assert site.leaks("analyst") == set()
    assert site.trail.grants_plan().is_empty()
