"""who-read, who-wrote, sql, datasets and status."""

from typing import TYPE_CHECKING, Annotated

import typer

from audit.cli.options import At, DatasetName, OutputFormat, Since, Until, Zone, settings_of
from audit.render import Format, Layout, show
from audit.terminal import tell
from trail.errors import StoreError

if TYPE_CHECKING:
    from audit.questions import Question

app = typer.Typer()

Statements = Annotated[
    bool | None,
    typer.Option(
        "--statements/--no-statements",
        help="Add each row's SQL. By default, if the range holds at most 250,000 statements.",
    ),
]


def answer(
    context: typer.Context, question: "Question", format: Format, layout: Layout | None = None
) -> None:
    from audit.questions import ask

    with ask(settings_of(context), question) as found:
        show(found.rows, format, found.notes, layout)


@app.command()
def who_read(
    context: typer.Context,
    dataset: DatasetName,
    at: At = None,
    since: Since = None,
    until: Until = None,
    tz: Zone = None,
    user: Annotated[
        str | None, typer.Option("--user", metavar="USER", help="Only this user's reads.")
    ] = None,
    column: Annotated[
        str | None,
        typer.Option("--column", metavar="COLUMN", help="Only reads that may include this column."),
    ] = None,
    statements: Statements = None,
    format: OutputFormat = Format.TABLE,
) -> None:
    """List the statements that read a dataset.

    Reads through views, and failed or denied attempts, are listed too. Each names the write that
    it saw. --at matches the statements that were running then.
    """
    from audit import questions
    from audit.render.cards import reads

    question = questions.who_read(
        dataset,
        at=at,
        since=since,
        until=until,
        tz=tz,
        user=user,
        column=column,
        statements=statements,
    )
    answer(context, question, format, reads)


@app.command()
def who_wrote(
    context: typer.Context,
    dataset: DatasetName,
    at: At = None,
    since: Since = None,
    until: Until = None,
    tz: Zone = None,
    statements: Statements = None,
    format: OutputFormat = Format.TABLE,
) -> None:
    """List the writes to a dataset, with run, commit and author.

    The newest comes first. --at lists only the writes that had taken effect by then, so its first
    row made what a reader saw.
    """
    from audit import questions
    from audit.render.cards import writes

    question = questions.who_wrote(
        dataset, at=at, since=since, until=until, tz=tz, statements=statements
    )
    answer(context, question, format, writes)


# A query may begin with a comment, which looks like an option.
@app.command(context_settings={"ignore_unknown_options": True})
def sql(
    context: typer.Context,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="A query in DuckDB's SQL.")],
    format: OutputFormat = Format.TABLE,
) -> None:
    """Run read-only SQL over the trail.

    Among its views are statements and accesses.
    """
    from audit import questions

    answer(context, questions.sql(query), format)


@app.command()
def datasets(context: typer.Context, format: OutputFormat = Format.TABLE) -> None:
    """List every dataset that a source mentions."""
    from audit import questions
    from audit.render import overview

    answer(context, questions.datasets, format, overview.datasets)


@app.command()
def status(context: typer.Context, format: OutputFormat = Format.TABLE) -> None:
    """Show what each source covers, and what could not be read."""
    from audit import questions
    from audit.render import overview
    from correlate.questions import components

    try:
        answer(context, questions.status, format, overview.sources)
    except StoreError:
        tell(*components(settings_of(context)))  # An outage is when they are wanted most.
        raise
