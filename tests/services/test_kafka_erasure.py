"""Erasure requests on a real topic, against a DuckDB file."""

import hashlib
import hmac
import json
import sys
import time
from threading import Event

import duckdb
import pytest

from audit.running.consumers import catch_up
from erasure.consumer.publishing import publish
from erasure.ledger import ledger_file
from erasure.requests import RequestBook
from tests.services.streaming import KEY, Site, statement
from tests.waiting import eventually

PEOPLE = ["annika", "bertil", "cecilia"]
ERASURE = {"subjects": {"person": {"shop.main.people": "login"}}}
DUCKDB = b'{"kind": "sql", "options": {"dialect": "duckdb"}}'
WAREHOUSES = {"shop": {"kind": "duckdb", "path": "shop.duckdb"}}


@pytest.fixture
def site(tmp_path, kafka):
    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        db.execute("create table people as select unnest(?) as login", [PEOPLE])
    with Site(tmp_path, kafka) as site:
        yield site.configure(warehouses=WAREHOUSES, erasure=ERASURE)


def people(site):
    with duckdb.connect(site.folder / "shop.duckdb", read_only=True) as db:
        return sorted(login for (login,) in db.execute("from people").fetchall())


def request(site, request_id, subject, key=KEY, **more):
    """Signed as the manual says, without the product's code."""
    value = json.dumps({"request_id": request_id, "subject": subject, **more}).encode()
    signed = {"signature": hmac.new(key.encode(), value, hashlib.sha256).hexdigest().encode()}
    site.send("erasure_requests", value, **(signed if key else {}))


def consume(site):
    return catch_up(site.settings, Event(), "erasures")


def results(site):
    return [json.loads(each.value) for each in site.read("erasure_results")]


def outcomes(site):
    return [(each["request_id"], each["state"]) for each in results(site)]


def ledger(site):
    return ledger_file(site.settings.store).read_text().splitlines()


def test_garbage_a_null_and_a_good_message_are_two_dead_letters_and_one_request(site):
    site.send("erasure_requests", b"{annika", None)
    request(site, "r1", "annika", requested_by="annika")

    assert consume(site)["dead_letters"] == 2

    causes = [dict(each.headers)["audit-cause"] for each in site.read("dead_letters")]
    assert b"Invalid JSON" in causes[0]
    assert causes[1] == b"the message has no value"
    assert people(site) == ["bertil", "cecilia"]
    [result] = results(site)
    assert (result["state"], result["rows_deleted"]) == ("complete", {"shop.main.people": 1})
    assert "annika" not in json.dumps(result)
    assert site.read("erasure_requests") == []
    for file in site.settings.store.rglob("*"):
        assert file.is_dir() or b"annika" not in file.read_bytes()


def test_a_repeated_id_is_harmless_and_cannot_name_another_subject(site):
    for _ in range(2):
        request(site, "r1", "annika")
        request(site, "r1", "annika")
        assert consume(site)["dead_letters"] == 0
    request(site, "r1", "bertil")

    assert consume(site)["dead_letters"] == 1
    assert people(site) == ["bertil", "cecilia"]
    assert outcomes(site) == [("r1", "complete")]
    assert len(ledger(site)) == 1


def test_a_request_that_is_not_rightly_signed_waits_for_approval(site):
    request(site, "unsigned", "annika", key="")
    request(site, "forged", "bertil", key="another key")

    assert consume(site)["open_requests"] == 2

    assert people(site) == PEOPLE
    assert outcomes(site) == [("unsigned", "awaiting_approval"), ("forged", "awaiting_approval")]
    assert results(site)[0]["datasets"][0] == {"dataset": "shop.main.people", "action": "delete"}
    approved = site.audit("erasure", "approve", "unsigned", "--yes")
    assert approved.returncode == 0, approved.stderr
    assert consume(site)["open_requests"] == 1
    assert people(site) == ["bertil", "cecilia"]
    assert outcomes(site)[2:] == [("unsigned", "complete")]


