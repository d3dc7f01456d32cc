"""One installation with topics of its own, driven as a user would: by settings and commands."""

import json
import subprocess
import sys
from contextlib import ExitStack, suppress
from uuid import UUID, uuid4

import yaml
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import RetriableError

from audit import Trail
from ingest.streams.topics import create_topics
from tests.waiting import eventually
from trail.health import states
from trail.settings import load_settings

KEY = "a signing key of over thirty-two characters"
AUDIT = [sys.executable, "-m", "audit"]


def statement(number, text="select email from shop.people", user="ann"):
    row = {"query_id": f"q{number}", "user": user, "start_time": "2026-05-26T14:32:00Z"}
    return json.dumps(row | {"query_text": text}).encode()


def lineage_event(number):
    event = {
        "eventType": "COMPLETE",
        "eventTime": "2026-05-26T14:32:00Z",
        "run": {"runId": str(UUID(int=number))},
        "job": {"namespace": "jobs", "name": f"job{number % 7}"},
    }
    return json.dumps(event).encode()


def secure(kafka, **changes):
    sasl = {"user": kafka.user, "password": changes.pop("password", kafka.password)}
    tls = {"ca_file": str(kafka.ca_file)}
    return {"servers": kafka.secure_address, "tls": tls, "sasl": sasl} | changes


class Site(ExitStack):
    def __init__(self, folder, broker):
        super().__init__()
        self.folder, self.broker = folder, broker
        self.file, self.log = folder / "audit.yml", folder / "log"
        self.prefix = uuid4().hex[:8]

    def configure(self, kafka=None, *, topics=True, **sections):
        usual = {"servers": self.broker.address, "prefix": self.prefix, "signing_key": KEY}
        self.file.write_text(yaml.safe_dump({"kafka": usual | (kafka or {}), **sections}))
        self.settings = load_settings(self.file)
        if topics:
            create_topics(self.settings)
        return self

    @property
    def trail(self):
        return Trail(self.file)

    def audit(self, *arguments):
        command = [*AUDIT, *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=300)

    def start(self, *arguments, **options):
        log = self.enter_context(self.log.open("a"))
        process = subprocess.Popen(
            [*AUDIT, *arguments], cwd=self.folder, stdout=log, stderr=log, **options
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def health(self, component):
        return next((s for s in states(self.settings.store) if s.component == component), None)

    def is_in(self, component, state):
        return (found := self.health(component)) and found.state == state and found

    def producer(self, **options):
        return KafkaProducer(bootstrap_servers=self.broker.address, batch_size=1 << 18, **options)

    def send(self, role, *values, **headers):
        named = [(f"audit-{name}", value) for name, value in headers.items()]
        topic = self.settings.kafka.topic(role)
        with self.producer() as producer:
            sent = [producer.send(topic, v, None if v is not None else b"k", named) for v in values]
            for each in sent:
                each.get(60)

    def read(self, role):
        """All that the topic holds now."""
        topic = self.settings.kafka.topic(role)
        with KafkaConsumer(
            bootstrap_servers=self.broker.address, auto_offset_reset="earliest"
        ) as consumer:
            partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            found = []
            for partition, end in consumer.end_offsets(partitions).items():
                while consumer.position(partition) < end:
                    found += [each for part in consumer.poll(100).values() for each in part]
            return found

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.broker.address)

    def committed(self, group):
        group = f"{self.prefix}.{group}"
        offsets = self._about_group(lambda admin: admin.list_group_offsets(group))[group]
        return sum(at.offset for at in offsets.values())

    def members(self, group):
        """Their ids, once the group has settled. One that is put out and rejoins gets a new id."""
        group = f"{self.prefix}.{group}"
        described = self._about_group(lambda admin: admin.describe_groups([group]))[group]
        settled = described["group_state"] == "Stable"
        return [member["member_id"] for member in described["members"] if settled]

    def _about_group(self, ask):
        def answer():
            # A broker that has just started is still loading its groups.
            with suppress(RetriableError), self.admin() as admin:
                return ask(admin)

        return eventually(answer)
