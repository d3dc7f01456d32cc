"""Runs Python under caps on CPU time and memory, which other load does not affect."""

import signal
import subprocess
import sys
from contextlib import contextmanager

AUDIT = ("-m", "audit")

# A process starts with the peak memory of its parent, so a small one stands between.
_LAUNCHER = """
import os, resource, signal, subprocess, sys
seconds, megabytes, file_bytes, *command = sys.argv[1:]
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
resource.setrlimit(resource.RLIMIT_CPU, (int(seconds),) * 2)
resource.setrlimit(resource.RLIMIT_FSIZE, (int(file_bytes),) * 2)
# This also counts stacks and arenas that are never touched, so it only stops a runaway.
resource.setrlimit(resource.RLIMIT_DATA, ((int(megabytes) + 3000) << 20,) * 2)
child = subprocess.Popen([sys.executable, "-B", *command])
signal.signal(signal.SIGTERM, lambda *_: child.terminate())
code, used = child.wait(), resource.getrusage(resource.RUSAGE_CHILDREN)
if code < 0 or used.ru_maxrss >> 10 > int(megabytes):
    print(f"over a cap: exit {code}, {used.ru_utime + used.ru_stime:.1f} s,",
          f"{used.ru_maxrss >> 10} MB", file=sys.stderr)
    code = 99
sys.exit(code)
"""


def capped(folder, *arguments, **caps):
    """It must end by itself, and without a traceback."""
    done = subprocess.run(_command(arguments, **caps), cwd=folder, capture_output=True, text=True)
    _check(done.returncode, done.stderr)
    return done


@contextmanager
def started(folder, *arguments, **caps):
    command = _command(arguments, **caps)
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
        said = process.stderr.read()
    _check(process.returncode, said)


def _command(arguments, seconds=30, megabytes=1000, file_bytes=-1):
    return [
        *map(str, (sys.executable, "-c", _LAUNCHER, seconds, megabytes, file_bytes, *arguments))
    ]


def _check(code, said):
    assert code != 99 and "Traceback" not in said, said[-3000:]
