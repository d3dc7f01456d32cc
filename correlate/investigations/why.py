"""Why a dataset was as a reader saw it: the write, its code, its inputs, and its readers."""

from collections.abc import Sequence
from datetime import datetime

from correlate.answer import Answer, Window, iso
from correlate.index import Index
from correlate.investigations.code import CHANGE_TYPES, CodeChange, code_change, same_job, sql_of
from correlate.investigations.focus import Focus, find_focus
from correlate.investigations.lineage import Node, steps
from correlate.investigations.rows import Record, ask, labels_of, records, relation
from correlate.questions import who_read
from correlate.silence import coverage_notes

_WRITE_TYPES = {"time": "timestamptz", "user": "text", "operation": "text", "rows": "bigint"}
_TYPES: Record = {
    **{"dataset": "text", "column": "text", "causes": ["text"], "verdict": "text", **_WRITE_TYPES},
    **dict.fromkeys(["job", "run_id", "dbt_invocation", "commit", "changed_in", "author"], "text"),
    **{"query_id": "text", "evidence": "text", "statement": "text"},
    "previous": {**_WRITE_TYPES, "write_id": "text"},
    **{"code": "text", "code_since": "timestamptz", "changes": [CHANGE_TYPES], "diff": "text"},
    "upstream": [
        {"dataset": "text", "kind": "text", "changed": "bool", **_WRITE_TYPES, "write_id": "text"}
    ],
    "replaced_at": "timestamptz",
    "readers": [
        {"user": "text", "reads": "bigint", "first": "timestamptz", "last": "timestamptz"}
        | {"certain": "bool"}
    ],
}
_READERS = """
"user", count(*) as reads, min(time) as first, max(time) as last, bool_or(certain) as certain
"""


def why(
    index: Index, dataset: str, before: datetime | None, *, column: str | None = None
) -> Answer:
    """One row, or none if no write had taken effect by then."""
    focus = find_focus(index, dataset, column)
    notes = [*focus.notes, *coverage_notes(index, Window(None, before))]
    every = writes_to(index, focus.dataset.id)
    known = [each for each in every if before is None or each["time"] < before]
    writes = _touching(index, focus, [each for each in known if took_effect(each)])
    doubtful = [
        each["write_id"]
        for each in known
        if not took_effect(each)
        and each["status"] in ("ok", "unconfirmed", "running")
        and (not writes or each["time"] > writes[0]["time"])
    ]
    if doubtful:
        notes.append(f"Later writes that may have taken effect: {', '.join(map(str, doubtful))}.")
    if not writes:
        missing = f"No write to {focus} is known {'by then' if before else 'at all'}."
        return Answer(relation(index, [], _TYPES), [missing, *notes])
    write = writes[0]
    replaced = (w["time"] for w in every if took_effect(w) and w["effect"] != "changes")
    end = min((time for time in replaced if time > write["time"]), default=None)
    readers = who_read(
        index,
        _label(index, focus),
        Window(write["time"], end),
        column=focus.column,
        statements=False,
    )
    row = {
        **write,
        **_explanation(index, focus, writes, before),
        "dataset": focus.dataset.name,
        "column": focus.column,
        "query_id": write["write_id"],
        "statement": sql_of(index, write).text,
        "previous": writes[1] if len(writes) > 1 else None,
        "replaced_at": end,
        "readers": records(
            readers.rows.filter(f"status in ('ok', 'running') and time >= '{iso(write['time'])}'")
            .aggregate(_READERS, '"user"')
            .order('first, "user"')
        ),
    }
    return Answer(relation(index, [row], _TYPES), notes)


def writes_to(index: Index, dataset: int) -> list[Record]:
    return records(ask(index, "versions", dataset=dataset))


def took_effect(write: Record) -> bool:
    return bool(write["status"] == "ok" and write["operation"] != "unknown")


def _label(index: Index, focus: Focus) -> str:
    return labels_of(index, [focus.dataset.id])[focus.dataset.id][0]


def _touching(index: Index, focus: Focus, writes: list[Record]) -> list[Record]:
    """Without the updates and alterations that are known to have left the column alone."""
    if focus.column is None:
        return writes
    aside = ask(index, "other_columns", dataset=focus.dataset.id, column=focus.column.lower())
    others = {write for (write,) in aside.fetchall()}
    return [write for write in writes if write["write"] not in others]


