"""Requests, each in a file of the store. It names its subject only until it is complete."""

import getpass
import hashlib
import re
import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from erasure.subjects import Identifiers, digest_of, key_of_type
from trail.digests import Digester, write_private
from trail.errors import ErasureError, SettingsError, StoreError
from trail.folder import StoreFolder
from trail.settings import Settings

Action = Literal["delete", "recompute", "retain", "none", "blocked"]
State = Literal["waiting", "awaiting_approval", "incomplete", "complete", "rejected"]

_ID = re.compile(r"[!-~]{1,200}")
_LONGEST_SUBJECT = 1000


class RequestError(ErasureError):
    """The request itself is at fault, so trying it again cannot help."""


class Outcome(Struct, frozen=True, omit_defaults=True):
    """What is to be done, or was done, with one dataset."""

    dataset: str
    action: Action
    rows: int | None
    reason: str
    legal_basis: str | None = None
    until: date | None = None
    statements: tuple[str, ...] = ()
    """For an operator to run. They name the subject."""
    verified: str | None = None
    limits: tuple[str, ...] = ()

    def row(self) -> dict[str, Any]:
        run = f". Run: {'; '.join(self.statements)}" if self.statements else ""
        names = ("dataset", "action", "rows")
        return {name: getattr(self, name) for name in names} | {"reason": self.reason + run}


class Attestation(Struct, frozen=True):
    operator: str
    time: datetime
    note: str


class Request(Struct, kw_only=True):
    id: str
    type: str | None
    """None for a run of retention, which has no subject and is journalled in the same way."""
    subject_digest: str | None = None
    received: datetime
    deadline: datetime
    operator: str
    state: State = "waiting"
    completed: datetime | None = None

    subject: str | None = None
    identifiers: Identifiers = {}
    digests: set[str] = set()

    approval_needed: str | None = None
    large: bool = False
    """Whether its size is what needs approval, or was approved."""
    approved_by: str | None = None
    attestations: dict[str, Attestation] = {}

    outcomes: list[Outcome] = []
    loses_history: dict[str, bool] = {}
    """Whether a rebuild would, as judged before the deletes made that impossible to tell."""
    copies: set[str] = set()
    """Tables whose rows were seen to be their source's, before the deletes set them apart."""
    deleting: dict[str, int] = {}
    """Rows counted for a delete that may or may not have taken effect."""
    deleted: dict[str, int] = {}
    recorded: dict[str, int] = {}
    """The part of `deleted` that the ledger has."""
    unrecorded: dict[str, Any] | None = None
    """An entry on its way to the ledger."""
    entries: list[str] = []
    """The hashes of its entries in the ledger."""

    @property
    def closed(self) -> bool:
        return self.state in ("complete", "rejected") and self.unrecorded is None

    @property
    def retains(self) -> bool:
        return any(each.action == "retain" for each in self.outcomes)

    def summary(self) -> dict[str, Any]:
        """It never names the subject."""
        blocked = [each.dataset for each in self.outcomes if each.action == "blocked"]
        return {
            "id": self.id,
            "type": self.type,
            "state": self.state,
            "received": self.received,
            "deadline": self.deadline,
            "overdue": not self.closed and datetime.now(UTC) > self.deadline,
            "completed": self.completed,
            "operator": self.operator,
            "rows_deleted": sum(self.deleted.values()),
            "open": None if self.closed else self.approval_needed or ", ".join(blocked) or None,
            "subject_digest": self.subject_digest,
        }


class RequestBook:
    def __init__(self, store: Path) -> None:
        self.folder = StoreFolder(store)
        self._files = store / "requests"

    def all(self, *, retention: bool = False) -> list[Request]:
        found = (self._read(file) for file in self._files.glob("*.json"))
        wanted = (each for each in found if (each.type is None) == retention)
        return sorted(wanted, key=lambda each: (each.received, each.id))

    def get(self, request_id: str) -> Request | None:
        file = self._file(request_id)
        return self._read(file) if file.exists() else None

    def add(self, request: Request) -> Request:
        """Returns the earlier request of that id, if there is one."""
        with self.folder.lock("requests"):
            if earlier := self.get(request.id):
                return earlier
            self._files.mkdir(exist_ok=True)
            self._write(request)
        return request

    def save(self, requests: Iterable[Request]) -> None:
        """The caller holds the erasure lock."""
        with self.folder.lock("requests"):
            for draft in self._files.glob("*.new"):  # A killed process's, with its subject.
                draft.unlink()
            for request in requests:
                self._write(request)

    def _file(self, request_id: str) -> Path:
        digest = hashlib.sha256(request_id.encode(errors="replace")).hexdigest()
        return self._files / f"{digest[:32]}.json"

    def _write(self, request: Request) -> None:
        write_private(self._file(request.id), msgspec.json.encode(request).decode())

    def _read(self, file: Path) -> Request:
        try:
            return msgspec.json.decode(file.read_bytes(), type=Request)
        except msgspec.DecodeError as error:
            raise StoreError(f"{file} is damaged: {error}") from error


