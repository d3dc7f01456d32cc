# ruff: noqa: F811
import signal
import subprocess
import sys

import duckdb
import pytest

from erasure.holders import duckdb_rewrite
from erasure.holders.duckdb import DuckDBHolder
from erasure.holders.holder import BlockedError
from tests.erasure.holders.databases import duck, keyed  # noqa: F401
from trail.errors import ErasureError

T = ("t",)
ANN = "ann@example.com"
PEOPLE = f"create table t(email text); insert into t values ('{ANN}'), ('bob');"


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def erase(holder):
    holder.delete(T, keyed("email", ANN))
    holder.settle()


def test_everything_else_is_preserved(duck):
    duck.run(
        PEOPLE
        + """
        create schema s; create schema s.inner_s; create table s.inner_s.x as select 7 a;
        create sequence ids start 5 increment 2;
        create table staff(
            id int primary key default nextval('ids'), boss int references staff(id),
            twice int generated always as (id * 2),
            name text collate nocase unique check (name > '')
        );
        insert into staff(name) values ('a'), ('b');
        insert into staff(boss) values (7); insert into staff(boss) values (9);
        update staff set boss = 11 where id = 5;
        create table s.log(what text); create table s.orders(n int);
        insert into s.orders values (1);
        create trigger added after insert on s.orders for each statement
            insert into s.log values ('added');
        create trigger gone after delete on t for each statement delete from s.orders;
        create index by_n on s.orders(n);
        create view v(e) as select email from mart.main.t;
        create macro plus(a, b := 2) as a + b; create macro listed(a) as table select a;
        comment on table t is 'it''s'; comment on column t.email is 'c'; comment on view v is 'v';
        comment on index s.by_n is 'i'; comment on column v.e is 'e';
        """,
        storage_compatibility_version="latest",
    )
    staff = duck.run("from staff order by id")
    assert duck.holder.find(T, keyed("email", ANN)).caveats == ("the trigger gone will not fire",)
    erase(duck.holder)

    assert duck.files_with(ANN) == []
    assert duck.run("from staff order by id") == staff
    assert duck.run("select nextval('ids'), plus(1), * from v, listed(4), s.inner_s.x") == [
        (13, 3, "bob", 4, 7)
    ]
    assert duck.run("from s.orders") == [(1,)]
    assert duck.run("insert into s.orders values (2); from s.log") == [("added",)]
    assert duck.run("delete from t; from s.orders") == []
    assert duck.run("select comment from duckdb_indexes()") == [("i",)]
    assert duck.run("select comment from duckdb_tables() where table_name = 't'") == [("it's",)]
    with pytest.raises(duckdb.ConstraintException):
        duck.run("insert into staff(boss) values (99)")


@pytest.mark.parametrize("version", ["v1.0.0", "v1.2.0", "v1.4.0", "latest"])
def test_the_file_keeps_its_format_mode_and_links(duck, version):
    duck.run(PEOPLE, storage_compatibility_version=version, default_block_size="16384")
    layout = "select tags, block_size from duckdb_databases() natural join pragma_database_size()"
    before = duck.run(layout)
    duck.path.chmod(0o640)
    link = duck.path.with_name("link.duckdb")
    link.symlink_to(duck.path)
    erase(DuckDBHolder(link))
    assert link.is_symlink()
    assert duck.path.stat().st_mode & 0o777 == 0o640
    assert duck.run(layout) == before
    assert duck.files_with(ANN) == []


def test_deleted_rows_are_noticed_in_a_compressed_table(duck):
    duck.run("create table t as select 'user-' || range email from range(200000)")
    subject = keyed("email", "user-77")
    duck.holder.delete(T, subject)
    assert "1 deleted rows" in duck.holder.verify(T, subject).remains[0]
    duck.holder.settle()
    assert duck.holder.verify(T, subject).remains == ()
    assert duck.run("select count(*) from t") == [(199_999,)]


@pytest.mark.parametrize("version", ["v1.0.0", "latest"])
def test_a_subject_that_is_an_enum_label(duck, version):
    duck.run(
        f"""create type person as enum ('{ANN}', 'o''b'); comment on type person is 'p';
        create table t(email person); create table u(email person, friends person[]);
        create index i on t(email);
        insert into t values ('{ANN}'), ('o''b');
        insert into u values ('{ANN}', []), ('o''b', ['o''b'])""",
        storage_compatibility_version=version,
    )
    duck.holder.delete(("u",), keyed("email", ANN))
    erase(duck.holder)
    assert duck.files_with(ANN) == []
    assert duck.run("from t natural join u") == [("o'b", ["o'b"])]
    assert duck.run("select enum_range(null::person)") == [(["o'b"],)]


def test_an_enum_label_that_cannot_be_dropped_blocks(duck):
    duck.run(f"create table t(email enum('{ANN}', 'b') primary key); insert into t values ('b')")
    with pytest.raises(BlockedError, match="ENUM"):
        erase(duck.holder)
    assert "label" in duck.holder.verify(T, keyed("email", ANN)).remains[0]


