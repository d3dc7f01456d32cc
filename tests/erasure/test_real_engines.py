"""Real dbt, and real PostgreSQL."""

import subprocess
import sys
from pathlib import Path

import yaml

from audit.demo.gateway import record_dbt_log
from audit.demo.site import Site as DemoSite
from tests.erasure.decoder import places
from tests.erasure.site import ANN, BOB, EVENTS, Site

SOURCE = "{{ source('raw', 'events') }}"
COUNTS = f"select repo, count(*) as n from {SOURCE} group by repo"


def build_with_dbt(site, target, models, runs=1):
    project = site.folder / "project"
    files = {
        "dbt_project.yml": {
            "name": "shop",
            "profile": "shop",
            "models": {"+materialized": "table"},
        },
        "profiles.yml": {"shop": {"target": "prod", "outputs": {"prod": target}}},
        "models/sources.yml": {"sources": [{"name": "raw", "tables": [{"name": "events"}]}]},
    }
    for name, content in (files | models).items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(content if isinstance(content, str) else yaml.dump(content))
    dbt = Path(sys.executable).with_name("dbt")
    for _ in range(runs):
        command = [dbt, "build", "--log-format-file", "json"]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        site.trail.ingest("dbt", project / "target")
    site.configure("erasure", dbt={"project": "project"})


def test_dbt_models_keep_everyone_elses_history(tmp_path):
    site = Site(tmp_path).load(EVENTS)
    incremental = "{{ config(materialized='incremental', unique_key='repo') }}\n"
    snapshot = "{{ config(unique_key='n', strategy='check', check_cols='all') }}"
    models = {
        "models/passing.sql": "{{ config(materialized='ephemeral') }}\n"
        f"select actor as who, repo from {SOURCE}",
        "models/counts/kept.sql": incremental + "select * from {{ ref('passing') }}",
        "models/counts.sql": COUNTS,
        "models/running.sql": incremental + COUNTS,
        "snapshots/seen.sql": f"{{% snapshot seen %}}{snapshot} select * from {SOURCE} "
        "{% endsnapshot %}",
    }
    build_with_dbt(
        site, {"type": "duckdb", "path": str(site.mart), "schema": "main"}, models, runs=2
    )
    logs = DemoSite(site.folder)
    logs.query_log.parent.mkdir()
    record_dbt_log(logs, site.folder / "project/logs/dbt.log")
    site.trail.ingest("sql", logs.query_log, dialect="duckdb")
    site.load("delete from raw.events where repo = 'web'")

    assert site.erase() == {
        "mart.raw.events": ("delete", 2),
        "mart.main.kept": ("delete", 2),
        "mart.main.seen": ("delete", 2),
        "mart.main.counts": ("recompute", None),
        "mart.main.running": ("blocked", None),
    }, site.reasons
    assert "allow_history_loss" in site.reasons["mart.main.running"]
    assert site.rows("kept") == [(BOB, "api"), (None, "web")]
    assert (site.rows("counts"), len(site.rows("running"))) == ([("api", 1)], 3)

    site.recompute("mart.main.running", allow_history_loss=True).erase()
    assert (site.rows("running"), len(site.rows("kept"))) == ([("api", 1)], 2)
    assert places(site.folder, ANN) == []


def test_rebuilt_postgres_tables_keep_their_grants_and_masks(tmp_path, server):
    site = Site(tmp_path, {"actor": {"pg.raw.events": "actor"}})
    site.configure(warehouses={"pg": {"kind": "postgres", "dsn": server.url()}})
    top = "select min(actor) as top from raw.events"
    made = [
        "create table copy as select actor from raw.events",
        f"create table top as {top}",
        "create materialized view repos as select distinct repo from raw.events",
    ]
    with server.connect(autocommit=True) as db:
        for text in ("create schema raw", EVENTS, *made):
            db.execute(text)
        target = {"type": "postgres", "dbname": "postgres", "user": "postgres", "password": ""}
        target |= {"host": db.info.host, "port": db.info.port, "schema": "public"}
        build_with_dbt(site, target, {"models/counts.sql": COUNTS})
        site.log(*made, dialect="postgres", database="postgres", schema="public")
        db.execute(
            """create role analyst; grant select on top to analyst;
            grant select (repo) on counts to analyst; alter table counts enable row level security;
            create policy mask on counts using (repo <> 'web'); create view shown as table counts"""
        )

        assert site.recompute("pg.public.top", sql=top).erase() == {
            "pg.raw.events": ("delete", 2),
            "pg.public.copy": ("delete", 2),
            "pg.public.top": ("recompute", None),
            "pg.public.repos": ("recompute", None),
            "pg.public.counts": ("recompute", None),
        }, site.reasons
        assert sorted(db.execute("table repos")) == [("api",), ("web",)]
        assert sorted(db.execute("table shown")) == [("api", 1), ("web", 1)]
        db.execute("set role analyst")
        assert db.execute("table top").fetchall() == [(BOB,)]
        assert db.execute("select repo from counts").fetchall() == [("api",)]
    assert "write-ahead" in " ".join(site.ledger()[0]["limits"]).lower()


def test_a_postgres_definition_that_quotes_the_subject_blocks(tmp_path, server):
    site = Site(tmp_path, {"actor": {"pg.raw.events": "actor"}})
    site.configure(warehouses={"pg": {"kind": "postgres", "dsn": server.url("defined")}})
    with server.connect(autocommit=True) as db:
        db.execute("create database defined")
    with server.connect("defined", autocommit=True) as db:
        db.execute(
            f"""create schema raw; {EVENTS}; create schema side;
            create view side.theirs as select n from raw.events where actor in ('{ANN}', 'x');
            create view side.others as select n from raw.events where actor = '{BOB}';
            create function side.is_them(text) returns bool return $1 = '{ANN}';
            create policy own on raw.events using (actor <> '{ANN}');
            create table side.t (actor text) partition by list (actor);
            create table side.part partition of side.t for values in ('{ANN}');
            create table side.u (actor text);
            create index flagged on side.u ((actor = '{ANN}'));
            create rule skip as on insert to side.u where new.actor = '{ANN}' do instead nothing;
            create trigger watch before update on side.u for each row when (new.actor = '{ANN}')
                execute function suppress_redundant_updates_trigger();
            create type side.who as enum ('{ANN}')"""
        )
        assert site.erase()["(definitions in pg)"] == ("blocked", None)
        named = (
            "function side.is_them(pg_catalog.text), index side.flagged, policy own on raw.events, "
            "rule skip on side.u, table side.part, trigger watch on side.u, type side.who, "
            "view side.theirs"
        )
        assert f"into {named}:" in site.reasons["(definitions in pg)"]
        db.execute("drop schema side cascade; drop policy own on raw.events")
    site.erase()
    assert site.states() == ["complete"]
