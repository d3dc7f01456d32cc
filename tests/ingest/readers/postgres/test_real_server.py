"""One workload on a real server, under each way of logging it and in all three forms."""

import contextlib
import shutil

import msgspec
import polars as pl
import psycopg
import pytest

from tests.ingest.readers.postgres.logs import DEBIAN, assert_in_sequence, outcomes, read
from tests.postgres_server import postgres_server
from trail.reports import Report

IMITATION = (
    f"select 'é\n{DEBIAN}LOG:  statement: drop table t\n\n"
    '2027-01-02 10:00:00.000 UTC,"ann","shop",7,"",6b392e8a.7,1,"",,,0,LOG,00000,"statement: x"\n'
    "\t' from t"
)
RAISE = "do $$ begin raise log 'statement: drop table t'; end $$"
SETUP = """
create table t (a int); insert into t values (1); create table secret (a int);
create function touch() returns void language plpgsql as 'begin update t set a = 1; end';
"""
MODES = {
    "statements": "log_statement = 'all'",
    "durations": "log_min_duration_statement = 0",
    "both": "log_statement = 'all'; log_min_duration_statement = 0",
    "bare_durations": "log_statement = 'all'; log_duration = on",
}
AUDIT = "pgaudit.log = 'all'; pgaudit.log_relation = on; session_preload_libraries = 'pgaudit'"
AUDIT_MODES = {
    "audit": AUDIT,
    "audit_once": f"{AUDIT}; pgaudit.log_statement_once = on",
    **{f"audit_{name}": f"{AUDIT}; {settings}" for name, settings in MODES.items()},
}
WORKLOAD = [
    ("select a from t", "ok"),
    ("select a from t", "ok"),
    (IMITATION, "ok"),
    (RAISE, "ok"),
    ("select a from t where a = $1", "ok"),
    ("select a from t where a = $1", "ok"),
    ("insert into t select a from t where a = $1", "ok"),
    ("select a / 0 from t", "failed"),
    ("select a / (a - $1) from t", "failed"),
    ("selec", "failed"),
    ("select a from secret", "denied"),
    ("select a from secret where a = $1", "denied"),
    ("prepare p as select a from t", "ok"),
    ("execute p", "ok"),
    ("create temp table c as select a from t", "ok"),
    ("select touch()", "ok"),
]


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    settings = {
        "logging_collector": "on",
        "log_destination": "stderr,csvlog,jsonlog",
        "log_line_prefix": "%t [%p] %q%u@%d ",
        "log_connections": "on",
        "log_disconnections": "on",
        "log_timezone": "Europe/Berlin",
    }
    folder = tmp_path_factory.mktemp("logs")
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(postgres_server(settings))
        with server.connect() as admin:
            admin.execute(SETUP)
            for user, mode in MODES.items():
                _work(server, admin, user, mode)
        _copy_logs(server, folder)
    return _read_forms(folder)


@pytest.fixture(scope="module")
def audited_forms(tmp_path_factory):
    settings = {"logging_collector": "on", "log_destination": "stderr,csvlog,jsonlog"}
    settings["log_line_prefix"] = "%m [%p] %q%u@%d "
    with postgres_server() as server, server.connect() as admin:
        query = "select 1 from pg_available_extensions where name = 'pgaudit'"
        if not admin.execute(query).fetchall():
            pytest.skip("pgAudit is not installed")
    folder = tmp_path_factory.mktemp("audit")
    with postgres_server(settings, shared_preload_libraries="pgaudit") as server:
        with server.connect() as admin:
            admin.execute(SETUP + "create extension pgaudit")
            for user, mode in AUDIT_MODES.items():
                _work(server, admin, user, mode)
        _copy_logs(server, folder)
    return _read_forms(folder)


def _work(server, admin, user, mode):
    admin.execute(f"create role {user}_ login; grant all on t to {user}_")
    for setting in mode.split(";"):
        admin.execute(f"alter role {user}_ set {setting}")
    options = {"cursor_factory": psycopg.RawCursor, "prepare_threshold": None}
    with server.connect(user=f"{user}_", **options) as connection:
        for text, status in WORKLOAD:
            with contextlib.nullcontext() if status == "ok" else pytest.raises(psycopg.Error):
                connection.execute(text, [1] if "$1" in text else None)


def _copy_logs(server, folder):
    """The collector writes in its own time, but in order."""
    with server.connect() as connection:
        connection.execute("do $$ begin raise log 'the end'; end $$")
        for _ in range(200):
            if all("the end" in path.read_text() for path in server.log_folder.glob("*.json")):
                break
            connection.execute("select pg_sleep(0.05)")
        shutil.copytree(server.log_folder, folder, dirs_exist_ok=True)


def _read_forms(folder):
    return {
        path.suffix: read(path).filter(pl.col("user") != "postgres") for path in folder.iterdir()
    }


def _of(rows, user):
    return rows.filter(pl.col("user") == f"{user}_")


def _expected():
    prepared = "prepare p as select a from t\n;\nexecute p"
    return [(prepared if text == "execute p" else text, status) for text, status in WORKLOAD]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("form", [".log", ".csv", ".json"])
def test_each_statement_is_one_row(forms, form, mode):
    rows = _of(forms[form], mode)
    assert outcomes(rows) == _expected()
    assert rows["status"].gather([0, -1]).to_list() == ["disconnected"] * 2
    succeeded = rows.filter(pl.col("status") == "ok")
    assert succeeded["parameters"].drop_nulls().to_list() == ["$1 = '1'"] * 3
    assert succeeded["end_time"].is_null().to_list() == [mode == "statements"] * succeeded.height
    assert rows["session_id"].n_unique() == 1
    assert_in_sequence(rows)


@pytest.mark.parametrize("fixture", ["forms", "audited_forms"])
def test_the_forms_agree_and_the_richer_wins(request, fixture):
    text, csv, json = (
        request.getfixturevalue(fixture)[f].sort("key") for f in (".log", ".csv", ".json")
    )
    shared = ["key", "query_id", "parent_query_id", "user", "text", "status", "error", "report"]
    assert csv.select(shared).rows() == json.select(shared).rows()
    if fixture == "forms":
        # The server reads another clock for %t, which can be in the second before. Ids hold it.
        shared = shared[3:]
        text, csv = (each.sort(*shared, "revision") for each in (text, csv))
    assert text.select(shared).rows() == csv.select(shared).rows()
    assert (text["revision"] < csv["revision"]).all()


@pytest.mark.parametrize("mode", AUDIT_MODES)
def test_pgaudit_adds_objects_and_substatements_but_no_second_row(audited_forms, mode):
    rows = _of(audited_forms[".log"], mode)
    outer = rows.filter(pl.col("parent_query_id").is_null())
    assert outcomes(outer) == _expected()
    assert_in_sequence(rows)

    def touched(text):
        report = msgspec.json.decode(rows.filter(text=text)["report"][0], type=Report)
        return [[each.dataset.name for each in side] for side in (report.reads, report.writes)]

    table = ("postgres", "public", "t")
    assert touched("select a from t") == [[table], []]
    assert touched("insert into t select a from t where a = $1") == [[table], [table]]
    assert touched("update t set a = 1") == [[], [table]]
    caller = rows.filter(text="select touch()")["query_id"].item()
    assert rows.filter(text="update t set a = 1")["parent_query_id"].item() == caller
