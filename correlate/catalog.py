"""What each dataset was at each moment: whether it existed, its columns, its view definition.

Times are microseconds since the epoch.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, TypeVar

from correlate.lookups import ENDING, NEVER, PREFIX, SCHEMA, Lookups
from trail.names import Dataset, Name, split
from trail.shapes import Step

T = TypeVar("T")
Undo = Callable[[int], object]
"""Takes a change back, as of the given time. It is data, not a closure: checkpoints hold some."""


class Located(NamedTuple):
    """One dataset that a name in SQL may mean."""

    dataset: Dataset
    certain: bool = True


class View(NamedTuple):
    step: Step | None
    """None where only the sources are known."""
    sources: tuple[tuple[Located, ...], ...]
    materialized: bool = False
    certain: bool = True


class Definition(NamedTuple):
    columns: tuple[str, ...] | None = None
    view: View | None = None


class Hint(NamedTuple):
    time: int
    columns: tuple[str, ...] | None = None
    view: View | None = None
    tells_kind: bool = False
    """Whether a `view` of None means that it is a table."""


@dataclass(slots=True)
class Timeline(Generic[T]):
    """A value that changes over time. Changes arrive in time order."""

    times: list[int] = field(default_factory=list)
    values: list[T | None] = field(default_factory=list)

    def set(self, time: int, value: T | None) -> bool:
        if self.values and self.values[-1] == value:
            return False
        self.times.append(max(time, self.times[-1]) if self.times else time)
        self.values.append(value)
        return True

    def at(self, time: int) -> tuple[T | None, int]:
        """The value, and when it next changes."""
        position = bisect_right(self.times, time)
        until = self.times[position] if position < len(self.times) else NEVER
        return (self.values[position - 1] if position else None), until

    def since(self, time: int) -> "Timeline[T]":
        start = max(bisect_right(self.times, time) - 1, 0)
        return Timeline(self.times[start:], self.values[start:])


@dataclass(slots=True)
class Changes:
    """What the replay has seen happen, as opposed to what the survey knew beforehand."""

    definitions: dict[Dataset, Timeline[Definition]] = field(default_factory=dict)
    # Kept apart, since a rebuild changes presence twice and the definition not at all.
    presence: dict[Dataset, Timeline[bool]] = field(default_factory=dict)
    parents: dict[Dataset, Timeline[frozenset[Dataset]]] = field(default_factory=dict)
    children: dict[Dataset, Timeline[frozenset[Dataset]]] = field(default_factory=dict)
    first_defined: dict[Dataset, int] = field(default_factory=dict)
    first_absent: set[Dataset] = field(default_factory=set)
    views: set[Dataset] = field(default_factory=set)
    version: int = 0

    def since(self, time: int) -> "Changes":
        """Without the past of tables, which are rebuilt far more often than all else changes."""
        definitions = {
            dataset: timeline if dataset in self.views else timeline.since(time)
            for dataset, timeline in self.definitions.items()
        }
        presence = {dataset: timeline.since(time) for dataset, timeline in self.presence.items()}
        return replace(self, definitions=definitions, presence=presence)


@dataclass(slots=True)
class Defining:
    changes: Changes
    dataset: Dataset
    definition: Definition | None
    exists: bool | None

    def __call__(self, time: int) -> None:
        changes, dataset = self.changes, self.dataset
        changes.version += changes.definitions[dataset].set(time, self.definition)
        changes.version += changes.presence[dataset].set(time, self.exists)


@dataclass(slots=True)
class Relating:
    changes: Changes
    child: Dataset
    parent: Dataset
    related: bool

    def __call__(self, time: int) -> None:
        for timelines, one, other in (
            (self.changes.parents, self.child, self.parent),
            (self.changes.children, self.parent, self.child),
        ):
            timeline = timelines.setdefault(one, Timeline())
            others = timeline.at(NEVER)[0] or frozenset()
            others = others | {other} if self.related else others - {other}
            self.changes.version += timeline.set(time, others)


class Catalog:
    def __init__(self, lookups: Lookups) -> None:
        self.known: set[Dataset] = set()
        """Datasets that some source names in full."""
        self.first_named: dict[Dataset, int] = {}
        self.schemas: set[str] = set()
        self.assumed: dict[Dataset, Timeline[Definition]] = {}
        self.first_absent: set[Dataset] = set()
        """Those that a plain CREATE made before anything could have removed an earlier one."""
        self.changes = Changes()
        self.horizon = NEVER
        """The earliest later change to anything looked up since this was last reset."""
        self._note = lookups.note
        self._by_last_part: dict[str, dict[Dataset, Name]] = defaultdict(dict)
        self._assumed_views: set[Dataset] = set()

    def resume(self, changes: Changes) -> None:
        self.changes = changes
        for dataset, time in changes.first_defined.items():
            self.know(dataset, time)

    def know(self, dataset: Dataset, time: int) -> None:
        self.first_named[dataset] = min(time, self.first_named.get(dataset, time))
        if dataset not in self.known:
            self.known.add(dataset)
            parts = parts_of(dataset.name)
            self._by_last_part[parts[-1]][dataset] = parts
            self.schemas.update(parts[-2:-1])
            self.changes.version += 1

    def has_schema(self, name: str | None) -> bool:
        self._note((SCHEMA, name or ""))
        return name in self.schemas

    def ending_in(self, name: Name) -> list[Dataset]:
        self._note((ENDING, name[-1]))
        namesakes = self._by_last_part.get(name[-1], {})
        return sorted(each for each, parts in namesakes.items() if parts[-len(name) :] == name)

    def starting_with(self, instance: str, prefix: str) -> list[Dataset]:
        self._note((PREFIX, prefix))
        return sorted(d for d in self.known if d.instance == instance and d.name.startswith(prefix))

    def assume(self, dataset: Dataset, hints: Sequence[Hint]) -> None:
        """Offer definitions, in time order, for when none was seen to be made.

        The first also serves for earlier times, but a view may have differed then.
        """
        columns = next((hint.columns for hint in hints if hint.columns), None)
        view = next((hint.view for hint in hints if hint.tells_kind), None)
        view = view and view._replace(certain=False)
        if any(hint.view for hint in hints):
            self._assumed_views.add(dataset)
        timeline = self.assumed[dataset] = Timeline()
        timeline.set(-NEVER, Definition(columns, view))
        for hint in hints:
            columns = hint.columns or columns
            view = hint.view if hint.tells_kind else view
            timeline.set(hint.time, Definition(columns, view))

    def definition(self, dataset: Dataset, time: int) -> Definition:
        """Unlike `columns` and `view`, this leaves the horizon alone."""
        horizon = self.horizon
        definition = Definition(self.columns(dataset, time), self.view(dataset, time))
        self.horizon = horizon
        return definition

    def columns(self, dataset: Dataset, time: int) -> tuple[str, ...] | None:
        seen = self._at(self.changes.definitions, dataset, time)
        if seen is not None and seen.columns is not None:
            return seen.columns
        return (self._at(self.assumed, dataset, time) or Definition()).columns

    def view(self, dataset: Dataset, time: int) -> View | None:
        if dataset not in self.changes.views and dataset not in self._assumed_views:
            self._note(dataset)
            return None  # So a table whose columns keep changing does not move the horizon.
        seen = self._at(self.changes.definitions, dataset, time)
        seen = seen or self._at(self.assumed, dataset, time)
        return seen.view if seen else None

    def exists(self, dataset: Dataset, time: int) -> bool | None:
        exists = self._at(self.changes.presence, dataset, time)
        absent = dataset in self.first_absent or dataset in self.changes.first_absent
        return False if exists is None and absent else exists

    def views(self) -> list[tuple[Dataset, tuple[str, ...] | None, View]]:
        """The latest definition of each view that was seen to be made."""
        latest = ((d, self.changes.definitions[d].at(NEVER)[0]) for d in sorted(self.changes.views))
        return [(each, made.columns, made.view) for each, made in latest if made and made.view]

    def define(
        self, dataset: Dataset, time: int, definition: Definition | None, *, exists: bool = True
    ) -> Undo:
        """Record a change. A `definition` of None leaves the last one standing."""
        changes = self.changes
        if dataset not in changes.first_defined:
            changes.first_defined[dataset] = time
            changes.definitions[dataset], changes.presence[dataset] = Timeline(), Timeline()
            self.know(dataset, time)
        if definition and definition.view:
            changes.views.add(dataset)
        defined = changes.definitions[dataset].at(NEVER)[0]
        undo = Defining(changes, dataset, defined, changes.presence[dataset].at(NEVER)[0])
        Defining(changes, dataset, defined if definition is None else definition, exists)(time)
        return undo

    def parents(self, dataset: Dataset, time: int) -> frozenset[Dataset]:
        """The tables that it is a partition of, or inherits from."""
        return self._at(self.changes.parents, dataset, time) or frozenset()

    def children(self, dataset: Dataset, time: int) -> frozenset[Dataset]:
        return self._at(self.changes.children, dataset, time) or frozenset()

    def stands_alone(self, dataset: Dataset) -> bool:
        """Whether it has never been a view, nor one of a family."""
        self._note(dataset)
        views = dataset in self.changes.views or dataset in self._assumed_views
        return not (views or dataset in self.changes.parents or dataset in self.changes.children)

    def relatives(self, dataset: Dataset, time: int) -> list[Located]:
        """Its rows are rows of all above it, and may lie in any table below it."""
        if self.stands_alone(dataset):
            return []
        found: dict[Dataset, bool] = {}
        for further, certain in ((self.parents, True), (self.children, False)):
            waiting = [dataset]
            while waiting:
                new = further(waiting.pop(), time) - found.keys() - {dataset}
                found |= dict.fromkeys(new, certain)
                waiting += new
        return sorted(map(Located._make, found.items()))

    def relate(self, child: Dataset, parent: Dataset, time: int, *, related: bool) -> Undo:
        undo = Relating(self.changes, child, parent, parent in self.parents(child, NEVER))
        Relating(self.changes, child, parent, related)(time)
        return undo

    def absent_until_created(self, dataset: Dataset) -> None:
        """A plain CREATE succeeded, so the dataset did not exist just before."""
        if dataset not in self.changes.first_defined:
            self.changes.first_absent.add(dataset)

    def _at(self, timelines: dict[Dataset, Timeline[T]], dataset: Dataset, time: int) -> T | None:
        self._note(dataset)
        if dataset not in timelines:
            return None
        value, until = timelines[dataset].at(time)
        self.horizon = min(self.horizon, until)
        return value


def parts_of(name: str) -> Name:
    return split(name, "sql", exact=True) or (name,)
