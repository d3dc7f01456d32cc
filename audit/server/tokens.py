"""The tokens for sending and for reading: from the environment, or made once and kept."""

import hmac
import os
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from trail.digests import write_private
from trail.errors import SettingsError
from trail.folder import StoreFolder

INGEST, READ = "AUDIT_INGEST_TOKEN", "AUDIT_READ_TOKEN"
LINK_MINUTES = 30
_FILES = {INGEST: "ingest-token", READ: "read-token"}


@dataclass(frozen=True, repr=False)
class Tokens:
    ingest: str
    read: str
    files: dict[str, Path] = field(default_factory=dict)
    """By variable, where those are kept that did not come from the environment."""

    @classmethod
    def for_store(cls, store: Path) -> Self:
        given = {name: os.environ.get(name, "").strip() for name in (INGEST, READ)}
        files = {name: store / _FILES[name] for name, value in given.items() if not value}
        ingest, read = (value or _kept(files[name]) for name, value in given.items())
        if ingest == read:
            raise SettingsError(f"{INGEST} and {READ} must differ, or every sender could read")
        return cls(ingest, read, files)

    @property
    def cookie(self) -> str:
        """Changes with the read token, and does not reveal it."""
        return self._signed("cookie")

    def link_key(self) -> str:
        """Signs a browser in, but not for long, since links end up in histories and logs."""
        until = str(int(time.time()) + 60 * LINK_MINUTES)
        return f"{until}.{self._signed(f'link {until}')}"

    def accepts_link(self, key: str) -> bool:
        until, _, signature = key.partition(".")
        return same(signature, self._signed(f"link {until}")) and time.time() < int(until)

    def _signed(self, text: str) -> str:
        return hmac.digest(self.read.encode(), text.encode(), "sha256").hex()


def same(given: str | None, expected: str) -> bool:
    return hmac.compare_digest((given or "").encode(), expected.encode())


def _kept(file: Path) -> str:
    folder = StoreFolder(file.parent)
    folder.create()
    with folder.lock("tokens"):
        if not (file.exists() and file.read_text().strip()):
            write_private(file, secrets.token_hex(24) + "\n")
        return file.read_text().strip()
