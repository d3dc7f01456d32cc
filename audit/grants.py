"""Declared access as users ask for it, for every front door: names and typed times in, rows out."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from audit.times import TypedTime, check_days, time_range
from correlate.answer import Window
from governance.grants import readers, usage
from governance.grants.engine import Change
from governance.grants.file import find_grants, load_grants
from governance.grants.model import Grants, GrantsError
from governance.grants.plan import CONNECTED, Plan, Site, make_plan, open_site
from trail.settings import Settings

_TIME, _NAMES = pl.Datetime("us", "UTC"), pl.List(pl.String)
_CHANGES = dict.fromkeys(Change._fields, str)
_READERS = {
    **{"principal": str, "kind": str, "access": str, "masked": _NAMES, "through": _NAMES},
    **{"declared": bool, "reads": int, "possible_reads": int, "last_read": _TIME},
}
_UNUSED = {"role": str, "privilege": str, "object": str, "last_used": _TIME, "certain": bool}
_VIOLATIONS = {
    **{"user": str, "dataset": str, "reason": str, "reads": int},
    **{"first_read": _TIME, "last_read": _TIME, "query_id": str, "certain": bool},
}


class Target(NamedTuple):
    settings: Settings
    file: str | PathLike[str] | None = None
    warehouse: str | None = None

    def open(self, *, file_optional: bool = False) -> AbstractContextManager[Site]:
        try:
            file = Path(self.file).expanduser() if self.file else find_grants(self.settings.folder)
        except GrantsError:
            if not file_optional:
                raise
            return open_site(self.settings, Grants("the absent grants file", {}), self.warehouse)
        return open_site(self.settings, load_grants(file), self.warehouse)


class Report(NamedTuple):
    rows: pl.DataFrame
    notes: list[str]
    findings: bool = False


def plan(target: Target) -> Report:
    with target.open() as site:
        found = make_plan(site)
    verdict = f"Differences: {len(found.changes)}." if found.changes else f"{site.key} matches."
    return _report(found, verdict if site.kind in CONNECTED else None, bool(found.changes))


def script(target: Target) -> tuple[str, list[str]]:
    with target.open() as site:
        found = make_plan(site)
    manual = (
        f"Left to you: {change.role}, {change.privilege}, {change.object}: {change.reason}."
        for change in found.changes
        if change.action == "manual"
    )
    return found.script, [*found.notes, *manual]


def apply(target: Target, *, yes: bool) -> Report:
    with target.open() as site:
        found = make_plan(site)
        automatic = found.automatic
        if automatic and (yes or site.kind not in CONNECTED):
            site.engine.apply(site.declared, automatic)
    manual = len(found.changes) - len(automatic)
    verdict = f"Applied to {site.key}: {len(automatic)}." if automatic else "Nothing to apply."
    if automatic and not yes:
        verdict = "Nothing was changed; --yes applies this plan."
    return _report(
        found, verdict + f" Left to you, as `manual`: {manual}." * bool(manual), manual > 0
    )


def _report(found: Plan, verdict: str | None, findings: bool) -> Report:
    rows = _frame((change._asdict() for change in found.changes), _CHANGES)
    return Report(rows, [*found.notes, *filter(None, [verdict])], findings)


def who_can_read(
    target: Target, name: str, since: TypedTime | None, until: TypedTime | None, tz: str | None
) -> Report:
    window = Window(*time_range(None, since, until, tz))
    with target.open(file_optional=True) as site:
        rows, notes = readers.who_can_read(site, name, window)
    frame = _frame(rows, _READERS)
    if not site.declared.grants.roles:
        frame = frame.with_columns(declared=pl.lit(None, pl.Boolean))
    return Report(frame, notes)


def unused(target: Target, days: int) -> Report:
    check_days(days)
    with target.open() as site:
        rows, notes = usage.unused(site, days, datetime.now(UTC))
    return Report(_frame(rows, _UNUSED), notes, bool(rows))


def violations(
    target: Target, since: TypedTime | None, until: TypedTime | None, tz: str | None
) -> Report:
    window = Window(*time_range(None, since, until, tz))
    with target.open() as site:
        rows, notes = usage.violations(site, window)
    return Report(_frame(rows, _VIOLATIONS), notes, bool(rows))


def _frame(rows: Iterable[Mapping[str, Any]], schema: Mapping[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(list(rows), schema=schema)
