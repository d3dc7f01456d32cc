"""Take requests off the topic and record them. Erasing is for `working`, and may take hours."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from threading import Event

from kafka.consumer.fetcher import ConsumerRecord

from erasure.consumer.messages import SIGNATURE_HEADER, read_request, why_untrusted
from erasure.requests import RequestError, submit
from ingest.streams.clients import kafka_of
from ingest.streams.dead_letters import header, record_unread, send_dead_letters
from ingest.streams.events import Consumed
from ingest.streams.sender import Sender
from ingest.streams.subscription import Subscription
from trail.health import Health
from trail.settings import Settings

_log = logging.getLogger("audit")


def receive_requests(
    settings: Settings, stop: Event, on_recorded: Callable[[], None], *, once: bool = False
) -> Consumed:
    """Counts only the messages that gave no request."""
    kafka, lost = kafka_of(settings), Consumed()

    def handle(messages: list[ConsumerRecord]) -> None:
        unreadable = []
        for message in messages:
            try:
                _record(settings, message)
            except RequestError as error:
                unreadable.append((message, str(error)))
        on_recorded()
        record_unread(settings, unreadable)
        send_dead_letters(sender, unreadable)
        lost.dead_letters += len(unreadable)

    with (
        Health(settings.store, "erasure requests", several=True) as health,
        Sender(kafka) as sender,
    ):
        group, topics = kafka.group("erasure"), [kafka.topic("erasure_requests")]
        lost.expired = Subscription(settings, group, topics, handle).follow(health, stop, once=once)
    return lost


def _record(settings: Settings, message: ConsumerRecord) -> None:
    request = read_request(message.value)
    now = datetime.now(UTC)
    sent = datetime.fromtimestamp(min(message.timestamp / 1000, now.timestamp()), UTC)
    recorded = submit(
        settings,
        str(request.subject),
        request.subject_type,
        request_id=request.request_id,
        operator=request.operator,
        # No sender's clock can put off the deadline.
        received=min(request.requested_at or now, sent if message.timestamp > 0 else now),
        approval_needed=why_untrusted(
            kafka_of(settings), message.value, header(message, SIGNATURE_HEADER)
        ),
    )
    _log.info("erasure request %s: received", recorded.id)
