import gzip
import json

import pytest

from ingest.batch import ReadOptions
from ingest.readers.dbt import discover, read
from tests.correlate.run_sources import artifact, manifest, model, result, run_results
from trail.errors import SourceError


def test_only_artifacts_are_found_in_a_project(tmp_path):
    _, built = manifest(tmp_path, "target", 0, [model("a")])
    _, results = run_results(tmp_path, "target", 0, [])
    archived = tmp_path / "monday.json.gz"
    archived.write_bytes(gzip.compress(results.read_bytes()))
    manifest(tmp_path / "dbt_packages", "target", 0, [model("a")])
    artifact(tmp_path / "target/semantic_manifest.json", "semantic-manifest", "i", 0)
    (tmp_path / "target/graph_summary.json").write_text('{"_invocation_id": "i"}')
    (tmp_path / "dbt.log").write_text("12:00:00 Running with dbt")
    assert set(discover(tmp_path)) == {built, results, archived}


def test_a_bad_node_is_set_aside_with_its_line(tmp_path):
    _, path = manifest(tmp_path, "i", 0, [model("a"), model("b", columns=3), model("c")])
    (batch,) = read(path, ReadOptions())
    (rejection,) = batch.rejected
    assert batch.rows["node"].to_list() == ["model.shop.a", "model.shop.c"]
    assert "model.shop.b" in path.read_text().splitlines()[rejection.line - 1]
    assert "columns" in rejection.cause


def test_a_time_at_the_end_of_the_calendar_costs_only_its_result(tmp_path):
    late = [{"name": "execute", "started_at": "9999-12-31T23:59:59-12:00"}]
    empty = {"max_loaded_at": "0001-01-01T00:00:00+14:00"}
    results = [result(model("a"), 0, timing=late), result(model("b"), 0, **empty)]
    (batch,) = read(run_results(tmp_path, "i", 0, results)[1], ReadOptions())
    assert batch.rows["node"].to_list() == ["model.shop.b"]
    assert "not a plausible time" in batch.rejected[0].cause
    _, path = manifest(tmp_path, "i", 0, [], generated_at=late[0]["started_at"])
    with pytest.raises(SourceError, match="not a plausible time"):
        list(read(path, ReadOptions()))


def test_a_cut_artifact_is_refused(tmp_path):
    _, path = manifest(tmp_path, "i", 0, [model("a")])
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(SourceError, match="truncated"):
        list(read(path, ReadOptions()))


def test_declarations_are_kept_and_the_environment_is_not(tmp_path):
    config = {"materialized": "table", "grants": {"select": ["bi"]}, "group": "finance"}
    node = model("a", config=config, access="public", meta={"owner": "finance"})
    env = {"GIT_SHA": "a" * 40, "TOKEN": "b" * 40}
    _, path = manifest(tmp_path, "i", 0, [node], env=env)
    (batch,) = read(path, ReadOptions(instance="main"))
    (row,) = batch.rows.to_dicts()
    assert (row["origin"], row["group"], row["access"]) == ("postgres://main", "finance", "public")
    details = json.loads(row["details"])
    assert (details["meta"], details["config"]) == ({"owner": "finance"}, config)
    assert row["claimed_commit"] == "a" * 40
    assert "b" * 40 not in str(row)
