import json

import pytest

from ingest.batch import ReadOptions
from ingest.readers import postgres
from tests.ingest.readers.postgres.logs import assert_in_sequence, collect, outcomes, read
from trail.errors import SourceError


def csv_record(message, columns=26):
    start = '2027-01-02 10:00:00.000 UTC,"ann","shop",7,"[local]",6b392e8a.7,1,"idle",,3/0,0,LOG'
    return f'{start},00000,"{message}"' + "," * (columns - 14) + "\n"


def json_lines(folder, records):
    path = folder / "log.json"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize("columns", [22, 23, 24, 26])
def test_csvlog_of_every_version(tmp_path, columns):
    (tmp_path / "log").write_text(csv_record('statement: select ""a"",\n b', columns))
    assert read(tmp_path / "log").select("text", "session_id").rows() == [
        ('select "a",\n b', "6b392e8a.7")
    ]


def test_a_damaged_csv_record_takes_no_other_with_it(tmp_path):
    damaged = csv_record("statement: lost")[:-18] + "\n"
    cut = csv_record("statement: select 1\nfrom t")[:-20]
    (tmp_path / "log").write_text(
        csv_record("statement: a") + damaged + csv_record("statement: b") + cut
    )
    rows, rejected = collect(postgres.read(tmp_path / "log", ReadOptions()))
    assert (rows["text"].to_list(), [each.line for each in rejected]) == (["a", "b"], [2, 4])


def test_cloudnative_newest_first_with_pgaudit(tmp_path):
    def record(number, **fields):
        common = {"log_time": "2027-01-02 10:00:00.000 UTC", "user_name": "ann", "process_id": "7"}
        common |= {"session_line_num": str(number), "error_severity": "LOG"}
        return {"logging_pod": "pg-1", "record": common | fields}

    audit = {"audit_type": "SESSION", "statement_id": "1", "substatement_id": "1", "class": "READ"}
    audit |= {"object_type": "TABLE", "object_name": 'public."T"', "statement": 'table "T"'}
    records = [
        record(10, error_severity="ERROR", sql_state_code="42501", message="no", query="q"),
        record(9, message="statement: q"),
        {"logging_pod": "pg-1", "msg": "the operator's own"},
        record(8, audit=audit),
    ]
    rows = read(json_lines(tmp_path, records))
    assert outcomes(rows) == [('table "T"', "ok"), ("q", "denied")]
    assert json.loads(rows["report"][0]) == {"reads": [{"dataset": {"name": ["public", "T"]}}]}


@pytest.mark.parametrize("odd", [[], {"a": 1}, 1.5, None])
def test_a_wrapped_record_of_the_wrong_shape_costs_only_itself(tmp_path, odd):
    time, said = "2027-01-02 10:00:00 UTC", {"error_severity": "LOG", "message": "statement: a"}
    cloudnative = [{"record": said | {"log_time": each, "audit": odd}} for each in (time, odd)]
    request = {"auditType": "SESSION", "auditClass": "READ", "statement": "a", "substatementId": 1}
    cloud_sql = [
        {"timestamp": time, "protoPayload": {"@type": "PgAuditEntry", "request": request | each}}
        for each in ({"statementId": 1}, {"statementId": odd})
    ]
    for records in (cloudnative, cloud_sql):
        rows, rejected = collect(postgres.read(json_lines(tmp_path, records), ReadOptions()))
        assert (rows["text"].to_list(), [each.line for each in rejected]) == (["a"], [2])


def test_a_flood_of_lines_is_read_in_small_frames(tmp_path, monkeypatch):
    monkeypatch.setattr("ingest.readers.log_lines._MOST_LINES", 5)
    log = tmp_path / "log"
    log.write_text(csv_record("statement: a\nb") + "\n" * 20 + "x\n" + csv_record("statement: c"))
    rows, rejected = collect(postgres.read(log, ReadOptions()))
    assert (rows["text"].to_list(), [each.line for each in rejected]) == (["a\nb", "c"], [23])
    log.write_text(csv_record("statement: a" + "\n" * 20))
    with pytest.raises(SourceError, match=r"line 1 is over the limit of .* 5 lines"):
        read(log)


