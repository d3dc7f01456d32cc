import io
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import fastavro
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.expressions import EqualTo
from pyiceberg.table.statistics import StatisticsFile
from pyiceberg.transforms import BucketTransform, DayTransform, TruncateTransform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType

from erasure.selection import OlderThan, Selection
from tests.erasure.decoder import places
from tests.erasure.lake import ANN, EVENTS, Lake, add_file, events, field, hide_rows, subject

pytestmark = pytest.mark.filterwarnings("ignore:Iceberg scan planning")


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path)


def expire_all_but_current(table):
    table.maintenance.expire_snapshots().older_than(datetime.now(UTC)).commit()


@pytest.mark.parametrize("by", [None, "actor", "n"])
@pytest.mark.parametrize("version", ["1", "2"])
def test_every_snapshot_loses_the_subject_and_nobody_else(lake, version, by):
    properties = {"format-version": version, "write.summary.partition-limit": "10"}
    appends = events("bob", ANN, None), events(ANN, start=3), events("cy", start=4)
    lake.create(*appends, by=by, **properties)
    found = lake.erase()
    assert (found.rows, found.caveats) == (2, ())
    table = lake.load()
    assert sorted(pl.scan_iceberg(table).collect()["n"]) == [0, 2, 4]
    assert table.scan(EqualTo("actor", "bob")).to_arrow()["n"].to_pylist() == [0]
    assert [s.summary["total-records"] for s in table.snapshots()] == ["2", "2", "3", "3"]
    assert [s.summary["added-records"] for s in table.snapshots()[:3]] == ["2", "0", "1"]
    table.append(events("di"))
    table.delete(EqualTo("actor", "bob"))
    assert lake.actors() == [None, "cy", "di"]


@pytest.mark.parametrize("by", [None, "actor"])
@pytest.mark.parametrize("expired", [False, True])
def test_what_the_usual_delete_leaves_behind(lake, by, expired):
    table = lake.create(events("bob", ANN), events("cy"), by=by)
    table.delete(EqualTo("actor", ANN))
    if expired:
        expire_all_but_current(table)
    assert {place.split(": ")[1] for place in places(lake.folder, ANN)} >= {
        "rows",
        "footer",
        "avro",
    }
    assert lake.erase().rows == 0


@pytest.mark.parametrize("by", [None, "actor"])
def test_a_deleted_entry_whose_file_is_long_gone(lake, by):
    table = lake.create(events("bob", ANN), by=by)
    table.delete(EqualTo("actor", ANN))
    expire_all_but_current(table)
    for place in places(lake.folder, ANN):
        if place.endswith(": rows"):
            (lake.folder / place.removesuffix(": rows")).unlink()
    lake.erase()


def test_expired_files_do_not_block_a_later_subject(lake):
    table = lake.create(events("robert", ANN))
    table.overwrite(events("cy", ANN))
    expire_all_but_current(table)
    lake.erase()
    assert places(lake.folder, "robert") == []


def test_history_beyond_the_metadata_log(lake):
    table = lake.create(events(ANN), **{"write.metadata.previous-versions-max": "1"})
    for actor in ("bob", "cy"):
        table.overwrite(events(actor))
        expire_all_but_current(table)
    lake.erase()


def test_tags_branches_and_a_rollback(lake):
    table = lake.create(events("bob", ANN))
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "q1").create_branch(first, "dev").commit()
    table.append(events(ANN, "cy", start=2), branch="dev")
    table.append(events(ANN, "di", start=4))
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    old = lake.load().metadata.refs
    found = lake.erase()
    assert (found.rows, found.hidden) == (1, 2)
    new = lake.load().metadata.refs
    assert {name for name in old if new[name] != old[name]} == {"main", "dev"}


