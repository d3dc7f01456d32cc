"""Times erasure from all history, verified, beside pyiceberg's delete() of the present rows.

Ours is `Trail.erase(..., yes=True)`: the plan, the removal, verification and the ledger.
Run as `python -m bench.erasure`. Exits 1 below target.
"""

import argparse
import importlib
import json
import multiprocessing
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow.compute as pc
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.expressions import EqualTo, Reference
from pyiceberg.expressions.literals import literal
from pyiceberg.io.pyarrow import _dataframe_to_data_files

from audit import Trail

TABLE = ("raw", "events")
SNAPSHOTS, FILES_PER_SNAPSHOT, ROWS_PER_ACTOR = 10, 10, 5
MANY, MANY_TIMED = 100, 10
TARGET_ONE, TARGET_MANY, TARGET_GROWTH = 2, 40, 1.25
# The product imports these when it first needs them. Neither side's imports are timed.
IMPORTED_LATE = (
    *("audit.erasing", "erasure.service", "erasure.holders.iceberg", "ingest.pipeline"),
    "ingest.openlineage.events",
)

Eraser = Callable[[Path, list[str]], None]


class Timing(NamedTuple):
    seconds: float
    peak_megabytes: float


def properties(lake: Path) -> dict[str, str]:
    return {"type": "sql", "uri": f"sqlite:///{lake}/catalog.db", "warehouse": f"file://{lake}"}


def erase_with_audit(lake: Path, subjects: list[str]) -> None:
    trail = Trail(lake / "audit.yml")
    trail.erase(*subjects, yes=True)
    if trail.erasures()["state"].to_list() != ["complete"] * len(subjects):
        raise RuntimeError("the erasure is incomplete")


def erase_on_the_command_line(lake: Path, subjects: list[str]) -> None:
    words = [sys.executable, "-m", "audit", "erase", "--yes", *(f"--subject={s}" for s in subjects)]
    subprocess.run(words, cwd=lake, check=True, capture_output=True)


def erase_with_pyiceberg(lake: Path, subjects: list[str]) -> None:
    table = SqlCatalog("lake", **properties(lake)).load_table(TABLE)
    for subject in subjects:
        table.delete(EqualTo(term=Reference("actor"), value=literal(subject)))


