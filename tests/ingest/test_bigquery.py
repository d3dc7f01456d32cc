import json

import pytest

from tests.ingest.exports import FORMS, pick, read_export, read_file, touched

RESULTS = "_" + "0a" * 20
TIME = "2024-01-25T10:00:00Z"


def ref(dataset, table):
    return {"project_id": "p", "dataset_id": dataset, "table_id": table}


JOB = {
    "project_id": "p",
    "job_id": "j1",
    "user_email": "ann@example.com",
    "job_type": "QUERY",
    "statement_type": "SELECT",
    "state": "DONE",
    "creation_time": "2024-01-25 10:00:00 UTC",
    "end_time": "2024-01-25 10:00:05 UTC",
    "query": "select * from _raw.People",
    "destination_table": ref(RESULTS, "anon1"),
    "referenced_tables": [ref("_raw", "People")],
    "labels": [{"key": "dbt_invocation_id", "value": "abc"}],
    "total_bytes_billed": 10485760,
    "cache_hit": False,
}


def entry(metadata, resource="projects/p/datasets/d/tables/t", **more):
    who = {"principalEmail": "ann@example.com"}
    payload = {"authenticationInfo": who, "resourceName": resource, "metadata": metadata, **more}
    return {"protoPayload": payload, "timestamp": TIME, "insertId": "e1"}


def job_change(configuration, **status):
    job = {
        "jobName": "projects/p/jobs/j1",
        "jobConfig": configuration,
        "jobStatus": {"jobState": "DONE", **status},
        "jobStats": {"startTime": TIME, "parentJobName": "projects/p/jobs/script"},
    }
    return entry({"jobChange": {"job": job}})


@pytest.fixture
def one(tmp_path):
    def one(record, form="jsonl"):
        (row,), rejected = read_export("bigquery", tmp_path, [record], form)
        assert rejected == []
        return row

    return one


@pytest.mark.parametrize("form", FORMS)
def test_jobs_in_every_form(one, form):
    row = one(JOB, form)
    assert pick(row, "status", "database", "bytes_billed", "cache_hit") == (
        "ok",
        "p",
        10485760,
        False,
    )
    assert json.loads(row["query_tag"]) == {"dbt_invocation_id": "abc"}
    assert (touched(row, "reads"), touched(row, "writes")) == ({"p._raw.People": {}}, {})


def test_flattened_jobs(one):
    flat = {f"destination_table.{key}": value for key, value in ref("d", "t$20240125").items()}
    flat |= {"destination_table": None, "referenced_tables": "p.d.a, p:d.b"}
    row = one(JOB | flat | {"error_result.reason": "accessDenied"}, "csv")
    assert (set(touched(row, "reads")), set(touched(row, "writes"))) == (
        {"p.d.a", "p.d.b"},
        {"p.d.t"},
    )
    assert row["status"] == "denied"


@pytest.mark.parametrize(
    ("kind", "reads", "verb"),
    [
        ("SELECT", {"p.d.s", "p.d.t"}, "insert"),
        ("INSERT", {"p.d.s"}, "insert"),
        ("MERGE", {"p.d.s"}, "merge"),
        ("CREATE_TABLE_AS_SELECT", {"p.d.s", "p.d.t"}, "create"),
        ("CREATE_VIEW", set(), "create_view"),
        ("DROP_TABLE", set(), "drop"),
        ("SCRIPT", set(), None),
    ],
)
def test_what_referenced_tables_mean(one, kind, reads, verb):
    tables = [ref("d", "s"), ref("d", "t"), ref("_script" + "1f" * 20, "scratch")]
    changes = {"statement_type": kind, "destination_table": ref("d", "t")}
    row = one(JOB | changes | {"referenced_tables": tables})
    assert set(touched(row, "reads")) == reads
    assert touched(row, "writes").get("p.d.t", {}).get("verb") == verb


def test_a_load_has_no_text(one):
    load = {"job_type": "LOAD", "statement_type": None, "query": None, "referenced_tables": []}
    row = one(JOB | load | {"destination_table": ref("d", "t")})
    assert touched(row, "writes") == {"p.d.t": {"verb": "load"}}


def test_done_with_an_error_is_a_failure(one):
    row = one(JOB | {"error_result": {"reason": "stopped", "message": "Job cancelled"}})
    assert pick(row, "status", "error") == ("failed", "Job cancelled")


