"""Which datasets an erasure finds, and what it does with each."""

import json
import sys

import duckdb
import pyarrow as pa
import pytest

from audit import tagging
from tests.correlate.history import dataset, statement
from tests.erasure.decoder import places
from tests.erasure.lake import events, make_old
from tests.erasure.site import ANN, BOB, COUNTS, EVENTS, Site, carrying, in_lake


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path).load(EVENTS)


def test_copies_renames_cycles_views_and_leftovers(site):
    site.run(
        "create table copy as select actor as who, n from raw.events",
        "create temp table t as select * from copy",
        "create table through_temp as select * from t",
        "create table first_name as select * from raw.events",
        "alter table first_name rename to renamed",
        "create table back as select * from copy",
        "insert into copy select who, n from back",
        "create view shown as select actor from raw.events",
        "create table of_view as select actor from shown",
        "create table grouped as select actor, count(*) as n from raw.events group by actor",
        "create table gone as select * from raw.events",
        "drop table gone",
    ).load("create table copy__dbt_backup as from copy", "create table failed (actor text)")
    site.log("insert into failed select actor from raw.events", status="failed")
    before = site.mart.read_bytes()
    expected = {
        "mart.raw.events": ("delete", 2),
        "mart.main.copy": ("delete", 4),
        "mart.main.copy__dbt_backup": ("delete", 4),
        "mart.main.through_temp": ("delete", 2),
        "mart.main.first_name": ("delete", 0),
        "mart.main.renamed": ("delete", 2),
        "mart.main.back": ("delete", 2),
        "mart.main.shown": ("none", None),
        "mart.main.of_view": ("delete", 2),
        "mart.main.grouped": ("delete", 1),
        "mart.main.gone": ("delete", 0),
    }
    assert site.erase(yes=False) == expected
    assert (site.mart.read_bytes(), site.states()) == (before, [])
    assert places(site.folder, ANN)

    assert site.erase(ANN.upper()) == expected
    assert places(site.folder, ANN) == places(site.folder, ANN.upper()) == []
    assert site.rows("renamed") == [(BOB, "api", 3), (None, "web", 4)]


def test_rows_of_several_subjects_and_chains_of_joins(tmp_path):
    customer = {"mart.raw.users": "id", "mart.raw.orders": "buyer", "mart.raw.gifts": ["a", "b"]}
    order = {"mart.raw.orders": "id", "mart.raw.items": "order_id"}
    link = {"from": "customer", "to": "order", "via": "mart.raw.orders"}
    site = Site(tmp_path, {"customer": customer, "order": order}, links=[link]).run(
        "create table raw.users as select 1 as id",
        "create table raw.orders as select 7 as id, 1 as buyer",
        "create table raw.items as select 7 as order_id, 5 as price",
        "create table raw.gifts as select 2 as a, 1 as b",
        """create table spent as select u.id, sum(price) as spent from raw.users u
            join raw.orders o on o.buyer = u.id join raw.items i on i.order_id = o.id group by 1""",
        "create table both_sides as select a as giver, b from raw.gifts",
        "create table one_side as select giver, count(*) as n from both_sides group by 1",
        "create table upserted as select id, buyer from raw.orders",
        "delete from upserted where id in (select id from raw.orders)",
        "insert into upserted select id, buyer from raw.orders",
    )
    plan = site.erase("1", yes=False)
    assert {name: step for name, step in plan.items() if ".main." in name} == {
        "mart.main.spent": ("delete", 1),
        "mart.main.both_sides": ("delete", 1),
        "mart.main.one_side": ("blocked", None),
        "mart.main.upserted": ("delete", 1),
    }


def test_a_union_of_two_kinds_of_key_is_never_deleted_from(tmp_path):
    site = Site(tmp_path, {"customer": {"mart.raw.customers": "customerid"}}).load(
        'create table raw.customers as from (values (1), (42), (null)) t("CustomerId")',
        "create table raw.suppliers as select 42 as id",
    )
    union = (
        "select CustomerId as party_id from raw.customers union all select id from raw.suppliers"
    )
    site.run(f"create table parties as {union}")
    assert site.erase("042")["mart.main.parties"] == ("blocked", None)
    assert "erasure.recompute.mart.main.parties" in site.reasons["mart.main.parties"]
    assert site.rows("raw.customers") == [(1,), (None,)]
    assert site.states() == ["incomplete"]

    site.recompute("mart.main.parties", sql=union)
    assert site.told(site.trail.resume_erasure(yes=True))["mart.main.parties"][0] == "recompute"
    assert site.rows("parties") == [(1,), (42,), (None,)]
    assert [(e["status"], e["rows_deleted"]) for e in site.ledger()] == [
        ("incomplete", {"mart.raw.customers": 1}),
        ("complete", {}),
    ]


