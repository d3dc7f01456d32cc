"""What statements mean, given the others around them."""

import pytest

from correlate.graph import load_graph
from correlate.index import open_index
from tests.correlate.history import History, at, statement
from trail.errors import QuestionError

DBT = '/* {"app": "dbt", "node_id": "model.p.m"} */ '


def test_lineage_passes_through_each_sessions_own_temporary_table(history):
    history.ran(
        "one: create temp table t as select x from s.a",
        "two: create temp table t as select y from s.other",
        "one: create table s.b as select * from t",
        "two: select * from t",
    )
    assert history.flows("db.s.b") == {("db.s.a.x", "x")}
    assert history.reads("a", "query_id") == ["q0"]
    assert history.datasets() == ["db.s.a", "db.s.b", "db.s.other"]


def test_a_temporary_table_hides_its_namesake_only_while_it_lives(history):
    history.ran(
        "u: create table t (x int)",
        "u: create temp table t (x int)",
        "u: select x from t",
        "u: drop table t",
        "u: select x from t",
    )
    assert history.reads("t", "query_id") == ["q4"]
    assert history.writes("t", "operation") == ["create"]


def test_a_dbt_build_is_one_write_with_its_lineage(history):
    build = [
        "ci: begin",
        f"ci: {DBT} create table s.m__dbt_tmp as select email as contact from s.src",
        f"ci: {DBT} alter table s.m rename to m__dbt_backup",
        f"ci: {DBT} alter table s.m__dbt_tmp rename to m",
        "ci: commit",
        f"ci: {DBT} drop table if exists s.m__dbt_backup cascade",
    ]
    history.ran(*build, *build, "u: select * from s.m")
    assert history.writes("m", "query_id", "operation") == [("q1", "create"), ("q7", "create")]
    assert history.flows("db.s.m") == {("db.s.src.email", "contact")}
    assert history.reads("m", "columns", "written_by") == [(["contact"], "q7")]
    assert history.writes("m", "query_id", at=at(9)) == ["q1"], "it took effect at the commit"
    assert history.datasets() == ["db.s.m", "db.s.src"]


def test_an_incremental_merge_reads_through_its_staging_view(history):
    history.ran(
        f"ci: {DBT} create or replace temporary view s.m__dbt_tmp as select id, v from s.src",
        f"ci: {DBT} delete from s.m where id in (select id from s.m__dbt_tmp)",
        f"ci: {DBT} insert into s.m (id, v) select id, v from s.m__dbt_tmp",
        dialect="snowflake",
    )
    assert history.writes("m", "operation", "query_id") == [("delete+insert", "q2")]
    assert history.reads("src", "columns") == [["ID"], ["ID", "V"]]
    assert history.flows("DB.S.M") == {("DB.S.SRC.ID", "ID"), ("DB.S.SRC.V", "V")}


def test_a_swap_is_one_statement_and_two_writes(history):
    history.ran("u: alter table s.a swap with s.b", dialect="snowflake")
    assert history.writes("a", "operation", "query_id") == [("swap", "q0")]
    assert history.writes("b", "operation", "query_id") == [("swap", "q0")]
    assert history.reads("a") == []


def test_readers_follow_a_table_across_a_rename(history):
    history.ran(
        "early: select x from s.old",
        "u: alter table s.old rename to new",
        "u: create table s.old (y int)",
        "other: select y from s.old",
        "late: select x from s.new",
    )
    assert history.reads("new", "user", "dataset") == [("early", "db.s.old"), ("late", "db.s.new")]


def test_views_expand_as_defined_at_the_time(history):
    history.ran(
        "o: create view s.inner_ as select email as contact, id from s.a where active",
        "o: create view s.outer_ as select * from s.inner_",
        "before: select contact from s.outer_",
        "o: create or replace view s.inner_ as select phone as contact, id from s.b",
        "after: select contact from s.outer_",
    )
    assert history.reads("a", "user", "via", "columns") == [
        ("before", "db.s.outer_", ["active", "email"])
    ]
    assert history.reads("b", "user", "columns", "certain") == [("after", ["phone"], True)]


def test_a_view_that_was_rolled_back_still_shows_its_reader(history):
    history.ran(
        "u: begin",
        "u: create view s.v as select * from s.secret",
        "u: select * from s.v",
        "u: rollback",
        "u: create table s.v (x int)",
        "later: select * from s.v",
    )
    assert history.reads("secret") == ["u"]


