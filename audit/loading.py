"""An ingest as users see it: one row for each path that they gave, and what went wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ingest.batch import ReadOptions
from ingest.pipeline import Ingested, ingest
from trail.facts import REJECTED, STATEMENTS, FactTable
from trail.settings import Settings
from trail.store import Store

REJECTIONS_SHOWN = 10
_COUNTS = ("accepted", "duplicates", "rejected", "unparsed")
_ONLY_FAILURES = (
    "These logs hold no successful statement. PostgreSQL logs them only with "
    "log_statement = 'all'; see docs/postgres.md."
)


@dataclass(frozen=True)
class Loaded:
    rows: pl.DataFrame
    notes: list[str]

    @property
    def clean(self) -> bool:
        return not (self.rows["rejected"].sum() or self.rows["refused"].sum())

    @property
    def nothing_readable(self) -> bool:
        return not (self.clean or self.rows["accepted"].sum() or self.rows["duplicates"].sum())


class _WatchedStore(Store):
    """Notes the first rejections as they are stored. The table also holds earlier ingests'."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.store, settings.storage)
        self.rejections: list[str] = []
        self.saw_success = False

    def upsert(self, table: FactTable, rows: pl.DataFrame) -> pl.Series:
        if table is STATEMENTS and not self.saw_success:
            statuses = table.conform(rows)["status"].fill_null("ok")
            self.saw_success = not statuses.is_in(["failed", "denied", "disconnected"]).all()
        if table is REJECTED:
            first = rows.select("file", "line", "cause").sort("file", "line")
            for file, line, cause in first.head(REJECTIONS_SHOWN - len(self.rejections)).rows():
                self.rejections.append(f"Rejected {file}:{line}: {cause}")
        return super().upsert(table, rows)


def load(
    settings: Settings,
    kind: str,
    paths: Sequence[Path],
    options: ReadOptions,
    on_progress: Callable[[Path, float], None] | None = None,
) -> Loaded:
    store = _WatchedStore(settings)
    files = ingest(store, kind, paths, options, on_progress)
    notes = [_refusal(file.path, file.error) for file in files if file.error]
    if len(notes) > REJECTIONS_SHOWN:
        notes[REJECTIONS_SHOWN:] = [f"{len(notes) - REJECTIONS_SHOWN:,} more files were refused."]
    notes += store.rejections
    if unshown := sum(file.rejected for file in files) - len(store.rejections):
        notes.append(f'{unshown:,} more were rejected; audit sql "from rejected" lists them.')
    if kind == "postgres" and not store.saw_success and any(not file.error for file in files):
        notes.append(_ONLY_FAILURES)
    return Loaded(_sum_by_path(paths, files), notes)


def _sum_by_path(paths: Sequence[Path], files: Sequence[Ingested]) -> pl.DataFrame:
    """A file under two of the paths is read once, and counts for the nearer."""
    members: dict[Path, list[Ingested]] = {path: [] for path in paths}
    for file in files:
        members[next(p for p in (file.path, *file.path.parents) if p in members)].append(file)
    return pl.DataFrame(
        {
            "path": str(path).encode(errors="replace").decode(),
            "files": len(group),
            "refused": sum(file.error is not None for file in group),
            **{count: sum(getattr(file, count) for file in group) for count in _COUNTS},
        }
        for path, group in members.items()
    )


def _refusal(file: Path, cause: str) -> str:
    return f"Refused {cause}" if cause.startswith(str(file)) else f"Refused {file}: {cause}"
