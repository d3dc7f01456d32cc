"""Run `audit` as users do, and measure it. It needs Linux, to see a tree of processes' memory."""

import json
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str


def run_audit(folder: Path, *arguments: str, format: str = "json") -> Timing:
    command = [str(Path(sys.executable).with_name("audit")), *arguments, "--format", format]
    output, notes = folder / "stdout", folder / "stderr"
    peak, cpu, start = 0, _cpu_of_children(), time.perf_counter()
    with (
        output.open("w") as stdout,
        notes.open("w") as stderr,
        subprocess.Popen(command, cwd=folder, stdout=stdout, stderr=stderr) as process,
    ):
        while process.poll() is None:
            peak = max(peak, _resident_bytes(process.pid))
            time.sleep(0.02)
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{notes.read_text()}")
    return Timing(seconds, _cpu_of_children() - cpu, peak, output.read_text())


def run_ingest(folder: Path, kind: str, source: Path, records: int) -> Timing:
    timing = run_audit(folder, "ingest", kind, str(source))
    counts = json.loads(timing.output)
    if sum(each["accepted"] - each["unparsed"] for each in counts) != records:
        sys.exit(f"not every record of {source.name} was stored and analysed: {counts}")
    return timing


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _resident_bytes(pid: int) -> int:
    """Of a process and all below it. Pages that they share count once for each."""
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for listed in lists for child in listed.read_text().split()]
        return pages * resource.getpagesize() + sum(map(_resident_bytes, children))
    return 0
