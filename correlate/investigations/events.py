"""Lists of what happened: by one person, to one dataset, or naming one value."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from correlate.answer import Answer, Window
from correlate.index import Index
from correlate.investigations.rows import Mark, ask, marks_note, marks_of, settled
from correlate.questions import who_read, who_wrote
from correlate.silence import coverage_notes
from trail.errors import QuestionError

LONGEST_SEARCH = 1000
_READS = """
time, "user", 'read' as action, null::text as operation, dataset, columns, via, status,
null::bigint as rows, job, run_id, null::text as commit, certain, query_id, statement
"""
_WRITES = """
time, "user", 'write' as action, operation, dataset, null::text[] as columns, null::text as via,
status, rows, job, run_id, commit, certain, write_id as query_id, statement
"""


def person_of(index: Index, user: str) -> str:
    """The person whom the settings give this account to, or else the account itself."""
    wanted, people = user.strip().lower(), index.settings.people
    owners = [p for p in people if p.lower() == wanted] or [
        person for person, accounts in people.items() if wanted in map(str.lower, accounts)
    ]
    return owners[0] if len(owners) == 1 else user.strip()


def accounts_of(index: Index, person: str) -> list[str]:
    return [name.lower() for name in (person, *index.settings.people.get(person, ()))]


def activity(index: Index, user: str, window: Window, pii: Sequence[Mark]) -> Answer:
    """One row for each statement, dataset and action, oldest first."""
    person = person_of(index, user)
    accounts = accounts_of(index, person)
    rows = ask(index, "activity", accounts=accounts, pii=marks_of(pii), **window.parameters())
    rows, notes = settled(index, rows), marks_note(pii)
    if person in index.settings.people:
        notes.append(f"The accounts of {person}: {', '.join(index.settings.people[person])}.")
    elif not rows.limit(1).fetchall():
        notes += _unknown_user(index, person)
    return Answer(rows, notes + coverage_notes(index, window))


def _unknown_user(index: Index, user: str) -> list[str]:
    known = {name.lower(): name for name, *_ in users(index).rows.fetchall()}
    if user.lower() in known:
        return []
    near = [known[each] for each in get_close_matches(user.lower(), known)]
    hint = f"; did you mean {' or '.join(near)}?" if near else "."
    return [f"No record has the account {user}, and no statement in the range claims it{hint}"]


def users(index: Index) -> Answer:
    return Answer(ask(index, "users"))


def timeline(index: Index, dataset: str, window: Window) -> Answer:
    """Reads and writes together, oldest first."""
    reads = who_read(index, dataset, window, statements=True)
    writes = who_wrote(index, dataset, window, statements=True)
    rows = reads.rows.project(_READS).union(settled(index, writes.rows.project(_WRITES)))
    return Answer(
        rows.order("time, action, query_id"), list(dict.fromkeys(reads.notes + writes.notes))
    )


def search(index: Index, text: str, window: Window) -> Answer:
    """Case is ignored, and a quote or a backslash also matches as SQL escapes it."""
    if not text.strip() or len(text) > LONGEST_SEARCH:
        raise QuestionError(f"give a text to search for, of at most {LONGEST_SEARCH} characters")
    pattern = "".join(map(_spellings, text))
    rows = ask(
        index,
        "search",
        pattern=f"(?i){pattern}",
        around=f"(?is).{{0,40}}{pattern}.{{0,40}}",
        word=rf"(?i)(?:^|[^\p{{L}}\p{{N}}_]){pattern}(?:$|[^\p{{L}}\p{{N}}_])",
        **window.parameters(),
    )
    return Answer(rows, coverage_notes(index, window))


def _spellings(character: str) -> str:
    spelt = character if re.fullmatch(r"\w", character) else rf"\x{{{ord(character):x}}}"
    return rf"(?:{spelt}+|\\{spelt})" if character in "'\"\\" else spelt
