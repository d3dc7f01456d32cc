"""The views of one dataset."""

from dataclasses import replace
from typing import Annotated

from fastapi import Query

from audit import governance, investigations, questions
from audit.questions import Question
from audit.web.charts import trend
from audit.web.markup import address
from audit.web.pages import Page, Part, no_rows, reshaped
from audit.web.routing import During, Text, Time, Zone, view
from correlate.answer import Answer
from correlate.index import Index
from correlate.investigations.lineage import Direction
from trail.errors import AuditError

Name = Annotated[str, Query(min_length=1, description="Any unambiguous ending of its name.")]
_TABS = {
    "Overview": "/dataset",
    "Lineage": "/lineage",
    "Who read": "/who-read",
    "Who wrote": "/who-wrote",
    "Why": "/why",
    "Trace": "/trace",
}
_EVENTS = """
time, 1 as amount, 'events' as unit,
if(certain, '', 'possible ') || if(status = 'ok', action, replace(status, '_', ' ')) as series
"""


def dataset_tabs(name: str) -> dict[str, str]:
    tabs = {label: address(path, name=name) for label, path in _TABS.items()}
    return tabs | {"Report": address("/report", dataset=name)}


def _page(name: str, **parts: Part) -> Page:
    about = Part("Dataset", investigations.about(name), layout="about", size=None)
    return Page(name, {"about": about, **parts}, "Dataset", dataset_tabs(name))


def _counted(events: Question) -> Question:
    def ask(index: Index) -> Answer:
        return Answer(trend(index, events(index).rows.project(_EVENTS)))

    return ask


def _badge(name: str) -> Question:
    """A fault in the grants file, say, must not hide the timeline."""

    def ask(index: Index) -> Answer:
        try:
            answer = governance.certify(name)(index)
        except AuditError as error:
            return Answer(no_rows(index), [f"The badge is unknown: {error}"])
        return answer if len(answer.rows) else Answer(answer.rows)

    return ask


@view("/dataset", "Datasets", "since until")
def dataset(name: Name, during: During) -> Page:
    """Its badge, its PII, and its timeline of reads and writes, newest first."""
    events = investigations.timeline(name, during)
    return _page(
        name,
        certify=Part("", _badge(name), layout="badge", size=None, empty=None),
        pii=Part("Columns", investigations.pii(name), layout="columns", size=None),
        trend=Part("Reads and writes", _counted(events), layout="chart", size=None, empty=None),
        timeline=Part(
            "Timeline",
            reshaped(events, order="time desc, action desc, query_id desc"),
            "time action user status via job rows commit query_id",
            empty="No read or write is known in this range.",
        ),
    )


@view("/lineage", "Datasets", "at column direction depth limit")
def lineage(
    name: Name,
    at: Time = None,
    tz: Zone = None,
    column: Text = None,
    direction: Direction = "both",
    depth: Annotated[int, Query(ge=1)] = 3,
    limit: Annotated[int, Query(ge=1, le=300, description="The most edges on each side.")] = 30,
) -> Page:
    """The edges around a dataset or column as they were at one time, nearest first."""
    edges = investigations.lineage(
        name, at=at, tz=tz, column=column, direction=direction, depth=depth, limit=limit
    )
    shown = "direction depth source source_column target target_column kind basis since write_id"
    empty = "Nothing is known to feed it, or to be fed by it, at this time."
    page = _page(name, lineage=Part("", edges, shown, "graph", size=None, empty=empty))
    return replace(page, before=investigations.window(at, tz=tz).until)


@view("/who-read", "Datasets", "at since until user column")
def who_read(
    name: Name,
    at: Time = None,
    since: Time = None,
    until: Time = None,
    tz: Zone = None,
    user: Text = None,
    column: Text = None,
    statements: bool | None = None,
) -> Page:
    """One row for each statement that read it, newest first."""
    reads = questions.who_read(
        name,
        at=at,
        since=since,
        until=until,
        tz=tz,
        user=user,
        column=column,
        statements=statements,
    )
    shown = "time user status columns possible_columns via job written_by query_id"
    return _page(name, reads=Part("Reads", reads, shown, empty="No read is known."))


@view("/who-wrote", "Datasets", "at since until")
def who_wrote(
    name: Name,
    at: Time = None,
    since: Time = None,
    until: Time = None,
    tz: Zone = None,
    statements: bool | None = None,
) -> Page:
    """One row for each write, newest first. With `at`, the first made what a reader saw."""
    writes = questions.who_wrote(
        name, at=at, since=since, until=until, tz=tz, statements=statements
    )
    shown = "time user operation status job rows commit author evidence write_id"
    return _page(name, writes=Part("Writes", writes, shown, empty="No write is known."))


@view("/why", "Datasets", "at column")
def why(name: Name, at: Time = None, tz: Zone = None, column: Text = None) -> Page:
    """The write that a reader saw, with its diff, its inputs and its readers."""
    cause = investigations.why(name, at=at, tz=tz, column=column)
    shown = "time user operation rows job run_id commit changed_in author query_id evidence"
    return _page(name, why=Part("", cause, f"{shown} replaced_at", "why"))


@view("/trace", "Datasets", "since until column")
def trace(name: Name, during: During, column: Text = None) -> Page:
    """Where the data went, through copies, views and exports, and who read each copy."""
    spread = investigations.trace(name, during, column=column)
    shown = "time event user dataset columns source via replaced_at query_id"
    return _page(name, trace=Part("Where the data went", spread, shown))