def test_a_flood_of_damage_stops_the_reading(tmp_path, monkeypatch):
    monkeypatch.setattr("ingest.files.MAX_REJECTIONS", 5)
    (tmp_path / "log").write_text(csv_record("statement: a") + "x\n" * 20)
    with pytest.raises(SourceError, match="gave up after 5 unreadable records; line 2"):
        read(tmp_path / "log")


def test_cloud_sql_as_gcloud_prints_it(tmp_path):
    def chunk(index, statement):
        request = {"@type": "type.googleapis.com/google.cloud.sql.audit.v1.PgAuditEntry"}
        request |= {"auditType": "SESSION", "auditClass": "READ", "command": "SELECT"}
        request |= {"statementId": 1, "substatementId": 1, "databaseSessionId": 8, "user": "bob"}
        return {
            "protoPayload": {"request": request | {"chunkIndex": index, "statement": statement}}
        }

    entries = [
        {"textPayload": "[7]: [1-1] db=shop,user=ann LOG:  statement: select a"},
        {"textPayload": "\tfrom t"},
        {"textPayload": "2027-01-02 10:00:02 UTC [7]: db=shop,user=ann LOG:  statement: b\n\t\tc"},
        chunk(1, "select * fr"),
        chunk(2, "om u"),
    ]
    stamped = [each | {"timestamp": f"2027-01-02T10:00:0{n}.5Z"} for n, each in enumerate(entries)]
    (tmp_path / "log").write_text(json.dumps(stamped[::-1], indent=2))
    assert read(tmp_path / "log").select("user", "text").rows() == [
        ("ann", "select a\nfrom t"),
        ("ann", "b\n\tc"),
        ("bob", "select * from u"),
    ]


def test_heroku_interleaves_the_lines_of_messages(tmp_path):
    lines = [
        (7, "[3-1]  sql_error_code = 00000 LOG:  statement: select a"),
        (8, '[5-1]  sql_error_code = 42501 time_ms = "x" pid="8" ERROR:  no'),
        (7, "[3-2] \tfrom t"),
        (8, "[5-2]  sql_error_code = 42501 STATEMENT:  q"),
    ]
    (tmp_path / "log").write_text(
        "".join(f"2027-01-02T10:00:00+00:00 app[postgres.{p}]: [RED] {rest}\n" for p, rest in lines)
    )
    assert outcomes(read(tmp_path / "log")) == [("select a\nfrom t", "ok"), ("q", "denied")]


def test_the_incident_is_the_same_in_three_forms(shared):
    text, csv, structured = (
        read(shared / f"incident/postgres/postgresql.{form}").select(
            "key", "user", "database", "text", "status", "start_time", "end_time"
        )
        for form in ("log", "csv", "json")
    )
    assert text.height == 151
    assert text.rows() == csv.rows() == structured.rows()
    assert text.filter(status="denied")["user"].to_list() == ["intern"]


PUBLIC_STATEMENTS = {
    **{"begin_end.log": 0, "cloudsql.log": 0, "cnpg.log": 104, "logplex.log": 5},
    **{"csv_statement_without_duration.log": 2, "light.postgres.log": 629, "rds.log": 2144},
    **{"multiline_param.log": 5, "pg-timezones.log": 2, "pg_rawcsv.log": 2, "queryid.log": 23},
    **{"pg_vacuums.json": 0, "postgresql_param_range.log": 3, "stmt_type.log": 12},
}


@pytest.mark.parametrize(("name", "count"), PUBLIC_STATEMENTS.items())
def test_public_logs(shared, name, count):
    rows = read(shared / "public/query-history/postgres-pgbadger" / name)
    assert len(outcomes(rows)) == count
    assert_in_sequence(rows)


def test_pgaudits_own_test_output_has_no_times(shared):
    with pytest.raises(SourceError, match="no time"):
        read(shared / "public/query-history/postgres-pgaudit/audit_messages.log")


def test_json_inside_sql_does_not_make_a_csvlog_json(tmp_path):
    (tmp_path / "log").write_text(csv_record("""statement: select '\n{""a"": 1}'"""))
    assert read(tmp_path / "log")["text"].to_list() == ["""select '\n{"a": 1}'"""]