def test_a_row_that_an_outer_join_gave_a_key_is_not_the_subjects(site):
    site.run("create table repos as select unnest(['solo', 'empty']) as repo")
    joins = {
        "by_left": "repos left join raw.events using (repo)",
        "by_right": "raw.events right join repos using (repo)",
        "by_full": "raw.events full join repos using (repo)",
        "theirs": "raw.events left join repos using (repo)",
    }
    site.run(*(f"create table {name} as select actor, repo from {j}" for name, j in joins.items()))
    site.recompute("mart.main.by_left", sql=f"select actor, repo from {joins['by_left']}")
    assert site.erase() == {
        "mart.raw.events": ("delete", 2),
        "mart.main.theirs": ("delete", 2),
        "mart.main.by_left": ("recompute", None),
        "mart.main.by_right": ("blocked", None),
        "mart.main.by_full": ("blocked", None),
    }
    assert "outer join" in site.reasons["mart.main.by_right"]
    assert site.rows("by_left") == [(None, "empty"), (None, "solo")]


def test_an_insert_with_no_column_list_goes_by_the_tables_own_columns(site):
    site.load(
        "create table swapped (actor text, Who text)",
        "create table starred (who text, what text, n int)",
        "create table counted (who text, n int)",
        "create table topped (actor text, repo text)",
    ).run(
        "insert into swapped select repo, actor from raw.events",
        "insert into starred select * from raw.events",
        "insert into counted select who, count(*) from starred group by who",
        "insert into topped select min(actor), repo from raw.events group by repo",
    )
    assert site.erase() == {
        "mart.raw.events": ("delete", 2),
        "mart.main.swapped": ("delete", 2),
        "mart.main.starred": ("delete", 2),
        "mart.main.counted": ("delete", 1),
        "mart.main.topped": ("blocked", None),
    }
    assert site.rows("swapped") == [("api", BOB), ("web", None)]


def test_a_rebuild_that_loses_history_waits_and_so_does_what_reads_it(site):
    total = "select sum(n) as n from mart.main.counts"
    site.run(f"create table counts as {COUNTS}", f"create table total as {total}")
    site.load("delete from raw.events where repo = 'web'")
    site.recompute("mart.main.total", sql=total).recompute("mart.main.counts", sql=COUNTS)
    for _ in range(2):  # The subject's own deleted rows must not explain the loss away.
        done = site.erase()
        assert done["mart.main.counts"] == done["mart.main.total"] == ("blocked", None)
    assert "allow_history_loss" in site.reasons["mart.main.counts"]
    assert len(site.rows("counts")) == 3

    site.recompute("mart.main.counts", allow_history_loss=True).erase()
    assert (site.rows("counts"), site.rows("total")) == ([("api", 1)], [(1,)])
    assert site.states() == ["complete"]


def test_rebuilds_that_feed_each_other_are_blocked(site):
    site.run(
        f"create table a as {COUNTS}", "create table b as from a", "insert into a select * from b"
    )
    site.recompute("mart.main.a", sql=f"{COUNTS} union all from main.b", allow_history_loss=True)
    site.recompute("mart.main.b", sql="select * from main.a", allow_history_loss=True)
    assert site.erase(yes=False)["mart.main.a"] == ("blocked", None)
    assert "its own results" in site.reasons["mart.main.b"]


