"""Folds runs that tell of the same work, so that one write is not told twice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from correlate.meaning import Meaning
from correlate.run import Run


@dataclass(slots=True)
class Build:
    """A run, with the child runs that are only its own statements."""

    run: Run
    meaning: Meaning
    ids: set[str] = field(default_factory=set)
    """What a tag may call it."""
    outer_ids: set[str] = field(default_factory=set)
    """What a tag may call the runs and the dbt invocation around it."""
    query_ids: set[str] = field(default_factory=set)


def fold_runs(runs: Sequence[Run], meanings: dict[str, Meaning]) -> list[Build]:
    by_key = {run.key: run for run in runs}
    builds = {run.key: Build(run, meanings[run.key]) for run in runs}
    folded = set()
    for run in runs:
        ancestors = list(_ancestors(run, by_key))
        same_node = [
            each
            for each in ancestors
            if run.dbt_node
            and (each.dbt_node, each.dbt_invocation) == (run.dbt_node, run.dbt_invocation)
        ]
        build = builds[same_node[-1].key if same_node else run.key]
        build.ids.update(filter(None, [run.run_id]))
        build.query_ids.update(run.query_ids)
        own = meanings[run.key]
        if same_node:
            folded.add(run.key)
            reads, writes = own.reads | build.meaning.reads, own.writes | build.meaning.writes
            build.meaning = Meaning(reads, writes)
            continue
        outer = [run.dbt_invocation, run.parent_key, *(each.run_id for each in ancestors)]
        build.outer_ids.update(filter(None, outer))
        for parent in (builds[each.key] for each in ancestors):
            # A parent that lists its children's datasets did not touch them again.
            if parent.meaning.reads or parent.meaning.writes:
                parent.meaning = Meaning(
                    {d: read for d, read in parent.meaning.reads.items() if d not in own.reads},
                    {d: write for d, write in parent.meaning.writes.items() if d not in own.writes},
                )
    return [build for key, build in builds.items() if key not in folded]


def families(runs: Sequence[Run]) -> dict[str, str]:
    """For each run's key, that of the root of its parents. Folding stays within a family."""
    by_key = {run.key: run for run in runs}
    return {run.key: [run, *_ancestors(run, by_key)][-1].key for run in runs}


def _ancestors(run: Run, by_key: dict[str, Run]) -> Iterator[Run]:
    seen = {run.key}
    while run.parent_key in by_key and run.parent_key not in seen:
        run = by_key[run.parent_key]
        seen.add(run.key)
        yield run
