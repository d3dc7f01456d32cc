"""A broker that stops answering, and a consumer that stops moving."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
from kafka import TopicPartition
from kafka.coordinator.consumer import ConsumerCoordinator

from ingest.streams import clients, sender, subscription
from ingest.streams.clients import BrokerError
from ingest.streams.sender import Message, Sender
from ingest.streams.subscription import Subscription
from ingest.streams.topics import create_topics
from tests.services.streaming import Site, secure
from tests.waiting import eventually
from trail.facts import REJECTED
from trail.health import Health
from trail.store import Store


@pytest.fixture
def site(tmp_path, kafka):
    with Site(tmp_path, kafka) as site:
        yield site.configure(secure(kafka, partitions=1, session_timeout="2s"))


@pytest.fixture
def impatient(site, monkeypatch):
    monkeypatch.setattr(clients, "PATIENCE_MS", 3000)
    for module in (clients, sender, subscription):
        monkeypatch.setattr(module, "CALL_SECONDS", 4)


@contextmanager
def following(site, handle):
    stop, topics = Event(), [site.settings.kafka.topic("openlineage")]
    events = Subscription(site.settings, f"{site.prefix}.events", topics, handle)
    with Health(site.settings.store, "consume") as health, ThreadPoolExecutor(1) as thread:
        running = thread.submit(events.follow, health, stop)
        try:
            yield
        finally:
            stop.set()
        running.result()


def test_a_frozen_broker_holds_no_client_and_shows_in_status(site, kafka, impatient):
    threads, read = set(threading.enumerate()), []
    with following(site, read.extend), Sender(site.settings.kafka) as connected:
        eventually(lambda: site.is_in("consume", "ok"))
        connected.send([Message("openlineage", b"before")])

        with kafka.frozen():
            # The system accepts the connection, and kafka-python's TLS handshake has no timeout.
            with pytest.raises(BrokerError, match="no answer in 4 seconds"):
                create_topics(site.settings)
            with pytest.raises(BrokerError, match=kafka.secure_address):
                connected.send([Message("openlineage", b"during")])
            eventually(lambda: site.health("consume").failures > 1)
            said = site.audit("status")
            assert "RETRYING" in said.stderr
            assert kafka.secure_address in said.stderr

        site.send("openlineage", b"after")
        eventually(lambda: {b"before", b"after"} <= {message.value for message in read})
        eventually(lambda: site.is_in("consume", "ok"))
    eventually(lambda: set(threading.enumerate()) <= threads, seconds=60)


def test_a_rebalance_that_outlasts_a_poll_does_not_end_the_commits(site, impatient, monkeypatch):
    """New metadata starts it, as when a topic gains a partition."""
    coordinators, join = [], ConsumerCoordinator._do_join_and_sync_async

    async def over_a_slow_network(self):
        coordinators.append(self)
        assignment = await join(self)
        await self._net.sleep(0.3)
        return assignment

    monkeypatch.setattr(ConsumerCoordinator, "_do_join_and_sync_async", over_a_slow_network)
    topic = site.settings.kafka.topic("openlineage")
    with following(site, lambda _: None), site.admin() as admin:
        eventually(lambda: site.is_in("consume", "ok"))
        joins = len(coordinators)
        admin.create_partitions({topic: 2})
        eventually(lambda: len(admin.describe_topics([topic])[0]["partitions"]) == 2)
        coordinators[-1]._cluster.request_update()  # Otherwise within five minutes.
        eventually(lambda: len(coordinators) > joins)

        with site.producer() as producer:
            for partition in (0, 1):
                producer.send(topic, b"{}", partition=partition).get(60)

        eventually(lambda: site.committed("events") == 2, seconds=60)


def test_messages_that_expire_while_the_store_is_stalled_are_reported(site, monkeypatch):
    monkeypatch.setattr(subscription, "MOST_MESSAGES", 1)
    paused, recovered, read = Event(), Event(), []
    pause = clients.KafkaConsumer.pause

    def noting(consumer, *partitions):
        pause(consumer, *partitions)
        paused.set()

    def handle(messages):
        read.extend(message.offset for message in messages)
        recovered.wait(120)

    monkeypatch.setattr(clients.KafkaConsumer, "pause", noting)
    with following(site, handle), site.admin() as admin:
        site.send("openlineage", b"being stored")
        eventually(lambda: read)
        site.send("openlineage", b"gathered")
        eventually(paused.is_set)
        for _ in range(4):  # A fetch that was under way may still bring the first.
            site.send("openlineage", b"waiting")
        admin.delete_records({TopicPartition(site.settings.kafka.topic("openlineage"), 0): 5})
        recovered.set()
        eventually(lambda: site.committed("events") == 6)

    assert read in ([0, 1, 5], [0, 1, 2, 5])
    cause = Store(site.settings.store).read(REJECTED)["cause"].item()
    assert cause.startswith(f"offsets {read[-2] + 1} to 4 were deleted")
