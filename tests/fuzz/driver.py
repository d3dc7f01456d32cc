"""Runs one target under atheris, and goes on after a failure so that it hides no other."""

import json
import random
import re
import sys
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ingest", "trail"]):
    from ingest.readers import KINDS, reader
    from tests.fuzz import masking, reading

    for kind in KINDS:
        reader(kind)

# Coverage does not show what goes on inside Polars and msgspec, so their edges are given.
ODD_VALUES = [
    *(None, True, 0, -1, 2**31, 2**63, -(2**63), 10**30, 1e308, 0.5, [], {}, [None], [[]], [{}]),
    *("", " ", "\0", "\ud800", "é" * 70, "²", "NaN", "inf", "1e999", "9" * 19, "9" * 4400),
    *(".", "..", '"', 'a."', "`", "/", ":", "://", "x://[", "x://a:b", "{", "[1]", "{}", "null"),
    *("0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00", "0000-00-00 00:00:00"),
    *("0001-01-01 00:00:00", "9999-12-31 23:59:59.999999", "2024-02-30T25:61:61Z"),
    *("2024-03-10 02:30:00", "2024-01-01T00:00:00+99:99", "PT" + "9" * 30 + "S"),
]
CELL = re.compile(rb'[^,"\t\n|]+|\d+|\w+')


def mutate(data, longest, seed):
    """Bytes at random seldom leave a record readable, so most changes are to one value."""
    chance = random.Random(seed)
    lines, odd = data.splitlines(keepends=True), chance.choice(ODD_VALUES)
    if not lines or chance.random() < 0.35:
        return atheris.Mutate(data, longest)
    place = chance.randrange(len(lines))
    for before, text, after in (([], data, []), (lines[:place], lines[place], lines[place + 1 :])):
        with suppress(ValueError, RecursionError):
            changed = json.dumps(with_one(odd, json.loads(text), chance)).encode()
            return b"".join([*before, changed, b"\n", *after])[:longest]
    if cell := CELL.search(data, chance.randrange(len(data))):
        data = data[: cell.start()] + str(odd).encode(errors="replace") + data[cell.end() :]
    return data[:longest]


def with_one(odd, value, chance):
    if not isinstance(value, dict | list) or not value or chance.random() < 0.1:
        return odd
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = with_one(odd, value[key], chance)
    return value


def keeping_failures(check, folder, data):
    try:
        check(data)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in Polars is no `Exception`.
        frames = traceback.extract_tb(error.__traceback__)
        last = [frame for frame in frames if "site-packages" not in frame.filename][-1]
        file = folder / f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
        if not file.exists() or len(data) < file.stat().st_size:
            file.write_bytes(data)
            file.with_suffix(".txt").write_text(traceback.format_exc(), errors="replace")


if __name__ == "__main__":
    program, target, findings, *options = sys.argv
    check = masking.check if target == "masking" else partial(reading.check, target)
    guided = {} if target == "masking" else {"custom_mutator": mutate}
    atheris.Setup([program, *options], partial(keeping_failures, check, Path(findings)), **guided)
    atheris.Fuzz()