def test_properties_summaries_and_names_of_tags(lake):
    table = lake.create(note=f"fixed for {ANN}.", other=f"jo{ANN[3:]}")
    table.append(events("bob"), snapshot_properties={"by": ANN, "job": "nightly"})
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, f"pre-{ANN}").commit()
    assert "pre-erased" in lake.erase().caveats[0]
    table = lake.load()
    assert table.properties == {"note": "fixed for erased.", "other": f"jo{ANN[3:]}"}
    assert table.snapshot_by_name("pre-erased").summary["job"] == "nightly"


def test_a_property_that_only_old_metadata_has(lake):
    table = lake.create(events("bob"), owner=ANN)
    table.transaction().remove_properties("owner").commit_transaction()
    lake.erase()


def test_statistics_files(lake):
    table = lake.create(events("bob", ANN))
    path = lake.events / "metadata" / "ndv.stats"
    path.write_bytes(b"PFA1" + ANN.encode())
    file = StatisticsFile(
        snapshot_id=table.current_snapshot().snapshot_id,
        statistics_path=str(path),
        file_size_in_bytes=1,
        file_footer_size_in_bytes=1,
        blob_metadata=[],
    )
    table.update_statistics().set_statistics(file).commit()
    assert "statistics" in lake.erase().caveats[0]
    assert lake.load().metadata.statistics == []


def test_a_column_dropped_and_added_again(lake):
    table = lake.create(events("bob", ANN))
    table.update_schema().delete_column("actor").commit()
    table.update_schema().add_column("actor", StringType()).commit()
    table.append(events(ANN, "cy", start=2))
    found = lake.erase(is_theirs=lambda row: row["n"] in (1, 2))
    assert (found.rows, found.hidden) == (1, 1)


@pytest.mark.parametrize("asked", ["login", "actor"])
def test_a_renamed_key(lake, asked):
    table = lake.create(events("bob", ANN), by="actor")
    table.update_schema().rename_column("actor", "login").commit()
    table.append(events(ANN, "cy", start=2).rename_columns(["login", "n"]))
    assert lake.erase(column=asked).rows == 2


def test_a_column_that_gave_its_name_away_is_not_guessed_at(lake):
    table = lake.create(events("bob", ANN))
    table.update_schema().rename_column("actor", "reviewer").commit()
    table.update_schema().add_column("actor", StringType()).commit()
    assert "reviewer" in lake.holder.find(EVENTS, subject(ANN)).blocked
    assert lake.holder.verify(EVENTS, subject(ANN)).remains
    both = Selection(subject(ANN).keys + subject(ANN, column="reviewer").keys)
    lake.holder.delete(EVENTS, both)
    assert places(lake.folder, ANN) == []


def test_added_files_without_field_ids_keep_other_rows_where_they_are(lake):
    source = lake.folder / "imports" / "part.parquet"
    source.parent.mkdir()
    pq.write_table(events("robert", ANN, "cy"), source)
    table = lake.create()
    table.add_files([str(source)])
    table.update_schema().rename_column("actor", "login").commit()
    lake.erase(column="login")
    assert pq.read_table(source)["actor"].to_pylist() == ["robert", "cy"]
    lake.erase("robert", column="login")
    assert pq.read_table(source)["actor"].to_pylist() == ["cy"]


def test_a_key_that_only_the_partition_holds(lake):
    table = lake.create(by="actor")
    for n, actor in enumerate([ANN, "bob"]):
        rows = pa.table([[n]], schema=pa.schema([field("n", pa.int64(), 2)]))
        add_file(table, rows, partition=Record(actor))
    assert lake.erase().rows == 1


def test_several_partition_specs(lake):
    table = lake.create(events("bob", ANN))
    table.update_spec().add_identity("actor").commit()
    table.append(events(ANN, "cy", start=2))
    table.update_spec().remove_field("actor").add_identity("n").commit()
    table.append(events(ANN, "di", start=4))
    assert lake.erase().rows == 3


@pytest.mark.parametrize(
    ("transform", "partitions"),
    [(BucketTransform(4), [1, 3]), (TruncateTransform(2), ["zz", "bo"])],
)
def test_partitions_derived_from_the_key(lake, transform, partitions):
    table = lake.create()
    table.update_spec().add_field("actor", transform).commit()
    for rows, partition in zip([events(ANN, "zz"), events("bob")], partitions, strict=True):
        add_file(table, rows.cast(table.schema().as_arrow()), partition=Record(partition))
    assert lake.erase().rows == 1


