"""Explains what an answer cannot know: which sources cover its range, and what was not analysed."""

from correlate.answer import Window, iso
from correlate.index import Index

_RUN_SOURCES = ("openlineage", "dbt", "git")


def coverage_notes(index: Index, window: Window) -> list[str]:
    since, until = window.parameters().values()
    sources = index.fetch(
        """
        select
            if(origin like '%://%', origin, source), source, min(since), max(until),
            count(*) filter (until >= $1 and since < $2),
            min(since) < $2 and max(until) >= $1,
            source = 'postgres' and max(succeeded) filter (until >= $1 and since < $2) = 0
        from coverage group by source, origin order by 1, 2
        """,
        since,
        until,
    )
    notes = [f"Range: {window}."]
    for name, _, first, last, stretches, overlaps, only_failures in sources:
        span = f"{iso(first.replace(microsecond=0))} to {iso(last.replace(microsecond=0))}"
        if not overlaps:
            notes.append(f"Outside the range: {name} has records from {span}.")
        elif only_failures:
            notes.append(
                f"Not covered by {name}: it logged only failed statements, as PostgreSQL does "
                "until log_statement is 'all'."
            )
        elif stretches == 1:
            notes.append(f"Covered by {name}, {span}.")
        else:
            gaps = "with gaps" if stretches else "but the range lies in a gap"
            notes.append(f"Covered by {name}, {span}, {gaps}; see `audit status`.")
    if not any(row[4] and not row[6] for row in sources if row[1] not in _RUN_SOURCES):
        notes.append("No query history covers this range, so people's own statements are missing.")
    ((unanalysed, rejected),) = index.fetch(
        """
        select count(*), (select coalesce(sum(rejected), 0) from rejected_counts)
        from unanalysed where moment >= $1 and start_time < $2
        """,
        since,
        until,
    )
    hint = "; those that name the dataset are shown as possible" if unanalysed else ""
    notes.append(f"Statements in the range that could not be analysed: {unanalysed}{hint}.")
    if rejected:
        notes.append(f"Records set aside as unreadable, whose times are unknown: {rejected}.")
    return notes
