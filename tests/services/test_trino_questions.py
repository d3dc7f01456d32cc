"""DuckDB on a local store and Trino on a shared one give the same rows and the same notes."""

import json
import re

import pytest
from polars.testing import assert_frame_equal

from correlate.graph import load_graph
from correlate.index import open_index
from correlate.trino.engine import Trino
from erasure.redaction import Identifier, redact, remaining
from tests.correlate.history import at, statement
from tests.services.shared_store import machine, storage_of
from trail.errors import QuestionError, StoreError
from trail.store import Store

ACTORS = "marts.dim_actors"
AWKWARD = "o'hara \\ é ? $1"
BUDGETS = {"a": {"credits": 1}}
GRANTS = {"roles": {"reader": {"members": ["LOADER", "IDLE"], "select": ["s.b"]}}}
SETTINGS = {
    "warehouses": {"d": {"kind": "snowflake"}},
    "governance": {"pii": ["dim_actors.email", "dim_actors.ip_address"]},
    "people": {"Connie": ["contractor", "analyst_2"]},
    "cost": {"credit_price": 3, "products": {"shop": [ACTORS]}, "budgets": BUDGETS},
}
MORE = [
    statement(0, "ann", "create table s.old as select email from analytics.marts.dim_actors"),
    statement(1, AWKWARD, "select * from s.old where email = 'gone@example.com'"),
    statement(2, "ann", "alter table s.old rename to new"),
    statement(3, "bi", "/* user=connie */ select email from s.new"),
    statement(4, "ann", "insert into ((( select from s.new"),
    statement(600, "ann", "copy s.new to stdout"),
    *(statement(601 + n, "eve", "select * from s.new", status="denied") for n in range(6)),
]
WAREHOUSE = [
    {
        "QUERY_ID": f"w{n}",
        "QUERY_TEXT": "insert into d.s.a select * from d.s.b" if n % 9 else "select * from d.s.a",
        "USER_NAME": "LOADER",
        "WAREHOUSE_NAME": "WH",
        "WAREHOUSE_SIZE": "Small",
        "QUERY_TAG": f"team={'ab'[n % 2]}" if n % 3 else "",
        "EXECUTION_STATUS": "SUCCESS",
        "START_TIME": at(n * 100),
        "END_TIME": at(n * 100 + 1),
        "EXECUTION_TIME": 60_000,
        "BYTES_SCANNED": 10**12 if n == 29 else 1000 + n,
    }
    for n in range(30)
]
QUESTIONS = {
    "who-read": lambda t: t.who_read(ACTORS),
    "who-read, narrowed": lambda t: t.who_read("s.new", user=AWKWARD, column="EMAIL", at=at(1)),
    "who-wrote": lambda t: t.who_wrote(ACTORS, at="2027-01-03"),
    "datasets": lambda t: t.datasets(),
    "status": lambda t: t.status(),
    "why": lambda t: t.why(ACTORS, column="email"),
    "activity": lambda t: t.activity("Connie"),
    "trace": lambda t: t.trace(ACTORS, column="ip_address"),
    "lineage": lambda t: t.lineage(ACTORS),
    "timeline": lambda t: t.timeline(ACTORS),
    "show": lambda t: t.show("q3"),
    "search": lambda t: t.search("EMAIL"),
    "suspicious": lambda t: t.suspicious(),
    "pii": lambda t: t.pii(),
    "impact": lambda t: t.impact(f"{ACTORS}.email", days=36_500),
    "tests rank": lambda t: t.tests_rank(days=36_500),
    "certify": lambda t: t.certify(),
    "who-can-read": lambda t: t.who_can_read("s.b"),
    "grants unused": lambda t: t.grants_unused(36_500),
    "grants violations": lambda t: t.grants_violations(),
    "cost": lambda t: t.cost(["team", "day", "dataset"]),
    "cost diff": lambda t: t.cost_diff(since=at(1500), until=at(3000)),
    "cost budgets": lambda t: t.cost_budgets(at(3000)),
    "cost untagged": lambda t: t.cost_untagged(),
    "cost unused": lambda t: t.cost_unused(),
    "cost products": lambda t: t.cost_products(),
}


