"""Works out what each record since a checkpoint means, and stores that."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

import duckdb

from correlate import checkpoints, knowledge
from correlate.builds import Build, fold_runs
from correlate.catalog import Hint
from correlate.changes import replayed_at
from correlate.checkpoints import REMEMBERED, Checkpoint, Place
from correlate.lookups import NEVER, TEMPORARY
from correlate.replay import Replay, Starts, Statement
from correlate.run import Description, Run
from correlate.scripts import script
from correlate.survey import contributions, survey
from correlate.suspects import Suspects
from correlate.tabulate import Meanings, Row, load
from correlate.tags import latest_tags
from correlate.variants import Shapes, Variant, load_variants, temporary_names
from trail.names import Dataset
from trail.settings import Settings

_FETCHED_ROWS = 50_000


class Told(NamedTuple):
    """All that is known besides statements."""

    runs: Sequence[Run]
    descriptions: Sequence[Description]
    families: Mapping[str, str]
    schemas: Mapping[Dataset, tuple[str, ...]]


class Derivation:
    def __init__(
        self, db: duckdb.DuckDBPyConnection, settings: Settings, told: Told, start: Checkpoint
    ) -> None:
        self._db, self._told, self._since = db, told, start.time
        db.execute("set variable since = ?::bigint", [start.time])
        db.execute(script("rewind"))
        refolded = {key for (key,) in db.execute("from refolded").fetchall()}
        self._runs = [run for run in told.runs if run.key in refolded]
        self._descriptions = [d for d in told.descriptions if replayed_at(d) >= start.time]
        shapes = Shapes(db)
        shapes.load([r.shape_id for r in self._runs] + [d.shape_id for d in told.descriptions])
        self._pending = load_variants(db, shapes, pending=True)
        self._store_contributions()
        variants = [*self._pending, *load_variants(db, shapes, pending=False)]
        self._temporary = temporary_names(variants)
        self._world = world = survey(settings, variants, told.runs, told.descriptions, shapes)
        for dataset, columns in told.schemas.items():
            world.catalog.assume(dataset, [Hint(-NEVER, columns)])
        self._surveyed = frozenset(knowledge.beliefs(world, set(), self._temporary))
        load(db, "schema_names", ((schema,) for schema in world.catalog.schemas))
        self._replay = Replay(world, shapes, start.memory)
        self._outcomes = {each.statement: each for each in start.open_outcomes if each.statement}
        self._carried = set(self._outcomes)
        self._meanings = Meanings(db)

    def run(self) -> int | None:
        """None when it is done, or else an earlier time from which it must be done."""
        db, world, meanings = self._db, self._world, self._meanings
        if (needed := self._forgotten()) < self._since:
            return needed
        plain = self._choose_replayed()
        followed = self._follow_in_order({variant.id for variant in plain})
        load(db, "followed", ((key,) for key in self._outcomes))
        starts = _starts(db)
        others = _not_followed(db, plain, followed)
        for_spans = ((v, self._replay.spans(v, starts, self._since)) for v in others)
        spans = [(v.id, time, meanings.number(m)) for v, each in for_spans for time, m in each]
        folded = fold_runs(self._runs, self._replay.memory.runs)
        builds = [_build_row(each, meanings) for each in folded]
        declared = [
            (meanings.number(self._replay.declared(d)), d.time, d.job, d.dbt_node, d.materialized)
            for d in self._descriptions
            if d.inputs or d.shape_id
        ]
        for outcome in self._outcomes.values():
            meanings.number(outcome.meaning)
        named = set(meanings.datasets())
        learnt = frozenset(knowledge.beliefs(world, named, self._temporary)) - self._surveyed
        if (affected := knowledge.earliest_affected(db, (self._surveyed, learnt))) < self._since:
            return affected

        self._suspect(named)
        load(db, "spans", spans)
        load(db, "builds", builds)
        load(db, "declarations", declared)
        outcomes = self._outcomes.items()
        load(db, "pins", ((key, meanings.number(o.meaning), o.effective) for key, o in outcomes))
        meanings.store(world)
        knowledge.store(db, (self._surveyed, learnt), world.lookups)
        db.execute("truncate told_tags; truncate marks; insert into marks from new_marks")
        load(db, "told_tags", latest_tags(world.naming, self._told.runs, self._told.descriptions))
        db.execute(script("logged"))
        return None

    def _store_contributions(self) -> None:
        query = "select variant from pending_variants except select variant from contributions"
        new = {variant for (variant,) in self._db.execute(query).fetchall()}
        rows = {(v.id, each) for v in self._pending if v.id in new for each in contributions(v)}
        load(self._db, "contributions", rows)

    def _forgotten(self) -> int:
        """The latest time at which a checkpoint remembers all that the pending records need."""
        lacking = (run for run in self._runs if run.key not in self._replay.memory.runs)
        starts = (variant.since + REMEMBERED for variant in self._pending)
        return min((*map(replayed_at, lacking), *starts), default=NEVER)

    def _choose_replayed(self) -> list[Variant]:
        """Tell `replayed.sql` what each variant does, and return those that are not eventful."""
        plain, traits, lookups = [], [], self._world.lookups
        for v in self._pending:
            lookups.now = max(v.since, self._since)
            for name in v.last_names:
                lookups.note((TEMPORARY, name))
            eventful = v.is_eventful(self._temporary)
            begins = v.has("begin")
            traits.append(
                (v.id, eventful, v.sets_defaults, begins, v.writes, v.searches_user_schema)
            )
            plain += [] if eventful else [v]
        load(self._db, "variant_traits", traits)
        return plain

    def _follow_in_order(self, plain: set[int]) -> set[int]:
        """Returns the variants of the statements that it followed."""
        replay, lookups, outcomes = self._replay, self._world.lookups, self._outcomes
        variants = {variant.id: variant for variant in self._pending}
        due, followed = checkpoints.due(self._db, self._since), set()
        for time, event in self._in_time_order():
            while due and due[-1].time <= time:
                self._save(due.pop())
            lookups.now = time
            if isinstance(event, Run):
                replay.run(event)
            elif isinstance(event, Description):
                replay.description(event)
            elif event.status == "disconnected":
                replay.disconnect(event)
            else:
                variant = variants[event.variant]
                followed.add(variant.id)
                outcomes[event.id] = replay.statement(event, variant, plain=variant.id in plain)
        while due:
            self._save(due.pop())
        replay.finish()
        return followed

    def _in_time_order(self) -> Iterator[tuple[int, Statement | Run | Description]]:
        rows = self._db.sql(script("replayed")).to_arrow_table().to_batches(_FETCHED_ROWS)
        columns = ([column.to_pylist() for column in batch.columns] for batch in rows)
        statements = ((s.end, s) for each in columns for s in map(Statement, *each))
        told: list[Run | Description] = [*self._runs, *self._descriptions]
        others = sorted(((replayed_at(each), each) for each in told), key=itemgetter(0))
        pending = (each for each in others if each[0] >= self._since)
        return iter(heapq.merge(statements, pending, key=itemgetter(0)))

    def _save(self, place: Place) -> None:
        """A run is kept while it may have to be folded again with others of its family."""
        kept = self._db.execute(
            """
            select unnest(list(key)) from new_marks where family is not null
            group by family having count(*) > 1 and max(time) >= ?
            """,
            [place.time - REMEMBERED],
        ).fetchall()
        checkpoints.save(self._db, place, self._replay.memory, (key for (key,) in kept))

    def _suspect(self, named: set[Dataset]) -> None:
        db, world, outcomes = self._db, self._world, self._outcomes
        load(db, "opaque", ((key,) for key, outcome in outcomes.items() if outcome.opaque))
        load(db, "carried", ((key,) for key in self._carried))
        suspects = cache(lambda: Suspects(world, world.catalog.known | named))
        found = db.execute(script("unanalysed"))
        while rows := found.fetchmany(_FETCHED_ROWS):
            for key, text, origin, start, world.lookups.now in rows:
                if outcome := outcomes.get(key):
                    outcome.meaning = suspects().added_to(outcome.meaning, text, origin, start)
        world.lookups.now = NEVER


def _not_followed(
    db: duckdb.DuckDBPyConnection, plain: list[Variant], followed: set[int]
) -> Iterator[Variant]:
    """Each cut down to the statements that take its meaning. Another would invent datasets."""
    scripts = "select distinct variant from pending semi join covered_scripts using (id)"
    has_scripts = db.execute("from covered_scripts where ended >= since() limit 1").fetchall()
    partly = followed.union(*(db.execute(scripts).fetchall() if has_scripts else ()))
    partly &= {variant.id for variant in plain}
    query = """
        select variant, min(started), max(started) from not_followed
        where variant in (select unnest(?)) group by variant
    """
    rows = db.execute(query, [list(partly)]).fetchall() if partly else []
    yield from (variant for variant in plain if variant.id not in partly)
    by_id = {variant.id: variant for variant in plain}
    yield from (replace(by_id[key], since=since, until=until) for key, since, until in rows)


def _starts(db: duckdb.DuckDBPyConnection) -> Starts:
    @cache
    def loaded() -> dict[int, Any]:
        query = "select variant, list_sort(list(started)) from not_followed group by variant"
        variants, times = db.sql(query).to_arrow_table().columns
        return dict(zip(variants.to_pylist(), times.to_numpy(), strict=True))

    return lambda variant: loaded()[variant]


def _build_row(build: Build, meanings: Meanings) -> Row:
    run, code = build.run, build.run.code
    return (
        *(run.key, meanings.number(build.meaning), run.job, run.pipeline, run.run_id),
        *(run.dbt_invocation, run.dbt_node, run.user, run.start_time, run.end_time, run.status),
        *(code.commit, code.changed_in, code.author, code.evidence, code.uncommitted),
        *(run.sources, run.rows_written),
        *(sorted(build.ids), sorted(build.outer_ids), sorted(build.query_ids)),
    )
