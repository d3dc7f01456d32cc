"""Read topics in a consumer group, and commit offsets only after their messages were handled.

A batch is handled on a second thread while this one polls on. So reading overlaps storing, and a
slow or failing handler never costs the consumer its place in the group.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Event

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import (
    CommitFailedError,
    KafkaTimeoutError,
    LogTruncationError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
    RebalanceInProgressError,
)
from kafka.structs import MemberState

from ingest.streams.clients import CALL_SECONDS, consuming, kafka_of
from ingest.streams.dead_letters import record_expired
from ingest.streams.offsets import Offsets
from ingest.streams.topics import missing_topic
from trail.health import Health, StoppedError
from trail.settings import Settings

MOST_MESSAGES = 50_000
MOST_BYTES = 64 << 20
_GATHERING_SECONDS = 0.25  # Between batches that are not full, since each is a commit.
_POLL_MS = 50
_CHECK_SECONDS = 2
TRIES_ONCE = 3


@dataclass(frozen=True)
class Subscription:
    settings: Settings
    group: str
    topics: Sequence[str]
    handle: Callable[[list[ConsumerRecord]], None]
    """Returns once the messages are durable. It may get a message again, and raises in outages."""

    def follow(self, health: Health, stop: Event, *, once: bool = False) -> int:
        """Until `stop`; with `once`, until the group has handled what the topics hold now.

        Returns how many offsets the broker had deleted before they were read.
        """
        kafka, tries, expired = kafka_of(self.settings), TRIES_ONCE if once else None, 0
        # A rebalance waits for a member that died until its session ends.
        patience = kafka.session_timeout.total_seconds() + CALL_SECONDS

        def handle(messages: list[ConsumerRecord]) -> None:
            health.retry(partial(self.handle, messages), stop, tries)

        def report(partition: TopicPartition, offsets: range) -> None:
            nonlocal expired
            record_expired(self.settings, partition, offsets)
            expired += len(offsets)

        def read() -> None:
            with ThreadPoolExecutor(1) as handler, consuming(kafka, self.group) as consumer:
                reading = _Reading(
                    consumer, self.topics, lambda batch: handler.submit(handle, batch), report
                )
                reading.run(health, stop, patience, once)

        with suppress(StoppedError):
            health.retry(read, stop, tries)
        return expired


@dataclass
class _Gathered:
    messages: list[ConsumerRecord] = field(default_factory=list)
    offsets: Offsets = field(default_factory=dict)
    size: int = 0

    @property
    def full(self) -> bool:
        return len(self.messages) >= MOST_MESSAGES or self.size >= MOST_BYTES


class _Reading:
    """One connection's worth of reading.

    Messages are handled in order and none is dropped, even of a partition that a rebalance took
    away. So every offset that this commits is true, whoever else has read the same messages.
    """

    def __init__(
        self,
        consumer: KafkaConsumer,
        topics: Sequence[str],
        submit: Callable[[list[ConsumerRecord]], Future[None]],
        report_expired: Callable[[TopicPartition, range], None],
    ) -> None:
        self._consumer, self._submit, self._report_expired = consumer, submit, report_expired
        # Before the metadata is fetched, or its arrival would start a second rebalance: see `run`.
        consumer.subscribe(list(topics))
        if missing := set(topics) - consumer.topics():
            raise missing_topic(min(missing))
        self._partitions = [
            TopicPartition(topic, number)
            for topic in topics
            for number in consumer.partitions_for_topic(topic)
        ]
        self._gathered = _Gathered()
        self._handling: tuple[Future[None], Offsets] | None = None
        self._handled: Offsets = {}
        self._paused = False
        self._next_batch = self._next_check = 0.0

    def run(self, health: Health, stop: Event, patience: float, once: bool) -> None:
        """A consumer can stall while every call returns, so its progress has a limit too.

        For one, kafka-python 3.0 never finishes a rebalance that new metadata started, if that
        outlasts a poll. Such a member reads on, but can no longer commit.
        """
        ends, well_at = self._consumer.end_offsets(self._partitions), time.monotonic()
        while not stop.is_set():
            try:
                caught_up = self._step()
            except NoOffsetForPartitionError as error:
                for partition in error.args[0]:
                    self._consumer.seek(partition, 0)
            except OffsetOutOfRangeError as error:
                self._start_again(error.args[0])
            except LogTruncationError as error:
                self._start_again(dict.fromkeys(error.divergent_offsets))
            else:
                if (caught_up or self._handling) and self._is_member():
                    well_at = time.monotonic()
                    if caught_up:
                        health.succeeded()
                        if once and self._has_reached(ends):
                            return
                if once:
                    self._next_check = 0.0
            if time.monotonic() - well_at > patience:
                raise KafkaTimeoutError(f"the consumer made no progress in {patience:g} seconds")
        if self._handling:
            wait([self._handling[0]])
            self._settle()

    def _step(self) -> bool:
        """Returns whether this step found that nothing is left to read."""
        self._poll()
        self._settle()
        now = time.monotonic()
        if self._handling:
            return False
        if self._gathered.messages:
            if self._gathered.full or now >= self._next_batch:
                self._hand_over()
                self._next_batch = now + _GATHERING_SECONDS
        elif now >= self._next_check:
            self._next_check = now + _CHECK_SECONDS
            return self._check_while_idle()
        return False

    def _is_member(self) -> bool:
        return bool(self._consumer.group_metadata().state == MemberState.STABLE)

    def _poll(self) -> None:
        consumer, gathered = self._consumer, self._gathered
        if gathered.full or self._paused:  # Each time, since a rebalance forgets a pause.
            self._paused = gathered.full
            (consumer.pause if gathered.full else consumer.resume)(*consumer.assignment())
        for partition, messages in consumer.poll(_POLL_MS).items():
            gathered.messages += messages
            gathered.offsets[partition] = messages[-1].offset + 1
            gathered.size += sum([message.serialized_value_size for message in messages])

    def _start_again(self, positions: Mapping[TopicPartition, int | None]) -> None:
        """The broker no longer has these positions: go to each partition's first message."""
        # In this order, since another member's requests are deleted right after their commit.
        for partition, first in self._consumer.beginning_offsets(list(positions)).items():
            read = max(positions[partition] or 0, self._consumer.committed(partition) or 0)
            if read < first:
                self._report_expired(partition, range(read, first))
            self._consumer.seek(partition, first)

    def _hand_over(self) -> None:
        gathered, self._gathered = self._gathered, _Gathered()
        self._handling = self._submit(gathered.messages), gathered.offsets

    def _settle(self) -> None:
        if self._handling and self._handling[0].done():
            self._handling[0].result()
            self._handled |= self._handling[1]
            self._handling = None
        if ours := self._handled.keys() & self._consumer.assignment():
            try:
                self._consumer.commit(
                    {p: OffsetAndMetadata(self._handled[p], "", -1) for p in ours}
                )
            except (CommitFailedError, RebalanceInProgressError):
                return  # The next poll rejoins the group.
        self._handled = {}

    def _check_while_idle(self) -> bool:
        """A poll cannot tell a quiet topic from a dead broker, but a question can."""
        ours = self._consumer.assignment()
        ends = self._consumer.end_offsets(list(ours or self._partitions))
        positions = {partition: self._consumer.position(partition, _POLL_MS) for partition in ours}
        # Positions also pass the markers of transactions, which are no messages.
        self._handled |= {partition: at for partition, at in positions.items() if at}
        self._settle()
        return all(at is not None and at >= ends[partition] for partition, at in positions.items())

    def _has_reached(self, ends: Offsets) -> bool:
        return all((self._consumer.committed(part) or 0) >= end for part, end in ends.items())
