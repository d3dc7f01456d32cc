"""Send erasure requests to their topic."""

from collections.abc import Sequence
from datetime import UTC, datetime
from uuid import uuid4

import msgspec

from erasure.consumer.messages import SIGNATURE_HEADER, ErasureRequest, read_request, sign
from erasure.requests import checked_subjects, checked_type, operator_name
from ingest.streams.clients import kafka_of
from ingest.streams.sender import Message, Sender
from trail.settings import Settings
from trail.settings.kafka import KafkaSettings


def publish(
    settings: Settings,
    subjects: Sequence[str],
    subject_type: str | None = None,
    operator: str | None = None,
    received: datetime | None = None,
) -> list[str]:
    """One request for each subject, signed if there is a key. Returns their ids."""
    kafka = kafka_of(settings)
    if settings.erasure.subjects:  # Otherwise only the consumer's settings know the types.
        subject_type = checked_type(settings, subject_type)
    shared = {
        "subject_type": subject_type,
        "requested_at": received or datetime.now(UTC),
        "requested_by": operator_name(operator),
    }
    requests = [
        # As the consumer will read it, so that the sender hears of a fault.
        read_request(msgspec.json.encode(shared | {"request_id": uuid4().hex, "subject": subject}))
        for subject in checked_subjects(subjects)
    ]
    with Sender(kafka) as sender:
        sender.send([_message(kafka, request) for request in requests])
    return [request.request_id for request in requests]


def what_follows(settings: Settings) -> str:
    """What the sender of a request should expect."""
    kafka = kafka_of(settings)
    if kafka.signing_key or kafka.acls_guard_requests:
        return "Sent. `audit consume` or `audit run` carries it out: see `audit erasure list`."
    return (
        "Sent unsigned, since kafka.signing_key is not set. The consumer will only plan it: "
        "nothing is erased until `audit erasure approve ID --yes`."
    )


def _message(kafka: KafkaSettings, request: ErasureRequest) -> Message:
    value, key = request.model_dump_json(exclude_none=True).encode(), kafka.signing_key
    headers = [(SIGNATURE_HEADER, sign(value, key.get_secret_value()))] if key else []
    return Message("erasure_requests", value, request.request_id.encode(), headers)
