"""topics, consume and run."""

from typing import Annotated, Literal

import typer

from audit.cli.options import OutputFormat, settings_of
from audit.render import Format, show_rows

app = typer.Typer()


@app.command()
def topics(
    context: typer.Context,
    yes: Annotated[
        bool, typer.Option("--yes", help="Also change the settings of topics that exist.")
    ] = False,
    format: OutputFormat = Format.TABLE,
) -> None:
    """Create the Kafka topics, with a retention shorter than the erasure deadline.

    A topic that exists with other settings is listed and left alone, since a shorter retention
    destroys records; the exit code is then 1.
    """
    from ingest.streams.topics import create_topics

    found = create_topics(settings_of(context), change=yes)
    left = any(topic.action == "to change" for topic in found)
    notes = ["Run again with --yes to change them."] if left else []
    show_rows([topic._asdict() for topic in found], format, notes)
    raise typer.Exit(int(left))


@app.command()
def consume(
    context: typer.Context,
    once: Annotated[
        bool, typer.Option("--once", help="Stop after what the topics hold now, and count it.")
    ] = False,
    only: Annotated[
        Literal["events", "erasures"] | None, typer.Option(help="Leave the other topics alone.")
    ] = None,
    format: OutputFormat = Format.TABLE,
) -> None:
    """Store the events on the Kafka topics, and carry out the erasure requests.

    Several consumers share the work. A request that is neither signed nor guarded by ACLs is only
    planned, and waits for `audit erasure approve`.

    With --once, exits with 1 if a message went to the dead letters or expired unread, or if a
    request is still open.
    """
    from audit.live import until_signalled

    with until_signalled() as stop:
        from audit.running import run_together
        from audit.running.consumers import catch_up, consumers

        if not once:
            run_together(consumers(settings_of(context), stop, only), stop)
            return
        counts = catch_up(settings_of(context), stop, only)
    show_rows([counts], format)
    amiss = any(counts[name] for name in ("dead_letters", "expired", "open_requests"))
    raise typer.Exit(int(amiss or stop.is_set()))


@app.command()
def run(context: typer.Context) -> None:
    """Start all that the settings ask for, until SIGTERM or Ctrl-C.

    That is the collectors, the server, the Kafka consumers and the schedule, which maintains the
    store and applies retention, ended holds and rechecks. It logs to stderr, and `audit status`
    shows how each part is doing.
    """
    from audit import running
    from audit.live import until_signalled

    with until_signalled() as stop:
        running.run(settings_of(context), stop)
