from collections import Counter

import pytest

from tests.ingest.exports import encode, pick, read_export, read_file, touched
from trail.errors import SourceError


def event(metadata=(), **more):
    return {
        "metadata": {
            "queryId": "q1",
            "transactionId": "t1",
            "query": "select 1",
            "queryState": "FINISHED",
            **dict(metadata),
        },
        "context": {"user": "ann", "catalog": "lake", "schema": "hr"},
        "createTime": "2024-01-25T10:00:00Z",
        "endTime": "2024-01-25T10:00:01Z",
        **more,
    }


def table(name, **more):
    return {"catalogName": "lake", "schema": "hr", "table": name, **more}


@pytest.fixture
def one(tmp_path):
    def one(record, form="jsonl"):
        (row,), rejected = read_export("trino", tmp_path, [record], form)
        assert rejected == []
        return row

    return one


@pytest.mark.parametrize("form", ["jsonl", "json.gz", "concatenated"])
def test_a_completed_event(one, form):
    row = one(event(statistics={"cpuTime": 0.048, "executionTime": "PT1M1.5S"}), form)
    assert pick(row, "user", "session_id", "schema", "status") == ("ann", "t1", "hr", "ok")
    assert pick(row, "compute_ms", "execution_ms") == (48, 61500)


def test_an_event_of_the_kafka_listener(one):
    bare = event({"tables": [table("pay")]})
    assert one({"eventPayload": bare, "eventMetadata": {}}) == one(bare)


def test_a_wrapped_event_is_set_aside_for_its_own_fault(tmp_path):
    records = [event(), {"eventPayload": {"metadata": {"queryId": "q2"}}}]
    _, (rejected,) = read_export("trino", tmp_path, records)
    assert "`context`" in rejected.cause


def test_a_created_event_comes_first(one):
    created = one(event({"queryState": "QUEUED"}, endTime=None))
    assert pick(created, "key", "revision", "status") == (one(event())["key"], 1, "running")


def test_execute_takes_the_prepared_text(one):
    row = one(event({"query": "EXECUTE p USING 1", "preparedQuery": "select ? from t"}))
    assert pick(row, "text", "parameters") == ("select ? from t", "EXECUTE p USING 1")


def test_the_user_is_who_signed_in(one):
    row = one(event(context={"user": "etl", "originalUser": "ann"}))
    assert pick(row, "user", "role") == ("ann", "etl")


def test_a_refusal(one):
    failure = {"errorCode": {"name": "PERMISSION_DENIED"}, "failureMessage": "No"}
    assert one(event({"queryState": "FAILED"}, failureInfo=failure))["status"] == "denied"


def test_a_merge_through_a_view(one):
    tables = [table("pay"), table("staff", directlyReferenced=False, columns=[{"column": "id"}])]
    scans = {
        "inputs": [table("staff"), table("copy", columns=["$row_id"])],
        "output": table("copy"),
    }
    row = one(event({"updateType": "MERGE", "tables": tables}, ioMetadata=scans))
    assert touched(row, "reads") == {
        "lake.hr.pay": {"columns": []},
        "lake.hr.staff": {"columns": ["id"], "indirect": True},
    }
    assert touched(row, "writes") == {"lake.hr.copy": {"verb": "merge"}}


def test_bad_events_are_set_aside(tmp_path):
    records = [event(), {"metadata": 1}, event(createTime="soon"), event(context={}), event()]
    rows, rejected = read_export("trino", tmp_path, encode(records, "jsonl")[:-20])
    assert (len(rows), [each.line for each in rejected]) == (1, [2, 3, 4, 5])


def test_numbers_out_of_range_do_not_cost_the_statement(tmp_path):
    record = event(statistics={"outputRows": 10**60, "cpuTime": 1e308})
    (row,), rejected = read_export("trino", tmp_path, [record])
    assert pick(row, "query_id", "rows_returned", "compute_ms") == ("q1", None, None)
    assert [each.cause.split()[0] for each in rejected] == ["compute_ms", "rows_returned"]


def test_another_source_is_named(tmp_path):
    with pytest.raises(SourceError, match="audit ingest openlineage"):
        read_export("trino", tmp_path, [{"eventTime": "x", "producer": "y"}])


def test_recorded_events(shared):
    rows, rejected = read_file("trino", shared / "trino/events.jsonl", batch_bytes=1 << 18)
    assert (Counter(row["status"] for row in rows), rejected) == ({"ok": 180, "failed": 20}, [])
    views = [row for row in rows if row["statement_type"] == "CREATE VIEW"]
    assert [touched(row, "reads") for row in views] == [{}] * 5
    (whole,), _ = read_file("trino", shared / "trino/whole-event.json")
    assert whole in rows
