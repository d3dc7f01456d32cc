"""Store what the topics of query history, OpenLineage and run metadata hold."""

from collections import defaultdict
from dataclasses import dataclass
from threading import Event

from kafka.consumer.fetcher import ConsumerRecord

from ingest.batch import ReadOptions
from ingest.parcels import Label, Parcel
from ingest.sink import StoreSink
from ingest.streams.clients import kafka_of
from ingest.streams.dead_letters import header, record_unread, send_dead_letters
from ingest.streams.sender import Sender
from ingest.streams.sink import LABEL_HEADER
from ingest.streams.subscription import Subscription
from trail.health import Health
from trail.settings import Settings
from trail.settings.kafka import EVENT_ROLES, KafkaSettings


@dataclass
class Consumed:
    accepted: int = 0
    duplicates: int = 0
    dead_letters: int = 0
    expired: int = 0


def consume_events(settings: Settings, stop: Event, *, once: bool = False) -> Consumed:
    """A fact has the same key each time that it is read, so a repeat after a crash adds nothing."""
    kafka, consumed = kafka_of(settings), Consumed()

    def handle(messages: list[ConsumerRecord]) -> None:
        parcels, packed = [], []
        unreadable: list[tuple[ConsumerRecord, str]] = []
        for (topic, written), group in _by_label(messages).items():
            try:
                label = _label(kafka, topic, written)
            except ValueError as error:
                unreadable += [(message, str(error)) for message in group]
            else:
                parcels.append(Parcel(label, [message.value or b"" for message in group]))
                packed.append(group)
        record_unread(settings, unreadable)
        receipt = store.put(*parcels)
        consumed.accepted += receipt.accepted
        consumed.duplicates += receipt.duplicates
        causes = {(parcel, record): cause for parcel, record, cause in receipt.unreadable}
        unreadable += [(packed[number][at], cause) for (number, at), cause in causes.items()]
        send_dead_letters(sender, unreadable)
        consumed.dead_letters += len(unreadable)

    with (
        Health(settings.store, "consume", several=True) as health,
        StoreSink(settings.store, settings.storage) as store,
        Sender(kafka) as sender,
    ):
        topics = [kafka.topic(role) for role in EVENT_ROLES]
        subscription = Subscription(settings, kafka.group("events"), topics, handle)
        consumed.expired = subscription.follow(health, stop, once=once)
    return consumed


def _by_label(
    messages: list[ConsumerRecord],
) -> dict[tuple[str, bytes | None], list[ConsumerRecord]]:
    groups: dict[tuple[str, bytes | None], list[ConsumerRecord]] = defaultdict(list)
    topic, headers = "", None
    for message in messages:
        if message.headers != headers or message.topic != topic:  # Rarely: they come in runs.
            topic, headers = message.topic, message.headers
            group = groups[topic, header(message, LABEL_HEADER)]
        group.append(message)
    return groups


def _label(kafka: KafkaSettings, topic: str, written: bytes | None) -> Label:
    if written is not None:
        try:
            return Label.decode(written)
        except ValueError as error:
            raise ValueError(f"its {LABEL_HEADER} header cannot be read: {error}") from None
    if topic == kafka.topic("openlineage"):
        return Label("openlineage")
    if topic == kafka.topic("query_history") and (source := kafka.unlabelled_history):
        return Label(source.kind, ReadOptions(**source.model_dump(exclude={"kind"})))
    raise ValueError(
        f"it has no {LABEL_HEADER} header; for query history, kafka.unlabelled_history can stand in"
    )