def test_a_command_that_fails_or_does_nothing_blocks(site):
    site.run("create table top as select min(actor) as top from raw.events")
    for command, reason in (("false", "false exited with 1"), ("true", "name the subject")):
        assert (
            site.recompute("mart.main.top", command=command).erase()["mart.main.top"][0]
            == "blocked"
        )
        assert reason in site.reasons["mart.main.top"]
    rebuild = "update top set top = (select min(actor) from raw.events)"
    script = f"import duckdb; duckdb.connect('mart.duckdb').execute({rebuild!r})"
    site.recompute("mart.main.top", command=[sys.executable, "-c", script]).erase()
    assert (site.rows("top"), site.states()) == ([(BOB,)], ["complete"])
    assert places(site.folder, ANN) == []


def test_openlineage_edges_of_any_age_and_old_versions(tmp_path):
    site = Site(tmp_path, {"actor": {"lake.raw.events": "actor"}})
    lake, source = site.add_lake(), in_lake("raw.events")
    for name in ("events", "x", "y", "replaced", "dropped"):
        lake.create(events(ANN, BOB), name=("raw", name))
    lake.create(events(BOB), name=("raw", "unrelated"))
    top = pa.table({"top": [ANN]})
    lake.create(top, name=("raw", "top"), schema=top.schema)
    lake.load("raw.replaced").overwrite(events("someone"))
    lake.catalog.drop_table("raw.dropped")
    for name in ("x", "y", "replaced", "dropped"):
        site.job([source], [in_lake(f"raw.{name}", **carrying(source, actor="actor", n="n"))])
    other = in_lake("raw.other")
    site.job([source, other], [in_lake("raw.unrelated", **carrying(other, actor="a", n="n"))])
    for name, change in (("replaced", "OVERWRITE"), ("dropped", "DROP")):
        site.job(
            [], [in_lake(f"raw.{name}", lifecycleStateChange={"lifecycleStateChange": change})]
        )
    site.recompute("lake.raw.top", sql="select min(actor) as top from lake.raw.events")
    make_old(lake.folder)

    assert site.erase() == {
        "lake.raw.events": ("delete", 1),
        "lake.raw.x": ("delete", 1),
        "lake.raw.y": ("delete", 1),
        "lake.raw.replaced": ("delete", 0),
        "lake.raw.dropped": ("delete", 0),
        "lake.raw.top": ("recompute", None),
        "lake.raw.unrelated": ("none", None),
    }
    assert places(site.folder, ANN) == []
    assert lake.actors("raw.replaced") == ["someone"]
    assert [{"actor": BOB, "n": 1}] in lake.history("raw.replaced").values()
    assert list(lake.history("raw.top").values()) == [[{"top": BOB}]]


def test_what_cannot_be_reached_keeps_the_request_open_until_attested(site):
    site.configure("erasure", "subjects", "actor", **{"SHOP.RAW.USERS": "email"})
    site.log("create table raw.users (email text)", dialect="snowflake", database="SHOP")
    export = dataset(f"exports/{ANN}/part.csv", "s3://bucket")
    site.job([dataset("mart.raw.events", "duckdb://mart")], [export])
    site.log("insert into ??? select * from raw.events frobnicate (")

    done = site.erase()
    blocked = [name for name, (action, _) in done.items() if action == "blocked"]
    assert (len(blocked), done["mart.raw.events"]) == (3, ("delete", 2))
    told = site.reasons["SHOP.RAW.USERS"]
    assert 'DELETE FROM "SHOP"."RAW"."USERS" WHERE' in told
    assert ANN in told
    assert "history ends by 20" in told
    assert "NOT COMPLETE" in site.trail.certificate(ANN)

    for name in blocked:
        assert site.states() == ["incomplete"]
        note = f"Removed {ANN} by hand"
        site.trail.attest_erasure(site.request(), name, operator="dpo", note=note, yes=True)
    assert site.states() == ["complete"]
    assert "Removed [erased] by hand" in site.trail.certificate(ANN)
    assert places(site.folder / ".audit", ANN) == []


@pytest.mark.parametrize(
    ("measure", "gone"),
    [("sum(n)", 2), ("sum(-n / 7)::decimal(9, 2)", 2), ("min(n)", 1), ("coalesce(max(n), 0)", 3)],
)
def test_history_that_only_a_sum_or_an_extreme_still_has(tmp_path, measure, gone):
    query = f"select 'all' as everyone, {measure} as m from mart.raw.events where n < 4"
    site = Site(tmp_path).load(EVENTS, f"create table measured as {query}")
    site.recompute("mart.main.measured", sql=query)
    assert site.erase(yes=False)["mart.main.measured"][0] == "recompute"
    site.load(f"delete from raw.events where n = {gone}")
    assert site.erase(yes=False)["mart.main.measured"][0] == "blocked"
    assert "allow_history_loss" in site.reasons["mart.main.measured"]


