import itertools
import os
import shutil
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from erasure.holders.holder import BlockedError, Described
from erasure.holders.parquet import ParquetHolder
from erasure.selection import OlderThan, Selection
from tests.erasure.decoder import places
from tests.erasure.killing import call, was_killed
from tests.erasure.lake import ANN, events, make_old, subject
from tests.erasure.site import EVENTS, Site
from trail.errors import ErasureError, SettingsError

TABLE = ("events",)


@pytest.fixture
def holder(tmp_path):
    return ParquetHolder(tmp_path)


def write(folder, rows, by=None):
    pq.write_to_dataset(rows, folder / "events", partition_cols=by and [by])


def read(folder):
    query = "select actor, n from read_parquet(?) order by n"
    return duckdb.execute(query, [f"{folder}/events/**/*.parquet"]).fetchall()


def erase(holder, folder):
    assert places(folder, ANN)
    assert holder.verify(TABLE, subject(ANN)).remains
    holder.delete(TABLE, subject(ANN))
    assert holder.verify(TABLE, subject(ANN)).remains == ()
    assert places(folder, ANN) == []


@pytest.mark.parametrize("by", [None, "actor", "n"])
def test_the_subject_goes_and_nobody_else(tmp_path, holder, by):
    write(tmp_path, events("bob", ANN, None), by)
    write(tmp_path, events(ANN, start=3), by)
    assert holder.find(TABLE, subject(ANN)).rows == 2
    assert sorted(holder.values(TABLE, subject(ANN), ["n"])["n"].to_pylist()) == ["1", "3"]
    rows = holder.rows(TABLE, subject(ANN)).read_all().sort_by("n")
    assert rows.to_pylist() == [{"actor": ANN, "n": 1}, {"actor": ANN, "n": 3}]
    erase(holder, tmp_path)
    assert read(tmp_path) == [("bob", 0), (None, 2)]
    assert not list(tmp_path.rglob("n=1"))


@pytest.mark.parametrize("by", [None, "actor"])
def test_a_table_that_loses_every_row_keeps_its_columns(tmp_path, holder, by):
    write(tmp_path, events(ANN), by)
    erase(holder, tmp_path)
    assert (set(holder.describe(TABLE).columns), read(tmp_path)) == ({"actor", "n"}, [])


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "gzip", "store_decimal_as_integer": True, "store_schema": False},
        {"compression": {"actor": "zstd", "at": "snappy"}, "use_compliant_nested_type": False},
        {"compression": "lz4", "use_deprecated_int96_timestamps": True},
    ],
)
def test_a_rewrite_keeps_schema_metadata_compression_and_mode(tmp_path, holder, options):
    category = pa.DictionaryArray.from_arrays([2, 1, 0], ["cy", ANN, "bob"], ordered=True)
    columns = {
        "actor": category,
        "at": pa.array([10**18 + 1, 2, None], pa.timestamp("ns", "Asia/Tokyo")),
        "price": pa.array([Decimal("1.10"), None, Decimal("-2.00")], pa.decimal128(9, 2)),
        "names": pa.ListArray.from_arrays([0, 1, 2, 3], category),
        "place": [{"city": "x", "zips": [1]}, None, {"city": None, "zips": []}],
    }
    path = tmp_path / "events.parquet"
    pq.write_table(pa.table(columns, metadata={"by": "etl"}), path, row_group_size=2, **options)
    path.chmod(0o640)
    old = pq.ParquetFile(pa.BufferReader(path.read_bytes()))
    erase(holder, tmp_path)
    new = pq.ParquetFile(path)

    def codecs(file):
        return [file.metadata.row_group(0).column(n).compression for n in range(len(file.schema))]

    assert new.schema.equals(old.schema)
    assert new.schema_arrow.equals(old.schema_arrow, check_metadata=True)
    assert (codecs(new), path.stat().st_mode & 0o777) == (codecs(old), 0o640)
    kept = pa.concat_tables([old.read()[:1], old.read()[2:]])
    assert new.read().drop("at").to_pylist() == kept.drop("at").to_pylist()
    assert new.read()["at"].equals(kept["at"])


def test_sparks_far_future_times_survive(tmp_path, holder):
    rows = pa.table({"actor": ["bob", ANN], "until": [datetime(9999, 12, 31, tzinfo=UTC)] * 2})
    path = tmp_path / "events.parquet"
    pq.write_table(rows, path, use_deprecated_int96_timestamps=True, store_schema=False)
    erase(holder, tmp_path)
    assert pq.read_table(path, coerce_int96_timestamp_unit="us")["until"][0].as_py().year == 9999


def test_summaries_checksums_and_files_without_a_suffix(tmp_path, holder):
    folder, footers = tmp_path / "events", []
    folder.mkdir()
    pq.write_table(events("bob", ANN), folder / "000000_0", metadata_collector=footers)
    pq.write_metadata(events().schema, folder / "_metadata", footers)
    (folder / ".000000_0.crc").write_bytes(b"crc")
    erase(holder, tmp_path)
    assert [path.name for path in folder.iterdir()] == ["000000_0"]


def test_a_writers_hidden_file_blocks_for_a_day(tmp_path, holder):
    write(tmp_path, events("bob"))
    (tmp_path / "events" / "_temporary").mkdir()
    pq.write_table(events(ANN, "cy"), tmp_path / "events" / "_temporary" / "part.parquet")
    found = holder.find(TABLE, subject(ANN))
    assert (found.rows, found.hidden, "a day old" in found.blocked) == (0, 1, True)
    make_old(tmp_path)
    erase(holder, tmp_path)
    assert holder.verify_forgotten(TABLE).remains
    holder.forget_history(TABLE)
    assert holder.verify_forgotten(TABLE).remains == ()


