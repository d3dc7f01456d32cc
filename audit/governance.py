"""Questions about the dbt project in the store, for every front door."""

from datetime import UTC, datetime, timedelta

from audit.checking import File, rules
from audit.questions import Question
from audit.times import check_days
from correlate.answer import Answer, Window
from correlate.index import Index
from governance import certification, priorities
from governance import impact as changes
from governance.checks import check
from governance.stored_project import stored_project
from trail.errors import QuestionError


def impact(column: str, days: int = 30) -> Question:
    window = _lately(days)
    return lambda index: changes.impact(index, column, window)


def rank_tests(days: int = 30) -> Question:
    window = _lately(days)

    def ask(index: Index) -> Answer:
        project = stored_project(index)
        if not project.nodes:
            raise QuestionError("the store has no dbt manifest; run `audit ingest dbt target/`")
        return priorities.rank(index, project, window)

    return ask


def certify(dataset: str | None = None, grants: File = None, exceptions: File = None) -> Question:
    def ask(index: Index) -> Answer:
        project, settings = stored_project(index), index.settings
        declared, accepted = rules(settings, grants, exceptions)
        checked = check(project, declared, accepted, settings.governance, datetime.now(UTC))
        return certification.certify(index, project, checked, dataset)

    return ask


def _lately(days: int) -> Window:
    check_days(days)
    return Window(datetime.now(UTC).replace(microsecond=0) - timedelta(days=days))
