"""A file that is cut short, or read while it grows, and then read again whole."""

import gzip
import re

import polars as pl
import pytest

from audit import Trail
from ingest.batch import ReadOptions
from ingest.readers import reader
from tests.faults.sources import SOURCES
from trail.errors import SourceError
from trail.versions import fold_versions


def read(kind, path, content):
    """The batches, and whether anything was said to be wrong."""
    path.write_bytes(content)
    batches = []
    try:
        batches.extend(reader(kind)(path, ReadOptions()))
    except SourceError:
        return batches, True
    return batches, any(batch.rejected for batch in batches)


def facts(batches):
    (table,) = {batch.table for batch in batches}
    return fold_versions(table, pl.concat(table.conform(b.rows) for b in batches)).sort("key")


@pytest.mark.parametrize(("kind", "form"), SOURCES)
def test_a_cut_is_reported_and_leaves_nothing_that_the_whole_does_not_replace(tmp_path, kind, form):
    content, path = SOURCES[kind, form], tmp_path / "source"
    whole, faulty = read(kind, path, content)
    assert (facts(whole).height, faulty) == (3, False)
    for cut in (content[:-24], content[:-40], gzip.compress(content)[:-14]):
        part, faulty = read(kind, path, cut)
        assert faulty, cut
        assert facts(part + whole).equals(facts(whole)), cut


def test_a_text_cut_in_the_last_field_of_a_csv_is_replaced(tmp_path):
    """Nothing tells this cut from a file that was saved without a last line feed."""
    trail, path, content = Trail(store=tmp_path / "store"), tmp_path / "a", SOURCES["sql", "csv"]
    for length in (-3, None):
        path.write_bytes(content[:length])
        trail.ingest("sql", path)
    assert trail.sql("select dataset from accesses")["dataset"].to_list() == ["s.t"] * 3


@pytest.mark.parametrize(("kind", "form"), [("sql", "jsonl"), ("postgres", "text")])
def test_a_growing_file_is_counted_once(tmp_path, kind, form):
    trail, path, content = Trail(store=tmp_path / "store"), tmp_path / "source", SOURCES[kind, form]
    path.write_bytes(content[:-3])
    assert trail.ingest(kind, path).select("accepted", "rejected").rows() == [(2, 1)]
    assert f"{path}:" in trail.notes[0] and re.search("cut off|truncated", trail.notes[0])
    path.write_bytes(content)
    assert trail.ingest(kind, path).select("accepted", "duplicates").rows() == [(1, 2)]
    assert trail.who_read("t")["user"].to_list() == ["ann"] * 3
