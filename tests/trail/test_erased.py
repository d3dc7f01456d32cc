"""In each case, «this» is what must be replaced."""

import csv
import io
import json
import re
from urllib.parse import quote

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trail.digests import Digester
from trail.erased.redactor import Redactor
from trail.erased.register import Identifier, fingerprints
from trail.facts import REPORTS, STATEMENTS

KEY = frozenset({"Customer_Id"})
PEOPLE = [
    *(Identifier(value, KEY) for value in ("ann", "user-7", "Pat O'Brien", "José", "2", "erased")),
    *(Identifier(value) for value in ("+4930123", "Neil", "CORP\\nancy", "j_doe")),
    Identifier("Ann@Example.com", ignore_case=True),
    Identifier("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
]


def redact(table, people=PEOPLE, **row):
    digester = Digester(b"key")
    redactor = Redactor(fingerprints(people, digester), digester)
    once = redactor.redact(table, table.conform(pl.DataFrame([row])))
    assert redactor.redact(table, once).equals(once)
    return once.row(0, named=True)


def check(column, marked, **row):
    found = redact(STATEMENTS, **{column: re.sub("[«»]", "", marked)}, **row)[column]
    bare = re.sub(r"""(\\?["'])\[erased\]\1""", "[erased]", found)
    expected = re.sub("«.*?»", "[erased]", marked)
    assert bare == re.sub(r"""(\\?["'])\[erased\]\1""", "[erased]", expected)


SQL = r"""
select ann, "ann", t.ann, annual from ann where a = '«ann»' and b = 'annual' and c = 'Ann'
select 'joann@example.com', '«ann@example.com»', '«ANN@EXAMPLE.COM»', 'ann@example.com.au'
select 'a.ann@example.com', 'ann@other.org', 'ann-marie', 'ann_b', 'O''Neil', '«Neil»'
select '«user-7»', 'user-70', 'user-7-b', 'superuser-7'
select '«Pat O''Brien»', E'«Pat O\'Brien»', 'Pat O''Briens', 'McPat O''Brien', ann
execute 'select ''«Pat O''''Brien»'''
select 1 where e like '%«ann@example.com»%' or e like '%«ann»%' or e like '«j\_doe»'
select '{«ann»,bob}', array['«ann»'], $$«ann»$$, 'C:\', ann, '«CORP\nancy»'
select ann /* for «ann» */ from t -- «ann»'s request, «ann@example.com».
select '{"n": "«Jos\u00e9»", "m": "a\n«ann»"}', '«José»', 'Josée', '«+4930123»', 4930123
select '«A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11»'::uuid, '«erased»'
copy t to 's3://b/«ann%40example.com»/«ann@example.com».csv'
select "ann" from t where customer_id = "«ann»" or customer_id in ("bob", "«ann»") or n = "ann"
select 1 where customer_id = "ann".id or customer_id = t."ann" or "«ann»" = "customer_id"
select ann from t where note = 'cut short by «ann»
select 2, '2' from t where customer_id = «2» and n = 2 and other_customer_id = 2 limit 2
select 1 where c."CUSTOMER_ID"='«2»' or «2» = c.customer_id or '«02»'::int = "customer_id"
select 1 where customer_id = 20 or customer_id = 2.5 or customer_id = -2 or customer_id = «2.0»
select 1 where customer_id in (1, «2», '«2»', 22) and n in (2) or customer_id not in («2»)
select 1 where customer_id in (select 2 from t where n in (1, 2) limit 2) and customer_id > 2
select 1 where customer_id = any(array[1, «2»]) or customer_id = any('{1,«2»}')
delete from t where cast(customer_id as varchar) in ('«2»') or customer_id = cast(«2» as int)
select 1 where (n, customer_id) in ((2, «2»), (2, 3)) and (customer_id = «2») and (2 = n)
insert into t (n, note, customer_id) values (2, 'a, 2)', «2»), (f(2, 2), '2', '«2»'), (2, 2, 3)
insert into t (customer_id, n) select «2», 2
insert into t (n, customer_id) select 2, «2» from s limit 2
update t set customer_id = «2», n = 2 where customer_id = $2
copy t to 's3://b/2/customer_id=«2»/month=2/'
"""


@pytest.mark.parametrize("marked", SQL.strip().splitlines())
def test_statements(marked):
    check("text", marked, origin="postgres")


def test_quotes_follow_the_dialect():
    check("text", r"""select ann, `ann`, "«ann»", 'it\'s', ann # «ann»""", origin="bigquery")
    check("text", r"""select "ann", 'it\'s «ann»', ann // «ann»""", origin="snowflake://a")


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("select 1 where customer_id = $2 limit $1", "$1 = '2', $2 = '«2»', $3 = '«ann»'"),
        ("insert into t (n, customer_id) values ($1, $2)", "2,«2»"),
        ("select '?' where n = ? and customer_id in (?)", "EXECUTE s2 USING 2, «2»"),
        (
            'DELETE FROM t WHERE (false OR "customer_id"::"pg_catalog"."int4" '
            'OPERATOR("pg_catalog".=) ANY($1::text[]::"pg_catalog"."int4"[]))',
            "$1 = '{«2»,3}'",
        ),
    ],
)
def test_bound_values(text, marked):
    check("parameters", marked, text=text)


def test_errors_and_tags():
    check("error", 'Key (n, customer_id)=(2, «2») exists at line 2; column "ann" has «ann»')
    tag = json.dumps({"customer_id": 2, "n": 2, "in": json.dumps({"customer_id": [1, 2]})})
    redacted = json.loads(redact(STATEMENTS, query_tag=tag)["query_tag"])
    assert (redacted["customer_id"], redacted["n"]) == ("[erased]", 2)
    assert json.loads(redacted["in"]) == {"customer_id": [1, "[erased]"]}


def test_a_bare_number_becomes_a_string():
    assert redact(STATEMENTS, text="where customer_id=2")["text"] == "where customer_id='[erased]'"


def test_locations_lose_segments_and_stay_apart():
    names = ["ann", "s3://b/annual/2/", "s3://b/ann/x", "s3://b/user-7/x", "/d/customer_id=2/n=2"]
    found = json.loads(redact(REPORTS, body=json.dumps(names))["body"])
    assert len(set(found)) == len(names)
    assert [re.sub(r"\[erased \w+\]", "*", name) for name in found] == [
        *names[:2],
        *("s3://b/*/x", "s3://b/*/x", "/d/customer_id=*/n=2"),
    ]


def as_csv(text):
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_ALL).writerow([text])
    return out.getvalue()


def as_sql(text):
    return "'" + text.replace("'", "''") + "'"


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.text("abné李'\" @.-_/,+", max_size=6),
    st.lists(st.sampled_from([json.dumps, as_csv, as_sql]), max_size=3),
    st.booleans(),
)
def test_a_value_is_found_under_any_nesting_of_escapes(middle, escapes, in_url):
    value = f"Q{middle}Z"
    text, expected = f"for {quote(value) if in_url else value} only", "for [erased] only"
    for escape in escapes:
        text, expected = escape(text), escape(expected)
    assert redact(STATEMENTS, [Identifier(value)], error=text)["error"] == expected
