"""Faults met by a whole ingest, erasure or question. tests/trail has those of a single commit."""

import errno
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from threading import Event

import pytest

from audit import Trail
from tests.correlate.history import statement
from tests.erasure.decoder import places
from tests.erasure.killing import was_killed
from tests.erasure.site import ANN, BOB, EVENTS, Site
from tests.faults.capped import AUDIT, capped
from tests.ingest.exports import encode
from tests.trail.stored import flip_a_bit
from tests.trail.test_failures import read_only
from trail import sweeping
from trail.digests import write_private
from trail.errors import AuditError, StoreError
from trail.facts import REJECTED, STATEMENTS
from trail.store import Store

LOOKUP = f"select n from raw.events where actor = '{ANN}'"


def lookups(file, numbers):
    records = [statement(n, f"u{n}", LOOKUP, database="mart") for n in numbers]
    file.write_bytes(encode(records, "jsonl"))
    return file


def readers(trail):
    return sorted(int(user[1:]) for user in trail.who_read("raw.events")["user"])


def ingest(store, file):
    return Trail(store=store).ingest("sql", file, dialect="duckdb")


def site_in(folder):
    site = Site(folder).load(EVENTS)
    ingest(folder / ".audit", lookups(folder / "first", [0]))
    return site


def is_erased(site):
    """Once, with the ledger, the others' rows and every statement intact."""
    [entry] = site.ledger()
    assert (site.states(), entry["rows_deleted"]) == (["complete"], {"mart.raw.events": 2})
    assert [row[0] for row in site.rows("raw.events")] == [BOB, None]
    assert places(site.folder / ".audit", ANN) == []
    return site.trail.verify().is_empty()


def test_an_ingest_killed_between_its_commits(tmp_path):
    """Rejections, shapes and statements are committed one after another."""
    ingest(tmp_path / "before", lookups(tmp_path / "first", [0]))
    file = tmp_path / "second"
    records = [statement(1, user, "from mart.raw.events") for user in ("u1", "u2", "")]
    file.write_bytes(encode(records, "jsonl"))
    for step in count(1):
        store = shutil.copytree(tmp_path / "before", tmp_path / str(step))
        killed = was_killed(step, [("trail.seals", "append")], ingest, store, file)
        trail = Trail(store=store)
        assert readers(trail) == ([0] if killed else [0, 1, 2])
        assert ingest(store, file)["accepted"].item() == (2 if killed else 0)
        assert (readers(trail), Store(store).read(REJECTED).height) == ([0, 1, 2], 1)
        assert trail.verify().is_empty()
        if not killed:
            break
    assert step > 2


def test_an_erasure_killed_inside_its_redaction(tmp_path):
    site = site_in(tmp_path)
    assert was_killed(0, [("trail.store:Store", "purge")], erase, tmp_path / "audit.yml")
    assert site.states() != ["complete"] and places(tmp_path / ".audit" / "tables", ANN)
    site.trail.resume_erasure(yes=True)
    assert is_erased(site) and readers(site.trail) == [0]


def erase(config):
    return Trail(config).erase(ANN, yes=True)


def test_commands_on_a_full_disk(tmp_path):
    """The system refuses every byte of a file past the first few thousand."""
    site = site_in(tmp_path)
    lookups(tmp_path / "second", [1])
    for command in (
        ["ingest", "sql", "second", "--dialect", "duckdb"],
        ["erase", "--subject", ANN, "--yes"],
        ["who-read", "events"],
    ):
        done = capped(tmp_path, *AUDIT, *command, file_bytes=4096)
        refused = done.returncode and "File too large" in done.stdout + done.stderr
        assert "u0" in done.stdout if command[0] == "who-read" else refused, done
        assert "unexpected" not in done.stderr
    assert ingest(tmp_path / ".audit", tmp_path / "second")["accepted"].item() == 1
    site.erase()
    assert is_erased(site) and readers(site.trail) == [0, 1]


def test_a_request_that_cannot_be_written_leaves_no_draft_with_its_subject(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        write_private(tmp_path / "request.json", ANN)
    assert list(tmp_path.iterdir()) == []


def test_a_read_only_store_deletes_nothing_that_it_cannot_record():
    with tempfile.TemporaryDirectory() as name:
        site = site_in(Path(name))
        site.erase(yes=False)  # Another user may be unable to import what this does.
        site.folder.chmod(0o777)
        site.mart.chmod(0o666)
        refusal = r"cannot write to the store .*Permission denied"
        with read_only(site.folder / ".audit"), pytest.raises(StoreError, match=refusal):
            site.erase()
        assert (len(site.rows("raw.events")), site.states()) == (4, [])


def test_a_damaged_file_is_named_and_no_erasure_is_complete_over_it(tmp_path):
    site = site_in(tmp_path)
    assert readers(site.trail) == [0]
    file = Path(*Store(tmp_path / ".audit").files(STATEMENTS))
    flip_a_bit(file)
    for action in (site.erase, lambda: ingest(tmp_path / ".audit", tmp_path / "first")):
        with pytest.raises(AuditError, match=f"{file.name} is damaged"):
            action()
    assert "complete" not in site.states()
    flip_a_bit(file)
    assert ingest(tmp_path / ".audit", tmp_path / "first")["duplicates"].item() == 1
    site.erase()
    assert is_erased(site) and readers(site.trail) == [0]


def test_ingest_compaction_erasure_and_questions_at_once(tmp_path, monkeypatch):
    """Each has a store object of its own, so only the locks in the folder keep them apart."""
    monkeypatch.setattr(sweeping, "FOLDER_GRACE_SECONDS", 0)
    site, store = site_in(tmp_path), tmp_path / ".audit"
    acknowledged, begun, erased, done = {0}, Event(), Event(), Event()

    def write(name):
        """Both writers send the same records, and one more once the erasure has ended."""
        accepted = 0
        for n in range(1, 9):
            if n == 8:
                erased.wait()
            accepted += ingest(store, lookups(tmp_path / name, [n]))["accepted"].item()
            acknowledged.add(n)
            begun.set()
        return accepted

    def ask():
        before, seen = set(acknowledged), readers(Trail(tmp_path / "audit.yml"))
        assert before <= set(seen) and len(seen) == len(set(seen))

    def repeat(action):
        action()
        while not done.wait(0.5):
            action()

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, name) for name in "ab"]
        others = [pool.submit(repeat, action) for action in (ask, Store(store).maintain)]
        try:
            begun.wait(300)
            site.erase()
            erased.set()
            assert sum(writer.result() for writer in writers) == 8
        finally:
            erased.set()
            done.set()
        for each in others:
            each.result()
    assert is_erased(site) and readers(site.trail) == list(range(9))
    assert len(Store(store).files(STATEMENTS)) < 9
