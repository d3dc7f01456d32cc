"""Time every command on the command line, in Python and over HTTP, on a small and a large store.

Run it as `python -m bench.commands`. A command is a whole process, with its rows as JSON. A Python
call is timed without its imports, and a page on its second visit to a running `audit serve`.
It exits 1 if `audit --help` misses its target, and fails if anything is left out.
"""

import argparse
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir
from pathlib import Path

import httpx
from typer.core import TyperGroup

from audit import Trail
from audit.cli import build_commands
from audit.web.routing import API, router
from bench.command_cases import CHANGES, INGESTS, NOT_TIMED, Case, after_erasure, questions
from bench.lineage import served
from bench.platforms import build_project, write_platform

HELP_TARGET = 3
FRONTS = ("command", "Python", "HTTP")
_AUDIT = str(Path(sys.executable).with_name("audit"))
_WITHOUT_FORMAT = ("report", "cost dbt-macro")


def commands(group: TyperGroup, path: str = "") -> Iterator[str]:
    for name, command in group.commands.items():
        if not isinstance(command, TyperGroup) or command.invoke_without_command:
            yield path + name
        if isinstance(command, TyperGroup):
            yield from commands(command, f"{path}{name} ")


def left_out() -> set[str]:
    """The commands, methods and pages that are neither timed nor given a reason."""
    cases = [*questions("model", "run"), *CHANGES, *after_erasure("request")]
    known = set(commands(build_commands()))
    timed = {"ingest", "serve"}  # By `measure` itself.
    for words, call, page in cases:
        timed |= {max((c for c in known if f"{words} ".startswith(f"{c} ")), key=len, default="")}
        timed |= {page.partition("?")[0]}
        if call:
            timed |= {*call.__code__.co_names} if call.__name__ == "<lambda>" else {call.__name__}
    methods = {name for name in dir(Trail) if name[0] != "_" and callable(getattr(Trail, name))}
    paths = (route.path for route in router.routes)
    pages = {path for path in paths if not path.startswith((API, "/static", "/openapi"))}
    return (known | methods | pages) - timed - NOT_TIMED.keys()


def processor_seconds() -> float:
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in used)


def run(*words: str) -> None:
    done = subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode not in (0, 1):
        raise SystemExit(f"{shlex.join(words)} failed: {done.stderr}")


class Timings:
    def __init__(self, clock: Callable[[], float], only: str, *, verbose: bool) -> None:
        self._clock, self._only, self._verbose = clock, only, verbose
        self.seconds: dict[str, dict[tuple[str, int], float]] = defaultdict(dict)
        self.size = 0

    def of(self, action: Callable[..., object], *arguments: object) -> float:
        start = self._clock()
        action(*arguments)
        return self._clock() - start

    def take(self, name: str, front: str, action: Callable[..., object], *given: object) -> None:
        seconds = self.seconds[name][front, self.size] = self.of(action, *given)
        if self._verbose:
            print(f"{seconds:6.2f} s  {front}, {self.size:,}: {name}", file=sys.stderr)

    def cases(self, cases: Iterable[Case], trail: Trail, web: httpx.Client, *, warm: bool) -> None:
        for words, call, page in cases:
            name = words or page
            if self._only not in name and warm:
                continue
            if words:
                trail.status()
                options = () if words.startswith(_WITHOUT_FORMAT) else ("--format", "json")
                self.take(name, "command", run, _AUDIT, *shlex.split(words), *options)
            if call:
                trail.status()
                if warm and not any(front == "Python" for front, _ in self.seconds[name]):
                    call(trail)  # Its imports are not timed.
                self.take(name, "Python", call, trail)
            if page:
                web.get(page).raise_for_status()
                start = time.perf_counter()  # The server's processor time is not ours to read.
                web.get(page).raise_for_status()
                self.seconds[name]["HTTP", self.size] = time.perf_counter() - start

    def table(self, sizes: list[int]) -> Iterator[str]:
        columns = [(front, size) for front in FRONTS for size in sizes]
        yield f"{'Seconds, worst first':44}" + "".join(f"{front:>10}" for front, _ in columns)
        yield f"{'BI statements':44}" + "".join(f"{size:10,}" for _, size in columns)
        for name, row in sorted(self.seconds.items(), key=lambda each: -max(each[1].values())):
            cells = (f"{row[each]:10.2f}" if each in row else " " * 10 for each in columns)
            yield f"{name:44.43}{''.join(cells)}".rstrip()


def measure(timings: Timings, model: str) -> None:
    """In the platform's folder."""
    trail, twin = Trail(), Trail(store="twin")
    for kind, (folder, options) in INGESTS.items():
        flags = (f"--{name}={value}" for name, value in options.items())
        timings.take(f"ingest {kind}", "command", run, _AUDIT, "ingest", kind, folder, *flags)
        timings.take(f"ingest {kind}", "Python", lambda: twin.ingest(kind, folder, **options))  # noqa: B023
    timings.take("the first question, which indexes", "command", run, _AUDIT, "status")
    timings.take("the first question, which indexes", "Python", twin.status)
    build = trail.who_wrote(model)["dbt_invocation"][0]
    start = time.perf_counter()
    with served(trail.settings.store) as web:
        timings.seconds["serve, until it listens"]["command", timings.size] = (
            time.perf_counter() - start
        )
        timings.cases(questions(model, build), trail, web, warm=True)
        timings.cases(CHANGES, trail, web, warm=False)
        requests = trail.erasures().filter(type="actor")
        if requests["state"].to_list() != ["complete"] * 2:
            raise SystemExit(f"the erasures are not complete: {requests}")
        timings.cases(after_erasure(requests["id"][0]), trail, web, warm=True)


def help_ratio(timings: Timings) -> float:
    pairs = [
        (timings.of(run, _AUDIT, "--help"), timings.of(run, sys.executable, "-c", "import typer"))
        for _ in range(11)
    ]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"audit --help: {ours * 1000:.0f} ms, and importing Typer {theirs * 1000:.0f} ms; "
        f"{ours / theirs:.1f} times (target: at most {HELP_TARGET})"
    )
    return ours / theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--statements", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--seed", type=int, default=8)
    parser.add_argument("--only", default="", metavar="TEXT", help="the questions that hold it")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    parser.add_argument("--verbose", action="store_true", help="also each figure as it comes")
    options = parser.parse_args()
    if missing := left_out():
        raise SystemExit(f"neither timed nor given a reason: {', '.join(sorted(missing))}")
    os.environ["DO_NOT_TRACK"] = "1"
    clock = processor_seconds if options.cpu else time.perf_counter
    timings = Timings(clock, options.only, verbose=options.verbose)
    with tempfile.TemporaryDirectory(prefix="bench-commands-") as scratch:
        project = Path(scratch, "project")
        model = build_project(project, options.seed)
        for timings.size in options.statements:
            folder = Path(scratch, str(timings.size))
            write_platform(folder, project, timings.size, options.seed)
            with chdir(folder):
                measure(timings, model)
    print(*timings.table(options.statements), sep="\n")
    for reason in dict.fromkeys(NOT_TIMED.values()):
        names = ", ".join(name for name, why in NOT_TIMED.items() if why == reason)
        print(f"Not timed: {names}; {reason}.")
    return int(help_ratio(timings) > HELP_TARGET)


if __name__ == "__main__":
    sys.exit(main())
