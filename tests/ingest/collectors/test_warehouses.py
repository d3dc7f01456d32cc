import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from google.auth.credentials import AnonymousCredentials

from ingest.collectors import bigquery, polling
from tests.ingest.collectors import stand_ins
from tests.postgres_server import postgres_server
from trail.facts import REPORTS
from trail.health import states


def ago(**time):
    return datetime.now(UTC) - timedelta(**time)


def statuses(site):
    return dict(site.read()["query_id", "status"].rows())


@pytest.mark.parametrize("hours", [0, 1, 24, 25, 72])
def test_windows_cover_the_range_without_a_gap(hours):
    since = ago(days=9)
    found = polling.windows(since, since + timedelta(hours=hours), timedelta(days=1))
    assert sum((end - start for start, end in found), timedelta()) == timedelta(hours=hours)
    assert all(one[1] == following[0] for one, following in pairwise(found))


@pytest.fixture
def jobs(monkeypatch):
    monkeypatch.setattr("google.auth.default", lambda **_: (AnonymousCredentials(), "shop"))
    with stand_ins.BigQuery().serving() as service:
        service.database.execute("""
            create table jobs (
                job_id text, creation_time timestamptz, end_time timestamptz, state text,
                project_id text default 'shop', user_email text default 'ann@example.com',
                job_type text default 'QUERY', statement_type text default 'SELECT',
                query text default 'select email from crm.people', job_stages text, timeline text,
                total_bytes_billed bigint default 9007199254740993, cache_hit bool default false,
                labels struct(key text, value text)[] default [{key: 'team', value: 'bi'}],
                referenced_tables struct(project_id text, dataset_id text, table_id text)[]
                    default [{project_id: 'shop', dataset_id: 'crm', table_id: 'people'}]
            )""")
        service.add = lambda *row: service.database.execute(
            "insert into jobs (job_id, creation_time, end_time, state) values (?, ?, ?, ?)", row
        )
        service.source = {"kind": "bigquery", "project": "shop", "region": "EU"}
        service.source["endpoint"] = service.url
        yield service


def test_bigquery_is_paged_and_late_rows_and_long_jobs_are_caught(site, jobs, monkeypatch):
    monkeypatch.setattr(polling, "PAGE_ROWS", 3)
    jobs.add("too old", ago(days=8), ago(days=8), "DONE")
    jobs.add("long", ago(hours=5), None, "RUNNING")
    for number in range(5):
        jobs.add(f"old {number}", ago(days=3), ago(days=3), "DONE")
    assert site.collect(**jobs.source).accepted == 6
    assert statuses(site)["long"] == "running"
    assert set(site.read()["bytes_billed", "query_tag"].rows()) == {(2**53 + 1, '{"team": "bi"}')}
    assert "people" in site.read(REPORTS)["body"].item()

    jobs.add("late", ago(minutes=20), ago(minutes=20), "DONE")
    jobs.database.execute("update jobs set state = 'DONE', end_time = now() where job_id = 'long'")
    again = site.collect(**jobs.source)
    assert (again.accepted, again.duplicates) == (2, 0)
    assert (statuses(site)["long"], statuses(site)["late"]) == ("ok", "ok")
    assert "select" not in site.cursor()
    assert site.collect(**jobs.source, since="9d").accepted == 1


def test_an_outage_of_the_source_shows_and_loses_nothing(site, jobs):
    jobs.add("early", ago(days=6), ago(days=6), "DONE")
    jobs.refusal = "Access Denied: bigquery.jobs.listAll"
    assert "bigquery.jobs.listAll" in site.collect(**jobs.source).error
    assert "bigquery.jobs.listAll" in states(site.store)[0].error
    jobs.refusal = None
    assert site.collect(**jobs.source).accepted == 1
    assert states(site.store)[0].error is None


def test_the_lag_window_is_read_again_but_not_sent_again(site, jobs):
    poller = bigquery.collector(site.settings(**jobs.source).collect["source"], b"")

    def sent():
        return sum(len(parcel.records) for step in poller.poll() for parcel in step)

    jobs.add("first", ago(minutes=5), ago(minutes=5), "DONE")
    assert [sent(), sent(), sent()] == [1, 0, 0]
    jobs.add("late", ago(minutes=9), ago(minutes=9), "DONE")
    assert sent() == 1