def test_keys_of_duckdb_s_own_types(duck):
    wide = str(2**100 + 1)
    duck.run("create table t(h hugeint, c text collate nocase, n timestamp_ns, l int[])")
    duck.run("insert into t values (?, 'Ann', '2026-01-01 00:00:00.000000001', [1])", [wide])
    for column, same, other in [
        ("h", wide, str(2**100)),
        ("c", "ANN", "an"),
        ("n", "2026-01-01 00:00:00.000000001", "2026-01-01 00:00:00"),
    ]:
        assert duck.holder.find(T, keyed(column, same)).rows == 1
        assert duck.holder.find(T, keyed(column, other)).rows == 0
    assert duck.holder.values(T, keyed("c", "ann"), ["h"]).to_pylist() == [{"h": wide}]
    with pytest.raises(ErasureError, match="single value"):
        duck.holder.find(T, keyed("l", "1"))


def test_a_missing_file_is_not_created(duck):
    for call in (duck.holder.settle, lambda: erase(duck.holder), duck.holder.tables):
        with pytest.raises(ErasureError, match="no DuckDB file"):
            call()
    assert not duck.path.exists()


def test_a_hard_link_blocks(duck):
    duck.run(PEOPLE)
    duck.path.with_name("other").hardlink_to(duck.path)
    with pytest.raises(BlockedError, match="hard link"):
        erase(duck.holder)


@pytest.mark.parametrize("read_only", [True, False])
def test_other_connections_block(duck, read_only):
    duck.run(PEOPLE)
    with duckdb.connect(duck.path, read_only=read_only), pytest.raises(BlockedError, match="lock"):
        duck.holder.settle()
    code = f"import duckdb; c = duckdb.connect({str(duck.path)!r}, {read_only}); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(BlockedError, match="lock"):
            erase(duck.holder)
        other.communicate(b"\n")


@pytest.mark.parametrize("step", ["_copy", "_lock", "_swap"])
def test_no_commit_is_lost_during_a_rewrite(duck, monkeypatch, step):
    duck.run(PEOPLE)
    original, committed = getattr(duckdb_rewrite, step), []
    write = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute('insert into t values (1)')"

    def interrupted(*arguments):
        committed.append(python(write, duck.path).returncode == 0)
        return original(*arguments)

    monkeypatch.setattr(duckdb_rewrite, step, interrupted)
    if step == "_lock":
        with pytest.raises(BlockedError):
            duck.holder.settle()
    else:
        duck.holder.settle()
    assert any(committed) == (step == "_lock")
    assert duck.run("select count(*) from t") == [(2 + sum(committed),)]


def test_a_copy_that_differs_is_not_swapped_in(duck, monkeypatch):
    duck.run(PEOPLE)
    monkeypatch.setattr(duckdb_rewrite, "_copy_rows", lambda *_: None)
    with pytest.raises(BlockedError, match=r"main\.t \(rows\)"):
        erase(duck.holder)
    assert duck.run("from t") == [("bob",)]
    assert list(duck.path.parent.iterdir()) == [duck.path]


@pytest.mark.parametrize("step", ["_copy_rows", "_swap", "shutil.rmtree"])
def test_a_killed_rewrite_is_finished_by_the_next(duck, step):
    duck.run(PEOPLE)
    killed = python(
        "import os, pathlib, sys\n"
        "from erasure.holders import duckdb_rewrite as r\n"
        f"r.{step} = lambda *_: os.kill(os.getpid(), 9)\n"
        "r.rewrite(pathlib.Path(sys.argv[1]))",
        duck.path,
    )
    assert killed.returncode == -signal.SIGKILL
    assert duck.run("from t") == [(ANN,), ("bob",)]
    erase(duck.holder)
    assert list(duck.path.parent.iterdir()) == [duck.path]
    assert duck.files_with(ANN) == []


def test_the_log_of_a_dead_writer_is_folded_in(duck):
    duck.run("create table other(a int)")
    code = "import duckdb, os, sys; c = duckdb.connect(sys.argv[1]); c.execute(sys.argv[2])"
    python(code + "; os._exit(0)", duck.path, PEOPLE)
    assert [path.suffix for path in duck.files_with(ANN)] == [".wal"]
    erase(duck.holder)
    assert duck.files_with(ANN) == []
    assert duck.run("from t") == [("bob",)]


@pytest.mark.parametrize(
    "statement",
    [
        "delete from t where n = 1",
        "update t set email = null",
        "alter table t drop email",
        "drop table t",
        "create or replace table t as from t where n = 2",
    ],
)
def test_what_each_statement_leaves_in_the_file(duck, statement):
    duck.run("create table t as from (values ('ann@example.com', 1), ('b', 2)) t(email, n)")
    duck.run("create table kept as select 'cy' as email")
    duck.run(f"{statement}; checkpoint; vacuum")
    tables = [name for (name,) in duck.run("show tables")]
    before = [duck.run(f"from {name}") for name in tables]
    assert duck.files_with("ann@example.com")
    duck.holder.settle()
    assert duck.files_with("ann@example.com") == []
    assert [duck.run(f"from {name}") for name in tables] == before


def test_missing_tables_cost_one_look_and_a_new_one_is_seen(tmp_path, monkeypatch):
    file = tmp_path / "mart.duckdb"
    duckdb.connect(file).close()
    holder = DuckDBHolder(file)
    assert holder.describe(("late",)) is None
    with monkeypatch.context() as patch:
        patch.delattr(duckdb, "connect")
        assert holder.describe(("dropped",)) is None
    with duckdb.connect(file) as db:
        db.execute("create table Late as select 1 as id")
    assert holder.describe(("late",)).rows == 1
