"""Each limit of docs/limits.md, under caps: below it the input works, and above it is refused."""

import csv
import gzip
import json
import re

import httpx
import pytest

from tests.correlate.history import event, statement
from tests.faults.capped import AUDIT, capped, started
from tests.faults.sources import SOURCES
from tests.ingest.exports import encode
from trail.errors import SettingsError
from trail.settings import load_settings


def rows(done):
    return list(csv.DictReader(done.stdout.splitlines()))


def test_long_and_deep_statements(tmp_path):
    def listed(values):
        return f"where a in ({', '.join(values)})"

    texts = {
        "long_list": f"select a from long_list {listed(map(str, range(100_000)))}",
        "deep": "select " + "(" * 990 + "a" + ")" * 990 + " from deep",
        "too_long": "select a from too_long " + listed(["12345678"] * 1_800_000),
        "too_deep": "select " + "(" * 100_000 + "a" + ")" * 100_000 + " from too_deep",
        "plain": "select a from too_long, too_deep",
    }
    records = [statement(n, user, text) for n, (user, text) in enumerate(texts.items())]
    (tmp_path / "history").write_bytes(encode(records, "jsonl"))
    (counts,) = rows(capped(tmp_path, *AUDIT, "ingest", "sql", "history", "--format", "csv"))
    assert (counts["accepted"], counts["unparsed"]) == ("5", "2")
    query = "select user, dataset, certain from accesses where user <> 'plain' order by all"
    assert capped(tmp_path, *AUDIT, "sql", query, "--format", "csv").stdout.split()[1:] == [
        "deep,deep,true",
        "long_list,long_list,true",
        "too_deep,too_deep,false",
        "too_long,too_long,false",
    ]


def nested(depth):
    return b'{"extra": ' + b"[" * depth + b"]" * depth + b", "


