"""Put messages on topics, and return only once the broker has them."""

from collections.abc import Sequence
from functools import partial
from threading import Lock
from typing import NamedTuple, Self

from kafka import KafkaProducer
from kafka.errors import KafkaError, MessageSizeTooLargeError

from ingest.streams.bounded import within
from ingest.streams.clients import (
    CALL_SECONDS,
    CLOSING_SECONDS,
    administering,
    broker_errors,
    hang_up,
    open_producer,
)
from ingest.streams.topics import missing_topic
from trail.settings.kafka import KafkaSettings, Role

_AT_ONCE = 10_000  # The producer buffers without limit, and times a message from its `send`.


class Message(NamedTuple):
    role: Role
    value: bytes | None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes]] = ()


class Sender:
    """Connects when first used, and again after a failure. Any thread may use it."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self.kafka = kafka
        self._turn = Lock()
        self._producer: KafkaProducer | None = None
        self._topics: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._discard(self._producer)

    def send(self, messages: Sequence[Message]) -> list[int]:
        """Returns the places of those too large to be sent. Raises `BrokerError` in an outage."""
        if not messages:
            return []
        topics = {role: self.kafka.topic(role) for role in {each.role for each in messages}}
        with broker_errors(self.kafka):
            producer = self._connected(set(topics.values()))
            too_large: list[int] = []
            try:
                for start in range(0, len(messages), _AT_ONCE):
                    batch = partial(_deliver, producer, topics, messages[start : start + _AT_ONCE])
                    too_large += [start + place for place in within(3 * CALL_SECONDS, batch)]
            except KafkaError:
                self._discard(producer)  # Some failures leave an idempotent producer unusable.
                raise
            return too_large

    def _connected(self, topics: set[str]) -> KafkaProducer:
        with self._turn:
            if topics - self._topics:  # The producer would only time out, and not say why.
                with administering(self.kafka) as admin:
                    self._topics = set(admin.list_topics())
            if missing := topics - self._topics:
                raise missing_topic(min(missing))
            self._producer = self._producer or open_producer(self.kafka)
            return self._producer

    def _discard(self, producer: KafkaProducer | None) -> None:
        with self._turn:
            if producer is None or producer is not self._producer:
                return
            self._producer, self._topics = None, set()
        hang_up(partial(producer.close, CLOSING_SECONDS))


def _deliver(
    producer: KafkaProducer, topics: dict[Role, str], messages: Sequence[Message]
) -> list[int]:
    deliveries, too_large = {}, []
    for place, (role, value, key, headers) in enumerate(messages):
        try:
            deliveries[place] = producer.send(topics[role], value, key, list(headers))
        except MessageSizeTooLargeError:
            too_large.append(place)
    # Longer than the producer's own limit, since it cannot be closed while it holds messages.
    producer.flush(2 * CALL_SECONDS)
    for place, delivery in deliveries.items():
        try:
            delivery.get(CLOSING_SECONDS)
        except MessageSizeTooLargeError:
            too_large.append(place)
    return sorted(too_large)