def test_databricks_joins_lineage_and_one_refused_table_holds_up_no_other(site):
    with stand_ins.Databricks().serving() as service:
        service.database.execute("""
            create schema query; create schema access;
            create table query.history as
            select 's' || n as statement_id, 'ann@example.com' as executed_by,
                'FINISHED' as execution_status, '<REDACTED>' as statement_text,
                now() - interval 1 hour as start_time, now() - interval 1 hour as end_time,
                {warehouse_id: 'w1'} as compute, n = 1 as from_result_cache,
                if(n = 1, 's0', 's' || n) as cache_origin_statement_id
            from range(5) t(n);
            create table access.table_lineage as
            select 's0' as statement_id, 'ann@example.com' as created_by,
                now() - interval 1 hour as event_time, current_date as event_date,
                'main.crm.people' as source_table_full_name, null::text as source_path,
                'TABLE' as source_type, true as direct_access""")
        connection = {"host": service.url, "token": "dummy", "auth_type": "pat"}
        source = {"kind": "databricks", "warehouse_id": "w", "connection": connection}
        service.refusal = "no USE SCHEMA on system.access"
        assert "table_lineage: no USE SCHEMA" in site.collect(**source, since="3h").error
        assert site.read()["warehouse"].to_list() == ["w1"] * 5
        service.refusal = None
        assert site.collect(**source, since="3h").error is None
    assert sorted(site.read().drop_nulls("report_ids")["query_id"]) == ["s0", "s1"]
    assert "people" in site.read(REPORTS)["body"].item()


@pytest.fixture
def redshift():
    with (
        postgres_server() as postgres,
        stand_ins.redshift(postgres) as port,
        postgres.connect() as admin,
    ):
        admin.execute("""
            create table statements as
            select case n when 4 then 1 else 10 end as user_id, n::int8 as query_id,
                n::int8 as transaction_id, 'default'::char(320) as query_label,
                7 as session_id, 'dev'::char(128) as database_name,
                'SELECT'::char(32) as query_type, 'success'::char(10) as status,
                false as result_cache_hit, at as start_time, at as end_time,
                5000::int8 as execution_time, ''::char(512) as error_message,
                1::int8 as returned_rows, 'delete from people'::char(4000) as query_text
            from generate_series(1, 4) n,
                (select now() at time zone 'utc' - interval '10 minutes' as at) t;
            create table svv_user_info as
            select 'postgres' as user_name, 100 as user_id, false as superuser,
                'UNRESTRICTED' as syslog_access, false as has_role;
            create view sys_query_history as select s.* from statements s, svv_user_info u
            where s.user_id = u.user_id or superuser or has_role or syslog_access = 'UNRESTRICTED';
            create table sys_query_text (query_id int8, sequence int, text char(4000));
            create table sys_transaction_history (transaction_id int8, status text);
            insert into sys_query_text values (1, 0, 'select 1')""")
        connection = {"host": "127.0.0.1", "port": port, "ssl": False}
        connection |= {"user": "postgres", "password": "dummy", "database": "postgres"}
        yield admin, {"kind": "redshift", "connection": connection, "since": "1d"}


def test_redshift_texts_are_joined_across_pages_and_rollbacks_are_noted(
    site, redshift, monkeypatch
):
    monkeypatch.setattr(polling, "PAGE_ROWS", 2)
    admin, source = redshift
    long = f"select '{'x' * 9000}' from people"
    for number in range(3):
        chunk = long[number * 4000 :][:4000]
        admin.execute("insert into sys_query_text values (2, %s, %s)", (number, chunk))
    collected = site.collect(**source)
    assert (collected.accepted, collected.rejected, collected.error) == (3, 0, None)
    admin.execute("insert into sys_transaction_history values (3, 'rolledback')")
    assert site.collect(**source).accepted == 1
    assert site.read().sort("query_id")["user", "text", "status", "truncated"].rows() == [
        ("postgres", "select 1", "ok", False),
        ("postgres", long, "ok", False),
        ("postgres", "delete from people", "rolled_back", False),
    ]


@pytest.mark.parametrize(
    "right", ["syslog_access = 'UNRESTRICTED'", "superuser = true", "has_role = true"]
)
def test_a_redshift_account_that_sees_only_itself_is_refused(site, redshift, right):
    admin, source = redshift
    admin.execute("""
        update svv_user_info set syslog_access = 'RESTRICTED';
        update statements set start_time = start_time - interval '5 hours', end_time = null;
        update statements set user_id = 100 where query_id = 1""")
    refused = site.collect(**source)
    assert refused.accepted == 0 and "SYSLOG ACCESS UNRESTRICTED" in refused.error
    admin.execute(f"update svv_user_info set {right}")
    assert site.collect(**source).accepted == 3


def test_history_that_redshift_dropped_during_an_outage_is_listed_once(site, redshift):
    source = redshift[1] | {"since": "7d"}
    assert site.collect(**source).rejected == 0
    saved, stopped = json.loads(site.cursor()), ago(days=8)
    saved["cursor"]["sys_query_history"] = stopped.isoformat()
    (site.store / "cursors" / "source.json").write_text(json.dumps(saved))
    assert [site.collect(**source).rejected for _ in range(2)] == [1, 0]
    assert f"statements from {stopped:%Y-%m-%dT%H:%MZ} to" in site.rejected()["cause"].item()