def test_the_subjects_other_values_leave_partitions_and_bounds_too(lake):
    rows = pa.table({"id": [123456789012, 7], "email": [ANN, "bob@x"]})
    limit = {"write.summary.partition-limit": "10"}
    lake.create(rows, schema=rows.schema, by="email", **limit).delete(EqualTo("id", 7))
    lake.erase(123456789012, column="id")
    assert places(lake.folder, ANN) == []


@pytest.mark.parametrize("with_rows", [False, True])
@pytest.mark.parametrize("by", [None, "actor"])
def test_two_erasures_from_a_file_with_position_deletes(lake, by, with_rows):
    table = lake.create(events(ANN, "robert", "cy", ANN, "gone", "di"), events("ed", "gone"), by=by)
    hide_rows(table, lambda row: row["actor"] == "gone" or row["n"] == 3, with_rows)
    assert lake.holder.describe(EVENTS).rows == 5
    found = lake.erase()
    assert found.rows == 1
    assert found.hidden >= 1
    lake.erase("robert")
    assert lake.actors() == ["cy", "di", "ed"]
    assert sorted(pl.scan_iceberg(lake.load()).collect()["actor"]) == ["cy", "di", "ed"]


def test_a_category_that_no_row_uses(lake):
    actors = pa.DictionaryArray.from_arrays([0, 0], ["bob", ANN])
    pq.write_table(pa.table({"actor": actors, "n": [0, 1]}), lake.folder / "part.parquet")
    lake.create().add_files([str(lake.folder / "part.parquet")])
    assert lake.erase().rows == 0


@pytest.mark.parametrize("by", [None, "id"])
def test_a_small_number_and_null(lake, by):
    rows = pa.table({"id": pa.array([1, 2, None], pa.int32()), "n": [2, 2, 2]})
    table = lake.create(rows, schema=rows.schema, by=by, retries="2", subject_id="2")
    table.update_schema().update_column("id", LongType()).commit()
    two = subject("2", column="id")
    assert lake.holder.find(EVENTS, two).rows == 1
    lake.holder.delete(EVENTS, two)
    assert lake.holder.verify(EVENTS, two).remains == ()
    assert set(lake.load().scan().to_arrow()["id"].to_pylist()) == {1, None}
    assert lake.load().properties == {"retries": "2", "subject_id": "erased"}
    assert not list(lake.folder.rglob("id=2"))


@pytest.mark.parametrize("by", [None, "actor"])
@pytest.mark.parametrize("key", [ANN, ANN[:16]])
def test_a_shared_prefix_raises_no_alarm(lake, key, by):
    other = ANN[:16] + "-someone-else"
    lake.create(events(other), events(key, other), by=by).delete(EqualTo("n", 0))
    lake.holder.delete(EVENTS, subject(key))
    assert lake.holder.verify(EVENTS, subject(key)).remains == ()
    assert lake.actors() == [other]


def test_types_and_bounds_survive_a_rewrite(lake):
    columns = {
        "actor": ["bob", ANN],
        "price": pa.array([Decimal("-1.50"), Decimal("9.99")], pa.decimal128(9, 2)),
        "large": pa.array([Decimal(10**30), Decimal(1)], pa.decimal128(38, 0)),
        "day": [date(1960, 1, 1), date(2026, 1, 1)],
        "at": [datetime(2026, 1, 1, 1, 1, 1, 1, UTC)] * 2,
        "uuid": pa.array([UUID(int=1).bytes, UUID(int=2).bytes], pa.uuid()),
        "score": [0.5, float("nan")],
        "tags": [["a", None], []],
        "place": [{"city": "x", "zip": 1}, None],
        "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64())),
    }
    rows = pa.table(columns)
    table = lake.create(rows, schema=rows.schema)
    (old,) = table.scan().plan_files()
    schema = pq.ParquetFile(old.file.file_path).schema
    lake.erase()
    (new,) = lake.load().scan().plan_files()
    assert pq.ParquetFile(new.file.file_path).schema.equals(schema)
    (alone,) = lake.create(rows[:1], name="raw.alone", schema=rows.schema).scan().plan_files()
    assert new.file.lower_bounds == alone.file.lower_bounds
    assert new.file.upper_bounds == alone.file.upper_bounds
    assert new.file.null_value_counts == alone.file.null_value_counts