@pytest.fixture(scope="module")
def storage(lake, trino):
    return storage_of(lake) | {"trino": {"url": trino.url, "catalog": lake.name}}


@pytest.fixture(scope="module")
def trails(storage, shared, tmp_path_factory):
    folder, incident = tmp_path_factory.mktemp("parity"), shared / "incident"
    for name, rows in (("more", MORE), ("warehouse", WAREHOUSE)):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    both = machine(folder / "local", {}, **SETTINGS), machine(folder / "far", storage, **SETTINGS)
    for trail in both:
        (trail.settings.folder / "grants.yml").write_text(json.dumps(GRANTS))
        trail.ingest("postgres", incident / "postgres" / "postgresql.csv")
        trail.ingest("openlineage", incident / "openlineage.jsonl")
        trail.ingest("dbt", incident / "dbt")
        trail.ingest("git", incident / "repo.bundle")
        trail.ingest("sql", folder / "more.jsonl", dialect="postgres")
        trail.ingest("snowflake", folder / "warehouse.jsonl")
    return both


@pytest.fixture
def asked(monkeypatch):
    queries, rows = [], Trino.rows

    def noted(engine, query, parameters):
        queries.append(query)
        return rows(engine, query, parameters)

    monkeypatch.setattr(Trino, "rows", noted)
    return queries


def notes_of(trail):
    """Without its own folder, and without the times that depend on the clock."""
    told = (note.replace(str(trail.settings.folder), "") for note in trail.notes)
    return [re.sub(r"\S+\.\d+Z", "", note) for note in told if not note.startswith("Range: since")]


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_same_answer(trails, asked, question):
    local, far = trails
    expected = QUESTIONS[question](local)
    assert expected.height
    assert not asked
    assert_frame_equal(QUESTIONS[question](far), expected, rel_tol=1e-9, abs_tol=1e-9)
    assert notes_of(far) == notes_of(local)
    assert asked


def test_the_same_report(trails, asked, tmp_path):
    def tables(trail):
        page = trail.report(tmp_path / "report.html", dataset=ACTORS).read_text()
        return re.findall(r"<table.*?</table>", page, re.DOTALL)

    local, far = map(tables, trails)
    assert local and asked
    assert far == local


def test_the_same_for_erasure(trails):
    def seen(trail):
        with open_index(trail.settings) as index:
            return load_graph(index), index.ask("unanalysed_copies").fetchall()

    local, far = map(seen, trails)
    assert local[0].derivations and local[1]
    assert far == local


def test_trino_reads_the_facts_themselves(trails, trino):
    expected = trails[0].sql("select count(*), max(start_time) from facts.statements").row(0)
    assert trino.execute("select count(key), max(start_time) from audit.statements") == [
        [*expected]
    ]


def test_failures_name_their_cause(trails, storage, tmp_path, s3):
    wrong = {"url": storage["trino"]["url"], "catalog": "absent"}
    with pytest.raises(QuestionError, match=r"Trino refused .*absent"):
        machine(tmp_path, storage | {"trino": wrong}).status()
    with pytest.raises(StoreError, match="cannot ask Trino at"):
        machine(tmp_path, storage | {"trino": wrong | {"url": s3.endpoint}}).status()
    assert machine(tmp_path, storage).sql("select count(*) from statements").item()


def test_a_purge_takes_the_published_tables_with_it(trails, trino, lake):
    far, subject = trails[1], [Identifier("gone@example.com")]
    assert "gone@" in far.who_read("s.new", user=AWKWARD)["statement"].item()
    store = Store(far.settings.store, far.settings.storage)
    with open_index(far.settings) as earlier:
        redact(store, subject)
        with pytest.raises(QuestionError, match="an erasure changed the store"):
            earlier.fetch("select count(*) from fact_files")
    assert "statements" not in remaining(store, subject)
    assert store.storage.names("published") == set()
    assert trino.execute("show tables from audit_index") == []
    assert "gone@" not in far.who_read("s.new", user=AWKWARD)["statement"].item()