def _explanation(
    index: Index, focus: Focus, writes: Sequence[Record], before: datetime | None
) -> Record:
    write, *earlier = writes
    by_jobs = [each for each in writes if each["build"] or each["dbt_node"]]
    modelled = index.fetch("select 1 from dbt_models where dataset = ?", focus.dataset.id)
    manual = bool(by_jobs or modelled) and not (write["build"] or write["dbt_node"])
    # Beneath a write by hand lies the last build, whose code may be the deeper cause.
    built = by_jobs[0] if manual and by_jobs else write
    code = code_change(index, built, writes[writes.index(built) + 1 :])
    previous = next(iter(same_job(write, earlier)), None)
    if focus.dataset.kind == "view":
        upstream = _upstream(index, focus, write, before, (previous or write)["time"])
    else:
        since = previous["time"] if previous else None
        upstream = _upstream(index, focus, write, write["time"], since)
    between = (
        earlier[: earlier.index(previous)] if previous and write["effect"] == "changes" else []
    )
    kept = [each for each in between if by_jobs and not (each["build"] or each["dbt_node"])]
    causes = _by_hand(write) if manual else _causes(write, code, upstream, kept)
    if focus.dataset.kind == "view":
        causes.append(("", "It is a view, so its rows are its inputs': ask why of those too."))
    return {
        "causes": [cause for cause, _ in causes if cause],
        "verdict": " ".join(sentence for _, sentence in causes),
        "code": None if manual else code.state,
        "code_since": code.first_write and code.first_write["time"],
        "changes": code.changes,
        "diff": code.diff,
        "upstream": upstream,
    }


def _upstream(
    index: Index, focus: Focus, write: Record, until: datetime | None, since: datetime | None
) -> list[Record]:
    """The last write to each source by `until`, and through views to the tables beneath."""
    start: Node = (focus.dataset.id, focus.column)
    moment = write["time"] + datetime.resolution if focus.dataset.kind != "view" else until
    found: dict[int, Record] = {}
    seen, frontier = {start}, [start]
    while frontier:
        sources = {step.far for step in steps(index, frontier, "upstream", moment)} - seen
        seen |= sources
        labels = labels_of(index, {number for number, _ in sources} - {start[0]} - set(found))
        for number, (label, kind) in labels.items():
            writes = (each for each in writes_to(index, number) if took_effect(each))
            last = next((each for each in writes if until is None or each["time"] <= until), {})
            # A view holds no rows, and a change to its definition counts as one of code.
            changed = last["time"] > since if last and since and kind != "view" else None
            found[number] = {**last, "dataset": label, "kind": kind, "changed": changed}
        frontier = sorted(node for node in sources if found.get(node[0], {}).get("kind") == "view")
    return list(found.values())


def _by_hand(write: Record) -> list[tuple[str, str]]:
    user, operation = write["user"] or "an unknown user", write["operation"].upper()
    return [("manual", f"Someone wrote by hand: {user} ran {operation} outside any known run.")]


def _causes(
    write: Record, code: CodeChange, upstream: Sequence[Record], kept: Sequence[Record]
) -> list[tuple[str, str]]:
    """Each sentence of the verdict, with the cause that it names, if any."""
    commits = ", ".join(dict.fromkeys(c["commit"][:10] for c in code.changes if c.get("commit")))
    where = f" in {commits}" if commits else ", in no known commit"
    said = [
        {
            "changed": ("code", f"The code changed{where}."),
            "sql_changed": ("code", "The SQL changed, though no file is known to have."),
            "first": ("", "This is the first known write of its kind, with none to compare."),
            "unknown": ("", "Whether the code changed is unknown: no source has it."),
            "same": ("", "The code is as in the previous write."),
        }[code.state]
    ]
    if code.values_differ:
        said = [("", "The code is as in the previous write, but for values or comments.")]
    if code.state == "same" and code.changes and code.first_write is not write:
        said.append(("", f"It last changed{where}."))
    tables = [each for each in upstream if each["kind"] != "view"]
    if changed := [each["dataset"] for each in tables if each["changed"]]:
        said.append(("input", f"The input changed: {', '.join(changed)}."))
    elif tables and code.state != "first":
        said.append(("", "No write to its inputs is known since the previous write."))
    if kept:
        users = ", ".join(dict.fromkeys(each["user"] or "an unknown user" for each in kept))
        said.append(("manual", f"It kept earlier rows, which {users} had written by hand."))
    if not (write["build"] or write["dbt_node"]):
        said.append(("", "No known run made it: it was by hand, or by a job that reports none."))
    return said
