# ruff: noqa: F811
import importlib
import sys

import pyarrow as pa
import pytest

from erasure.holders import postgres_storage
from erasure.holders.holder import BlockedError
from erasure.holders.postgres import PostgresHolder
from tests.erasure.holders.databases import keyed, postgres  # noqa: F401
from trail.errors import ErasureError, MissingExtraError

T = ("t",)
ANN = "ann@example.com"
SUBJECT = keyed("email", ANN)
PEOPLE = f"create table t(email text primary key); insert into t values ('{ANN}'), ('bob');"


def test_toast_indexes_partitions_and_statistics(postgres):
    postgres.run(
        f"""create table t(email text, n int, note text) partition by range (n);
        alter table t alter note set storage external;
        create table a partition of t for values from (0) to (5);
        create table b partition of t default;
        create index on t(lower(email)); create statistics s (mcv) on email, n from t;
        insert into t select '{ANN}', n % 9, repeat('her secret ', 900)
        from generate_series(1, 30) n;
        insert into t values ('bob', 1, 'x'); analyze"""
    )
    assert postgres.holder.find(T, SUBJECT).hidden == 3
    assert postgres.files_with("her secret")
    postgres.holder.delete(T, SUBJECT)
    assert postgres.holder.verify(T, SUBJECT).remains == ()
    assert postgres.files_with(ANN) + postgres.files_with("her secret") == []
    assert postgres.run("select * from t") == [("bob", 1, "x")]


def test_inheriting_tables_are_rewritten_too(postgres):
    postgres.run("create table t(email text); create table child(n int) inherits (t)")
    postgres.run(f"insert into child values ('{ANN}', 1), ('bob', 2)")
    assert postgres.files_with(ANN)
    postgres.holder.delete(T, SUBJECT)
    assert postgres.files_with(ANN) == []


def test_padding_domains_and_citext_off_the_search_path(postgres):
    postgres.run(
        """create schema x; create extension citext schema x;
        create domain positive as int check (value > 0);
        create table t(c char(5), i x.citext, p positive, a inet);
        insert into t values ('ann', 'Ann', 2, '10.0.0.1')"""
    )
    for column, same, other in [
        ("c", "ann", "a"),
        ("i", "ANN", "an"),
        ("p", "02", "-1"),
        ("a", "10.0.0.1/32", "ann"),
    ]:
        assert postgres.holder.find(T, keyed(column, same, other)).rows == 1
        assert postgres.holder.find(T, keyed(column, other)).rows == 0
    assert postgres.holder.values(T, keyed("p", "2"), ["c"]).to_pylist() == [{"c": "ann"}]


@pytest.mark.parametrize("foreseen", [True, False])
def test_an_old_snapshot_blocks_until_it_ends(postgres, monkeypatch, foreseen):
    postgres.run(PEOPLE)
    if not foreseen:
        monkeypatch.setattr(postgres_storage, "_outwait_watchers", lambda *_: None)
    with postgres.connect() as reader:
        reader.execute("begin isolation level repeatable read; select 1")
        with pytest.raises(BlockedError, match="backend" if foreseen else "kept deleted rows"):
            postgres.holder.delete(T, SUBJECT)
        assert postgres.files_with(ANN)
        assert postgres.holder.verify(T, SUBJECT).remains
    postgres.holder.delete(T, SUBJECT)
    assert postgres.files_with(ANN) == []


def test_a_prepared_transaction_blocks(postgres):
    postgres.run(PEOPLE)
    postgres.run("begin; create table other(); prepare transaction 'p'")
    try:
        with pytest.raises(BlockedError, match="prepared transaction"):
            postgres.holder.delete(T, SUBJECT)
    finally:
        postgres.run("rollback prepared 'p'")


def test_a_lock_is_not_awaited_for_ever(postgres):
    postgres.run(PEOPLE)
    with postgres.connect() as other:
        other.execute("begin; lock t")
        with pytest.raises(BlockedError, match="locked"):
            postgres.holder.delete(T, SUBJECT)


