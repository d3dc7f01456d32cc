"""The chores that `audit run` repeats. When each was last done survives a restart."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from trail.digests import write_private
from trail.health import Health, StoppedError
from trail.settings import Settings

if TYPE_CHECKING:
    from erasure.plan import Report

OPERATOR = "schedule"
_LOOK_SECONDS = 60  # At the clock, which jumps when a machine sleeps.
_log = logging.getLogger("audit")


class Chore(NamedTuple):
    name: str
    every: timedelta
    do: Callable[[Settings], None]


def chores(settings: Settings) -> list[Chore]:
    """Those that are not turned off, and have anything to act on."""
    schedule, erases = settings.schedule, bool(settings.erasure.subjects)
    expires = any(policy.keep_at_most is not None for policy in settings.retention.values())
    listed = (
        ("maintenance", schedule.maintenance, True, _maintain),
        ("holds", schedule.holds, erases, _finish_erasures),
        ("recheck", schedule.recheck, erases, _recheck),
        ("retention", schedule.retention, expires, _enforce_retention),
    )
    return [Chore(name, every, do) for name, every, needed, do in listed if every and needed]


def repeat(chore: Chore, settings: Settings, stop: Event) -> None:
    with Health(settings.store, f"scheduled {chore.name}") as health, suppress(StoppedError):
        done = health.state.last_success
        health.resting()
        while not stop.is_set():
            left = done + chore.every - datetime.now(UTC) if done else timedelta(0)
            if timedelta(0) < left <= chore.every:
                stop.wait(min(left.total_seconds(), _LOOK_SECONDS))
            else:
                health.retry(partial(chore.do, settings), stop)
                done = datetime.now(UTC)


def _maintain(settings: Settings) -> None:
    from trail.maintenance import maintain

    maintain(settings)


def _finish_erasures(settings: Settings) -> None:
    from erasure.recheck import recheck
    from erasure.service import run_waiting, unattended

    with unattended(settings):
        if settings.kafka is None:  # Otherwise the consumer does, once earlier events are stored.
            run_waiting(settings, retry_incomplete=True)
        _tell("holds", recheck(settings, apply=True, holds_only=True))


def _recheck(settings: Settings) -> None:
    from erasure.recheck import recheck
    from erasure.service import unattended

    with unattended(settings):
        _tell("recheck", recheck(settings, apply=True))


class _Planned(msgspec.Struct):
    policies: str = ""
    unseen: frozenset[str] = frozenset()
    """The datasets that were out of reach, so that no plan has counted their rows."""


def _enforce_retention(settings: Settings) -> None:
    """New policies are only planned at their first turn: a mistyped age cannot be undone."""
    from erasure.retention import enforce

    if not _plans_first(settings):
        _tell("retention", enforce(settings, apply=True, operator=OPERATOR))


def _plans_first(settings: Settings) -> bool:
    """Logs the deletes that no turn has announced yet, and returns whether to wait a turn."""
    from erasure.retention import enforce
    from erasure.service import turn

    file, earlier = settings.store / "planned-retention.json", _Planned()
    with suppress(FileNotFoundError, msgspec.DecodeError):
        earlier = msgspec.json.decode(file.read_bytes(), type=_Planned)
    policies = settings.model_dump_json(include={"retention"})
    changed = policies != earlier.policies
    if not changed and not earlier.unseen:
        return False
    with turn(settings, changing=True):  # Even reading a DuckDB file would block an erasure.
        plan = enforce(settings, apply=False)
    new = [row for row in plan.rows if changed or row["dataset"] in earlier.unseen]
    deletes = [row for row in new if row["action"] == "delete"]
    if not changed and not deletes:
        return False
    for row in deletes:
        _log.warning("retention: %s: %d rows are past their age", row["dataset"], row["rows"])
    unseen = frozenset(r["dataset"] for r in new if r["action"] == "blocked" and r["rows"] is None)
    for row in new:
        if row["action"] == "blocked":
            _log.warning("retention: %s: blocked", row["dataset"])
    _log.warning(
        "retention: this plan is new, so deleting starts at the next turn; "
        "see `audit retention plan`"
    )
    write_private(file, msgspec.json.encode(_Planned(policies, unseen)).decode())
    return True


def _tell(chore: str, report: "Report") -> None:
    asking = "audit retention plan" if chore == "retention" else "audit erasure recheck"
    for row in report.rows:
        if row["action"] == "delete" and row["rows"]:
            _log.info("%s: %s: %d rows: %s", chore, row["dataset"], row["rows"], row["reason"])
        elif row["action"] not in ("delete", "retain", "none"):
            # Not the reason: it may hold a warehouse's message, and that may quote a row.
            _log.warning("%s: %s: %s; see `%s`", chore, row["dataset"], row["action"], asking)
    for request in report.requests:
        if not request.closed:
            _log.warning("%s: request %s is %s", chore, request.id, request.state.replace("_", " "))
