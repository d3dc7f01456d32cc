"""The tags that dbt and OpenLineage put on datasets and columns."""

from collections.abc import Iterator, Sequence

from correlate.naming import Naming
from correlate.reported import columns_of, mentions
from correlate.run import Description, Run
from correlate.survey import NO_ORIGIN
from correlate.tabulate import Row
from trail.names import Dataset
from trail.reports import Touched


def latest_tags(
    naming: Naming, runs: Sequence[Run], descriptions: Sequence[Description]
) -> Iterator[Row]:
    """Each teller's last word. A manifest can withdraw a tag; an event without the facet cannot."""
    told = [
        (each.time, each.origin, each.dataset, each.dbt_node, each.job)
        for each in descriptions
        if each.materialized or each.dataset.tags
    ]
    told += (
        (run.start_time, run.origin, touched, None, run.job)
        for run in runs
        if "dbt" not in run.sources
        for touched in mentions(run.report)
        if touched.tags
    )
    latest: dict[tuple[Dataset, str | None, str | None], Touched] = {}
    for _, origin, touched, node, job in sorted(told, key=lambda each: each[0]):
        latest[naming.mention(origin or NO_ORIGIN, touched.dataset), node, job] = touched
    for (dataset, node, _), touched in latest.items():
        for column, key, value in touched.tags:
            name = column and columns_of(naming, dataset, touched, [column])[0]
            yield (*dataset, name, key, value, "dbt" if node else "openlineage")
