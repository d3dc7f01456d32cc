"""The HTTP server: intake of events, the web app, health and metrics."""

import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import uvicorn

from audit.server.app import create_app
from audit.server.guard import SIGN_IN
from audit.server.tokens import Tokens
from audit.terminal import tell
from ingest.sink import Sink
from trail.errors import SettingsError
from trail.health import Health
from trail.settings import Settings
from trail.settings.serve import ServeSettings

_FINISHING_SECONDS = 20


def serve(
    settings: Settings, sink: Sink, stop: Event, announce: Callable[..., None] = tell
) -> None:
    """Serve until `stop` is set, and then finish the requests that are under way."""
    tokens = Tokens.for_store(settings.store)
    with (
        _listen(settings.serve) as listener,
        Health(settings.store, "serve", several=True) as health,
    ):
        bound = settings.serve.model_copy(update={"port": listener.getsockname()[1]})
        app = create_app(settings.model_copy(update={"serve": bound}), sink, tokens, health)
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,  # Addresses hold the sign-in key, and what users search for.
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_FINISHING_SECONDS,
            ssl_certfile=bound.tls.certificate if bound.tls else None,
            ssl_keyfile=bound.tls.key if bound.tls else None,
        )
        try:
            config.load()
        except OSError as error:
            raise SettingsError(f"cannot use the files of serve.tls: {error}") from None
        server = uvicorn.Server(config)
        # Outside the main thread, uvicorn leaves the signals alone.
        with ThreadPoolExecutor(1, "serve") as thread:
            running = thread.submit(server.run, [listener])
            try:
                health.succeeded()
                announce(*_greeting(bound, tokens))
                while not (stop.wait(0.2) or running.done()):
                    pass
            finally:
                server.should_exit = True
            running.result()


def _listen(settings: ServeSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        place = f"{settings.host}:{settings.port}"
        raise SettingsError(f"cannot listen on {place}: {error.strerror}; see --port") from None
    # Connections inherit this. Without it, each answer on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def sign_in_link(settings: ServeSettings, tokens: Tokens) -> str:
    return f"{_url(settings)}{SIGN_IN}?key={tokens.link_key()}"


def _url(settings: ServeSettings) -> str:
    host = settings.host
    if host in ("0.0.0.0", "::"):
        host = next(iter(settings.names), "localhost")
    host = f"[{host}]" if ":" in host else host
    return f"{'https' if settings.tls else 'http'}://{host}:{settings.port}"


def _greeting(settings: ServeSettings, tokens: Tokens) -> list[str]:
    url = _url(settings)
    return [
        f"Web app, signed in: {sign_in_link(settings, tokens)}",
        f"OpenLineage: {url}/api/v1/lineage",
        f"Trino: {url}/api/v1/trino",
        # Not the tokens themselves: a log outlives the server, and has more readers.
        *(f"{name} is in {file}" for name, file in tokens.files.items()),
    ]