def test_a_job_id_is_unique_only_in_its_project(one):
    assert one(JOB)["key"] != one(JOB | {"project_id": "q"})["key"]


def test_audit_entries_join_their_job(one):
    read = one(entry({"tableDataRead": {"fields": ["A.b"], "jobName": "projects/p/jobs/j1"}}))
    assert pick(read, "key", "revision") == (one(JOB)["key"], 0)
    assert touched(read, "reads") == {"p.d.t": {"columns": ["a"]}}
    cut = one(job_change({"queryConfig": {"query": "select", "queryTruncated": True}}))
    assert pick(cut, "key", "truncated", "parent_query_id") == (read["key"], True, "script")
    assert cut["revision"] < one(JOB)["revision"]


def test_a_cut_list_of_fields_does_not_say_which_were_read(one):
    cut = {"fields": ["a"], "fieldsTruncated": True, "jobName": "projects/p/jobs/j1"}
    assert touched(one(entry({"tableDataRead": cut})), "reads") == {"p.d.t": {}}


@pytest.mark.parametrize(("logged", "stored"), [("unreserved", None), ("p:US.etl", "p:US.etl")])
def test_a_job_on_demand_has_no_reservation(one, logged, stored):
    record = job_change({"queryConfig": {"query": "select 1"}})
    record["protoPayload"]["metadata"]["jobChange"]["job"]["jobStats"]["reservation"] = logged
    assert one(record)["warehouse"] == stored


def test_an_extract_is_a_read_and_an_export(one):
    extract = {"sourceTable": "projects/p/datasets/d/tables/t", "destinationUris": ["gs://b/x"]}
    row = one(job_change({"extractConfig": extract}))
    assert touched(row, "reads") == {"p.d.t": {}}
    assert touched(row, "writes") == {"gs://b/x": {"verb": "export"}}


def test_a_preview_is_a_read_without_a_job(one):
    preview = entry({"tableDataRead": {"reason": "TABLEDATA_LIST_REQUEST"}})
    assert pick(one(preview), "query_id", "status") == ("e1", "ok")
    assert one(preview)["key"] != one(preview | {"timestamp": "2024-01-25T11:00:00Z"})["key"]
    method = "google.cloud.bigquery.v2.TableDataService.List"
    refused = one(entry(None, methodName=method, status={"code": 7}))
    assert (refused["status"], touched(refused, "reads")) == ("denied", {"p.d.t": {}})


def test_entries_from_a_sink_and_in_a_page(one):
    logged = job_change({"queryConfig": {"query": "select 1"}})
    payload = dict(logged["protoPayload"])
    payload["metadataJson"] = json.dumps(payload.pop("metadata"))
    assert one({"protopayload_auditlog": payload, "timestamp": TIME}, "parquet") == one(logged)
    assert one({"entries": [logged]}) == one(logged)


def test_other_entries_are_skipped_and_misshapen_ones_set_aside(tmp_path):
    fetch = {"reason": "GET_QUERY_RESULTS_REQUEST", "jobName": "projects/p/jobs/j1"}
    records = [entry({"datasetCreation": {}}), entry({"tableDataRead": fetch}), entry([1]), JOB]
    rows, rejected = read_export("bigquery", tmp_path, records)
    assert (len(rows), [each.line for each in rejected]) == (1, [3])


def test_published_files(shared):
    paths = sorted(shared.glob("public/query-history/bigquery-*/*"))
    read = {path.stem: read_file("bigquery", path) for path in paths}
    assert [name for name, each in read.items() if each.rejected] == []
    assert {name for name, each in read.items() if not each.rows} == {
        "bq_message_without_metadata",
        "get_query_results_message",
    }
    assert len(read["query_log"].rows) == 224
    assert read["query_log"].rows[0]["user"] == "dh-bigquery-smoke-test"
    (legacy,) = read["LogEntryData-bigqueryjobcompleted"].rows
    assert pick(legacy, "status", "bytes_billed") == ("ok", 1450180608)
    assert touched(legacy, "writes") == {}
    (rest,) = read["job_details"].rows
    assert touched(rest, "writes") == {
        "bq-airflow-openlineage.new_dataset.output_table": {"verb": "overwrite"}
    }
    sequence = read["message_sequence_for_bq_query_with_destination_table"].rows
    assert len({row["key"] for row in sequence}) == 1
    assert {name for row in sequence for name in touched(row, "reads")} == {"myproject.demo.events"}
