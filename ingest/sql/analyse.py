"""The shape of a text. Whatever the text, this returns: at worst, with a problem."""

import logging
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ingest.sql.script import Script
from trail.shapes import Shape

LONGEST_TEXT = 17_000_000
"""In characters. Redshift allows the longest statements, of 16 MB."""

_SHALLOW_TEXT = 2_000
_DEEP_STACK_BYTES = 512 << 20
_DEEP_CALLS = 50_000
_TOO_DEEP = Shape(problem="it nests too deeply")
_DEEP_THREAD = "deep-stack"
_deep = threading.Lock()
_Result = TypeVar("_Result")

# Its warnings quote the text.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


def analyse(text: str, platform: str) -> Shape:
    if len(text) > LONGEST_TEXT:
        return Shape(problem=f"it is over {LONGEST_TEXT:,} characters long")
    if len(text) <= _SHALLOW_TEXT and (shape := _shape(text, platform)) != _TOO_DEEP:
        return shape
    return on_deep_stack(lambda: _shape(text, platform))


def on_deep_stack(work: Callable[[], _Result]) -> _Result:
    """The compiled parser recurses on the machine's stack, and a thread can have a larger one."""
    if threading.current_thread().name.startswith(_DEEP_THREAD):
        return work()
    with _deep, ThreadPoolExecutor(1, _DEEP_THREAD) as thread:
        stack, calls = threading.stack_size(_DEEP_STACK_BYTES), sys.getrecursionlimit()
        sys.setrecursionlimit(_DEEP_CALLS)
        try:
            return thread.submit(work).result()
        finally:
            threading.stack_size(stack)
            sys.setrecursionlimit(calls)


def _shape(text: str, platform: str) -> Shape:
    try:
        script = Script(text, platform)
    except RecursionError:
        return _TOO_DEEP
    except Exception as error:  # One odd statement must not stop an ingest.
        return Shape(problem=f"analysis failed with {type(error).__name__}")
    return Shape(tuple(script.steps), script.problem, script.writes_early)
