"""The one way into the store: gather batches, prepare them, and commit them in the background."""

from collections import Counter, defaultdict, deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import polars as pl

from ingest.batch import Batch, Ingested, Rejection
from ingest.prepare import IS_MARKER, Prepared, prepare, rejected_rows
from ingest.sql.shapes import Shaper
from ingest.sql.workers import Workers
from trail.facts import REJECTED, REPORTS, SHAPES, STATEMENTS, FactTable
from trail.store import Store

_MOST_GATHERED = 5000
_MOST_WAITING = 2  # Batches not yet stored. With `batch_bytes`, this bounds memory.
_RECENT_REPORTS = 100_000
_FILE = "file number"


@dataclass
class _Gathered:
    frames: dict[FactTable, list[pl.DataFrame]] = field(default_factory=lambda: defaultdict(list))
    rejected: list[tuple[Path, Rejection]] = field(default_factory=list)
    batches: int = 0
    size: float = 0


class Intake:
    """A batch is stored once `flush` returns. Small ones share a commit, and none is split."""

    def __init__(self, store: Store, kind: str, gather_bytes: int = 16 << 20) -> None:
        self._store, self._kind, self._gather_bytes = store, kind, gather_bytes
        shapes = store.read(SHAPES, ["key", "analysed"])
        self._unanalysed = shapes.filter(~pl.col("analysed"))["key"]
        self._workers = Workers()
        self._shaper = Shaper(shapes["key"], self._workers)
        self._reports = pl.Series(dtype=pl.String)
        self._gathered = _Gathered()
        # The caller reads one batch while the one before is prepared, and a third is written.
        self._preparer, self._writer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._writes: deque[Future[None]] = deque()
        self._numbers: dict[Path, int] = {}
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._rejected: Counter[Path] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._preparer.shutdown(cancel_futures=True)
        self._workers.close()
        self._writer.shutdown(cancel_futures=True)

    def add(self, path: Path, batch: Batch) -> None:
        number = self._numbers.setdefault(path, len(self._numbers))
        gathered = self._gathered
        if batch.rows.height:
            rows = batch.rows.with_columns(pl.lit(number, pl.Int32).alias(_FILE))
            gathered.frames[batch.table].append(rows)
        gathered.rejected += [(path, rejection) for rejection in batch.rejected]
        self._rejected[path] += len(batch.rejected)
        gathered.batches += 1
        gathered.size += batch.rows.estimated_size() + sum(len(r.record) for r in batch.rejected)
        if gathered.size >= self._gather_bytes or gathered.batches >= _MOST_GATHERED:
            self._send()

    def flush(self) -> None:
        self._send()
        self._wait(0)

    def counts(self, path: Path, error: str | None = None) -> Ingested:
        counts = self._counts[self._numbers.get(path, -1)]
        return Ingested(path, **counts, rejected=self._rejected[path], error=error)

    def reset_counts(self) -> None:
        """For a stream, after a `flush`."""
        self._numbers.clear()
        self._counts.clear()
        self._rejected.clear()

    def _send(self) -> None:
        gathered, self._gathered = self._gathered, _Gathered()
        prepared = self._preparer.submit(self._prepare, gathered.frames)
        rejected = rejected_rows(gathered.rejected, self._kind) if gathered.rejected else None
        earlier = self._writes[-1] if self._writes else None
        self._writes.append(self._writer.submit(self._write, prepared, rejected, earlier))
        self._wait(_MOST_WAITING)

    def _wait(self, waiting: int) -> None:
        while len(self._writes) > waiting:
            self._writes[0].result()
            self._writes.popleft()

    def _prepare(self, frames: dict[FactTable, list[pl.DataFrame]]) -> list[Prepared]:
        return [
            prepare(table, pl.concat(parts, how="diagonal_relaxed"), self._kind, self._shaper)
            for table, parts in frames.items()
        ]

    def _write(
        self,
        prepared: Future[list[Prepared]],
        rejected: pl.DataFrame | None,
        earlier: Future[None] | None,
    ) -> None:
        if earlier:
            earlier.result()  # These facts may name shapes that it failed to store.
        if rejected is not None:
            self._store.upsert(REJECTED, rejected)
        for batch in prepared.result():
            # The facts go last, so that no question meets one whose shape or report is missing.
            if new := [shapes.wait() for shapes in batch.shapes if len(shapes.keys)]:
                analysed = pl.concat(new)
                self._store.upsert(SHAPES, analysed)
                failed = analysed.filter(~pl.col("analysed"))["key"]
                self._unanalysed = pl.concat([self._unanalysed, failed])
            if batch.reports.height:
                self._write_reports(batch.reports)
            changed = self._store.upsert(batch.table, batch.rows)
            for row in _tally(batch, changed, self._unanalysed).iter_rows(named=True):
                self._counts[row.pop(_FILE)].update(row)

    def _write_reports(self, reports: pl.DataFrame) -> None:
        """The same reports come in batch after batch, and a key is its body's digest."""
        new = reports.filter(~pl.col("key").is_in(self._reports.implode()))
        if new.height:
            self._store.upsert(REPORTS, new)
            self._reports = pl.concat([self._reports, new["key"]]).tail(_RECENT_REPORTS).rechunk()


def _tally(batch: Prepared, changed: pl.Series, unanalysed: pl.Series) -> pl.DataFrame:
    """Counts by file. Of several versions of a changed fact, the first of the latest counts."""
    rows = batch.rows.filter(~IS_MARKER) if batch.table is STATEMENTS else batch.rows
    rows = rows.select(
        pl.selectors.by_name(_FILE, "key", "revision", "shape_id", require_all=False)
    )
    first = accepted = pl.repeat(True, pl.len())
    if len(changed) < batch.rows.height:
        order = [pl.col("revision").fill_null(0).neg()] if "revision" in rows.columns else []
        rows = rows.sort(*order, _FILE)
        first = pl.col("key").is_first_distinct()
        accepted = first & pl.col("key").is_in(changed.implode())
    unparsed = pl.lit(False)
    if "shape_id" in rows.columns:
        unparsed = first & pl.col("shape_id").is_in(unanalysed.implode())
    return (
        rows.with_columns(accepted=accepted, duplicates=~accepted, unparsed=unparsed)
        .group_by(_FILE)
        .agg(pl.col("accepted", "duplicates", "unparsed").sum())
    )
