"""The tables that one statement can name: lasting ones, dbt's staging ones, and its session's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from correlate.catalog import Catalog, Definition, Located, View
from correlate.derive import Deriver, Source
from correlate.locate import Locator, Scope
from correlate.meaning import Meaning, Write
from correlate.naming import Naming, is_stepping_stone
from correlate.session import Outcome, Session, Stone
from trail.names import Dataset, Name, dotted, split
from trail.shapes import Step, Table

DEFINING = frozenset({"create", "create_view", "clone"})
_TEMPORARY_SCHEMAS = ("temp", "_SESSION", "global_temp")
_RENAMES_INTO_DEFAULT_SCHEMA = frozenset({"snowflake", "mysql"})

Credit = tuple[int, Dataset, tuple[str, ...] | None]
"""When a run ended, and the table and columns that a later record made of its staging table."""


class World:
    """What all sessions share."""

    def __init__(self, naming: Naming) -> None:
        self.naming = naming
        self.lookups = naming.lookups
        self.catalog = Catalog(naming.lookups)
        self.locator = Locator(naming, self.catalog)
        self.deriver = Deriver(self.catalog)
        self.staging: dict[Dataset, Stone] = {}
        self.credited: set[Credit] = set()


class Place(NamedTuple):
    located: tuple[Located, ...] = ()
    temporary: Name | None = None

    @property
    def dataset(self) -> Dataset:
        return self.located[0].dataset

    @property
    def is_stone(self) -> bool:
        return self.temporary is not None or is_stepping_stone(self.dataset.name)


@dataclass(slots=True)
class Places:
    world: World
    session: Session
    logged: Scope
    time: int
    """When names are looked up: the start, or the end once this statement has changed one."""
    end: int
    lasts: bool = True
    """False for a statement that failed: it is followed, and leaves nothing behind."""
    reported: Sequence[Dataset] = ()
    """What the engine says was touched, to settle names that the text leaves open."""
    outcome: Outcome = field(init=False)
    targets: set[Dataset] = field(default_factory=set)
    """All that the statement wrote, staging tables included."""
    defined: set[Dataset] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.outcome = Outcome(Meaning(), self.end)
        if not self.lasts:
            real = self.session
            self.session = Session(real.known, real.chosen, {**real.temporary}, {**real.prepared})

    @property
    def scope(self) -> Scope:
        return self.session.scope(self.logged)

    def sources(self, step: Step) -> list[Place]:
        scope = self.world.locator.scope_of(step, self.scope)
        return [self.existing(table, scope) for table in step.tables]

    def existing(self, table: Table, scope: Scope | None = None) -> Place:
        located = self.world.locator.existing(table, scope or self.scope, self.time, self.reported)
        if self.session.temporary and not table.location:
            name = self._temporary_name(table.name)
            if name in self.session.temporary:
                return Place(located, name)
        return Place(located)

    def target(self, step: Step, sources: Sequence[Place]) -> Place | None:
        table = step.target
        if table is None:
            return None
        if step.temporary or (step.verb == "rename" and sources[0].temporary):
            return Place(temporary=self._temporary_name(table.name))
        if step.verb == "rename" and self.scope.platform not in _RENAMES_INTO_DEFAULT_SCHEMA:
            old, certain = sources[0].located[0]
            outer = split(old.name, "sql", exact=True)[: -len(table.name)]
            return Place((Located(old._replace(name=dotted((*outer, *table.name))), certain),))
        if step.verb in DEFINING or step.verb == "rename":
            new = self.world.locator.new(table, self.scope, self.time, self.reported)
            return Place((Located(new),))
        return self.existing(table)

    def source(self, place: Place) -> Source:
        if not place.is_stone:
            return place.located
        stone = self.held(place)
        if place.temporary and not self.session.known and not stone.view:
            # It may have been another connection's, and then a lasting namesake was read.
            known = self.world.catalog.known
            doubted = (Located(d, certain=False) for d, _ in place.located if d in known)
            return stone._replace(view=View(None, (tuple(doubted),)))
        return stone

    def held(self, place: Place) -> Stone:
        """What is known of the table there, lasting or not."""
        if place.temporary:
            return self.session.temporary.get(place.temporary, Stone())
        if place.is_stone:
            return self.world.staging.get(place.dataset, Stone())
        catalog = self.world.catalog
        columns = catalog.definition(place.dataset, self.time).columns
        return Stone(columns, view=catalog.view(place.dataset, self.time))

    def exists(self, place: Place) -> bool:
        if place.is_stone:
            return self.held(place) != Stone()
        return bool(self.world.catalog.exists(place.dataset, self.time))

    def keep(self, place: Place, stone: Stone | None) -> None:
        if place.temporary:
            self.session.assign(self.session.temporary, place.temporary, stone)
            return
        self.targets.add(place.dataset)
        if self.lasts:
            self.session.assign(self.world.staging, place.dataset, stone)

    def define(self, dataset: Dataset, to: Definition | None, *, exists: bool = True) -> None:
        if self.lasts:
            undo = self.world.catalog.define(dataset, self.end, to, exists=exists)
            self.session.on_rollback(undo)
            self.defined.add(dataset)
            self.time = self.end

    def write(self, write: Write, builder: Outcome | None = None) -> None:
        """Record a write by this statement, or by the earlier one whose work it puts in place."""
        outcome = builder if builder and self.lasts else self.outcome
        if outcome is not self.outcome and outcome.run_end is not None:
            self.world.credited.add((outcome.run_end, write.dataset, write.columns))
        outcome.meaning.write(write)
        outcome.effective = max(outcome.effective, self.end)
        self.targets.add(write.dataset)
        self.session.wrote(outcome, write.dataset)

    def _temporary_name(self, name: Name) -> Name:
        """Snowflake keeps temporary tables in ordinary schemas; others have a schema for them."""
        if self.scope.platform != "snowflake" and (
            len(name) == 1
            or name[-2].startswith("pg_temp")
            or name[-2] in _TEMPORARY_SCHEMAS
            or name[:-1] == ("temp", "main")
        ):
            return name[-1:]
        return self.world.locator.completions(name, self.scope)[0]
