"""Time every reader beside Snowflake's on the same statements, and OpenLineage beside json.loads.

Run it as `python -m bench.readers`. Each figure is of a whole process, into an empty store.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.events import write_events
from bench.formats import FORMATS, Statement, read_statements, write_format
from bench.history import write_history
from bench.process import Timing, run_ingest

LEAST_RATIO = 0.5
STATEMENTS_PER_SHAPE = 100
MODELS = 500
_DECODE_ONLY = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def ingest(kind: str, source: Path, records: int) -> Timing:
    with tempfile.TemporaryDirectory() as scratch:
        return run_ingest(Path(scratch), kind, source, records)


def ratios(folder: Path, size: int, names: list[str], seed: int) -> Iterator[float]:
    history = folder / "query_history.csv"
    write_history(history, size, max(size // STATEMENTS_PER_SHAPE, 1), seed)
    statements = read_statements(history)
    print(f"\n{size:,} records      file MB  seconds  of CPU  peak MB  speed beside its peer")
    snowflake = ingest("snowflake", history, size)
    _print("snowflake", history, snowflake)
    for name in filter(FORMATS.__contains__, names):
        write_format(name, folder / name, statements)
        timing = ingest(FORMATS[name].kind, folder / name, size)
        _print(name, folder / name, timing, snowflake.seconds)
        shutil.rmtree(folder / name)
        yield snowflake.seconds / timing.seconds
    if "openlineage" in names:
        yield _events_ratio(folder / "events.jsonl", statements, seed)


def _events_ratio(events: Path, statements: list[Statement], seed: int) -> float:
    models = [statement for statement in statements[:MODELS] if statement.verb == "SELECT"]
    write_events(events, len(statements), models, seed)
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", _DECODE_ONLY, events], check=True)
    peer = time.perf_counter() - start
    print(f"{'json.loads':18}{_megabytes(events):10,.0f}{peer:9.1f}")
    timing = ingest("openlineage", events, len(statements))
    _print("openlineage", events, timing, peer)
    return peer / timing.seconds


def _print(name: str, source: Path, timing: Timing, peer: float | None = None) -> None:
    line = f"{name:18}{_megabytes(source):10,.0f}{timing.seconds:9.1f}{timing.cpu_seconds:8.1f}"
    line += f"{timing.peak_bytes / 10**6:9,.0f}"
    if peer is not None:
        ratio = peer / timing.seconds
        line += f"  {ratio:.2f}, target {LEAST_RATIO}{'' if ratio >= LEAST_RATIO else ': missed'}"
    print(line, flush=True)


def _megabytes(source: Path) -> float:
    files = source.iterdir() if source.is_dir() else [source]
    return sum(file.stat().st_size for file in files) / 10**6


def main() -> int:
    every = [*FORMATS, "openlineage"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[10_000, 200_000])
    parser.add_argument("--only", nargs="+", choices=every, default=every)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    found: list[float] = []
    for size in sorted(options.records):
        with tempfile.TemporaryDirectory() as scratch:
            found = list(ratios(Path(scratch), size, options.only, options.seed))
    # Starting a process is most of a small run, so the largest is the one that is judged.
    return int(min(found) < LEAST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
