"""One record in full, found by its id: a statement, a run with its diff, or a commit."""

import re

from correlate.answer import Answer
from correlate.index import Index
from correlate.investigations.code import CHANGE_TYPES, CodeChange, code_change, sql_of
from correlate.investigations.rows import Record, ask, labels_of, records, relation
from correlate.investigations.why import took_effect, writes_to
from trail.errors import QuestionError

_RUN_TYPES = {
    **dict.fromkeys(
        ["kind", "id", "job", "pipeline", "run_id", "dbt_invocation", "dbt_node"], "text"
    ),
    **{"time": "timestamptz", "end_time": "timestamptz", "status": "text", "user": "text"},
    **{"reads": ["text"], "writes": ["text"], "rows_written": "bigint", "commit": "text"},
    **{"changed_in": "text", "author": "text", "uncommitted": "bool", "sources": ["text"]},
    **{"evidence": "text", "statements": ["text"], "statement": "text", "code": "text"},
    **{"code_since": "timestamptz", "changes": [CHANGE_TYPES], "diff": "text"},
}


def show(index: Index, typed: str) -> Answer:
    """The columns depend on `kind`. Engines reuse query ids, so there may be several rows."""
    wanted = typed.strip()
    statements = ask(index, "statement", id=wanted)
    if statements.limit(1).fetchall():
        return Answer(statements)
    if runs := _runs(index, wanted):
        return Answer(relation(index, runs, _RUN_TYPES))
    if re.fullmatch(r"[0-9a-f]{7,64}", wanted.lower()):
        commits = ask(index, "commit", prefix=wanted.lower())
        if commits.limit(1).fetchall():
            return Answer(commits)
    raise QuestionError(f"no statement, run, dbt invocation or commit has the id {typed}")


def run(index: Index, typed: str) -> Answer:
    """The run with its SQL and diff, and then the runs within it, without theirs."""
    if runs := _runs(index, typed.strip()):
        return Answer(relation(index, runs, _RUN_TYPES))
    raise QuestionError(f"no run or dbt invocation has the id {typed}")


def _runs(index: Index, wanted: str) -> list[Record]:
    return [
        row | _code(index, row) if row["itself"] else row
        for row in records(ask(index, "runs", id=wanted))
    ]


def _code(index: Index, run: Record) -> Record:
    change, write = CodeChange("unknown"), run | {"statement": None}
    outputs = index.fetch("select dataset from write_rows where build = ?", run["build"])
    if outputs:
        writes = writes_to(index, next(iter(labels_of(index, (number for (number,) in outputs)))))
        write = next(each for each in writes if each["build"] == run["build"])
        earlier = [w for w in writes[writes.index(write) :] if w["build"] != run["build"]]
        change = code_change(index, write, list(filter(took_effect, earlier)))
    return {
        "statement": sql_of(index, write).text,
        "code": change.state,
        "code_since": change.first_write and change.first_write["time"],
        "changes": change.changes,
        "diff": change.diff,
    }
