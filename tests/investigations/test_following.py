"""Trace and lineage, which follow data through time."""

from tests.correlate.history import History, at, event, statement
from tests.correlate.run_sources import manifest, model

TABLE = "etl: create table s.a (id int, email text)"


def traced(history, name, minute, *fields):
    rows = history.trail.trace(name, since=at(minute)).to_dicts()
    fields = fields or ("event", "user", "dataset")
    return [" ".join(str(row[field]).removeprefix("db.s.") for field in fields) for row in rows]


def edges(history, name, **options):
    rows = history.trail.lineage(name, **options).select(
        "source", "source_column", "target", "target_column"
    )
    return [".".join(filter(None, row)).replace(".db.s.", ">")[5:] for row in rows.rows()]


def test_only_what_was_made_after_the_data_arrived_is_exposed(history):
    history.ran(
        TABLE,
        "old: create table s.before as select * from s.a",
        "etl: create table s.b (contact text)",
        "old: create table s.early as select * from s.b",
        "old: create view s.v as select contact as c from s.b",
        "old: select * from s.v",
        "ann: insert into s.b select lower(email) from s.a",
        "bob: select c from s.v",
        "bob: create table s.late as select c from s.v",
        "bob: create table s.counted as select count(c) as n from s.v",
        "bob: copy s.late to '/tmp/out.csv'",
        "eve: copy s.late to stdout",
        "etl: truncate s.b",
        "new: select * from s.v",
        "new: create table s.after as select * from s.b",
        "new: select * from s.before, s.early, s.counted, s.after",
        "cat: select id from s.a",
        "cat: select * from s.late",
    )
    assert traced(history, "a.email", 2) == [
        "copy ann b",
        "view None v",
        "read bob b",
        "copy bob late",
        "read bob b",
        "export bob file:///tmp/out.csv",
        "export eve late",
        "read cat late",
    ]
    assert {"copy bob counted", "read cat a"} <= set(traced(history, "a", 2))


def test_a_write_under_way_when_the_data_arrived_is_possible(history):
    history.ran(
        TABLE,
        ("bob", "insert into s.c select email from s.b", {"end_time": at(3)}),
        "ann: insert into s.b select email from s.a",
    )
    assert traced(history, "a", 0, "dataset", "certain") == ["b True", "c False"]


def test_a_job_without_column_lineage_possibly_carries_the_column(history):
    history.ran(TABLE).ingest("openlineage", [event(5, "COMPLETE", "r", ["db.s.a"], ["db.s.b"])])
    assert traced(history, "a.email", 0, "dataset", "columns", "certain") == ["b ['*'] False"]


def test_cycles_end_and_rolled_back_copies_expose_nothing(history):
    history.ran(
        TABLE,
        "ann: create table s.b as select * from s.a",
        "ann: insert into s.a select * from s.b",
        "ann: begin",
        "ann: create table s.undone as select * from s.b",
        "ann: rollback",
    )
    assert traced(history, "a", 0) == ["copy ann b", "copy ann a", "read ann b"]
    assert edges(history, "a", direction="downstream") == ["a>b", "b>a"]


def test_lineage_as_it_was(history):
    history.ran(
        TABLE,
        "etl: create table s.other (id int, phone text)",
        "etl: create view s.v as select id, email as contact from s.a",
        "etl: create table s.t as select contact from s.v where id > 1",
        "etl: create or replace view s.v as select id, phone as contact from s.other",
        "etl: drop table s.t",
    )
    assert edges(history, "v", at=at(1)) == []
    assert edges(history, "v", at=at(3)) == ["a>v", "v>t"]
    assert edges(history, "v", at=at(4)) == ["other>v", "v>t"]
    assert edges(history, "v") == ["other>v"]
    assert edges(history, "t.CONTACT", at=at(3)) == ["v.contact>t.contact", "a.email>v.contact"]
    assert edges(history, "a.id", at=at(3)) == ["a.id>v.id"]
    assert edges(history, "a", at=at(3), depth=1) == ["a>v"]
    assert "There is more downstream, beyond depth 1." in history.trail.notes


def test_a_job_that_wrote_one_table_and_later_another(history):
    runs = [event(n, "COMPLETE", out, ["db.s.a"], [f"db.s.{out}"]) for n, out in enumerate("xy")]
    history.ingest("openlineage", runs)
    assert edges(history, "a", at=at(0)) == ["a>x"]
    assert edges(history, "a") == ["a>x", "a>y"]


def test_a_long_chain_and_a_diamond_are_drawn(history, run):
    pairs = [(n, n + 1) for n in range(40)] + [(0, 2)]
    runs = [event(0, "COMPLETE", f"{a}-{b}", [f"db.s.t{a}"], [f"db.s.t{b}"]) for a, b in pairs]
    history.ingest("openlineage", runs)
    lines = run("lineage", "t0").out.splitlines()
    assert len(lines) == 1 + len(pairs)
    assert lines[-1] == "└─ db.s.t2  (see above)"
    assert max(map(len, lines)) <= 100


def test_a_view_that_only_a_manifest_tells_of(history):
    view = model("v", "select email as contact from db.s.a", materialized="view", schema="s")
    history.trail.ingest(*manifest(history.folder, "i", 0, [view]))
    history.ran(TABLE, "bob: create table s.b as select contact from s.v")
    assert history.trail.lineage("v")["basis"].to_list() == ["declared", "statement"]
    assert traced(history, "a.email", 0) == ["view None v", "copy bob b"]


def test_a_reader_whose_query_id_a_copy_also_had_is_traced(history):
    history.ran(TABLE, "ann: create table s.b as select email from s.a")
    history.ran(("eve", "select email from s.a", {"query_id": "q1", "start_time": at(5)}))
    assert traced(history, "a", 0) == ["copy ann b", "read eve a"]


def test_ties_do_not_follow_the_order_of_arrival(tmp_path):
    def answers(*names):
        history = History(tmp_path / "".join(names))
        for name in names:
            history.ran((name, f"create table s.{name} (email text)", {"query_id": name}))
            history.datasets()
        lines = (
            TABLE,
            "etl: create or replace view s.x as select email from s.a",
            "etl: create or replace view s.y as select email from s.a",
            "etl: create view s.z as select email from s.x union all select email from s.y",
        )
        rows = [statement(n, *line.split(": ")) for n, line in enumerate(lines, 1)]
        trail = history.ingest("sql", rows, dialect="postgres").trail
        return trail.trace("a", since=at(9)).to_dicts(), trail.impact("a.email").to_dicts()

    assert answers("x", "y") == answers("y", "x")
