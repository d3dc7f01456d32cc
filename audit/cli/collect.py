"""collect."""

from typing import Annotated

import typer

from audit.cli.options import OutputFormat, settings_of
from audit.render import Format, show_rows

app = typer.Typer()


@app.command()
def collect(
    context: typer.Context,
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="Names under `collect`. By default all."),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Keep going until stopped.")] = False,
    format: OutputFormat = Format.TABLE,
) -> None:
    """Take what is new from the logs, warehouses, dbt folders and repositories in the settings.

    Each source goes on from where it stopped. Records go to Kafka if the settings name a broker,
    and otherwise to the store. With --follow, an outage is retried and shows in `audit status`.

    Exits with 1 if a source failed or records were rejected, and with 2 if every source failed.
    """
    import polars as pl

    from audit.live import open_sink, until_signalled
    from ingest import collectors
    from trail.errors import SettingsError

    settings = settings_of(context)
    if not settings.collect:
        raise SettingsError("there is nothing to collect: list sources under collect in audit.yml")
    with until_signalled() as stop, open_sink(settings) as sink:
        if follow:
            collectors.follow(settings, sink, stop, sources or ())
            return
        results = collectors.collect(settings, sink, stop, sources or ())
    failed = [f"{each.source} failed: {each.error}" for each in results if each.error]
    rejected = any(each.rejected for each in results)
    notes = ['audit sql "from rejected" lists the rejected records.'] if rejected else []
    if settings.kafka and any(each.accepted for each in results):
        notes.append("These went to Kafka. Questions see them once `audit consume` stores them.")
    show_rows(pl.DataFrame(results), format, failed + notes)
    raise typer.Exit(2 if len(failed) == len(results) else 1 if failed or rejected else 0)