def submit(
    settings: Settings,
    subject: str,
    subject_type: str | None = None,
    *,
    request_id: str | None = None,
    operator: str | None = None,
    received: datetime | None = None,
    approval_needed: str | None = None,
) -> Request:
    """Record a request durably, without carrying it out. A repeated id is harmless."""
    kind = checked_type(settings, subject_type)
    [subject] = checked_subjects([subject])
    if request_id is not None and not _ID.fullmatch(request_id):
        raise RequestError("a request's id is 1 to 200 printable ASCII characters, with no space")
    digester = Digester.for_store(settings.store)
    received = received or datetime.now(UTC)
    received = received.astimezone(UTC) if received.tzinfo else received.replace(tzinfo=UTC)
    request = Request(
        id=request_id or new_id(received),
        type=kind,
        subject=subject,
        subject_digest=digest_of(digester, key_of_type(settings.erasure, kind), subject),
        identifiers={kind: {subject}},
        received=received,
        deadline=received + settings.erasure.deadline,
        operator=operator_name(operator),
        state="awaiting_approval" if approval_needed else "waiting",
        approval_needed=approval_needed,
    )
    stored = RequestBook(settings.store).add(request)
    if stored.subject_digest not in (request.subject_digest, None) or stored.type != kind:
        raise RequestError("that id belongs to a request for another subject")
    return stored


def listing(settings: Settings) -> list[dict[str, Any]]:
    """Overdue requests first, then the newest."""
    summaries = [each.summary() for each in reversed(RequestBook(settings.store).all())]
    return sorted(summaries, key=lambda summary: not summary["overdue"])


def find(settings: Settings, id_or_subject: str) -> list[Request]:
    """The request of that id, or else those that covered that identifier."""
    StoreFolder(settings.store).check()
    book = RequestBook(settings.store)
    if request := book.get(id_or_subject):
        return [request]
    requests, digests = book.all(), set()
    if requests:
        digester = Digester.for_store(settings.store)
        keys = (key_of_type(settings.erasure, kind) for kind in settings.erasure.subjects)
        digests = {digest_of(digester, key, id_or_subject) for key in keys}
    if found := [each for each in requests if digests & {each.subject_digest, *each.digests}]:
        return found
    raise RequestError("no request has that id or subject; `audit erasure list` shows them")


def new_id(time: datetime) -> str:
    return f"{time:%Y%m%d}-{secrets.token_hex(5)}"


def operator_name(given: str | None) -> str:
    return (given or "").strip() or getpass.getuser()


def checked_type(settings: Settings, given: str | None) -> str:
    """Without a name, the only type, or the only one that no link leads to."""
    kinds = list(settings.erasure.subjects)
    if not kinds:
        raise SettingsError("erasure.subjects in the settings must say where subjects enter")
    roots = [kind for kind in kinds if all(link.to != kind for link in settings.erasure.links)]
    if given is None and len(roots) == 1:
        return roots[0]
    if given not in kinds:
        raise RequestError(f"name the subject's type (--type): one of {', '.join(kinds)}")
    return given


def checked_subjects(subjects: Sequence[str]) -> list[str]:
    if not subjects or not all(subject.strip() for subject in subjects):
        raise RequestError("the subject is empty")
    for subject in subjects:
        if len(subject) > _LONGEST_SUBJECT or re.search("[\0\ud800-\udfff]", subject):
            raise RequestError(f"a subject is valid text of up to {_LONGEST_SUBJECT} characters")
    return list(dict.fromkeys(subjects))
