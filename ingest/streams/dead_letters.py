"""Where messages go that cannot be read, so that the stream goes on and nothing is hidden."""

import logging
from collections.abc import Sequence
from pathlib import Path

from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from ingest.batch import Rejection
from ingest.files import InMemory
from ingest.prepare import rejected_rows
from ingest.streams.scrubbing import scrubbed
from ingest.streams.sender import Message, Sender
from trail.facts import REJECTED
from trail.settings import Settings
from trail.store import Store

CAUSE_HEADER = "audit-cause"
_LONGEST_CAUSE = 1000
_log = logging.getLogger("audit")


def header(message: ConsumerRecord, name: str) -> bytes | None:
    return next((value for key, value in message.headers if key == name), None)


def send_dead_letters(sender: Sender, unreadable: Sequence[tuple[ConsumerRecord, str]]) -> None:
    """Each keeps its value and headers. Its key says where it was, and so tells a repeat."""
    if not unreadable:
        return
    values = scrubbed([message.value or b"" for message, _ in unreadable], "sql")
    letters = [
        Message(
            "dead_letters",
            None if message.value is None else value,
            f"{message.topic}/{message.partition}/{message.offset}".encode(),
            [
                (CAUSE_HEADER, cause[:_LONGEST_CAUSE].encode(errors="replace")),
                *((key, held or b"") for key, held in message.headers if key != CAUSE_HEADER),
            ],
        )
        for (message, cause), value in zip(unreadable, values, strict=True)
    ]
    too_large = [letters[place] for place in sender.send(letters)]
    sender.send([each._replace(value=None, headers=each.headers[:1]) for each in too_large])
    # Not the cause: it may quote the message, and logs are not erased.
    first = unreadable[0][0]
    _log.warning(
        "%d unreadable went to %s, the first from %s, partition %d, offset %d",
        *(len(letters), sender.kafka.topic("dead_letters")),
        *(first.topic, first.partition, first.offset),
    )


def record_unread(settings: Settings, unreadable: Sequence[tuple[ConsumerRecord, str]]) -> None:
    """List messages that no reader took among the rejected records, without their values."""
    _reject(settings, [(m.topic, m.partition, m.offset, cause) for m, cause in unreadable])


def record_expired(settings: Settings, lost: TopicPartition, offsets: range) -> None:
    """List what the broker deleted while the consumers were stopped, stalled or behind."""
    cause = f"offsets {offsets[0]} to {offsets[-1]} were deleted with no record of being read"
    _reject(settings, [(lost.topic, lost.partition, offsets[0], cause)])
    _log.error("%s, partition %d: %s", lost.topic, lost.partition, cause)


def _reject(settings: Settings, found: Sequence[tuple[str, int, int, str]]) -> None:
    rejected: list[tuple[Path, Rejection]] = [
        (InMemory(f"{topic}-{partition}"), Rejection(offset, cause, ""))
        for topic, partition, offset, cause in found
    ]
    if rejected:
        Store(settings.store, settings.storage).upsert(REJECTED, rejected_rows(rejected, "kafka"))