def test_links(tmp_path, holder):
    pq.write_table(events("bob", ANN), tmp_path / "real")
    (tmp_path / "events.parquet").symlink_to(tmp_path / "real")
    os.link(tmp_path / "real", tmp_path / "twin")
    with pytest.raises(BlockedError, match="hard links"):
        holder.delete(TABLE, subject(ANN))
    (tmp_path / "twin").unlink()
    erase(holder, tmp_path)


def test_retention_by_a_partition_folder(tmp_path, holder):
    write(tmp_path, events("bob", "cy").append_column("day", [["2019-12-31", "2020-01-01"]]), "day")
    holder.delete(TABLE, Selection(None, OlderThan("day", datetime(2020, 1, 1, tzinfo=UTC))))
    assert read(tmp_path) == [("cy", 1)]


def test_names_and_errors(tmp_path, holder):
    write(tmp_path / "Raw", events("bob"), "n")
    pq.write_table(events("cy"), tmp_path / "Raw" / "users.parquet")
    assert list(holder.tables()) == [("Raw", "events"), ("Raw", "users")]
    assert holder.describe(("raw", "EVENTS")) == Described("table", ("actor", "n"), 1)
    assert holder.describe(("raw", "..")) is None
    with pytest.raises(ErasureError, match="no column who"):
        holder.find(("raw", "users"), subject(ANN, column="who"))
    (tmp_path / "Raw" / "users.parquet").write_bytes(b"torn")
    with pytest.raises(ErasureError, match="damaged"):
        holder.verify(("raw", "users"), subject(ANN))
    with pytest.raises(SettingsError, match="no folder"):
        ParquetHolder(tmp_path / "mistyped").describe(TABLE)


@pytest.mark.parametrize("by", [None, "actor"])
@pytest.mark.parametrize("method", ["delete", "replace"])
def test_a_killed_change_is_readable_and_finishes(tmp_path, holder, by, method):
    argument = subject(ANN) if method == "delete" else events("b/ob", "cy")
    steps = [("pathlib:Path", name) for name in ("replace", "unlink", "rmdir")]
    for step in itertools.count():
        shutil.rmtree(tmp_path)
        write(tmp_path, events("b/ob", "cy", ANN), by)
        write(tmp_path, events(ANN, start=3), by)
        (tmp_path / "events" / "README").write_text("kept")
        killed = was_killed(step, steps, call, ParquetHolder, [tmp_path], method, TABLE, argument)
        assert read(tmp_path)[:2] == [("b/ob", 0), ("cy", 1)]
        call(ParquetHolder, [tmp_path], method, TABLE, argument)
        assert read(tmp_path) == [("b/ob", 0), ("cy", 1)]
        assert places(tmp_path, ANN) == []
        assert (tmp_path / "events" / "README").exists()
        assert not list(tmp_path.rglob(".*"))
        if not killed:
            break
    assert step > 0


def test_sparks_far_future_times_are_not_old(tmp_path, holder):
    times = [datetime(year, 1, 1, tzinfo=UTC) for year in (9999, 2019)]
    path = tmp_path / "events.parquet"
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(events("bob", "cy").append_column("until", [times]), path, **options)
    holder.delete(TABLE, Selection(None, OlderThan("until", datetime(2020, 1, 1, tzinfo=UTC))))
    rows = holder.rows(TABLE, Selection(None)).read_all()
    assert rows.to_pylist() == [{"actor": "bob", "n": 0, "until": times[0].replace(tzinfo=None)}]


@pytest.mark.parametrize("log", ["_delta_log", ".hoodie", "_spark_metadata", "metadata"])
@pytest.mark.parametrize("table", [("t",), ("t", "events")])
def test_files_that_a_log_lists_are_not_touched(tmp_path, holder, log, table):
    write(tmp_path / "t", events(ANN, "bob"))
    (tmp_path / "t" / log).mkdir()
    (tmp_path / "t" / log / ("v1.metadata.json" if log == "metadata" else "0")).touch()
    with pytest.raises(BlockedError, match="Delta"):
        holder.delete(table, subject(ANN))


def test_a_recompute_does_not_leave_the_old_rows_behind_a_link(tmp_path, holder):
    write(tmp_path, events("bob", ANN), "n")
    (tmp_path / "events" / "n=1").rename(tmp_path / "cold")
    (tmp_path / "events" / "n=1").symlink_to(tmp_path / "cold")
    with pytest.raises(BlockedError, match="symbolic link"):
        holder.replace(TABLE, events("bob").to_reader())
    assert read(tmp_path)[0] == ("bob", 0)


@pytest.mark.parametrize("name", ["people.txt", "people.csv.zst"])
def test_an_export_in_another_format_does_not_pass_for_dropped(tmp_path, name):
    (tmp_path / "out").mkdir()
    site = Site(tmp_path).load(EVENTS).configure("warehouses", "out", kind="parquet", path="out")
    site.run(f"copy (select actor from raw.events) to '{tmp_path}/out/{name}' (format csv)")
    site.erase()
    assert site.states() == ["incomplete"]
    assert any("not Parquet" in reason for reason in site.reasons.values())
