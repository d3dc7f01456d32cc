import subprocess
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest

import audit
from audit.cli.reference import reference
from tests.audit.history import write_history

HEAVY = {"polars", "pyarrow", "pyiceberg", "sqlglot", "dateparser"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trail")
    trail = audit.Trail(store=folder / "store")
    trail.ingest("sql", write_history(folder / "log.jsonl"), dialect="postgres")
    return folder / "store"


@pytest.fixture
def ask(run, store):
    return lambda *arguments: run(*arguments, "--store", store)


def users(outcome):
    assert outcome.code == 0, outcome.err
    return [row["user"] for row in outcome.rows]


def modules_after(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print('\\n', *sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return {name.partition(".")[0] for name in done.stdout.splitlines()[-1].split()}


def test_a_read_through_a_view(ask):
    outcome = ask("who-read", "people", "--at", "2026-05-26 14:32", "--format", "json")
    [row] = outcome.rows
    assert (row["time"], row["user"]) == ("2026-05-26T14:32:10.000000Z", "contractor")
    assert (row["via"], row["columns"]) == ("shop.public.contacts", ["email"])
    assert "2026-05-26T14:32:00" in outcome.err


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("--since", "2026-05-26", "--until", "2026-05-26"), {"contractor", "analyst"}),
        (("--at", "2026-05-26", "--tz", "Europe/Berlin"), {"contractor"}),
        (("--at", "2026-05-26", "--user", "analyst"), {"analyst"}),
        (("--at", "2026-05-26", "--column", "email"), {"contractor"}),
        (("--at", "2026-05-26 14:33"), set()),
    ],
)
def test_filters_reach_the_question(ask, options, expected):
    assert set(users(ask("who-read", "people", *options, "-f", "json"))) == expected


def test_who_wrote_at_lists_what_had_taken_effect(ask):
    at = ask("who-wrote", "people", "--at", "2026-05-26 14:32", "-f", "json")
    assert users(at) == ["loader", "admin"]
    assert users(ask("who-wrote", "people", "--since", "2026-05-27", "-f", "json")) == ["fixer"]


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (("who-read", "people"), "  sql       select * from contacts"),
        (("who-wrote", "people"), "fixer  update  shop.public.people"),
        (("datasets",), "shop.public.contacts"),
        (("status",), "2026-05-25T09:00:00Z"),
        (("sql", "-- who\nfrom accesses"), "contractor"),
    ],
)
def test_tables_fit_100_columns(ask, arguments, shown):
    outcome = ask(*arguments)
    assert outcome.code == 0, outcome.err
    assert shown in outcome.out
    assert max(map(len, outcome.out.splitlines())) <= 100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("who-read", "peple"), "people"),
        (("who-read", "people", "--at", "01/02/2026"), "ambiguous"),
        (("sql", "select nothing from accesses"), "nothing"),
        (("sql", "select user::int from accesses", "-f", "csv"), "Conversion Error"),
    ],
)
def test_a_bad_question_is_one_line(ask, arguments, cause):
    outcome = ask(*arguments)
    assert (outcome.code, outcome.out) == (2, "")
    [line] = outcome.err.splitlines()
    assert cause in line
    assert "unexpected" not in line


def test_an_unexpected_error_has_a_traceback_only_on_request(ask, monkeypatch):
    monkeypatch.setattr("audit.questions.status", lambda index: 1 / 0)
    message = "audit: unexpected ZeroDivisionError: division by zero (--debug shows where)\n"
    assert ask("status") == (2, "", message)
    assert ask("status", "--debug").err.startswith("Traceback")


def test_a_closed_pipe_is_quiet(store):
    command = [sys.executable, "-m", "audit", "--store", store, "sql", "from range(500000)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert b"pipe" not in process.stderr.read().lower()
        assert process.wait() == 0


def test_importing_the_package_loads_only_the_standard_library():
    assert modules_after("import audit") - modules_after("pass") - sys.stdlib_module_names == {
        "audit"
    }


def test_help_loads_nothing_heavy():
    loaded = modules_after("from audit.cli import main; main(['--help'])")
    assert not loaded & {*HEAVY, "duckdb", "pydantic", "rich"}


def test_who_read_loads_only_what_it_uses(store):
    arguments = ["--store", str(store), "who-read", "people", "--at", "2026-05-26 14:32"]
    assert not modules_after(f"from audit.cli import main; main({arguments})") & HEAVY


def test_the_api_gives_the_same_answers_as_frames(ask, store):
    trail = audit.Trail(store=store)
    reads = trail.who_read("people", at=date(2026, 5, 26))
    printed = ask("who-read", "people", "--at", "2026-05-26", "-f", "json")
    times = pl.col("time", "written_at").str.to_datetime(time_zone="UTC")
    assert reads.to_dicts() == pl.DataFrame(printed.rows).with_columns(times).to_dicts()
    assert reads.schema["time"] == pl.Datetime("us", "UTC")
    assert trail.notes == printed.err.splitlines()
    assert (
        trail.who_wrote("people", at=datetime(2026, 5, 26, 12, tzinfo=UTC))["user"][0] == "loader"
    )
    assert trail.sql("select count(*) from statements").item() == 6
    assert "shop.public.people" in trail.datasets()["dataset"]
    assert trail.status()["source"].to_list() == ["sql"]


def test_the_api_raises_one_kind_of_error(store):
    with pytest.raises(audit.AuditError, match="Conversion Error"):
        audit.Trail(store=store).sql("select user::int from accesses")


def test_the_reference_is_current():
    page = Path(__file__).parents[2] / "docs" / "commands.md"
    assert page.read_text() == reference(), "run make docs"


@pytest.mark.parametrize("format", ["table", "json", "jsonl", "csv"])
@pytest.mark.parametrize("command", ["who-read", "who-wrote"])
def test_every_format_does_without_the_sql(ask, command, format):
    whole, bare = (
        ask(command, "people", "--format", format, flag)
        for flag in ("--statements", "--no-statements")
    )
    assert (whole.code, bare.code) == (0, 0), bare.err
    assert "people" in bare.out and len(bare.out) < len(whole.out)
