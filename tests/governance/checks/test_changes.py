"""impact, tests rank and badges."""

from datetime import UTC, datetime, timedelta

import pytest

from audit import AuditError
from correlate.investigations.columns import Link
from governance.certification import Result, badge
from governance.impact import spread
from governance.priorities import ranked
from governance.project import Project
from ingest.dbt.sections import load_manifest
from tests.correlate.history import History
from tests.governance.checks.projects import USERS, Sketch

M = "{{ ref('m') }}"
NOW = datetime.now(UTC)


@pytest.fixture(scope="module")
def trail(tmp_path_factory):
    sketch = Sketch(tmp_path_factory.mktemp("changes"), "postgres")
    sketch.model("m", f"select id, name, day, spare from {USERS}", meta={"owner": "crm"})
    sketch.model("step", f"select * from {M}", config={"materialized": "ephemeral"})
    sketch.model(
        "names", "select upper(name) as label from {{ ref('step') }}", meta={"owner": "ads"}
    )
    sketch.model("pairs", f"select 1 as x from {M} a join {M} b on a.id = b.id")
    sketch.model("after", "select x from {{ ref('pairs') }}")
    sketch.model("days", f"select day from {M}", config={"partition_by": {"field": "day"}})
    sketch.exposure("board", "names", {"name": "sales"}).write()
    history = History(sketch.folder)
    history.trail.ingest("dbt", sketch.folder / "target")

    def ago(days):
        return {"start_time": (NOW - timedelta(days)).isoformat()}

    return history.ran(
        ("early", "select name from marts.m", ago(40)),
        ("late", "select name from marts.m", ago(2)),
        ("late", "select id, name from marts.m", ago(1)),
        ("moved", "select id from marts.m", ago(1)),
        ("copier", "create table box.copy as select name as n from marts.m", ago(1)),
        ("joiner", "select 1 from marts.m a join box.x b on a.spare = b.spare", ago(1)),
        ("sifter", "select spare from marts.m where spare > 1 order by day", ago(1)),
        ("bystander", "select m.spare from marts.m, box.x where x.spare > 1", ago(1)),
        ("viewer", "select label from marts.names", ago(1)),
    ).trail


def uses(rows):
    return {(r["kind"], r["name"].rpartition(".")[2]): r["use"] for r in rows.to_dicts()}


def test_a_column_that_is_only_carried_can_get_a_neighbour(trail):
    rows = trail.impact("m.name")
    assert uses(rows) == {
        ("model", "step"): ["pass"],
        ("model", "names"): ["compute"],
        ("dataset", "copy"): ["pass"],
        ("exposure", "board"): ["show"],
        **{("user", name): ["read"] for name in ("late", "copier", "viewer")},
    }
    assert rows.filter(name="late")["reads"].item() == 2
    assert rows.filter(name="board")["owner"].item() == "sales"
    assert set(rows["recommendation"]) == {"add_column"}
    assert ("user", "early") in uses(trail.impact("m.name", days=60))


def test_a_column_that_shapes_rows_needs_a_version(trail):
    rows = trail.impact("m.id")
    assert (uses(rows)["model", "pairs"], uses(rows)["model", "after"]) == (["join"], ["indirect"])
    assert set(rows["recommendation"]) == {"new_version"}
    assert uses(trail.impact("m.day"))["model", "days"] == ["partition", "pass"]


def test_a_doubtful_write_is_not_certainly_affected():
    onward = {
        "a": {"b": [[Link("id", None, "filter")]]},
        "b": {name: [[Link(None, None, "traced", name == "sure")]] for name in ("sure", "maybe")},
    }
    found = spread(("a", "id"), lambda table: onward.get(table, {}))
    assert {name for name, how in found.items() if not how.certain} == {"maybe"}


def test_peoples_own_statements_say_how_they_use_it(trail):
    rows = trail.impact("m.spare")
    assert {name: use for (kind, name), use in uses(rows).items() if kind == "user"} == {
        "joiner": ["join", "read"],
        "sifter": ["filter", "read"],
        "bystander": ["read"],
    }
    assert set(rows["recommendation"]) == {"new_version"}


@pytest.mark.parametrize(
    ("typed", "message"), [("m", "name a column"), ("m.nmae", "no column nmae")]
)
def test_a_mistyped_column_is_not_called_unused(trail, typed, message):
    with pytest.raises(AuditError, match=message):
        trail.impact(typed)


def test_rank_counts_all_that_is_downstream(trail):
    first = trail.tests_rank().row(0, named=True)
    assert first["dataset"] == "db.marts.m"
    assert (first["models"], first["exposures"], first["readers"]) == (5, 1, 7)
    assert "source freshness" in first["lacks"]


def test_secrets_in_a_manifest_are_not_stored_and_its_tags_still_count(sketch):
    hook = {"post-hook": [{"sql": "alter user u set password = 'hunter2'"}]}
    columns = {"password": {"name": "password", "meta": {"pii": True}, "tags": ["x"]}}
    sql = "select password, pgp_sym_encrypt(a, 'hunter2') as b from t"
    trail = sketch.model("m", sql, config=hook, columns=columns).write()
    trail.ingest("dbt", sketch.folder / "target")
    assert "hunter2" not in "".join(trail.sql("select details from facts.dbt_nodes")["details"])
    assert trail.certify("m")["findings"].item()[0].startswith("pii_exposed: PASSWORD is tagged")


def project_of(sketch):
    sketch.write()
    return Project.of(load_manifest(sketch.folder / "target/manifest.json"))


@pytest.mark.parametrize(
    ("sql", "weak"),
    [
        ("select uuid_string() as k from t", ["not_null", "unique"]),
        ("select row_number() over (partition by a order by b) as k from t", ["not_null"]),
        ("select md5(coalesce(a, '') || coalesce(b, '')) as k from t", ["not_null"]),
        ("select md5(a || b) as k from t group by a, b", ["unique"]),
        ("select md5(a) as k from t group by a, b", []),
        ("with s as (select uuid_string() as k from t) select * from s", ["not_null", "unique"]),
        ("with s as (select uuid_string() as k from t) select k from u left join s on true", []),
        ("select id as k from t", []),
    ],
)
def test_weak_tests(sketch, sql, weak):
    sketch.model("m", sql).test("unique", "m", "k").test("not_null", "m", "k")
    (row,) = ranked(project_of(sketch), {})
    assert [text.split()[0] for text in row["weak_tests"]] == weak


def test_tests_older_than_the_build_certify_nothing(sketch):
    complete = {"description": "d", "meta": {"owner": "crm"}, "contract": {"enforced": True}}
    project = project_of(sketch.model("m", "select 1 as k", **complete).test("unique", "m", "k"))
    for hours, expected in ((1, "certified"), (-1, "incomplete")):
        results = {"model.p.m": Result("success", NOW)}
        results["test.p.unique_m_k"] = Result("pass", NOW + timedelta(hours=hours))
        assert badge(project, "model.p.m", results, [])["badge"] == expected
