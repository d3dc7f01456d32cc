"""The real server on loopback, with the real OpenLineage client."""

import gzip
import json
import os
import re
import signal
import ssl
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import trustme
from fastapi import HTTPException
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.transport.http import HttpConfig, HttpTransport

from audit.server.body import MOST_EVENTS, events_in
from audit.server.guard import knows_host, knows_origin
from audit.server.tokens import Tokens
from tests.serving import served
from trail.errors import SettingsError
from trail.facts import REJECTED, STATEMENTS
from trail.health import states
from trail.run_facts import LINEAGE_EVENTS
from trail.settings import Settings
from trail.settings.serve import ServeSettings
from trail.store import Store

LINEAGE = "/api/v1/lineage"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = tmp_path_factory.mktemp("served") / "store"
    with served(Settings(store=store, serve={"max_body_mb": 8})) as server:
        yield server


def event(**changes):
    return {
        "eventType": "COMPLETE",
        "eventTime": "2027-01-02T10:00:00Z",
        "run": {"runId": str(uuid.uuid4())},
        "job": {"namespace": "jobs", "name": "load"},
    } | changes


def stored(store, *events):
    runs = Store(store).read(LINEAGE_EVENTS)["run_id"].to_list()
    return [runs.count(each["run"]["runId"]) for each in events]


@pytest.mark.parametrize("compression", [{}, {"compression": "gzip"}])
def test_a_producer_needs_only_the_url_and_the_key(server, compression):
    auth = {"type": "api_key", "apiKey": server.tokens.ingest}
    config = HttpConfig.from_dict({"url": server.url, "auth": auth, **compression})
    run = Run(str(uuid.uuid4()))
    OpenLineageClient(transport=HttpTransport(config)).emit(
        RunEvent(
            eventType=RunState.COMPLETE,
            eventTime="2027-01-02T10:00:00Z",
            run=run,
            job=Job("jobs", "load"),
            outputs=[OutputDataset("postgres://db:5432", "shop.public.orders")],
        )
    )
    assert stored(server.store, {"run": {"runId": run.runId}}) == [1]


def test_a_batch_keeps_its_good_events_and_names_the_others(server):
    good = [event(), event()]
    answer = server.send(LINEAGE, json=[good[0], event(eventTime="soon"), 7, good[1]])
    assert answer.status_code == 400
    assert [each["index"] for each in answer.json()["failed_events"]] == [1, 2]
    assert "'soon' is not a time" in "".join(Store(server.store).read(REJECTED)["cause"])
    assert server.send(f"{LINEAGE}/batch", json=good).status_code == 200
    assert stored(server.store, *good) == [1, 1]


def test_events_sent_at_once_are_each_stored(server):
    events = [event() for _ in range(30)]
    with ThreadPoolExecutor(15) as threads:
        answers = list(threads.map(lambda each: server.send(LINEAGE, json=each), events))
    assert {answer.status_code for answer in answers} == {200}
    assert stored(server.store, *events) == [1] * 30


def test_a_trino_event_of_megabytes_is_stored_for_its_instance(server):
    body = {
        "metadata": {"queryId": "q1", "query": "select 1", "plan": "x" * (7 << 20)},
        "context": {"user": "ann"},
        "createTime": "2027-01-02T10:00:00Z",
    }
    assert server.send("/api/v1/trino?instance=eu", json=body).status_code == 200
    assert Store(server.store).read(STATEMENTS)["origin", "user"].rows() == [("trino://eu", "ann")]


@pytest.mark.parametrize(
    ("body", "encoding", "status"),
    [
        pytest.param(b"", "identity", 400, id="empty"),
        pytest.param(b'{"eventTime": ', "identity", 400, id="cut"),
        pytest.param(b"[" * 100_000, "identity", 400, id="deep"),
        pytest.param(b'{"eventTime": "\xff"}', "identity", 400, id="not utf-8"),
        pytest.param(gzip.compress(b"{}")[:-5], "gzip", 400, id="cut gzip"),
        pytest.param(gzip.compress(b" " * (1 << 20)) * 4000, "gzip", 413, id="4 GB unpacked"),
        pytest.param(iter([b" " * (1 << 20)] * 9), "identity", 413, id="chunked"),
        pytest.param(b"[" + b"{}," * 60_000 + b"{}]", "identity", 413, id="too many"),
        pytest.param(b"{}", "br", 415, id="brotli"),
    ],
)
def test_bad_bodies_are_refused(server, body, encoding, status):
    answer = server.send(LINEAGE, content=body, headers={"Content-Encoding": encoding})
    assert answer.status_code == status


