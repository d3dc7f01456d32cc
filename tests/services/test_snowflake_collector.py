"""Snowflake's own client polls fakesnow."""

import socket
import subprocess
import sys
from contextlib import suppress
from threading import Event

import pytest
import snowflake.connector

from infra.fetch import cached
from infra.process import free_port, run
from ingest.collectors import collect
from ingest.sink import StoreSink
from tests.waiting import eventually
from trail.cost_facts import COST_TABLES
from trail.facts import REJECTED, STATEMENTS
from trail.settings import Settings
from trail.store import Store

# Connector 5 wants fields in the login's answer that fakesnow leaves out.
SERVER = """
import sys, uvicorn, fakesnow.server as server

class Answer(server.JSONResponse):
    def render(self, content):
        if "token" in (content.get("data") or {}):
            content["data"] = {"masterToken": "dummy", "sessionId": 1} | content["data"]
        return super().render(content)

server.JSONResponse = Answer
uvicorn.run(server.app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
"""
USAGE = {
    "query_history": """
        select '01b2c3d4-0000-0000-0000-00000000000' || n as query_id, 'ANN' as user_name,
            'select email from people' as query_text, 'CRM' as database_name,
            'PUBLIC' as schema_name, 20234875336090534 as session_id, 'WH' as warehouse_name,
            'SUCCESS' as execution_status,
            dateadd(hour, -n * 20, current_timestamp()) as start_time,
            dateadd(minute, -5, current_timestamp()) as end_time
        from (values (1), (2)) t (n)""",
    "access_history": """
        select query_id, user_name, start_time as query_start_time, parse_json(
            '[{"objectDomain": "Table", "objectName": "CRM.PUBLIC.BASE", "columns": []}]'
        ) as base_objects_accessed from query_history""",
    "warehouse_metering_history": """
        select dateadd(hour, -2, date_trunc('hour', current_timestamp())) as start_time,
            dateadd(hour, -1, date_trunc('hour', current_timestamp())) as end_time,
            'WH' as warehouse_name, 1.25 as credits_used_compute,
            0.01 as credits_used_cloud_services""",
    "query_attribution_history": """
        select query_id, user_name, warehouse_name, start_time, end_time,
            0.5 as credits_attributed_compute from query_history""",
}


@pytest.fixture
def fakesnow(monkeypatch):
    """In an environment of its own, because it needs an older SQLGlot and connector."""

    def install(folder):
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        packages = ("fakesnow[server]>=0.12,<0.13", "snowflake-connector-python<5")
        pip = (sys.executable, "-m", "pip", "--python", folder / "bin/python")
        run(*pip, "install", "--quiet", "--no-compile", *packages)

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    monkeypatch.setenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
    program, port = cached("fakesnow-0.12", install) / "bin/python", free_port()
    with subprocess.Popen([program, "-c", SERVER, str(port)]) as server:
        try:
            eventually(lambda: listening() or server.poll() is not None, 300)
            assert server.poll() is None
            login = {"account": "local", "user": "dummy", "password": "dummy"}
            yield login | {"host": "127.0.0.1", "port": port, "protocol": "http"}
        finally:
            server.kill()


def test_snowflakes_four_views_are_polled(fakesnow, tmp_path):
    def poll():
        source = {"kind": "snowflake", "connection": fakesnow, "since": "12h"}
        with StoreSink(tmp_path) as sink:
            return collect(Settings(store=tmp_path, collect={"snow": source}), sink, Event())[0]

    with snowflake.connector.connect(
        **fakesnow, database="snowflake", schema="account_usage"
    ) as db:
        for view, rows in USAGE.items():
            db.cursor().execute(f"create table {view} as {rows}")
    collected = poll()
    store = Store(tmp_path)
    assert (collected.error, store.read(REJECTED)["cause", "record"].rows()) == (None, [])
    statements = store.read(STATEMENTS)
    assert statements["session_id", "status"].rows() == [("20234875336090534", "ok")] * 2
    assert statements["report_ids"].count() == 2  # Though both began before the first window.
    assert sorted(filter(None, (store.read(table).height for table in COST_TABLES))) == [1, 2]
    assert poll().accepted == 0