def test_retention_removes_old_rows_from_every_snapshot(lake):
    times = [datetime(year, 1, 1, tzinfo=UTC) for year in (2019, 2019, 2026)]
    rows = pa.table({"actor": ["old-timer", ANN, ANN], "at": times})
    table = lake.create(schema=rows.schema)
    table.update_spec().add_field("at", DayTransform()).commit()
    rows = rows.cast(table.schema().as_arrow())
    add_file(table, rows[:2], partition=Record(17897))
    add_file(table, rows[2:], partition=Record(20454))
    floor = OlderThan("at", datetime(2020, 1, 1, tzinfo=UTC))
    for selection, left in [
        (Selection(subject(ANN).keys, floor), ["old-timer", ANN]),
        (Selection(None, floor), [ANN]),
        (Selection(None), []),
    ]:
        assert lake.holder.find(EVENTS, selection).rows == 1
        lake.holder.delete(EVENTS, selection)
        assert lake.holder.verify(EVENTS, selection).remains == ()
        assert lake.actors() == left
    assert places(lake.folder, "old-timer") == []


def test_a_uuid_in_the_bounds_and_folder_of_a_file_that_is_long_gone(lake):
    key = UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
    rows = pa.table({"actor": pa.array([key.bytes], pa.uuid())})
    table = lake.create(rows, schema=rows.schema)
    table.delete()
    expire_all_but_current(table)
    for path in lake.events.rglob("*.parquet"):
        path.unlink()
    (folder := lake.events / "data" / f"actor={key}").mkdir()

    def bounds():
        manifests = (
            fastavro.reader(io.BytesIO(p.read_bytes())) for p in lake.events.rglob("*.avro")
        )
        files = (record.get("data_file", {}) for records in manifests for record in records)
        return [bound["value"] for file in files for bound in file.get("lower_bounds") or ()]

    assert key.bytes in bounds()
    assert lake.holder.verify(EVENTS, subject(str(key))).remains
    lake.holder.delete(EVENTS, subject(str(key)))
    assert (bounds(), folder.exists()) == ([], False)
    assert lake.holder.verify(EVENTS, subject(str(key))).remains == ()


def test_a_uuid_that_only_the_partition_holds(lake):
    table = lake.create(schema=pa.schema([("actor", pa.uuid()), ("n", pa.int64())]), by="actor")
    for n in (1, 2):
        rows = pa.table([[n]], schema=pa.schema([field("n", pa.int64(), 2)]))
        add_file(table, rows, partition=Record(UUID(int=n).bytes))
    assert lake.holder.find(EVENTS, subject(str(UUID(int=1)))).rows == 1
    lake.holder.delete(EVENTS, subject(str(UUID(int=1))))
    assert lake.load().scan(selected_fields=("n",)).to_arrow()["n"].to_pylist() == [2]


def test_sparks_far_future_times_are_not_old(lake):
    rows = pa.table({"until": [datetime(year, 1, 1, tzinfo=UTC) for year in (9999, 2019)]})
    table, path = lake.create(schema=rows.schema), lake.folder / "added.parquet"
    pq.write_table(rows, path)
    table.add_files([f"file://{path}"])
    pq.write_table(rows, path, use_deprecated_int96_timestamps=True, store_schema=False)
    old = Selection(None, OlderThan("until", datetime(2020, 1, 1, tzinfo=UTC)))
    assert lake.holder.find(EVENTS, old).rows == 1
