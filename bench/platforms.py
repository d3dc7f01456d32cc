"""Generate a seeded data platform to ask every question of: its warehouse, logs and settings.

BI statements and their bill are Snowflake's, and jobs send OpenLineage. A dbt project is really
built once, on DuckDB; that build's artifacts and log are then repeated daily, with commits between.
"""

import hashlib
import json
import random
import re
import shutil
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from uuid import UUID

import duckdb
import git
import polars as pl

from audit.demo.gateway import record_dbt_log
from audit.demo.site import Site
from bench.check import DOMAINS, dbt, write_project
from bench.cost import write_bill
from bench.lineage import write_events

MODELS = 36
FIRST_DAY = date(2026, 5, 1)
_STATEMENTS_PER_BUILD, _STATEMENTS_PER_JOB = 2500, 20
_SETTINGS = {
    "warehouses": {
        "mart": {"kind": "duckdb", "path": "mart.duckdb"},
        "analytics": {"kind": "snowflake"},
    },
    "governance": {"pii": ["raw.actors_current.email"]},
    "cost": {"budgets": {"t1": {"credits": 100_000}}, "products": {"crm": ["marts.crm_0"]}},
    "collect": {"code": {"kind": "git", "path": "."}},
    "erasure": {
        "subjects": {"actor": {"mart.raw.events": "actor"}},
        "recompute": {
            "mart.raw.counts": {
                "sql": "select repo, count(*) as n from mart.raw.events group by repo"
            }
        },
    },
    "retention": {
        f"mart.raw.{name}": {"column": "seen", "keep_at_most": "3650d", "legal_basis": "need"}
        for name in ("events", "copied")
    },
}
_GRANTS = {
    "warehouse": "analytics",
    "roles": {
        "reader": {"broad": True, "members": ["USER_7"], "select": ["marts.*"]},
        "officer": {"members": ["USER_8"], "inherits": ["reader"]},
    },
    "masking_policies": [{"tag": "pii", "policy": "mask_unless_role_in([officer])"}],
}
_COPIES = (
    "create table raw.copied as select * from raw.events",
    "create table raw.counts as select repo, count(*) as n from raw.events group by repo",
)


def build_project(folder: Path, seed: int) -> str:
    """Build it with dbt, and give the name of a model that holds PII."""
    personal = write_project(folder, MODELS, seed)
    profiles = folder / "profiles.yml"  # `analytics` is Snowflake's database here.
    profiles.write_text(profiles.read_text().replace("analytics.duckdb", "mart.duckdb"))
    for model in folder.glob("models/*/*.sql"):  # So that no two have one checksum.
        model.write_text(f"-- {model.stem}\n{model.read_text()}")
    with duckdb.connect(folder / "mart.duckdb") as db:
        for domain in DOMAINS:
            db.execute(
                f"create schema {domain};"
                f"create table {domain}.orders as select 1 as id, 'new' as status, 2 as amount;"
                f"create table {domain}.people as select *, 'a@b.org' as email from {domain}.orders"
            )
    done = dbt(folder, "run", "--threads", "1", "--log-format-file", "json")
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    site = Site(folder)
    site.query_log.parent.mkdir(exist_ok=True)
    record_dbt_log(site, folder / "logs" / "dbt.log")
    site.query_log.rename(folder / "target" / "statements.jsonl")
    return min(personal)


def write_platform(folder: Path, project: Path, statements: int, seed: int) -> None:
    """What is to be ingested is in `folder`/KIND, and for git in `folder` itself."""
    chance = random.Random(seed)
    shutil.copytree(project, folder)
    (folder / "audit.yml").write_text(json.dumps(_SETTINGS))
    (folder / "governance" / "grants.yml").write_text(json.dumps(_GRANTS))
    for kind in ("snowflake", "openlineage", "sql"):
        (folder / kind).mkdir()
    write_bill(folder / "snowflake", statements, seed)
    jobs = max(statements // _STATEMENTS_PER_JOB, 100)
    write_events(folder / "openlineage" / "events.jsonl", jobs, jobs // 4)
    days = max(statements // _STATEMENTS_PER_BUILD, 2)
    _repeat_build(folder, days, chance)
    _write_reads(folder / "sql" / "reads.csv", statements // 10, days, chance)
    with duckdb.connect(folder / "mart.duckdb") as db:
        db.execute(
            "create schema raw; create table raw.events as select 'user-' || n % 200 as actor,"
            "n % 7 as repo, date '2026-05-01' - (n = 0)::int * 9999 as seen from range(?) t(n)",
            [statements],
        )
        db.execute(";".join(_COPIES))


def _repeat_build(folder: Path, days: int, chance: random.Random) -> None:
    names = ("manifest.json", "run_results.json", "statements.jsonl")
    texts = {name: (folder / "target" / name).read_text() for name in names}
    invocation = json.loads(texts["run_results.json"])["metadata"]["invocation_id"]
    models = sorted(folder.glob("models/*/*.sql"))
    repository, author = git.Repo.init(folder), git.Actor("Developer", "developer@example.com")
    for number in range(days):
        day, model = FIRST_DAY + timedelta(number), chance.choice(models)
        before = _checksum(model)
        model.write_text(f"{model.read_text()}\n-- {day}")
        texts["manifest.json"] = texts["manifest.json"].replace(before, _checksum(model))
        repository.index.add(["models", "macros", "dbt_project.yml"])
        when = datetime.combine(day, time(), UTC)
        repository.index.commit(
            f"Change {model.stem}", author=author, committer=author, commit_date=when
        )
        another = str(UUID(int=chance.getrandbits(128), version=4))
        for name, text in texts.items():
            text = re.sub(r"\d{4}-\d\d-\d\dT", f"{day}T", text).replace(invocation, another)
            file = folder / ("sql" if name.endswith("jsonl") else "dbt") / str(day) / name
            file.parent.mkdir(parents=True, exist_ok=True)
            text = re.sub(r'"query_id": "', rf"\g<0>{day}-", text)
            file.write_text(text)


def _checksum(model: Path) -> str:
    return hashlib.sha256(model.read_text().strip().encode()).hexdigest()


def _write_reads(file: Path, count: int, days: int, chance: random.Random) -> None:
    models = [f"{DOMAINS[n % len(DOMAINS)]}_{n}" for n in range(MODELS)]
    reads = (f"select * from marts.{chance.choice(models)} where id = {n}" for n in range(count))
    texts = [*_COPIES, *reads]
    seconds = sorted(chance.sample(range(days * 86_400), len(texts)))
    pl.DataFrame({"query_text": texts, "second": seconds}).select(
        "query_text",
        query_id=pl.format("read-{}", pl.int_range(pl.len())),
        user=pl.format("analyst_{}", pl.col("second") % 40),
        start_time=pl.lit(FIRST_DAY, pl.Datetime) + pl.duration(seconds="second"),
        database=pl.lit("mart"),
    ).write_csv(file)