def test_views_that_name_each_other_end(history):
    history.ran(
        "o: create view s.a as select x from s.b",
        "o: create view s.b as select x from s.a",
        "u: select x from s.a",
    )
    assert history.reads("b") == ["u"]


def test_a_materialized_view_reads_when_refreshed(history):
    history.ran(
        "o: create materialized view s.m as select x from s.a",
        "u: select x from s.m",
        "r: refresh materialized view s.m",
    )
    assert history.reads("a") == ["o", "r"]


def test_the_search_path_finds_what_existed_then(history):
    history.ran(
        "o: create table b.t (x int)",
        "u: set search_path to a, b",
        "u: select x from t",
        "o: create table a.t (x int)",
        "u: select x from t",
        "other: select x from t",
    )
    assert history.reads("b.t", "query_id") == ["q2"]
    assert history.reads("a.t", "query_id") == ["q4"]
    assert history.reads("public.t") == ["other"]


def test_a_schema_named_after_the_user_comes_first(history):
    history.ran("o: create table u.t (x int)", "u: select x from t", "v: select x from t")
    assert history.reads("u.t") == ["u"]


def test_use_and_prepared_statements_belong_to_their_session(history):
    history.ran(
        "u: set search_path to s",
        "u: prepare p as select x from t where y = $1",
        "u: execute p(1)",
        "v: execute p(1)",
    )
    assert history.reads("s.t", "query_id", "columns") == [("q2", ["x", "y"])]
    assert history.trail.status()["unanalysed"].to_list() == [1]


@pytest.mark.parametrize(
    ("lines", "statuses"),
    [
        (["begin", "UPDATE", "rollback"], ["rolled_back"]),
        (["begin; UPDATE; rollback"], ["rolled_back"]),
        (["begin", "UPDATE", "commit", "rollback"], ["ok"]),
        (["UPDATE", "rollback"], ["ok"]),
        (["begin", "UPDATE"], ["unconfirmed"]),
        (["begin", "UPDATE", "commit and chain", "UPDATE", "rollback"], ["ok", "rolled_back"]),
        (["begin; UPDATE; commit; begin; UPDATE; rollback"], ["ok"]),
        (["begin", "UPDATE", "FAIL", "commit"], ["rolled_back"]),
        (["begin", "UPDATE", "savepoint a", "FAIL", "rollback to a", "commit"], ["ok"]),
        (
            ["begin", "UPDATE", "savepoint a", "UPDATE", "rollback to a", "end"],
            ["rolled_back", "ok"],
        ),
    ],
)
def test_a_write_shares_its_transactions_fate(history, lines, statuses):
    history.ran(
        *(
            ("u", "select 1 / 0", {"status": "failed"})
            if line == "FAIL"
            else ("u", line.replace("UPDATE", "update s.t set x = 1"), {})
            for line in lines
        )
    )
    assert history.writes("t", "status") == statuses
    assert history.writes("t", "status", at=at(60)) == [s for s in statuses if s == "ok"]


def test_a_failed_statement_defines_nothing_and_makes_no_edge(history):
    history.ran(
        ("o", "create view s.v as select * from s.a", {"status": "failed"}),
        "u: select * from s.v",
        ("w", "insert into s.b select * from s.a", {"status": "denied"}),
    )
    assert history.reads("a", "user", "status") == [("w", "denied")]
    assert history.trail.sql("from lineage").is_empty()


def test_columns_resolve_by_the_schema_then_in_force(history):
    history.ran(
        "o: create table s.t (a int, b int)",
        "one: select * from s.t",
        "o: alter table s.t add column c int",
        "two: select * from s.t",
        "three: select count(*) from s.t",
    )
    assert history.reads("t", "columns") == [["a", "b"], ["a", "b", "c"], []]
    assert history.reads("t", column="C") == ["two"]


def test_unresolved_columns_are_possible(history):
    history.ran(
        "star: select * from s.t",
        "joined: select email from s.t join s.u on t.id = u.id",
        "named: select email from s.t",
        "other: select id from s.t",
    )
    assert history.reads("t", "user", "certain", column="email") == [
        ("star", False),
        ("joined", False),
        ("named", True),
    ]


