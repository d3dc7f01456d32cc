"""A limit on each call to kafka-python.

Its own timeouts miss some waits, such as a TLS handshake or a consumer's first metadata, and all of
them depend on its network thread being well.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from kafka.errors import KafkaTimeoutError

from ingest.background import in_background

T = TypeVar("T")


def within(seconds: float, call: Callable[[], T]) -> T:
    """A call that is late is left behind. Closing its client ends it."""
    outcome = in_background(call)
    try:
        outcome.exception(seconds)
    except TimeoutError:
        raise KafkaTimeoutError(f"no answer in {seconds:g} seconds") from None
    return outcome.result()


class Bounded:
    """Stands in for a client, and gives each of its methods the same limit."""

    def __init__(self, client: object, seconds: float) -> None:
        self._client, self._seconds = client, seconds

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._client, name)
        return lambda *args, **named: within(self._seconds, partial(method, *args, **named))
