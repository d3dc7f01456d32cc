"""Analyse SQL on every core, in processes that this module starts and is the program of.

`multiprocessing` would either fork, which is unsafe once Polars has threads, or import the user's
script again, which runs it twice unless it has a `__main__` guard.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from queue import SimpleQueue
from typing import NamedTuple

import msgspec

from trail.errors import AuditError
from trail.shapes import Shape

WORTH_WORKERS = 150_000
"""Characters of SQL that take about as long to analyse as a worker takes to start."""
_COMMAND = [sys.executable, "-P", "-m", "ingest.sql.workers"]
_CHUNK = 64
_MOST_WORKERS = 12  # Each takes about 60 MB.


class Task(NamedTuple):
    text: str
    platform: str
    problem: str | None = None
    """What is wrong with the text even if it parses."""


Analysis = tuple[bool, str]
"""Whether all of the text was analysed, and its `Shape` as JSON."""


def encoded(shape: Shape) -> Analysis:
    return shape.problem is None, msgspec.json.encode(shape).decode()


def _analysed(text: str, platform: str, problem: str | None = None) -> Analysis:
    # SQLGlot is slow to import, and an ingest that finds no new shape has no use for it.
    from ingest.sql.analyse import analyse

    shape = analyse(text, platform)
    return encoded(msgspec.structs.replace(shape, problem=problem or shape.problem))


class _Worker:
    """One process, started on first use and again after it dies."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def analyse(self, tasks: Sequence[Task]) -> list[Analysis]:
        process = self._process = self._process or _start()
        assert process.stdin and process.stdout
        try:
            pickle.dump([tuple(task) for task in tasks], process.stdin)
            process.stdin.flush()
            analyses: list[Analysis] = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.stop()
            if len(tasks) == 1:
                return [encoded(Shape(problem="the process that analysed it died"))]
            return list(chain.from_iterable(self.analyse([task]) for task in tasks))
        return analyses

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()


def _start() -> "subprocess.Popen[bytes]":
    process = subprocess.Popen(
        _COMMAND,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert process.stdout
    # A worker that cannot start is no fault of a statement, and must not be stored as one.
    if not process.stdout.read(1):
        with process:
            raise AuditError(f"cannot start {' '.join(_COMMAND)} to analyse SQL")
    return process


class Workers:
    """Takes texts without blocking. A few are analysed in this process, and many in others."""

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        self._workers = [_Worker() for _ in range(min(cores, _MOST_WORKERS))]
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(len(self._workers))
        self._characters = 0

    def submit(self, tasks: Sequence[Task]) -> list[Future[list[Analysis]]]:
        """The analyses in order, a chunk to each future."""
        self._characters += sum(len(task.text) for task in tasks)
        if tasks and self._characters < WORTH_WORKERS:
            done: Future[list[Analysis]] = Future()
            done.set_result([_analysed(*task) for task in tasks])
            return [done]
        chunks = (tasks[start : start + _CHUNK] for start in range(0, len(tasks), _CHUNK))
        return [self._threads.submit(self._in_worker, chunk) for chunk in chunks]

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.stop()

    def _in_worker(self, tasks: Sequence[Task]) -> list[Analysis]:
        worker = self._idle.get()
        try:
            return worker.analyse(tasks)
        finally:
            self._idle.put(worker)


def _serve() -> None:
    from ingest.sql.analyse import on_deep_stack

    def answer(tasks: Sequence[Task]) -> list[Analysis]:
        analyses = []
        for task in tasks:
            analyses.append(_analysed(*task))
            gc.collect(0)  # A syntax tree is full of cycles, and cheapest to free while in cache.
        return analyses

    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    gc.freeze()
    answers.write(b"\n")
    with suppress(EOFError):
        while True:
            answers.flush()
            pickle.dump(on_deep_stack(partial(answer, pickle.load(sys.stdin.buffer))), answers)


if __name__ == "__main__":
    gc.set_threshold(50_000)
    _serve()
