"""Time `audit ingest snowflake` beside openlineage-sql and DataHub, and see how its memory grows.

Run it as `python -m bench.ingest`. The peers' environment and the large histories are made once,
in the cache folder of `infra.fetch`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from bench.history import cached_history, write_long_history
from bench.process import Timing, run_ingest
from infra.fetch import cached
from trail.facts import SHAPES
from trail.store import Store

# DataHub's usage statistics need sqlparse, which its extra leaves out.
PEERS = ("acryl-datahub[sql-parser]>=1.7,<2", "sqlparse", "openlineage-sql>=1.54,<2")
OPENLINEAGE_SAMPLE, DATAHUB_SAMPLE = 20_000, 300
MOST_GROWTH, MOST_BYTES = 1.5, 2 * 10**9


def peers_python() -> Path:
    def install(folder: Path) -> None:
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *PEERS], check=True)

    return cached("bench-peers", install) / "bin" / "python"


def peer_rate(peer: str, history: Path, sample: int) -> float:
    program = Path(__file__).with_name("peer_parsers.py")
    quiet = {"DATAHUB_TELEMETRY_ENABLED": "false", "DO_NOT_TRACK": "1"}
    command = [str(part) for part in (peers_python(), "-P", program, peer, history, sample)]
    return float(subprocess.check_output(command, env=os.environ | quiet))


def ingest(history: Path, statements: int) -> Timing:
    with tempfile.TemporaryDirectory() as scratch:
        timing = run_ingest(Path(scratch), "snowflake", history, statements)
        shapes = Store(Path(scratch) / ".audit").read(SHAPES, ["key"]).height
    length = pl.read_csv(history, n_rows=1000)["QUERY_TEXT"].str.len_bytes().to_list()
    print(
        f"\n{statements:,} statements of {sum(length) / len(length):,.0f} bytes in {shapes:,} "
        f"shapes: {timing.seconds:.1f} s, {timing.cpu_seconds:.1f} s of CPU, "
        f"{timing.peak_bytes / 10**6:,.0f} MB at most",
        flush=True,
    )
    return timing


def beside(peer: str, history: Path, sample: int, rate: float, target: int) -> bool:
    theirs = peer_rate(peer, history, sample)
    figures = f"{rate:,.0f} a second beside {peer}'s {theirs:,.0f}: {rate / theirs:,.1f} times"
    return _verdict(figures, f"{target:,}", rate >= target * theirs)


def _verdict(figures: str, target: str, met: bool) -> bool:
    print(f"  {figures}, target {target}{'' if met else ': missed'}", flush=True)
    return met


def verdicts(options: argparse.Namespace) -> Iterator[bool]:
    history = cached_history(options.statements, options.shapes, options.seed)
    usual = ingest(history, options.statements)
    rate = options.statements / usual.seconds
    yield beside("openlineage", history, OPENLINEAGE_SAMPLE, rate, 15)
    yield beside("datahub", history, DATAHUB_SAMPLE, rate, 1000)

    with tempfile.TemporaryDirectory() as scratch:
        history = Path(scratch) / "query_history.csv"
        write_long_history(history, options.distinct, options.seed)
        rate = options.distinct / ingest(history, options.distinct).seconds
        yield beside("datahub", history, DATAHUB_SAMPLE // 2, rate, 20)

    if more := options.statements * options.times:
        peak = ingest(cached_history(more, options.shapes, options.seed), more).peak_bytes
        growth = peak / usual.peak_bytes
        yield _verdict(
            f"{growth:.2f} times the memory of {options.statements:,}",
            f"at most {MOST_GROWTH}, and under {MOST_BYTES / 10**9:.0f} GB",
            growth <= MOST_GROWTH and peak < MOST_BYTES,
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--statements", type=int, default=1_000_000)
    parser.add_argument("--shapes", type=int, default=10_000)
    parser.add_argument("--distinct", type=int, default=20_000, help="TPC-DS sized statements")
    parser.add_argument("--times", type=int, default=10, help="size of the memory run; 0 skips it")
    parser.add_argument("--seed", type=int, default=1)
    return int(not all(list(verdicts(parser.parse_args()))))


if __name__ == "__main__":
    sys.exit(main())
