"""Questions as users put them, for every front door: typed times in, an `Answer` out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import duckdb

from audit.times import TypedTime, time_range
from correlate import questions
from correlate.answer import Answer, Window
from correlate.index import Index, open_index
from trail.errors import QuestionError
from trail.settings import Settings

Question = Callable[[Index], Answer]

datasets: Question = questions.datasets
status: Question = questions.status


def who_read(
    dataset: str,
    *,
    at: TypedTime | None = None,
    since: TypedTime | None = None,
    until: TypedTime | None = None,
    tz: str | None = None,
    user: str | None = None,
    column: str | None = None,
    statements: bool | None = None,
) -> Question:
    window = Window(*time_range(at, since, until, tz))
    return lambda index: questions.who_read(
        index, dataset, window, user=user, column=column, statements=statements
    )


def who_wrote(
    dataset: str,
    *,
    at: TypedTime | None = None,
    since: TypedTime | None = None,
    until: TypedTime | None = None,
    tz: str | None = None,
    statements: bool | None = None,
) -> Question:
    start, end = time_range(at, since, until, tz)
    window = Window(start if at is None else None, end)
    return lambda index: questions.who_wrote(
        index, dataset, window, effective=at is not None, statements=statements
    )


def sql(query: str) -> Question:
    return lambda index: questions.sql(index, query)


@contextmanager
def ask(settings: Settings, question: Question) -> Iterator[Answer]:
    """The answer, whose rows can be read until the block ends."""
    with open_index(settings) as index:
        answer = question(index)
        try:
            yield answer
        except duckdb.Error as error:  # Relations are lazy, so a query can fail while it is read.
            raise QuestionError(str(error).partition("\n\n")[0]) from error
