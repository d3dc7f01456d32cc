"""A request's body as records, within the limits."""

import gzip
import io
import zlib
from functools import cache
from typing import Annotated

import msgspec
from fastapi import HTTPException, Request

from ingest.documents import UNDECODABLE
from ingest.forms.objects import json_fault

MOST_EVENTS = 50_000
_BATCH = msgspec.json.Decoder(Annotated[list[msgspec.Raw], msgspec.Meta(max_length=MOST_EVENTS)])
_MANY_COMMAS = 2_000_000  # Fewer cannot make a list that matters beside the body itself.


async def received(request: Request, limit: int) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "x-gzip"):
        raise HTTPException(415, "send the body plain or with gzip")
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > limit:
            raise _too_large(limit)
    return bytes(body)


def unpacked(body: bytes, limit: int) -> bytes:
    if body.startswith(b"\x1f\x8b"):
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise HTTPException(400, "the gzip stream is cut off or damaged") from None
    if len(body) > limit:
        raise _too_large(limit)
    return body.removeprefix(b"\xef\xbb\xbf").strip()


def events_in(body: bytes) -> tuple[list[bytes], str | None]:
    """One event or an array of them. What is not JSON is one record, given with its fault."""
    try:
        if body.startswith(b"["):
            if body.count(b",") > _MANY_COMMAS:
                msgspec.json.decode(body, type=_short_array())
            return [bytes(each) for each in _BATCH.decode(body)], None
        msgspec.json.decode(body, type=msgspec.Raw)
    except msgspec.ValidationError:
        raise HTTPException(413, f"a batch may hold {MOST_EVENTS:,} events") from None
    except UNDECODABLE as error:
        return [body], json_fault(error)
    return [body], None


@cache
def _short_array() -> type:
    """Decoding to this stops at the limit, where msgspec checks a list only once it is whole."""
    places = [(f"at{place}", msgspec.Raw, msgspec.Raw()) for place in range(MOST_EVENTS)]
    return msgspec.defstruct("Batch", places, array_like=True, forbid_unknown_fields=True)


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"the body is over {limit >> 20} MB unpacked (serve.max_body_mb)")