def test_an_unanalysed_statement_is_a_possible_access(history):
    history.ran(
        "o: create table s.pay (x int)",
        "u: do $$ begin execute 'delete from ' || 'pay'; end $$",
        "v: do $$ begin perform payroll(); end $$",
    )
    assert history.reads("pay", "user", "certain") == [("u", False)]
    assert "could not be analysed: 2" in " ".join(history.trail.notes)
    assert history.writes("pay", "user", "certain") == [("o", True), ("u", False)]
    assert history.writes("pay", at=at(60)) == ["o"]


def test_at_matches_statements_running_then(history):
    history.ran(("long", "select * from s.t", {"end_time": at(30)}), "short: select * from s.t")
    assert history.reads("t", at="2027-01-04 09:20") == ["long"]
    assert history.reads("t", at="2027-01-04 09:31") == []
    assert history.reads("t", user="SHORT") == ["short"]


def test_silence_is_explained(history):
    history.ran("u: select * from s.t", ("u", "select 1", {"start_time": at(600)}))
    history.reads("t", at="2027-01-04 12:00")
    assert "the range lies in a gap" in " ".join(history.trail.notes)
    history.reads("t", at="2026-01-01")
    assert "No query history covers this range" in " ".join(history.trail.notes)
    assert history.trail.status()["gaps"].to_list() == [
        ["2027-01-04T09:00:00Z/2027-01-04T19:00:00Z"]
    ]


@pytest.mark.parametrize(
    "query",
    [
        "create table x (a int)",
        "select 1; select 2",
        "copy (select 1) to '{folder}/out.csv'",
        "from read_text('{folder}/audit.yml')",
        "install httpfs",
        "set enable_external_access = true",
    ],
)
def test_free_sql_only_reads_the_trail(history, query):
    history.ran("u: select * from s.t")
    with pytest.raises(QuestionError):
        history.trail.sql(query.format(folder=history.folder))
    assert history.trail.sql("select count(*) from statements").item() == 1


def test_a_cloned_database_is_a_copy_of_each_table(history):
    history.ran(
        "o: create table prod.s.people (email text)",
        "o: create table db.prod.other (x int)",
        "u: create database dev clone prod",
        "u: drop database prod",
        dialect="snowflake",
    )
    assert history.flows("DEV.S.PEOPLE") == {("PROD.S.PEOPLE.EMAIL", "EMAIL")}
    assert history.reads("prod.s.people") == ["u"]
    assert history.writes("prod.s.people", "operation") == ["create", "drop"]
    assert history.writes("other", "operation") == ["create"]


def test_a_postgres_log_of_failures_alone_covers_nothing(tmp_path):
    log, trail = tmp_path / "postgresql.log", History(tmp_path).trail
    prefix = "2027-01-04 09:00:00.000 UTC [7] ann@db"
    failure = f"{prefix} ERROR:  division by zero\n{prefix} STATEMENT:  select 1/0 from s.t\n"
    for more, verdict in (
        ("", "Not covered"),
        (f"{prefix} LOG:  statement: table s.t\n", "Covered"),
    ):
        log.write_text(failure + more)
        trail.ingest("postgres", log)
        trail.who_read("t")
        assert trail.notes[1].startswith(f"{verdict} by postgres")


def test_the_sql_is_left_out_of_a_long_range_unless_asked_for(history, monkeypatch):
    monkeypatch.setattr("correlate.questions._MOST_TEXTS_SCANNED", 1)
    text = "insert into s.t select * from s.t"
    rows = [statement(minute, "ann", text) for minute in (0, 600)]
    trail = history.ingest("sql", rows, dialect="postgres").trail
    for ask in (trail.who_read, trail.who_wrote):
        assert "statement" not in ask("t").columns and "--statements" in trail.notes[-1]
        assert ask("t", statements=True)["statement"].to_list() == [text, text]
        assert ask("t", since=at(300))["statement"].to_list() == [text]


@pytest.mark.parametrize("order", [1, -1])
def test_a_table_dropped_and_made_at_one_instant_may_still_exist(history, order):
    texts = ["drop table s.t", "create table s.t (id int)"][::order]
    rows = [statement(0, "ann", text, query_id=f"q{n}") for n, text in enumerate(texts)]
    with open_index(history.ingest("sql", rows, dialect="postgres").trail.settings) as index:
        assert [node.dropped for node in load_graph(index).nodes.values()] == [False]
