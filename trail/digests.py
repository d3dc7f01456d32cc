"""Keyed digests, by which an erased person is recognised without being named."""

import hmac
import os
import secrets
from pathlib import Path
from typing import Self

from trail.errors import StoreError
from trail.files import write_whole
from trail.folder import StoreFolder

KEY_VARIABLE = "AUDIT_DIGEST_KEY"
_CHECK_FILE = "digest-key-check"
_CHECK_TEXT = "\0the key of this store"


class Digester:
    def __init__(self, key: bytes) -> None:
        self._key = key

    @classmethod
    def for_store(cls, folder: Path) -> Self:
        """With the key from the environment or from beside the store, made on first use.

        The store remembers which key it was, since any other would silently recognise nobody.
        """
        store = StoreFolder(folder.resolve())
        key_file, check = store.path.with_name(f"{store.path.name}.key"), store.path / _CHECK_FILE
        given = os.environ.get(KEY_VARIABLE, "").strip()
        try:
            if not check.exists():
                store.create()
                with store.lock("key"):
                    if not (check.exists() or given or key_file.exists()):
                        write_private(key_file, secrets.token_hex(32) + "\n")
                    if not check.exists():
                        write_private(check, cls(_key(given, key_file)).digest(_CHECK_TEXT))
            digester = cls(_key(given, key_file))
            expected = check.read_text()
        except OSError as error:
            raise StoreError(f"cannot use the digest key: {error}") from error
        if digester.digest(_CHECK_TEXT) != expected:
            raise StoreError(
                f"the key in {KEY_VARIABLE if given else key_file} is not the one that made the "
                f"digests of {store.path}; supply the original"
            )
        return digester

    def digest(self, text: str) -> str:
        """HMAC-SHA-256, in hexadecimal."""
        return hmac.digest(self._key, text.encode(errors="surrogatepass"), "sha256").hex()


def _key(given: str, file: Path) -> bytes:
    key = given.encode() or (file.read_bytes().strip() if file.exists() else b"")
    if not key:
        raise StoreError(
            f"the digest key is missing, so erased people cannot be recognised; restore {file} "
            f"or set {KEY_VARIABLE}"
        )
    return key


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner can read, whole or not at all."""
    write_whole(path, text.encode())