def test_where_lineage_does_not_tell_a_copy_its_rows_do(site):
    source = dataset("mart.raw.events", "duckdb://mart")
    queries = {
        "whole": "from raw.events",
        "filtered": "from raw.events where n <> 2",
        "top": "select min(actor) as actor, repo from raw.events group by repo",
        "with_others": f"from raw.events union all select '{ANN}', 'a namesake', 9",
        "renamed": "select actor as who, n from raw.events",
        "hashed": "select md5(actor) as who, n from raw.events",
    }
    site.load(*(f"create table {name} as {query}" for name, query in queries.items()))
    lineage = carrying(source, who="actor", n="n")
    for field in lineage["columnLineage"]["fields"].values():
        del field["inputFields"][0]["transformations"]
    outputs = [
        dataset(f"mart.main.{name}", "duckdb://mart", **(lineage if "who" in query else {}))
        for name, query in queries.items()
    ]
    for output in outputs:
        site.job([source], [output])
    blocked = {f"mart.main.{name}": ("blocked", None) for name in ("top", "with_others", "hashed")}
    deleted = {"mart.raw.events": 2, "mart.main.whole": 2, "mart.main.filtered": 1}
    deleted["mart.main.renamed"] = 2
    assert site.erase() == blocked | {name: ("delete", rows) for name, rows in deleted.items()}
    advice = "add `mart.main.top: actor` under erasure.subjects.actor"
    assert advice in site.reasons["mart.main.top"]

    site.load(f"insert into renamed values ('{ANN}', 1)")  # As if the delete had not got to it.
    assert site.erase()["mart.main.renamed"] == ("delete", 1)
    assert (ANN, "a namesake", 9) in site.rows("with_others")


def test_statements_that_tagging_recorded_are_redacted(site):
    with tagging.wrap(duckdb.connect(site.mart), team="growth") as mart:
        for actor in (ANN, BOB):
            mart.execute(f"select * from raw.events where actor = '{actor}'")
    for yes in (False, True):
        assert site.erase(yes=yes)["mart.main._query_costs"] == ("delete", 1)
    assert site.rows("(select split_part(statement, '= ', 2)[:12] from _query_costs)") == [
        ("'[erased]'",),
        ("'bob-5512@ex",),
    ]
    assert (places(site.folder, ANN), site.states()) == ([], ["complete"])


def test_a_definition_blocks_only_the_request_of_whom_it_quotes(site):
    site.run(f"create view theirs as from raw.events where actor = '{ANN}'")
    assert site.erase(ANN, BOB, approve_large=True)["(definitions in mart)"] == ("blocked", None)
    assert sorted(site.states()) == ["complete", "incomplete"]
    assert "main.theirs" in site.trail.certificate(ANN)
    assert "main.theirs" not in site.trail.certificate(BOB).partition("written into")[2]


def test_the_subject_in_a_views_definition_or_a_rejected_files_name(site):
    site.run(
        f"create view theirs as from raw.events where actor = '{ANN}'",
        f"create view others as from raw.events where actor = '{BOB}'",
        f"create macro is_them(actor) as actor = '{ANN}'",
        f"create table checked (a text check (a <> '{ANN}'))",
        f"create table filled (a text default '{ANN}')",
    )
    file = site.folder / f"{ANN}.jsonl"
    file.write_text(json.dumps(statement(0, "etl", "select 1")) + "\n{torn\n")
    assert site.trail.ingest("sql", file)["rejected"].sum() == 1
    assert site.erase()["(definitions in mart)"] == ("blocked", None)
    named = "main.checked, main.filled, main.is_them, main.theirs"
    assert f"into {named}:" in site.reasons["(definitions in mart)"]

    site.load("drop view theirs", "drop macro is_them", "drop table checked; drop table filled")
    site.erase()
    assert (places(site.folder / ".audit", ANN), site.states()) == ([], ["complete"])
    assert ANN.encode() not in site.mart.read_bytes()