def events(start: int, count: int, total: int) -> pl.DataFrame:
    """Each actor's rows are spread evenly over the table, so bounds rule out no file."""
    number = pl.int_range(start, start + count)
    return pl.select(
        id=number,
        actor=pl.format("user-{}", (number % (total // ROWS_PER_ACTOR)).hash(1) % 10**12),
        repo=pl.format("org/repo-{}", number.hash(2) % 50_000),
        type=pl.format("Event{}", number.hash(3) % 12),
        created_at=pl.from_epoch(1_767_225_600 + number).dt.cast_time_unit("us"),
        payload=pl.format('{{"ref": "{}"}}', number.hash(4)),
    )


def build(lake: Path, total: int, snapshots: int) -> None:
    lake.mkdir()
    settings = {
        "warehouses": {"lake": {"kind": "iceberg", "catalog": properties(lake)}},
        "erasure": {"subjects": {"actor": {".".join(("lake", *TABLE)): "actor"}}},
    }
    (lake / "audit.yml").write_text(json.dumps(settings))
    catalog = SqlCatalog("lake", **properties(lake))
    catalog.create_namespace(TABLE[0])
    table = catalog.create_table(TABLE, events(0, 1, total).to_arrow().schema)
    size = total // (snapshots * FILES_PER_SNAPSHOT)
    starts = iter(range(0, total, size))
    for _ in range(snapshots):
        with table.transaction() as change, change.update_snapshot().fast_append() as append:
            for _ in range(FILES_PER_SNAPSHOT):
                rows = events(next(starts), size, total).to_arrow()
                for file in _dataframe_to_data_files(table.metadata, rows, table.io):
                    append.append_data_file(file)


def timed(eraser: Eraser, lake: Path, subjects: list[str], total: int) -> Timing:
    if eraser is erase_with_audit:
        for module in IMPORTED_LATE:
            importlib.import_module(module)
        Trail(lake / "audit.yml")  # The settings' classes are built on first use, not on import.
    start = time.perf_counter()
    eraser(lake, subjects)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    table = SqlCatalog("lake", **properties(lake)).load_table(TABLE)
    actors = table.scan(selected_fields=("actor",)).to_arrow()["actor"]
    left = pc.any(pc.is_in(actors, pl.Series(subjects).to_arrow())).as_py()
    if left or len(actors) != total - ROWS_PER_ACTOR * len(subjects):
        raise RuntimeError(f"{eraser.__name__} removed the wrong rows")
    return Timing(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))


def fresh_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def measure(eraser: Eraser, lake: Path, subjects: list[str], total: int, runs: int = 1) -> Timing:
    """The median, each run in a new process on a new copy of the table. Imports are not timed."""
    timings = []
    for _ in range(runs):
        shutil.rmtree(lake)
        shutil.copytree(lake.with_name("original"), lake)
        with fresh_process() as process:
            timings.append(process.submit(timed, eraser, lake, subjects, total).result())
    return sorted(timings)[runs // 2]


def report(case: str, ours: Timing, theirs: Timing, target: int) -> bool:
    ratio = theirs.seconds / ours.seconds
    print(
        f"{case}\n"
        f"  audit      {ours.seconds:7.2f} s  {ours.peak_megabytes:5.0f} MB at peak\n"
        f"  pyiceberg  {theirs.seconds:7.2f} s  {theirs.peak_megabytes:5.0f} MB at peak\n"
        f"  {ratio:.1f} times as fast; the target is {target}"
    )
    return ratio >= target


def prepare(lake: Path, total: int, snapshots: int) -> list[str]:
    """Builds the table, and returns subjects whose rows are spread over all of its files."""
    lake.parent.mkdir()
    with fresh_process() as process:
        process.submit(build, lake, total, snapshots).result()
    shutil.copytree(lake, lake.with_name("original"))
    step = total // ROWS_PER_ACTOR // MANY
    return [events(n * step + step // 2, 1, total)["actor"][0] for n in range(MANY)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=5, help="of rows")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    total, runs = options.millions * 10**6, options.runs
    with tempfile.TemporaryDirectory() as folder:
        lake, small = Path(folder, "whole", "lake"), Path(folder, "part", "lake")
        subjects = prepare(lake, total, SNAPSHOTS)
        print(f"{total:,} rows, {SNAPSHOTS * FILES_PER_SNAPSHOT} files, {SNAPSHOTS} snapshots")
        one = report(
            f"1 subject, with rows in {ROWS_PER_ACTOR} files",
            measure(erase_with_audit, lake, subjects[:1], total, runs),
            measure(erase_with_pyiceberg, lake, subjects[:1], total, runs),
            TARGET_ONE,
        )
        whole = measure(erase_on_the_command_line, lake, subjects[:1], total, runs)
        print(f"  `audit erase --yes`, as a whole process with its imports: {whole.seconds:.2f} s")
        ours = measure(erase_with_audit, lake, subjects, total, runs)
        sample = measure(erase_with_pyiceberg, lake, subjects[:: MANY // MANY_TIMED], total)
        many = report(
            f"{MANY} subjects, with rows in every file "
            f"(pyiceberg one at a time, extrapolated from {MANY_TIMED})",
            ours,
            sample._replace(seconds=sample.seconds * MANY / MANY_TIMED),
            TARGET_MANY,
        )
        fewer = total // SNAPSHOTS
        least = measure(erase_with_audit, small, prepare(small, fewer, 1), fewer)
    growth = ours.peak_megabytes / least.peak_megabytes
    print(
        f"Memory, for {MANY} subjects in files of one size\n"
        f"  {FILES_PER_SNAPSHOT:3} files  {least.peak_megabytes:5.0f} MB at peak\n"
        f"  {SNAPSHOTS * FILES_PER_SNAPSHOT:3} files  {ours.peak_megabytes:5.0f} MB at peak\n"
        f"  {growth:.2f} times as much; the target is at most {TARGET_GROWTH}"
    )
    return 0 if one and many and growth <= TARGET_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
