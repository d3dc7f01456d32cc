"""Time `audit consume` beside a bare kafka-python loop, and then how soon events are answerable.

Run it as `python -m bench.streams`. It starts Apache Kafka on loopback.

Both read the same topic of Snowflake statements, one a message, and are timed from when they have
their partitions. Then more arrive in the same store at half of the rate stored, while a second
process asks for them again and again. One is answerable when the first answer that holds it ends.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from bisect import bisect_right
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from statistics import quantiles

import confluent_kafka
import polars as pl
from kafka import KafkaConsumer

from audit import Trail
from bench.history import write_history
from infra.kafka import Kafka
from ingest.parcels import Label
from ingest.streams.clients import administering, kafka_of
from ingest.streams.sink import LABEL_HEADER
from ingest.streams.topics import create_topics
from trail.settings import Settings, load_settings

LEAST_RATIO = 0.5
MOST_SECONDS = 5
_TICK_SECONDS = 0.05
_STORED = "select count(distinct query_id) from accesses"


def prepare(folder: Path, broker: Kafka) -> Settings:
    folder.mkdir()
    written = {"kafka": {"servers": broker.address, "prefix": folder.name, "partitions": 1}}
    (folder / "audit.yml").write_text(json.dumps(written))
    settings = load_settings(folder / "audit.yml")
    create_topics(settings)
    return settings


def produce(settings: Settings, records: list[bytes], rate: float = float("inf")) -> list[float]:
    """Returns when each was due. librdkafka sends them, to leave the cores to what is timed."""
    kafka = kafka_of(settings)
    config = {
        "bootstrap.servers": kafka.servers[0],
        "log_level": 3,
        "compression.type": "zstd",
        "linger.ms": 50,
    }
    producer = confluent_kafka.Producer(
        config | {"queue.buffering.max.messages": 0, "enable.idempotence": True}
    )
    topic, label = kafka.topic("query_history"), Label("snowflake").encode()
    start = time.time()
    due = [start + number / rate for number in range(len(records))]
    for record, moment in zip(records, due, strict=True):
        if moment > time.time():
            producer.poll(0)
            time.sleep(_TICK_SECONDS)
        producer.produce(topic, record, headers=[(LABEL_HEADER, label)])
    producer.flush()
    return due


def bare_rate(settings: Settings, count: int) -> float:
    """kafka-python's fastest way to read: large polls, and nothing done with a message."""
    kafka = kafka_of(settings)
    with KafkaConsumer(
        kafka.topic("query_history"),
        bootstrap_servers=kafka.servers[0],
        group_id="bare",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        max_poll_records=5000,
    ) as consumer:
        read = 0
        while not consumer.assignment():
            start = time.perf_counter()
            read += sum(map(len, consumer.poll(100).values()))
        while read < count:
            read += sum(map(len, consumer.poll(100).values()))
        return count / (time.perf_counter() - start)


@contextmanager
def consuming(settings: Settings) -> Iterator[None]:
    """Enters once the consumer has its partitions."""
    kafka = kafka_of(settings)
    group = kafka.group("events")
    command = [sys.executable, "-m", "audit", "consume", "--only", "events"]
    with administering(kafka) as admin, subprocess.Popen(command, cwd=settings.folder) as process:
        try:
            while admin.describe_groups([group])[group]["group_state"] != "Stable":
                if process.poll() is not None:
                    sys.exit("audit consume failed")
                time.sleep(0.02)
            yield
        finally:
            process.terminate()


def stored_rate(settings: Settings, count: int) -> float:
    kafka = kafka_of(settings)
    group = kafka.group("events")
    with administering(kafka) as admin, consuming(settings):
        start = time.perf_counter()
        while sum(at.offset for at in admin.list_group_offsets(group)[group].values()) < count:
            time.sleep(_TICK_SECONDS)
        seconds = time.perf_counter() - start
    stored = Trail(settings.folder / "audit.yml").sql(_STORED).item()
    if stored != count:
        sys.exit(f"{stored:,} of {count:,} statements were stored")
    return count / seconds


def ask_until(config: Path, since: datetime, count: int) -> list[tuple[float, int]]:
    """When each answer ended, and how many statements after `since` it held."""
    trail, answers = Trail(config), [(0.0, -1)]
    while answers[-1][1] < count:
        held = trail.sql(f"{_STORED} where time > '{since.isoformat()}'").item()
        if held == answers[-1][1]:
            time.sleep(_TICK_SECONDS)
        answers.append((time.time(), held))
    return answers


def delays(settings: Settings, records: list[bytes], rate: float) -> list[float]:
    """One partition keeps the order, so an answer with n statements holds the first n."""
    config, spawn = settings.folder / "audit.yml", multiprocessing.get_context("spawn")
    since = Trail(config).sql("select max(time) from statements").item()
    with consuming(settings), ProcessPoolExecutor(1, spawn) as asker:
        produce(settings, records[:1])
        asker.submit(
            ask_until, config, since, 1
        ).result()  # Both processes have now done their imports.
        asking = asker.submit(ask_until, config, since, len(records))
        due = produce(settings, records[1:], rate)
        answers = asking.result()
    held = [count for _, count in answers]
    return [answers[bisect_right(held, n)][0] - moment for n, moment in enumerate(due, 1)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=500_000)
    parser.add_argument("--shapes", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=15, help="of events arriving at half load")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Kafka() as broker:
        history = Path(scratch, "history.csv")
        write_history(history, 2 * options.events, options.shapes, options.seed)
        every = pl.read_csv(history).write_ndjson().encode().splitlines()
        records, later = every[: options.events], every[options.events :]
        settings = prepare(Path(scratch, "backlog"), broker)
        produce(settings, records)
        bare = max(bare_rate(settings, len(records)) for _ in range(2))
        stored = stored_rate(settings, len(records))
        arriving = later[: int(stored / 2 * options.seconds)]
        waits = delays(settings, arriving, stored / 2)
    percentiles = quantiles(waits, n=100)
    size = sum(map(len, records)) / len(records)
    print(f"{len(records):,} events of {size:,.0f} bytes in {options.shapes:,} shapes")
    print(f"bare kafka-python  {bare:,.0f} read a second")
    print(f"audit consume      {stored:,.0f} stored a second")
    print(f"                   {stored / bare:.2f} times as many (target: {LEAST_RATIO} or more)")
    print(f"{len(waits):,} events arriving at {stored / 2:,.0f} a second are answerable after")
    print(f"                   {percentiles[49]:.1f} s (median), {max(waits):.1f} s (longest)")
    print(f"                   {percentiles[94]:.1f} s (95%; target: {MOST_SECONDS} s or less)")
    return int(stored < LEAST_RATIO * bare or percentiles[94] > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
