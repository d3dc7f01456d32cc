"""`audit run` without Kafka, and its schedule."""

import json
import socket
import subprocess
import sys
from datetime import timedelta
from threading import Event

import duckdb
import pytest

from audit import Trail
from audit.running import run_together
from audit.running.schedule import Chore, chores, repeat
from erasure.requests import submit
from erasure.service import erase
from tests.waiting import eventually
from trail.errors import AuditError
from trail.folder import StoreFolder
from trail.health import states
from trail.settings import Settings, load_settings

SHOP = {
    "warehouses": {"shop": {"kind": "duckdb", "path": "shop.duckdb"}},
    "erasure": {"subjects": {"person": {"shop.main.visits": "login"}}},
    "retention": {"shop.main.visits": {"column": "day", "keep_at_most": "90d"}},
}


def configure(folder, **sections):
    (folder / "audit.yml").write_text(json.dumps(sections))
    return load_settings(folder / "audit.yml")


def visits(folder, *rows):
    with duckdb.connect(folder / "shop.duckdb") as db:
        db.execute("create table if not exists visits (login text, day date)")
        for row in rows:
            db.execute("insert into visits values (?, current_date - ?::int)", row)
        return sorted(login for (login,) in db.execute("select login from visits").fetchall())


def test_the_schedule_erases_who_came_back_and_sigterm_stops_it(tmp_path):
    sources = {"pg": {"kind": "postgres", "path": "pg.log"}}
    settings = configure(tmp_path, **SHOP, serve={"port": 0}, collect=sources)
    entry = "2026-05-26 14:32:00.000 UTC [7] bo@crm LOG:  statement: select a from leads\n"
    (tmp_path / "pg.log").write_text(entry)
    visits(tmp_path, ("annika", 1), ("bertil", 1), ("cecilia", 400))
    erase(settings, ["annika"], apply=True)
    visits(tmp_path, ("annika", 0))

    def parts_at_work():
        return sum(each.state == "ok" for each in states(settings.store))

    command = [sys.executable, "-m", "audit", "run"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as running:
        try:
            eventually(lambda: running.poll() is not None or parts_at_work() == 6)
        finally:
            running.terminate()
        log = running.communicate(timeout=120)[1]

    assert running.returncode == 0, log
    assert visits(tmp_path) == ["bertil", "cecilia"], log
    assert "retention: shop.main.visits: 1 rows are past their age" in log
    assert {each.state for each in states(settings.store)} == {"stopped"}
    assert "recheck: shop.main.visits: 1 rows" in log
    assert "annika" not in log
    assert (settings.store / "read-token").read_text().strip() not in log
    assert Trail(tmp_path / "audit.yml").who_read("leads")["user"].to_list() == ["bo"]


def test_a_new_or_changed_retention_policy_deletes_from_its_second_turn(tmp_path):
    def turn(age):
        policy = {"shop.main.visits": {"column": "day", "keep_at_most": age}}
        settings = configure(tmp_path, **SHOP | {"retention": policy})
        next(each for each in chores(settings) if each.name == "retention").do(settings)
        return visits(tmp_path)

    StoreFolder(tmp_path / ".audit").create()
    visits(tmp_path, ("annika", 20), ("cecilia", 400))
    assert turn("90d") == ["annika", "cecilia"]
    assert turn("90d") == ["annika"]
    assert turn("9d") == ["annika"]
    assert turn("9d") == []


def test_a_table_that_was_out_of_reach_is_planned_before_it_is_deleted_from(tmp_path, caplog):
    def turn():
        settings = configure(tmp_path, **SHOP)
        next(each for each in chores(settings) if each.name == "retention").do(settings)

    StoreFolder(tmp_path / ".audit").create()
    turn()
    assert "shop.main.visits: blocked" in caplog.text
    visits(tmp_path, ("annika", 20), ("cecilia", 400))
    turn()
    assert visits(tmp_path) == ["annika", "cecilia"]
    assert "1 rows are past their age" in caplog.text
    turn()
    assert visits(tmp_path) == ["annika"]


def test_a_port_in_use_stops_everything_with_its_cause(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        configure(tmp_path, serve={"port": port})
        command = [sys.executable, "-m", "audit", "run"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=180)
    assert done.returncode == 2
    assert str(port) in done.stderr.splitlines()[-1]


def test_a_holds_end_is_acted_on(tmp_path):
    hold = {"holds": {"shop.main.visits": {"legal_basis": "a lawsuit", "until": "2999-01-01"}}}
    visits(tmp_path, ("annika", 1), ("bertil", 1))
    held = configure(tmp_path, **SHOP | {"erasure": SHOP["erasure"] | hold})
    erase(held, ["annika"], apply=True)
    [chore] = [each for each in chores(held) if each.name == "holds"]
    chore.do(held)
    assert visits(tmp_path) == ["annika", "bertil"]

    hold["holds"]["shop.main.visits"]["until"] = "2020-01-01"
    chore.do(configure(tmp_path, **SHOP | {"erasure": SHOP["erasure"] | hold}))

    assert visits(tmp_path) == ["bertil"]


@pytest.mark.parametrize("name", ["holds", "recheck"])
def test_an_error_that_quotes_the_subject_is_kept_and_logged_without(
    tmp_path, monkeypatch, caplog, name
):
    def fail(*_, **__):
        stop.set()
        raise ValueError("cannot convert 'Annika' to a number")

    settings, stop = configure(tmp_path, **SHOP), Event()
    submit(settings, "annika")
    monkeypatch.setattr("erasure.service.run_passes", fail)
    monkeypatch.setattr("erasure.recheck.recheck", fail)

    repeat(next(each for each in chores(settings) if each.name == name), settings, stop)

    assert states(settings.store)[0].error == "cannot convert '[erased]' to a number"
    assert "[erased]" in caplog.text and "annika" not in caplog.text.lower()


def test_chores_follow_the_settings(tmp_path):
    assert [each.name for each in chores(Settings())] == ["maintenance"]
    (tmp_path / "audit.yml").write_text(
        json.dumps(SHOP)[:-1] + ", schedule: {retention: off, maintenance: 'off', recheck: 2h}}"
    )
    planned = {each.name: each.every for each in chores(load_settings(tmp_path / "audit.yml"))}
    assert planned == {"holds": timedelta(hours=1), "recheck": timedelta(hours=2)}


class StopAtRest(Event):
    """Set by the first long wait, which is the one for the next turn."""

    def wait(self, timeout=None):
        if timeout > 10:
            self.set()
        return self.is_set()


def test_a_failed_chore_is_retried_and_a_restart_does_not_repeat_it(tmp_path):
    calls = []

    def flaky(_):
        calls.append(None)
        if len(calls) < 3:
            raise OSError("the disk is full")

    for _ in range(2):
        repeat(Chore("flaky", timedelta(days=1), flaky), configure(tmp_path), StopAtRest())
    assert len(calls) == 3


def test_one_failing_part_stops_the_others():
    stop = Event()

    def fail():
        raise AuditError("no")

    with pytest.raises(AuditError, match="no"):
        run_together({"steady": stop.wait, "failing": fail}, stop)