def test_roles_that_do_not_own_the_table_or_see_every_row(postgres):
    postgres.run(PEOPLE + "create role clerk login; grant all on t to clerk")
    clerk = postgres.holder_as("clerk")
    assert "does not own" in clerk.find(T, SUBJECT).blocked
    with pytest.raises(BlockedError, match="does not own"):
        clerk.delete(T, SUBJECT)

    postgres.run("alter table t owner to clerk, enable row level security")
    postgres.run("alter table t force row level security")
    with pytest.raises(BlockedError, match="row-level security"):
        clerk.find(T, SUBJECT)

    postgres.run("alter table t no force row level security")
    clerk.delete(T, SUBJECT)
    verified = clerk.verify(T, SUBJECT)
    clerk.close()
    assert verified.remains == ()
    assert "pg_statistic" in verified.limits[-1]
    assert postgres.files_with(ANN) == []


ARCHIVE = """create table c(e text);
create function f() returns trigger language plpgsql as $$ begin {} end $$;
create trigger g before delete on t for each row execute function f()"""
CHILD = "create table c(e text references t on delete {}); insert into c select * from t"


@pytest.mark.parametrize(
    "setup",
    [
        CHILD.format("cascade"),
        CHILD.format("set null"),
        CHILD.format("no action deferrable initially deferred"),
        "create table c(); alter table t add boss text references t on delete cascade;"
        f"update t set boss = '{ANN}'",
        ARCHIVE.format("insert into c values (old.email); return old;"),
        ARCHIVE.format("return null;"),
    ],
)
def test_a_delete_has_no_side_effects(postgres, setup):
    postgres.run(PEOPLE + setup)
    before = postgres.run("table t"), postgres.run("table c")
    with pytest.raises(BlockedError) as blocked:
        postgres.holder.delete(T, SUBJECT)
    assert ANN not in str(blocked.value)
    assert (postgres.run("table t"), postgres.run("table c")) == before


def test_a_materialized_view_is_refreshed(postgres):
    postgres.run(PEOPLE + "create materialized view m as table t; analyze")
    postgres.holder.delete(T, SUBJECT)
    assert postgres.holder.describe(("m",)).kind == "materialized_view"
    assert postgres.files_with(ANN)
    postgres.holder.refresh(("m",))
    postgres.holder.forget_history(("m",))
    assert postgres.files_with(ANN) == []
    assert postgres.run("table m") == [("bob",)]


def test_replace_keeps_grants(postgres):
    postgres.run(PEOPLE + "create role reader; grant select on t to reader")
    postgres.holder.replace(T, pa.table({"email": ["\\."]}).to_reader())
    assert postgres.run("select has_table_privilege('reader', 't', 'select'), * from t") == [
        (True, "\\.")
    ]


def test_keys_in_the_catalog_are_reported(postgres):
    postgres.run(
        f"""create type person as enum ('{ANN}'); create table t(email person)
        partition by list (email); create table p partition of t for values in ('{ANN}')"""
    )
    bound, label = postgres.holder.verify(T, SUBJECT).remains
    assert "partition" in bound
    assert "label" in label


def test_a_bad_dsn_is_not_repeated():
    with pytest.raises(ErasureError) as refused:
        PostgresHolder("hunter2").tables()
    assert "hunter2" not in str(refused.value)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "erasure.holders.postgres")
    with pytest.raises(MissingExtraError, match="postgres"):
        importlib.import_module("erasure.holders.postgres")


def test_letter_case_is_ignored_whatever_the_collation(postgres):
    postgres.run('create table t(email text collate "C")')
    postgres.run("insert into t values ('Änn@x.de'), ('änn@x.de'), ('ÄNN@X.DE'), ('ann@x.de')")
    for spelling in ("Änn@x.de", "änn@x.de"):
        assert postgres.holder.find(T, keyed("email", spelling, ignore_case=True)).rows == 3