def bomb(start, filling):
    """Five gigabytes in five megabytes."""
    return gzip.compress(start) + gzip.compress(filling * ((1 << 20) // len(filling))) * 5000


READ = """
import pathlib, sys
from ingest.batch import ReadOptions
from ingest.readers import reader
from trail.errors import SourceError
for path in sorted(pathlib.Path().iterdir()):
    count, causes = 0, []
    try:
        for batch in reader(path.stem)(path, ReadOptions()):
            count += batch.rows.height
            causes += [each.cause for each in batch.rejected[:1]]
    except SourceError as error:
        causes = [error]
    print(path, count, *causes, sep="|")
"""


def outcomes(folder, **caps):
    lines = (line.split("|", 2) for line in capped(folder, "-c", READ, **caps).stdout.splitlines())
    return {name: (int(count), "".join(cause)) for name, count, *cause in lines}


def test_deep_json_costs_only_its_record(tmp_path):
    sources = [(kind, content) for (kind, form), content in SOURCES.items() if form == "jsonl"]
    for kind, content in sources:
        first, second, third = content.splitlines(keepends=True)
        deep = first + nested(100) + second[1:] + nested(1_000_000) + third[1:]
        (tmp_path / f"{kind}.jsonl").write_bytes(deep)
    found = outcomes(tmp_path)
    assert len(found) == len(sources)
    for name, (count, cause) in found.items():
        assert count == 3 or (count == 2 and re.search("deep|depth", cause)), (name, cause)


def test_gzip_bombs(tmp_path):
    starts = SOURCES | {("dbt", "json"): b'{"metadata":', ("sql", "parquet"): b"PAR1"}
    for (kind, form), start in starts.items():
        (tmp_path / f"{kind}.{form}").write_bytes(bomb(start, b" " * 255 + b"\n"))
    found = outcomes(tmp_path)
    assert len(found) == len(starts)
    for name, (_, cause) in found.items():
        assert "gunzips to over 200 times its size" in cause, name


def test_a_log_that_packs_well_is_no_bomb(tmp_path):
    records = [statement(n, "ann", "select a from t" + " -- padding\n" * 400) for n in range(4000)]
    packed = gzip.compress(content := encode(records, "jsonl"))
    assert len(content) > max(20_000_000, 50 * len(packed))
    (tmp_path / "sql.gz").write_bytes(packed)
    assert outcomes(tmp_path) == {"sql.gz": (4000, "")}


def test_bombs_and_deep_json_over_http(tmp_path, monkeypatch):
    good = json.dumps(event(0, "START", "run")).encode()
    bodies = [
        (bomb(b"[", b" "), 413, "max_body_mb"),
        (gzip.compress(b"[" + b"0," * 15_000_000 + b"0]"), 413, "50,000 events"),
        (nested(1_000_000) + good[1:], 400, "nested too deeply"),
        (gzip.compress(b" " * 30_000_000 + nested(100) + good[1:]), 200, ""),
    ]
    monkeypatch.setenv("AUDIT_INGEST_TOKEN", "given")
    with started(tmp_path, *AUDIT, "serve", "--port", "0") as server:
        url = re.search(r"http://127.0.0.1:\d+", server.stderr.readline())[0]
        for body, status, cause in bodies:
            headers = {"Authorization": "Bearer given"}
            answer = httpx.post(f"{url}/api/v1/lineage", content=body, headers=headers, timeout=300)
            assert (answer.status_code, cause in answer.text) == (status, True), answer.text


def laughs(entry):
    """Nine levels of nine aliases."""
    levels = (f"x{n}: &x{n} {entry(f'*x{n - 1}')}\n" for n in range(1, 10))
    return "x0: &x0 {a: b}\n" + "".join(levels)


TOO_MANY = "line .*over 200,000 values or 5,000,000 characters"
YAML = {
    "lists": (laughs(lambda alias: f"[{', '.join([alias] * 9)}]"), TOO_MANY),
    "merges": (laughs(lambda alias: f"{{<<: [{', '.join([alias] * 9)}]}}"), TOO_MANY),
    "texts": (f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 1000}]", TOO_MANY),
    "loop": ("a: &a [*a]", r"line 1: \*a is inside what it stands for"),
    "deep": ("a: " + "[" * 100_000, "line 1: it nests over 50 deep"),
    "chain": (
        "x0: &x0 a\n" + "".join(f"x{n + 1}: &x{n + 1} [*x{n}]\n" for n in range(2000)),
        "line 50: it nests over 50 deep",
    ),
    "large": ("#" * 5_000_001, "larger than 5,000,000 bytes"),
    "twice": ("a: 1\na: 2", "line 2: a is written twice"),
}
LOAD = """
import pathlib, pkgutil, sys
from trail.errors import AuditError
for path in sorted(pathlib.Path().iterdir()):
    try:
        pkgutil.resolve_name(sys.argv[1])(path)
        print(path, "works")
    except AuditError as error:
        print(path, error)
"""


def test_a_fault_in_the_settings_is_named_without_quoting_a_password(tmp_path):
    for text, cause in [("dsn: 'secret", "unexpected end"), ("until: 2027-02-30", "no valid time")]:
        (tmp_path / "audit.yml").write_text(text)
        with pytest.raises(SettingsError, match=f"line 1: .*{cause}") as error:
            load_settings(tmp_path / "audit.yml")
        assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("loader", "sound"),
    [
        ("trail.settings:load_settings", "people:\n  p: &a [{}]\n  p{n}: *a\n"),
        ("governance.grants.file:load_grants", "roles:\n  r: &a {{select: [{}]}}\n  r{n}: *a\n"),
    ],
    ids=["settings", "grants"],
)
def test_yaml(tmp_path, loader, sound):
    *head, use = sound.splitlines(keepends=True)
    sound = "".join(head).format("t, " * 100) + "".join(use.format(n=n) for n in range(500))
    cases = YAML | {"sound": (sound, "^works$")}
    for name, (text, _) in cases.items():
        (tmp_path / name).write_text(text)
    lines = capped(tmp_path, "-c", LOAD, loader, seconds=15, megabytes=300).stdout.splitlines()
    said = dict(line.split(" ", 1) for line in lines)
    for name, (_, expected) in cases.items():
        assert re.search(expected, said[name]), said[name]
