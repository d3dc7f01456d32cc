"""serve."""

from typing import Annotated

import typer

from audit.cli.options import settings_of

app = typer.Typer()


@app.command()
def serve(
    context: typer.Context,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="By default 8000. 0 takes a free one."),
    ] = None,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Where to listen. By default 127.0.0.1.")
    ] = None,
    link: Annotated[
        bool, typer.Option("--link", help="Only print a new sign-in link for the running server.")
    ] = False,
) -> None:
    """Serve the web app, and take OpenLineage and Trino events over HTTP.

    Sending takes the bearer token AUDIT_INGEST_TOKEN, and reading takes AUDIT_READ_TOKEN or the
    printed link. A token that is not set in the environment is kept in a file, which is named.
    """
    from audit import server
    from audit.live import open_sink, until_signalled
    from audit.server.tokens import Tokens
    from trail.folder import StoreFolder

    settings = settings_of(context)
    given = {name: value for name, value in (("port", port), ("host", host)) if value is not None}
    settings = settings.model_copy(update={"serve": settings.serve.model_copy(update=given)})
    if link:
        StoreFolder(settings.store).check()  # A new store's link would open no server.
        typer.echo(server.sign_in_link(settings.serve, Tokens.for_store(settings.store)))
        return
    with until_signalled() as stop, open_sink(settings) as sink:
        server.serve(settings, sink, stop)
