"""Checks every request's Host, Origin and token before any route sees it or its body is read."""

import ipaddress
import re
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from audit.server.tokens import INGEST, READ, Tokens, same
from trail.settings.serve import ServeSettings

HEALTH, SIGN_IN = "/health", "/sign-in"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; "
        "object-src 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def knows_host(authority: str, settings: ServeSettings) -> bool:
    """A page elsewhere can point its own name at this machine, but it cannot forge an address."""
    name = _host_name(authority)
    if name and name in map(str.lower, (*_LOOPBACK, settings.host, *settings.names)):
        return True
    try:
        ipaddress.ip_address(name or "")
    except ValueError:
        return False
    return settings.host not in _LOOPBACK


def knows_origin(origin: str, authority: str, settings: ServeSettings) -> bool:
    """The server's own pages, also behind a proxy that rewrites Host."""
    scheme, _, place = origin.lower().partition("://")
    proxied = scheme == "https" and place in map(str.lower, settings.names)
    return proxied or place == authority.lower()


def _host_name(authority: str) -> str | None:
    match = _AUTHORITY.fullmatch(authority.lower())
    return match and (match[1] or match[2])


class Guard:
    """Whatever is not an intake, the health check or the sign-in link needs the read token."""

    def __init__(
        self, app: ASGIApp, settings: ServeSettings, tokens: Tokens, intakes: Collection[str]
    ) -> None:
        self._app, self._settings, self._tokens, self._intakes = app, settings, tokens, intakes
        # Browsers share cookies between a host's ports.
        self._cookie = f"audit-{settings.port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        answer = None if scope["type"] == "lifespan" else self._answer(HTTPConnection(scope))
        await (answer or self._app)(scope, receive, send_guarded)

    def _answer(self, request: HTTPConnection) -> Response | None:
        """None lets the request through."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not knows_host(host, self._settings):
            return PlainTextResponse("Unknown Host: add this server's name to serve.names.", 400)
        if origin is not None and not knows_origin(origin, host, self._settings):
            return PlainTextResponse("Requests from other sites' pages are refused.", 403)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        bearer = token.strip() if scheme.lower() == "bearer" else None
        path, tokens = request.scope["path"], self._tokens
        if path == HEALTH:
            return None
        if path == SIGN_IN:
            return self._sign_in(request)
        if path in self._intakes:
            allowed = same(bearer, tokens.ingest)
            return None if allowed else _unauthorised(f"Send {INGEST} as a bearer token.")
        if same(bearer, tokens.read) or same(request.cookies.get(self._cookie), tokens.cookie):
            return None
        return _unauthorised(
            f"Open the link that `audit serve --link` prints, or send {READ} as a bearer token."
        )

    def _sign_in(self, request: HTTPConnection) -> Response:
        if not self._tokens.accepts_link(request.query_params.get("key", "")):
            return _unauthorised("This link has expired. `audit serve --link` prints a new one.")
        response = RedirectResponse("/", 303)
        https = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
        response.set_cookie(
            self._cookie, self._tokens.cookie, httponly=True, samesite="lax", secure=https
        )
        return response


def _unauthorised(advice: str) -> Response:
    return PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})
