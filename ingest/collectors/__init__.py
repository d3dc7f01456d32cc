"""Runs the sources of the settings, once or until stopped. A kind is the module of its name."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from threading import Event
from typing import TypeVar

from ingest.background import in_background
from ingest.collectors.collector import Collector, CursorFile
from ingest.sink import Parcel, Receipt, Sink
from trail.errors import SettingsError
from trail.facts import REJECTED
from trail.health import LONGEST_PAUSE, Health, StoppedError, describe
from trail.settings import Settings

T = TypeVar("T")

_TRIES_WHEN_ONCE = 3
_FINISHING_SECONDS = 15
_STOPPED = "stopped before the end"
_SAVING_SHARE = 0.02  # Of the time, at most. After a crash, what came since is read again.
_CHEAP = 0.01  # Seconds.
_log = logging.getLogger("audit")


@dataclass
class Collected:
    source: str
    kind: str
    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    error: str | None = None


def collect(
    settings: Settings, sink: Sink, stop: Event, names: Sequence[str] = ()
) -> list[Collected]:
    """Take what each source has now. One that fails does not hold up the others."""
    results = _each(settings, names, lambda name: _Run(settings, name, sink, stop).once(), stop)
    return [
        result or Collected(name, settings.collect[name].kind, error=_STOPPED)
        for name, result in results.items()
    ]


def follow(settings: Settings, sink: Sink, stop: Event, names: Sequence[str] = ()) -> None:
    """Poll each source until `stop` is set, outlasting every outage."""
    _each(settings, names, lambda name: _Run(settings, name, sink, stop).follow(), stop)


def _each(
    settings: Settings, names: Sequence[str], run: Callable[[str], T], stop: Event
) -> dict[str, T | None]:
    if unknown := [name for name in names if name not in settings.collect]:
        known = ", ".join(settings.collect) or "none"
        raise SettingsError(f"there is no source {unknown[0]!r} under collect; it has: {known}")
    chosen = list(dict.fromkeys(names or settings.collect))
    runs = {name: in_background(partial(run, name)) for name in chosen}
    while wait(runs.values(), 0.1).not_done and not stop.is_set():
        if any(each.done() and each.exception() for each in runs.values()):
            stop.set()
    # A warehouse may take many minutes to answer. Leaving it loses nothing: its cursor stays.
    wait(runs.values(), _FINISHING_SECONDS)
    return {name: each.result() if each.done() else None for name, each in runs.items()}


class _Run:
    """One source. Its cursor moves only past what the sink has made durable."""

    def __init__(self, settings: Settings, name: str, sink: Sink, stop: Event) -> None:
        self._source = source = settings.collect[name]
        self._sink, self._stop = sink, stop
        self._module = import_module(f"ingest.collectors.{source.kind}")
        self._file = CursorFile(settings.store, name, source)
        # Retries must not wake a warehouse more often than polls would.
        longest = max(LONGEST_PAUSE, source.every.total_seconds())
        self._health = Health(settings.store, f"collect {name}", longest_pause=longest)
        self._collected = Collected(name, source.kind)
        self._collector: Collector | None = None
        self._unsaved, self._save_at = False, 0.0

    def once(self) -> Collected:
        try:
            with self._health:
                self._health.retry(partial(self._poll, once=True), self._stop, _TRIES_WHEN_ONCE)
                self._save()
        except Exception as error:
            stopped = isinstance(error, StoppedError)
            self._collected.error = _STOPPED if stopped else describe(error)
        return self._collected

    def follow(self) -> None:
        with self._health, suppress(StoppedError):
            _log.info("%s: following", self._health.state.component)
            while True:
                self._health.retry(partial(self._poll, once=False), self._stop)
                if self._stop.wait(self._source.every.total_seconds()):
                    return self._save()

    def _poll(self, *, once: bool) -> None:
        try:
            collector = self._collector or self._module.collector(self._source, self._file.read())
            self._collector = collector
            for parcels in collector.poll():
                if self._stop.is_set():
                    raise StoppedError
                self._deliver(parcels, once)
                self._unsaved = True
                self._save_if_due()
            self._save_if_due()
        except BaseException:
            # It may be ahead of the sink, so the next try starts from the saved cursor.
            self._collector, self._unsaved, self._save_at = None, False, 0.0
            raise

    def _deliver(self, parcels: list[Parcel], once: bool) -> None:
        if not parcels:
            return
        put = partial(self._sink.put, *parcels)
        try:
            receipt = put()
        except Exception:
            if once:
                raise
            receipt = self._health.retry(put, self._stop)  # Without asking the source again.
        rejected = sum(_rejected(parcels, receipt))
        if rejected:
            _log.warning("%s: rejected %d records", self._health.state.component, rejected)
        self._collected.accepted += receipt.accepted
        self._collected.duplicates += receipt.duplicates
        self._collected.rejected += rejected

    def _save_if_due(self) -> None:
        if time.monotonic() >= self._save_at:
            self._save()

    def _save(self) -> None:
        if self._collector and self._unsaved:
            began = time.thread_time()
            self._file.write(self._collector.cursor())
            self._unsaved = False
            cost = time.thread_time() - began
            self._save_at = time.monotonic() + cost / _SAVING_SHARE if cost > _CHEAP else 0.0


def _rejected(parcels: list[Parcel], receipt: Receipt) -> Iterator[int]:
    yield len(receipt.unreadable)
    yield from (len(each.records) for each in parcels if each.label.table == REJECTED.name)
