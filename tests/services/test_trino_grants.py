"""Grants and masks on a real Trino, through its rules file."""

import json
import uuid

import pyarrow as pa
import pytest
from trino.exceptions import TrinoUserError

from erasure.holders.iceberg import IcebergHolder
from tests.correlate.history import History

EMAIL = "ann@example.com"
FILE = """
roles:
  analytics_reader: {broad: true, members: [analyst], select: [MARTS.*]}
  pipeline_writer: {members: [loader], select: [MARTS.*], insert: [MARTS.*]}
  pii_admin: {members: [officer], inherits: [analytics_reader]}
  builder: {members: [dbt], select: [MARTS.*], create: [MARTS]}
  viewers: {select: [MARTS.dim_actors]}
masking_policies:
  - column: MARTS.dim_actors.email
    policy: mask_unless_role_in([pii_admin, builder])
"""


class Site:
    def __init__(self, trino, folder, catalog):
        self.trino, self.catalog, self.schema = trino, catalog, f"marts_{uuid.uuid4().hex[:8]}"
        dsn = f"http://admin@{trino.host}:{trino.port}/{catalog}"
        warehouse = {"kind": "trino", "dsn": dsn, "rules": str(trino.rules_file)}
        self.history = History(folder, {"warehouses": {"engine": warehouse}})
        self.trail = self.history.trail
        (folder / "grants.yml").write_text(FILE.replace("MARTS", self.schema))
        self.sql("create schema M")
        self.sql(f"create table M.dim_actors as select 1 as id, '{EMAIL}' as email")

    def spelt(self, text):
        return (text + ".").replace(" M.", f" {self.catalog}.{self.schema}.")[:-1]

    def sql(self, text, user="admin"):
        return self.trino.execute(self.spelt(text), user)

    def rules(self):
        return json.loads(self.trino.rules_file.read_text())

    def apply(self):
        changes = self.trail.grants_apply(yes=True)
        self.trino.set_rules(self.rules())
        assert self.trail.grants_apply(yes=True).is_empty()
        return changes

    def leaks(self, user, *more):
        found = set()
        tables = [name for (name,) in self.sql("show tables from M")]
        for query in [*(f"select * from M.{name}" for name in tables), *more]:
            try:
                if EMAIL in str(self.sql(query, user)):
                    found.add(query.rpartition(".")[2])
            except TrinoUserError as error:
                assert error.error_name == "PERMISSION_DENIED"
        return found


@pytest.fixture
def site(trino, tmp_path, request):
    try:
        yield Site(trino, tmp_path, getattr(request, "param", "memory"))
    finally:
        trino.set_rules({})


def test_only_the_exempt_get_an_address_through_tables_views_and_copies(site):
    site.sql("create view M.shown as select id, lower(email) as contact from M.dim_actors")
    copy = "create table M.copied as select id, email as c from M.dim_actors"
    site.sql(copy)
    site.history.ran("admin: " + site.spelt(copy), dialect="trino")
    assert site.leaks("stranger") == {"dim_actors", "shown", "copied"}
    site.apply()
    for user in ("analyst", "loader", "stranger"):
        assert site.leaks(user, "show stats for M.dim_actors") == set()
    assert site.leaks("officer") == site.leaks("admin") == {"dim_actors", "shown", "copied"}
    assert site.sql("select * from M.shown", "analyst") == [[1, None]]
    assert site.sql("select count(*) from M.dim_actors where email > ''", "analyst") == [[0]]
    assert site.trino.execute("select count(*) from tpch.tiny.region", "stranger") == [[5]]

    site.sql("create table M.later as select email as e from M.dim_actors", "dbt")
    assert site.leaks("analyst") == set()
    can = site.trail.who_can_read(f"{site.schema}.dim_actors.email")
    assert dict(can.select("principal", "access").rows()) == {
        **dict.fromkeys(("admin", "dbt", "officer"), "clear"),
        **dict.fromkeys(("analyst", "loader", "viewers"), "masked"),
    }


@pytest.mark.parametrize("who", [{"user": "analyst"}, {}])
def test_a_rule_added_by_hand_is_reported_and_revoked(site, who):
    site.apply()
    rules = site.rules()
    rules["tables"].insert(0, {**who, "table": "dim_actors", "privileges": ["SELECT"]})
    site.trino.set_rules(rules)
    assert site.leaks("analyst") == {"dim_actors"}
    assert site.apply().select("action", "role").rows() == [("revoke", who.get("user", "public"))]
    assert site.leaks("analyst") == set()


def test_a_mask_removed_by_hand_comes_back_where_catalog_rules_exist(site):
    site.trino.set_rules({"catalogs": [{"user": "admin", "allow": "all"}]})
    site.apply()
    rules = site.rules()
    for rule in rules["tables"]:
        rule.pop("columns", None)
    site.trino.set_rules(rules)
    assert site.leaks("analyst") == {"dim_actors"}
    assert set(site.apply()["action"]) == {"mask"}
    assert site.sql("select * from M.dim_actors", "analyst") == [[1, None]]


@pytest.mark.parametrize("site", ["lake"], indirect=True)
def test_masks_hold_after_a_rebuild_and_a_recompute(site, lake):
    site.apply()
    site.sql(f"create table M.dim_actors__dbt_tmp as select 2 as id, '{EMAIL}' as email", "dbt")
    assert site.leaks("analyst") == set()
    site.sql("drop table M.dim_actors", "dbt")
    site.sql("alter table M.dim_actors__dbt_tmp rename to M.dim_actors", "dbt")
    assert site.sql("select * from M.dim_actors", "analyst") == [[2, None]]

    rows = pa.table({"id": pa.array([3], pa.int32()), "email": [EMAIL]})
    IcebergHolder(lake.name, lake.properties).replace((site.schema, "dim_actors"), rows.to_reader())
    assert site.sql("select * from M.dim_actors", "analyst") == [[3, None]]
    bounds = 'select lower_bounds from M."dim_actors$files"'
    assert EMAIL in str(site.sql(bounds))
    assert site.leaks("analyst", bounds, 'select * from M."dim_actors$partitions"') == set()
    assert site.leaks("officer") == {"dim_actors"}
    assert site.trail.grants_plan().is_empty()


@pytest.mark.parametrize("site", ["lake"], indirect=True)
def test_a_new_column_closes_its_table_until_the_next_apply(site):
    site.sql("create table M.plain as select 1 as id")
    site.apply()
    site.sql("insert into M.plain values 2", "loader")
    assert site.sql("select count(*) from M.plain", "analyst") == [[2]]
    site.sql("alter table M.dim_actors rename column email to contact")
    site.sql("alter table M.plain add column email varchar")
    for query in (
        "select contact from M.dim_actors",
        "select email from M.plain limit 1",
        "select 1 from M.dim_actors where contact like 'a%'",
    ):
        with pytest.raises(TrinoUserError, match="has a new column"):
            site.sql(query, "analyst")
    assert site.sql("select contact from M.dim_actors", "officer") == [[EMAIL]]
    site.sql("alter table M.dim_actors rename column contact to email")
    site.apply()
    assert site.sql("select count(email) from M.plain", "analyst") == [[0]]
