"""Inputs that the fuzzer found, and that no reader's own tests hold."""

import json

from tests.ingest.exports import read_export
from tests.ingest.test_bigquery import JOB, ref
from tests.ingest.test_openlineage_reader import EVENTS, read_all


def test_a_number_for_a_project_is_rejected_and_not_left_to_stop_every_question(tmp_path):
    odd = JOB | {"referenced_tables": [ref("d", "t") | {"project_id": 0.5}]}
    rows, (rejection,) = read_export("bigquery", tmp_path, [JOB, odd])
    assert (len(rows), rejection.line) == (1, 2)
    assert "its list of tables cannot be read" in rejection.cause


def test_a_stray_string_that_a_block_cuts_costs_no_event(tmp_path):
    data = json.dumps([EVENTS[0], "x" * 100, EVENTS[1]])
    for batch_bytes in (53, 1 << 20):
        rows, rejected = read_all(tmp_path, data, batch_bytes=batch_bytes)
        assert (rows.height, [each.cause for each in rejected]) == (2, ["not a JSON object"])
    rows, rejected = read_all(tmp_path, data[: data.index("xx") + 9])
    assert (rows.height, len(rejected)) == (1, 1)


def test_bytes_that_are_no_text_in_a_prefix_cost_no_other_line(tmp_path):
    line = b"2027-01-02 10:00:00.000 UTC%b@shop LOG:  statement: select 1\n"
    content = line % b" [7] ann" + line % b"\xdd\xa4\xc8\xa2\xdf\x9e\x91\x91"
    rows, rejected = read_export("postgres", tmp_path, content)
    assert (rows[0]["user"], len(rows) + len(rejected)) == ("ann", 2)