def test_each_token_opens_only_its_own_door(server):
    def status(method, path, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.request(method, server.url + path, json=[], headers=headers).status_code

    tokens = (server.tokens.ingest, server.tokens.read, "wrong", None)
    assert [status("POST", LINEAGE, token) for token in tokens] == [200, 401, 401, 401]
    assert [status("GET", "/metrics", token) for token in tokens] == [401, 200, 401, 401]
    assert status("GET", "/", None) == status("GET", "/health/../metrics", None) == 401
    assert status("GET", "/health", None) == 200


def test_a_link_expires_and_the_command_prints_a_new_one(server, run, monkeypatch):
    port = server.url.rpartition(":")[2]

    def new_link():
        return run("serve", "--link", "--port", port, "--store", str(server.store))[1].strip()

    assert httpx.get(new_link()).status_code == 303
    monkeypatch.setattr("audit.server.tokens.LINK_MINUTES", -1)
    expired = new_link()
    assert "--link" in httpx.get(expired).text
    assert httpx.get(expired.replace("key=", "key=9")).status_code == 401


def test_a_batch_with_many_commas_is_judged_by_its_events_alone():
    dense = b'{"a":1e999,"b":[' + b"{}," * 2_100_000 + b"{}]}"
    assert len(events_in(b"[" + dense + b",0" * (MOST_EVENTS - 1) + b"]")[0]) == MOST_EVENTS
    with pytest.raises(HTTPException, match="413"):
        events_in(b"[" + dense + b",0" * MOST_EVENTS + b"]")


def test_no_link_is_made_for_a_store_that_does_not_exist(run, tmp_path):
    outcome = run("serve", "--link", "--store", str(tmp_path / "elsewhere"))
    assert (outcome.code, (tmp_path / "elsewhere").exists()) == (2, False)
    assert "there is no store" in outcome.err


def test_the_printed_link_signs_a_browser_in_to_read_only(server):
    with httpx.Client(base_url=server.url) as browser:
        assert browser.get("/sign-in?key=é").status_code == 401
        answer = browser.get(server.link)
        assert (answer.status_code, answer.headers["location"]) == (303, "/")
        assert re.search("HttpOnly.*SameSite=lax", answer.headers["set-cookie"])
        assert server.tokens.read not in answer.headers["set-cookie"] + server.link
        answer = browser.get("/metrics")
        assert 'audit_component_up{component="serve"} 1.0' in answer.text
        assert "default-src 'self'" in answer.headers["content-security-policy"]
        assert browser.post(LINEAGE, json=event()).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "elsewhere.example"}, 400),
        ({"Host": "localhost@elsewhere.example"}, 400),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:80", "Origin": "http://localhost:80"}, 200),
    ],
)
def test_host_and_origin_are_checked(server, headers, status):
    assert server.send(LINEAGE, json=[], headers=headers).status_code == status


def test_beyond_loopback_addresses_and_listed_names_are_known():
    public = ServeSettings(host="0.0.0.0", names=["Audit.example"])
    assert knows_host("audit.example:8000", public) and knows_host("[2001:db8::1]:80", public)
    assert not knows_host("other.example", public) and not knows_host("", public)
    assert not knows_host("192.0.2.1", ServeSettings())
    assert knows_origin("https://audit.example", "127.0.0.1:8000", public)


def test_an_outage_of_the_store_is_no_success_and_shows(tmp_path):
    store, sent = tmp_path / "store", event()
    with served(Settings(store=store)) as server:
        (store / "catalog.db").mkdir()
        answer = server.send(LINEAGE, json=sent)
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
        assert [(state.state, state.failures) for state in states(store)] == [("retrying", 1)]
        assert httpx.get(f"{server.url}/health").json() == {"status": "degraded"}
        (store / "catalog.db").rmdir()
        assert server.send(LINEAGE, json=sent).status_code == 200
        assert httpx.get(f"{server.url}/health").json() == {"status": "ok"}
    assert stored(store, sent) == [1]


def test_tokens_are_kept_privately_and_must_differ(tmp_path, monkeypatch):
    first = Tokens.for_store(tmp_path / "store")
    assert (tmp_path / "store" / "read-token").stat().st_mode & 0o077 == 0
    monkeypatch.setenv("AUDIT_INGEST_TOKEN", "given")
    second = Tokens.for_store(tmp_path / "store")
    assert (second.ingest, second.read) == ("given", first.read)
    assert second.files == {"AUDIT_READ_TOKEN": tmp_path / "store" / "read-token"}
    monkeypatch.setenv("AUDIT_READ_TOKEN", "given")
    with pytest.raises(SettingsError, match="must differ"):
        Tokens.for_store(tmp_path / "store")


def test_with_tls_the_cookie_is_secure(tmp_path):
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trust := ssl.create_default_context())
    tls = {"certificate": pem, "key": pem}
    with served(Settings(store=tmp_path / "store", serve={"tls": tls})) as server:
        assert "Secure" in httpx.get(server.link, verify=trust).headers["set-cookie"]


def test_a_port_in_use_is_named(server, run):
    outcome = run("serve", "--port", server.url.rpartition(":")[2])
    assert outcome.code == 2 and "cannot listen on 127.0.0.1" in outcome.err


@pytest.mark.parametrize(
    ("ending", "code", "state"), [(signal.SIGTERM, 0, "stopped"), (signal.SIGKILL, -9, "died")]
)
def test_what_was_acknowledged_outlasts_the_process(tmp_path, ending, code, state):
    sent = event()
    with subprocess.Popen(
        [sys.executable, "-m", "audit", "serve", "--port", "0"],
        cwd=tmp_path,
        env=os.environ | {"AUDIT_INGEST_TOKEN": "given"},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            url = re.search(r"http://127.0.0.1:\d+", process.stderr.readline())[0]
            headers = {"Authorization": "Bearer given"}
            answer = httpx.post(
                url + LINEAGE, content=json.dumps(sent), headers=headers, timeout=60
            )
        finally:
            process.send_signal(ending)
        assert "given" not in process.stderr.read()
    assert (answer.status_code, process.returncode) == (200, code)
    assert stored(tmp_path / ".audit", sent) == [1]
    assert [each.state for each in states(tmp_path / ".audit")] == [state]