def test_no_signature_is_needed_where_acls_guard_the_topic(site):
    site.configure({"acls_guard_requests": True}, warehouses=WAREHOUSES, erasure=ERASURE)
    request(site, "r1", "annika", key="")
    consume(site)
    assert people(site) == ["bertil", "cecilia"]


def test_the_command_publishes_only_when_told_yes(site):
    site.audit("erase", "--subject", "annika", "--publish")
    assert site.read("erasure_requests") == []
    assert site.audit("erase", "--subject", "annika", "--publish", "--yes").returncode == 0
    assert people(site) == PEOPLE
    consume(site)
    assert people(site) == ["bertil", "cecilia"]


def test_the_sender_of_an_unsigned_request_is_told_that_it_waits(site):
    site.configure({"signing_key": None}, warehouses=WAREHOUSES, erasure=ERASURE)
    sent = site.audit("erase", "--subject", "annika", "--publish", "--yes")
    assert "audit erasure approve" in sent.stdout + sent.stderr


def test_a_warehouse_that_is_down_is_tried_again(site):
    file, away = site.folder / "shop.duckdb", site.folder / "away"
    file.rename(away)
    site.start("consume", "--only", "erasures")
    [request_id] = publish(site.settings, ["annika"])
    eventually(lambda: (request_id, "incomplete") in outcomes(site))

    away.rename(file)

    eventually(lambda: (request_id, "complete") in outcomes(site))
    assert people(site) == ["bertil", "cecilia"]


def test_a_request_waits_for_earlier_events_which_may_tell_of_a_copy(site):
    copy = "create table shop.main.leads as select login from shop.main.people"
    with duckdb.connect(site.folder / "shop.duckdb") as db:
        db.execute(copy)
    site.send("query_history", statement(1, copy), label=DUCKDB)
    publish(site.settings, ["annika"])
    site.start("consume", "--only", "erasures")
    eventually(lambda: (found := site.is_in("erasure", "retrying")) and "1 earlier" in found.error)

    catch_up(site.settings, Event(), "events")

    [result] = eventually(lambda: results(site))
    assert result["rows_deleted"] == {"shop.main.people": 1, "shop.main.leads": 1}


HELD_UP = """
import pathlib, time, duckdb
with open("rebuilds", "a") as file:
    file.write("x")
while not pathlib.Path("go").exists():
    time.sleep(0.1)
with duckdb.connect("shop.duckdb") as db:
    db.execute("create or replace table tally as select count(*) as n from people")
"""


def test_an_erasure_slower_than_the_poll_interval_causes_no_rebalance_loss_or_repeat(site):
    tally = "create table shop.main.tally as select count(*) as n from shop.main.people"
    with duckdb.connect(site.folder / "shop.duckdb") as db:
        db.execute(tally)
    recompute = {"shop.main.tally": {"command": [sys.executable, "-c", HELD_UP]}}
    impatient = {"max_poll_interval": "4s", "session_timeout": "4s"}
    site.configure(impatient, warehouses=WAREHOUSES, erasure=ERASURE | {"recompute": recompute})
    site.send("query_history", statement(1, tally), label=DUCKDB)
    consumer = site.start("consume")
    request(site, "r1", "annika")
    eventually((site.folder / "rebuilds").exists)
    members = site.members("erasure")

    request(site, "r2", "bertil")
    request(site, "r3", "cecilia")
    eventually(lambda: site.committed("erasure") == 3)
    time.sleep(6)
    assert len(members) == 1
    assert site.members("erasure") == members
    assert not any(each.closed for each in RequestBook(site.settings.store).all())
    (site.folder / "go").touch()

    eventually(lambda: len(results(site)) >= 3)
    eventually(lambda: not site.read("erasure_requests"))
    consumer.terminate()
    assert consumer.wait(120) == 0
    assert outcomes(site) == [(name, "complete") for name in ("r1", "r2", "r3")]
    assert (people(site), len(ledger(site))) == ([], 3)
    assert (site.folder / "rebuilds").read_text() == "xx", "the two that waited share one pass"
    assert not any(name in site.log.read_text() for name in PEOPLE)
