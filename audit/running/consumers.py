"""The Kafka consumers, following or until they have caught up."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from threading import Event
from typing import Literal

from erasure.consumer.receiving import receive_requests
from erasure.consumer.working import Worker
from erasure.requests import RequestBook
from ingest.streams.clients import BrokerError, kafka_of
from ingest.streams.events import Consumed, consume_events
from ingest.streams.topics import outliving_deadline
from trail.settings import Settings

Only = Literal["events", "erasures"] | None

_log = logging.getLogger("audit")


def consumers(
    settings: Settings, stop: Event, only: Only = None
) -> dict[str, Callable[[], object]]:
    kafka_of(settings)
    parts: dict[str, Callable[[], object]] = {}
    if only != "erasures":
        parts["event consumer"] = partial(consume_events, settings, stop)
    if only != "events":
        worker = Worker(settings)
        parts["request consumer"] = partial(receive_requests, settings, stop, worker.wake)
        parts["erasure"] = partial(worker.run, stop)
        parts["topic check"] = partial(_warn_of_retention, settings)
    return parts


def catch_up(settings: Settings, stop: Event, only: Only = None) -> dict[str, int]:
    """Events go first, so that an erasure knows the lineage that they tell."""
    consumed, unfinished = Consumed(), 0
    if only != "erasures":
        consumed = consume_events(settings, stop, once=True)
    if only != "events":
        worker = Worker(settings)
        lost = receive_requests(settings, stop, worker.wake, once=True)
        consumed.dead_letters += lost.dead_letters
        consumed.expired += lost.expired
        worker.run(stop, once=True)
        _warn_of_retention(settings)
        unfinished = sum(not request.closed for request in RequestBook(settings.store).all())
    return asdict(consumed) | {"open_requests": unfinished}


def _warn_of_retention(settings: Settings) -> None:
    with suppress(BrokerError):  # The consumers report an outage, and this needs a further right.
        for topic in outliving_deadline(settings):
            _log.warning("%s may keep records past the erasure deadline; see `audit topics`", topic)
