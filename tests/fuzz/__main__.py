"""Fuzz the readers and the masking, guided by coverage: python -m tests.fuzz [TARGET...]

Each target runs in a process of its own. Its corpus is kept for the next run, and the shortest
input for each distinct failure is kept with its traceback.
"""

import argparse
import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

# The files that these tests write are each reader's seeds.
READER_TESTS = {
    "snowflake": ["ingest/test_snowflake.py"],
    "bigquery": ["ingest/test_bigquery.py"],
    "databricks": ["ingest/test_databricks.py"],
    "trino": ["ingest/test_trino.py"],
    "duckdb": ["ingest/test_duckdb_log.py"],
    "sql": ["ingest/test_sql_rows.py"],
    "redshift": ["ingest/readers/test_redshift.py"],
    "postgres": [f"ingest/readers/postgres/test_{n}.py" for n in ("text_logs", "other_forms")],
    "openlineage": ["ingest/test_openlineage_reader.py"],
    "dbt": ["ingest/test_dbt_reader.py", "correlate/test_runs.py"],
}
TARGETS = [*READER_TESTS, "masking"]
LONGEST_INPUT = 8192


def seeds(target):
    if target == "masking":
        from tests.fuzz.masking import seeds

        return seeds()
    with tempfile.TemporaryDirectory() as scratch:
        tests = [Path(__file__).parents[1] / name for name in READER_TESTS[target]]
        command = [sys.executable, "-m", "pytest", "--basetemp", scratch, *tests]
        subprocess.run(command, capture_output=True)
        files = [
            file
            for file in Path(scratch).rglob("*")
            if file.is_file() and not {"store", ".git"} & set(file.parts)
        ]
        return [file.read_bytes() for file in files if file.stat().st_size <= LONGEST_INPUT]


def fuzz(target, folder, seconds):
    corpus, findings = folder / "corpus", folder / "findings"
    findings.mkdir(parents=True, exist_ok=True)
    if not corpus.exists():
        found = seeds(target)
        corpus.mkdir()
        for seed in found:
            (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    limits = [f"-max_total_time={seconds}", f"-max_len={LONGEST_INPUT}", "-timeout=30"]
    command = [sys.executable, "-m", "tests.fuzz.driver", target, findings, corpus, *limits]
    done = subprocess.run(
        [*command, f"-artifact_prefix={findings}/"], capture_output=True, errors="replace"
    )
    lines = done.stderr.splitlines()
    ended = [line for line in lines if "\tDONE " in line] or lines[-30:]
    found = sorted(file for file in findings.iterdir() if file.suffix != ".txt")
    print(f"{target}:", *ended, *found, sep="\n  ", flush=True)
    asking = [sys.executable, "-m", "tests.fuzz.asking", target, corpus]
    failed = target in READER_TESTS and subprocess.run(asking).returncode
    return not (done.returncode or found or failed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=180, help="for each target")
    parser.add_argument("--folder", type=Path, default=Path(".fuzz"))
    given = parser.parse_args()
    passed = [fuzz(target, given.folder / target, given.seconds) for target in given.targets]
    sys.exit(not all(passed))
