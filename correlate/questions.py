"""Who read, who wrote, what is there, and free SQL."""

import glob
from datetime import datetime, timedelta

import duckdb

from correlate.answer import Answer, Window, iso
from correlate.cost.views import expose_cost_views
from correlate.index import Index
from correlate.lookup import Known, find_dataset
from correlate.lookups import NEVER
from correlate.silence import coverage_notes
from trail import health
from trail.errors import QuestionError
from trail.settings import Settings

_MOST_TEXTS_SCANNED = 250_000


def who_read(
    index: Index,
    dataset: str,
    window: Window,
    *,
    user: str | None = None,
    column: str | None = None,
    statements: bool | None = None,
) -> Answer:
    known = find_dataset(index, dataset)
    lives = _names_over_time(index, known)
    notes = coverage_notes(index, window)
    if len(lives) > 1:
        notes.append(f"{known.name} was renamed; earlier reads show under its name at the time.")
    if column:
        notes += _unknown_column(index, known, column)
    return _with_texts(
        index,
        "who_read",
        window,
        statements,
        notes,
        datasets=lives,
        ids=[life["id"] for life in lives],
        user=user,
        column=column,
        earliest=_earliest_start(index, window),
    )


def who_wrote(
    index: Index,
    dataset: str,
    window: Window,
    *,
    effective: bool = False,
    statements: bool | None = None,
) -> Answer:
    """With `effective`, only the writes that had taken effect by the window's end."""
    known = find_dataset(index, dataset)
    notes = coverage_notes(index, window)
    if "view" in known.kind and "materialized" not in known.kind:
        notes.append(f"{known.name} is a view: these define it, and its rows are its sources'.")
    if effective:
        ((doubtful,),) = index.fetch(
            """
            select count(*) from write_rows
            where dataset = ? and start_time < ?
                and (status in ('unconfirmed', 'running')
                    or status = 'ok' and operation = 'unknown')
            """,
            known.id,
            window.parameters()["until"],
        )
        if doubtful:
            notes.append(f"Writes that may have taken effect: {doubtful}; --until lists them.")
    return _with_texts(
        index, "who_wrote", window, statements, notes, dataset=known.id, effective=effective
    )


def datasets(index: Index) -> Answer:
    return Answer(index.ask("datasets"))


def status(index: Index) -> Answer:
    return Answer(index.ask("status"), components(index.settings))


def components(settings: Settings) -> list[str]:
    """How each collector and consumer is doing. This needs no catalog."""
    return list(map(_health, health.states(settings.store)))


def sql(index: Index, query: str) -> Answer:
    """One SELECT, which can reach the trail and nothing else."""
    expose_cost_views(index, query)
    db = index.db
    files = [path for (path,) in db.execute("select path from fact_files").fetchall()]
    db.execute("set allowed_paths = ?", [files + [glob.escape(path) for path in files]])
    db.execute("set enable_external_access = false; set lock_configuration = true")
    try:
        statements = db.extract_statements(query)
        if [each.type for each in statements] != [duckdb.StatementType.SELECT]:
            raise QuestionError("audit sql is read-only, and takes exactly one SELECT")
        return Answer(db.sql(statements[0]))
    except duckdb.Error as error:
        raise QuestionError(str(error).partition("\n\n")[0]) from error


def _with_texts(
    index: Index, name: str, window: Window, wanted: bool | None, notes: list[str], **given: object
) -> Answer:
    """Texts are most of a store, and finding a few means reading all of those in the range."""
    texts = wanted
    if wanted is None:
        query = "select coalesce(sum(records), 0) from logged_hours where until >= ? and since < ?"
        ((count,),) = index.fetch(query, *window.parameters().values())
        if not (texts := count <= _MOST_TEXTS_SCANNED):
            notes.append("Over so long a range the SQL is left out; --statements adds it.")
    rows = index.ask(name, texts=texts, **given, **window.parameters())
    return Answer(
        rows if texts else rows.select(duckdb.StarExpression(exclude=["statement"])), notes
    )


def _health(of: health.State) -> str:
    state = of.state.upper() if of.state in ("retrying", "failed", "died") else of.state
    times = {"last success": of.last_success, "next try": of.next_try}
    facts = [f"{of.component}: {state}"]
    facts += [f"{name} {iso(time.replace(microsecond=0))}" for name, time in times.items() if time]
    facts += [f"failures in a row: {of.failures}"] if of.failures else []
    return "; ".join([*facts, of.error] if of.error else facts)


def _earliest_start(index: Index, window: Window) -> datetime:
    ((longest,),) = index.fetch("select microseconds from longest_access")
    earliest, since = Window().parameters()["since"], window.parameters()["since"]
    return since - min(timedelta(microseconds=longest), max(since - earliest, timedelta()))


def _names_over_time(index: Index, known: Known) -> list[dict[str, int]]:
    """The dataset at all times, and each name that was renamed to it, while it was that table."""
    lives = [{"id": known.id, "since": -NEVER, "until": NEVER}]
    for life in lives:
        earlier = index.fetch(
            """
            select w.counterpart, epoch_us(w.time), (
                select max(epoch_us(time)) from write_rows
                where dataset = w.counterpart and effect = 'removes' and status = 'ok'
                    and time < w.time
            )
            from write_rows w
            where dataset = $1 and operation like '%rename%' and effect = 'replaces'
                and status = 'ok' and epoch_us(time) > $2 and epoch_us(time) <= $3
            """,
            *life.values(),
        )
        for former, until, since in earlier:
            found = {"id": former, "since": since or -NEVER, "until": until - 1}
            if former not in (known.id, None) and found not in lives:
                lives.append(found)
    return lives


def _unknown_column(index: Index, known: Known, column: str) -> list[str]:
    ((columns,),) = index.fetch("select columns from dataset_ids where id = ?", known.id)
    if not columns or column.lower() in map(str.lower, columns):
        return []
    return [f"{known.name} now has no column {column}; it has {', '.join(columns)}."]
