import io
import sys
import time
from pathlib import Path

import pytest

from audit.render import progress
from tests.audit.history import write_history


def counts(outcome, *names):
    return [tuple(row[name] for name in names) for row in outcome.rows]


def test_one_row_for_each_path_given(run):
    for name in ("logs/a.jsonl", "logs/deep/b.jsonl", "c.jsonl"):
        write_history(Path(name))
    first = run("ingest", "sql", "logs/", "./c.jsonl", "--format", "json")
    assert (first.code, first.err) == (0, "")
    assert counts(first, "path", "files", "accepted") == [("logs", 2, 12), ("c.jsonl", 1, 6)]
    again = run("ingest", "sql", ".", "--format", "json")
    assert counts(again, "accepted", "duplicates", "rejected", "unparsed") == [(0, 18, 0, 0)]


def test_the_first_rejected_records_are_named(run):
    outcome = run("ingest", "sql", write_history(Path("a.jsonl"), bad_lines=13), "-f", "json")
    assert outcome.code == 1
    assert counts(outcome, "accepted", "rejected") == [(6, 13)]
    notes = outcome.err.splitlines()
    assert len(notes) == 11
    assert "a.jsonl:7: " in notes[0]
    assert notes[-1].startswith("3 more were rejected")


def test_rejections_of_an_earlier_ingest_are_not_repeated(run):
    file = write_history(Path("a.jsonl"), bad_lines=1)
    run("ingest", "sql", file)
    file.write_text(file.read_text().replace('{"cut\n', '\n{"other\n'))
    [note] = run("ingest", "sql", file).err.splitlines()
    assert "a.jsonl:8: " in note


def test_a_refused_file_among_good_ones(run):
    write_history(Path("logs/a.jsonl"))
    Path("logs/notes.txt").write_text("nothing of use\n")
    outcome = run("ingest", "sql", "logs", "--format", "json")
    assert outcome.code == 1
    assert counts(outcome, "files", "refused", "accepted") == [(2, 1, 6)]
    assert outcome.err.startswith("Refused logs/notes.txt")


def test_nothing_but_rejected_records_could_not_run(run):
    file = write_history(Path("a.jsonl"), [("no time at all", "analyst", "select 1")])
    assert run("ingest", "sql", file).code == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("sql", "absent.csv"), "absent.csv"),
        (("sql", "notes.txt"), "notes.txt"),
        (("oracle", "notes.txt"), "choose from snowflake"),
        (("sql", "a.jsonl", "--store", "notes.txt"), "notes.txt"),
        (("sql", "a.jsonl", "--config", "absent.yml"), "absent.yml"),
        (("sql", "a.jsonl", "--tz", "Mars/Olympus"), "Mars/Olympus"),
        (("sql", "a.jsonl", "--dialect", "klingon"), "klingon"),
        (("sql", "\x1b[2J\n.csv"), r"\x1b[2J"),
    ],
)
def test_what_cannot_run_is_one_line(run, arguments, cause):
    write_history(Path("a.jsonl"))
    Path("notes.txt").write_text("nothing of use\n")
    outcome = run("ingest", *arguments)
    assert (outcome.code, outcome.out) == (2, "")
    [line] = outcome.err.splitlines()
    assert cause in line
    assert "unexpected" not in line


@pytest.mark.parametrize("before", [True, False])
@pytest.mark.parametrize(
    ("options", "store"),
    [
        (("--store", "here"), "here"),
        (("--config", "conf/audit.yml"), "conf/kept"),
        (("--config", "conf/audit.yml", "--store", "here"), "here"),
    ],
)
def test_shared_options_go_on_either_side_of_the_command(run, before, options, store):
    command = ("ingest", "sql", write_history(Path("conf/a.jsonl")))
    Path("conf/audit.yml").write_text("store: kept\n")
    assert run(*(options + command if before else command + options)).code == 0
    assert [name for name in ("here", "conf/kept", ".audit") if Path(name).exists()] == [store]


def test_a_slow_ingest_shows_a_bar_on_a_terminal(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.progress_bar() as advance:
        while not screen.getvalue():
            time.sleep(0.01)
        advance(Path("[red]\x07.csv"), 0.5)
    assert r"[red]\x07.csv" in screen.getvalue()
    assert "50%" in screen.getvalue()


def test_the_first_refused_files_are_named(run):
    write_history(Path("logs/a.jsonl"))
    for number in range(13):
        Path(f"logs/{number}.parquet").write_text("not Parquet")
    notes = run("ingest", "sql", "logs").err.splitlines()
    assert (len(notes), notes[-1]) == (11, "3 more files were refused.")


def test_a_postgres_log_of_failures_alone_names_the_setting(run):
    prefix = "2026-05-01 10:00:00.000 UTC [7] ann@shop"
    log = Path("postgresql.log")
    log.write_text(f'{prefix} ERROR:  relation "t" does not exist\n{prefix} STATEMENT:  table t\n')
    assert "log_statement = 'all'" in run("ingest", "postgres", log).err
    log.write_text(f"{prefix} LOG:  statement: table people\n")
    assert run("ingest", "postgres", log).err == ""
