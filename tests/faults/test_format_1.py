"""A store and a ledger that the first release wrote still open whole.

The archive holds what commit 88d2ae2 made of the files in its `sources`, at /srv, after one
erasure, and that commit's own answers. Never write it anew: a new format gets another archive.
"""

import json
import tarfile
from pathlib import Path

from audit import Trail
from audit.verifying import verify
from tests.erasure.decoder import places
from tests.erasure.site import ANN
from trail.store import FACT_TABLES, Store

ACCESSES = 'select "user", dataset, action, columns, query_id from accesses order by all'


def test_it_verifies_answers_and_knows_its_records_again(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDIT_DIGEST_KEY", "the fixture's key")
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())
    trail, store = Trail(tmp_path / "audit.yml"), Store(tmp_path / ".audit")

    def facts():
        return {t.name: store.read(t).height for t in FACT_TABLES if t.name in expected["facts"]}

    verified = verify(trail.settings)
    assert (verified.findings.rows(), verified.head) == ([], expected["head"])
    assert facts() == expected["facts"]
    assert [list(row) for row in trail.sql(ACCESSES).rows()] == expected["accesses"]
    assert trail.erasures().select("state", "rows_deleted").rows() == [("complete", 2)]
    assert trail.erasures()["id"].item() in trail.certificate(ANN)

    for folder in (tmp_path / "sources").iterdir():
        assert trail.ingest(folder.name, folder)["accepted"].item() == 0, folder.name
    assert facts() == expected["facts"]
    assert places(tmp_path / ".audit", ANN) == []
    store.maintain()
    assert verify(trail.settings, expected["head"]).findings.rows() == []
