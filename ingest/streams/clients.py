"""kafka-python's clients, set up from the settings, with failures that name their cause."""

import logging
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError
from kafka.net.compat import KafkaNetClient

from ingest.streams.bounded import Bounded, within
from trail.errors import AuditError, SettingsError
from trail.settings import Settings
from trail.settings.kafka import KafkaSettings, Tls

T = TypeVar("T")

PATIENCE_MS = 10_000
"""How long a broker may be silent before that counts as an outage."""
CALL_SECONDS = 25
"""The limit on any one call. Longer, since kafka-python's own timeouts say more."""
CLOSING_SECONDS = 1
_HANGING_UP_SECONDS = 5
_FAILURE = re.compile(r"Bootstrap connection to \S+ failed: (?:Kafka\w+: )?(.*) \(backoff .*")
_TIMED_OUT = re.compile("timed ?out|timeout", re.IGNORECASE)
_HUNG_UP = "; a broker hangs up when authentication fails, so check kafka.sasl and kafka.tls"


class BrokerError(AuditError):
    """Kafka cannot be reached, or refuses."""


def kafka_of(settings: Settings) -> KafkaSettings:
    if settings.kafka is None:
        raise SettingsError("this needs Kafka: set kafka.servers in the settings")
    return settings.kafka


@contextmanager
def broker_errors(kafka: KafkaSettings) -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise BrokerError(f"Kafka at {','.join(kafka.servers)}: {error}") from error


@contextmanager
def administering(kafka: KafkaSettings) -> Iterator[KafkaAdminClient]:
    admin = _connect(KafkaAdminClient, kafka)
    try:
        with broker_errors(kafka):
            yield Bounded(admin, CALL_SECONDS)
    finally:
        hang_up(admin.close)


def hang_up(close: Callable[[], object]) -> None:
    """Nothing depends on a clean goodbye, so its failure hides neither a result nor an error."""
    with suppress(KafkaError, RuntimeError):
        within(_HANGING_UP_SECONDS, close)


def open_producer(kafka: KafkaSettings) -> KafkaProducer:
    """Not `Bounded`, since it is called for each message: its user bounds a whole batch."""
    return _connect(
        KafkaProducer,
        kafka,
        # A topic that the broker made by itself would lack our retention.
        allow_auto_create_topics=False,
        metrics_enabled=False,
        compression_type="zstd",
        batch_size=1 << 18,
        linger_ms=50,
        max_request_size=kafka.max_message_mb << 20,
        max_block_ms=PATIENCE_MS,
        delivery_timeout_ms=2 * PATIENCE_MS,
    )


@contextmanager
def consuming(kafka: KafkaSettings, group: str) -> Iterator[KafkaConsumer]:
    session_ms = int(kafka.session_timeout.total_seconds() * 1000)
    consumer = _connect(
        KafkaConsumer,
        kafka,
        group_id=group,
        allow_auto_create_topics=False,
        metrics_enabled=False,
        enable_auto_commit=False,
        auto_offset_reset="none",  # Any other passes over expired messages without a word.
        isolation_level="read_committed",
        session_timeout_ms=session_ms,
        heartbeat_interval_ms=min(session_ms // 4, 3000),
        max_poll_interval_ms=int(kafka.max_poll_interval.total_seconds() * 1000),
        max_poll_records=5000,
        fetch_max_wait_ms=200,  # Any other request to that broker queues behind a fetch.
    )
    try:
        with broker_errors(kafka):
            yield Bounded(consumer, CALL_SECONDS)
    finally:
        hang_up(partial(consumer.close, autocommit=False, timeout_ms=CLOSING_SECONDS * 1000))


class _Refusals(logging.Handler):
    """kafka-python raises a bare timeout for a wrong password or certificate, and logs why."""

    latest = ""

    def emit(self, record: logging.LogRecord) -> None:
        found = _FAILURE.fullmatch(record.getMessage())
        # The last try gets only what is left of the time, so its timeout says nothing.
        if found and not (self.latest and _TIMED_OUT.search(found[1])):
            self.latest = found[1] + (_HUNG_UP if "disconnected" in found[1] else "")


_refusals = _Refusals()
logging.getLogger("kafka").addHandler(_refusals)


def _connect(client: Callable[..., T], kafka: KafkaSettings, **options: Any) -> T:
    with ExitStack() as unconnected:

        def network(**config: Any) -> KafkaNetClient:
            # A client that fails to start leaves this one's thread and sockets behind.
            made = KafkaNetClient(**config)
            unconnected.callback(hang_up, made.close)
            return made

        _refusals.latest = ""
        start = partial(client, kafka_client=network, **_connection(kafka), **options)
        try:
            connected = within(CALL_SECONDS, start)
        except KafkaError as error:
            raise BrokerError(
                f"cannot connect to Kafka at {','.join(kafka.servers)}: {_refusals.latest or error}"
            ) from error
        unconnected.pop_all()
        return connected


def _connection(kafka: KafkaSettings) -> dict[str, Any]:
    transport = "SSL" if kafka.tls else "PLAINTEXT"
    options: dict[str, Any] = {
        "bootstrap_servers": list(kafka.servers),
        "client_id": "audit",
        "security_protocol": f"SASL_{transport}" if kafka.sasl else transport,
        "ssl_context": kafka.tls and _context(kafka.tls),
        "bootstrap_timeout_ms": PATIENCE_MS // 2,
        "request_timeout_ms": PATIENCE_MS,
        "reconnect_backoff_max_ms": 2000,
    }
    if kafka.sasl:
        options["sasl_mechanism"] = kafka.sasl.mechanism
        options["sasl_plain_username"] = kafka.sasl.user
        options["sasl_plain_password"] = kafka.sasl.password.get_secret_value()
    return options


def _context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            # Without a password, OpenSSL would ask the terminal for one.
            password = tls.key_password.get_secret_value() if tls.key_password else ""
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
    except OSError as error:
        files = ", ".join(str(file) for file in (tls.ca_file, tls.cert_file, tls.key_file) if file)
        raise SettingsError(f"kafka.tls cannot use {files}: {error.strerror}") from error
    return context
