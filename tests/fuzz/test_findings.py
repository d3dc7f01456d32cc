"""Inputs that the fuzzer found, and that no reader's own tests hold."""

from tests.ingest.exports import read_export
from tests.ingest.test_bigquery import JOB, ref


def test_a_number_for_a_project_is_rejected_and_not_left_to_stop_every_question(tmp_path):
    odd = JOB | {"referenced_tables": [ref("d", "t") | {"project_id": 0.5}]}
    rows, (rejection,) = read_export("bigquery", tmp_path, [JOB, odd])
    assert (len(rows), rejection.line) == (1, 2)
    assert "its list of tables cannot be read" in rejection.cause
