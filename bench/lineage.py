"""Time a lineage question to depth 10 in a large store, and in one a hundredth the size.

Run it as `python -m bench.lineage`. Both stores hold the same neighbourhood. Each has its own
`audit serve` process, and is asked over HTTP for the JSON and for the page with the graph drawn.
"""

import argparse
import json
import os
import random
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from audit import Trail

DEPTH, WIDTH = 10, 5
FOCUS = f"db.s.near_{DEPTH}_0"
MOST_RATIO = 2
_JSON, _PAGE = "/api/v1/views/lineage", "/lineage"
_START = datetime(2026, 1, 1, tzinfo=UTC)


def _jobs(jobs: int, datasets: int) -> Iterator[tuple[list[str], str]]:
    """Inputs and output: layers on both sides of the focus, and then jobs that touch none of it."""
    layers = [[f"near_{level}_{n}" for n in range(WIDTH)] for level in range(2 * DEPTH + 1)]
    for level, layer in enumerate(layers[1:]):
        for place, output in enumerate(layer):
            yield [layers[level][place], layers[level][place - 1]], output
    chance = random.Random(0)
    others = [f"far_{n}" for n in range(max(datasets - len(layers) * WIDTH, 3))]
    for number in range(jobs - 2 * DEPTH * WIDTH):
        yield chance.sample(others, 2), others[number % len(others)]


def write_events(file: Path, jobs: int, datasets: int) -> None:
    def named(names: list[str]) -> list[dict[str, str]]:
        return [{"namespace": "postgres://db:5432", "name": f"db.s.{name}"} for name in names]

    with file.open("w") as events:
        for number, (inputs, output) in enumerate(_jobs(jobs, datasets)):
            event = {
                "eventType": "COMPLETE",
                "eventTime": (_START + timedelta(seconds=number)).isoformat(),
                "run": {"runId": str(uuid.UUID(int=number))},
                "job": {"namespace": "jobs", "name": f"job_{number}"},
                "inputs": named(inputs),
                "outputs": named([output]),
            }
            events.write(json.dumps(event) + "\n")


@contextmanager
def served(store: Path) -> Iterator[httpx.Client]:
    token = secrets.token_hex()
    command = [sys.executable, "-m", "audit", "--store", str(store), "serve", "--port", "0"]
    environment = {**os.environ, "AUDIT_READ_TOKEN": token}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            link = next(line for line in server.stderr if "/sign-in" in line).split()[-1]
            headers = {"Authorization": f"Bearer {token}"}
            url = link.partition("/sign-in")[0]
            with httpx.Client(base_url=url, headers=headers, timeout=None) as client:
                yield client
        finally:
            server.terminate()


def _ask(client: httpx.Client, path: str) -> tuple[float, httpx.Response]:
    start = time.perf_counter()
    response = client.get(path, params={"name": FOCUS, "depth": DEPTH, "limit": 300})
    return time.perf_counter() - start, response.raise_for_status()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200_000, help="with a quarter as many datasets")
    jobs = parser.parse_args().jobs
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        clients, answers = [], []
        for size in (jobs // 100, jobs):
            file, store = Path(folder, f"{size}.jsonl"), Path(folder, str(size), "store")
            write_events(file, size, size // 4)
            Trail(store=store).ingest("openlineage", file)
            clients.append(servers.enter_context(served(store)))
            seconds, response = _ask(clients[-1], _JSON)
            answers.append(response.json()["sections"]["lineage"]["rows"])
            print(f"{size:>9,} jobs: {len(answers[-1])} edges, {seconds:.1f} s with indexing")
        if answers[0] != answers[1]:
            raise SystemExit("the two stores gave different answers")
        for path in (_JSON, _PAGE):
            rounds = [[_ask(client, path)[0] for client in clients] for _ in range(21)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{path}: median {small * 1000:.0f} ms in the small store, {large * 1000:.0f} ms "
                f"in the large; ratio {large / small:.2f} (target: at most {MOST_RATIO})"
            )


if __name__ == "__main__":
    main()
