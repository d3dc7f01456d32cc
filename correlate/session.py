"""One connection's state: its defaults, temporary tables, prepared statements and transaction."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from correlate.catalog import Undo, View
from correlate.locate import Scope
from correlate.meaning import Edge, Meaning, Write
from trail.names import Dataset, Name
from trail.shapes import Step

K = TypeVar("K")
V = TypeVar("V")
_FIRST_PATHS = {"snowflake": ("PUBLIC",), "databricks": ("default",), "spark": ("default",)}


@dataclass(slots=True)
class Outcome:
    """A statement's meaning, which later statements may still amend."""

    meaning: Meaning
    effective: int
    """When its writes became visible to others."""
    opaque: bool = False
    """It ran a prepared statement that the log does not hold."""
    kept: frozenset[Dataset] = frozenset()
    """Those for which a write of it has been committed, whatever becomes of its later ones."""
    statement: int | None = None
    run_end: int | None = None
    """Set instead of `statement` if it is a run's."""

    def amend(self, write: Write) -> None:
        self.meaning = self.meaning.copy()  # Statements of one shape share theirs.
        self.meaning.writes[write.dataset] = write


class Stone(NamedTuple):
    """A temporary or dbt staging table. Lineage passes through it."""

    columns: tuple[str, ...] | None = None
    edges: frozenset[Edge] = frozenset()
    view: View | None = None
    builder: Outcome | None = None
    was: Dataset | None = None
    """The lasting table that was renamed to it."""


@dataclass(slots=True)
class Assigning:
    names: dict[Any, Any]
    name: Any
    value: Any

    def __call__(self, _time: int) -> None:
        if self.value is None:
            self.names.pop(self.name, None)
        else:
            self.names[self.name] = self.value


@dataclass(slots=True)
class Choosing:
    session: "Session"
    chosen: tuple[Scope, Scope] | None

    def __call__(self, _time: int) -> None:
        self.session.chosen = self.chosen


@dataclass(slots=True)
class Transaction:
    undo: list[Undo] = field(default_factory=list)
    writes: list[tuple[Outcome, Dataset]] = field(default_factory=list)
    savepoints: dict[str, tuple[int, int]] = field(default_factory=dict)
    aborted: bool = False
    chained: bool = False
    """Autocommit is off, so another begins when it ends."""
    at_end: list[Choosing] = field(default_factory=list)


@dataclass(slots=True)
class Session:
    known: bool = True
    """False for statements without a session id, which are pooled by user."""
    chosen: tuple[Scope, Scope] | None = None
    """The scope that USE or SET chose, after the one that the log gave at that moment."""
    temporary: dict[Name, Stone] = field(default_factory=dict)
    prepared: dict[str, tuple[Step, ...]] = field(default_factory=dict)
    transaction: Transaction | None = None
    last_time: int = 0
    short_lived: list[Name] = field(default_factory=list)
    """Temporary tables that end with their transaction."""

    def matters_at(self, time: int) -> bool:
        """Whether a statement that starts then could tell it from a new one."""
        held = self.chosen or self.temporary or self.prepared or self.transaction
        return bool(held) or self.last_time > time

    def scope(self, logged: Scope) -> Scope:
        """A log whose defaults have changed since is tracking them, and knows better."""
        return self.chosen[1] if self.chosen and self.chosen[0] == logged else logged

    def use(self, step: Step, logged: Scope) -> None:
        before, scope = self.chosen, self.scope(logged)
        if step.database:
            scope = scope._replace(
                database=step.database, path=_FIRST_PATHS.get(scope.platform, ())
            )
        if step.search_path is not None:
            scope = scope._replace(path=step.search_path or logged.path)
        if step.local and not self.transaction:
            return
        self.chosen = (logged, scope)
        if self.transaction and step.local:
            self.transaction.at_end.append(Choosing(self, before))
        elif scope.platform in ("postgres", "redshift"):
            self.on_rollback(Choosing(self, before))

    def on_rollback(self, undo: Undo) -> None:
        if self.transaction:
            self.transaction.undo.append(undo)

    def assign(self, names: dict[K, V], name: K, value: V | None) -> None:
        """Set or remove an entry, until a rollback."""
        self.on_rollback(Assigning(names, name, names.get(name)))
        Assigning(names, name, value)(self.last_time)

    def wrote(self, outcome: Outcome, dataset: Dataset) -> None:
        if self.transaction:
            self.transaction.writes.append((outcome, dataset))
        else:
            outcome.kept |= {dataset}

    def drop_short_lived(self) -> None:
        while self.short_lived:
            self.temporary.pop(self.short_lived.pop(), None)

    def begin(self, *, chained: bool = False) -> None:
        self.transaction = self.transaction or Transaction()
        self.transaction.chained |= chained

    def savepoint(self, label: str) -> None:
        if open_ := self.transaction:
            open_.savepoints[label] = (len(open_.undo), len(open_.writes))

    def commit(self, time: int, *, unchain: bool = False) -> None:
        if self.transaction and unchain:
            self.transaction.chained = False
        if self.transaction and self.transaction.aborted:
            self.rollback(time)
        elif self.transaction:
            for outcome, dataset in self.transaction.writes:
                outcome.kept |= {dataset}
                outcome.effective = max(outcome.effective, time)
            self._end()

    def rollback(self, time: int, savepoint: str | None = None) -> None:
        open_ = self.transaction
        if not open_ or (savepoint and savepoint not in open_.savepoints):
            return
        undone, written = open_.savepoints[savepoint] if savepoint else (0, 0)
        while len(open_.undo) > undone:
            open_.undo.pop()(time)
        self._seal(written, "rolled_back")
        open_.aborted = False
        if not savepoint:
            self._end()

    def abandon(self) -> None:
        """The log ends here, without saying how the open transaction ended."""
        if self.transaction:
            self._seal(0, "rolled_back" if self.transaction.aborted else "unconfirmed")

    def _seal(self, start: int, fate: Literal["rolled_back", "unconfirmed"]) -> None:
        assert self.transaction
        writes = self.transaction.writes
        for outcome, dataset in writes[start:]:
            earlier = any(
                o is outcome and d == dataset for o, d in writes[max(start - 1, 0) : start]
            )
            if dataset not in outcome.kept and not earlier:
                outcome.amend(outcome.meaning.writes[dataset]._replace(fate=fate))
        del writes[start:]

    def _end(self) -> None:
        assert self.transaction
        for restore in reversed(self.transaction.at_end):
            restore(self.last_time)
        self.drop_short_lived()
        self.transaction = Transaction(chained=True) if self.transaction.chained else None
