"""The store's files, on a disk or in a bucket. Each is named by the digest of its content.

A *name* is a path within the store, such as `tables/statements/data/<digest>.parquet`.
"""

import hashlib
import os
import re
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from trail.errors import StoreError

if TYPE_CHECKING:
    from trail.bucket import Bucket

_DRAFT = ".new"
_DIGEST_NAME = re.compile(r"/(?:\d+-)?([0-9a-f]{40})\.(parquet|avro|metadata\.json)$")

Content = bytes | memoryview


class DamagedFileError(StoreError):
    def __init__(self, place: str, fault: str, *, missing: bool = False) -> None:
        super().__init__(f"{place} {fault}; restore it from a backup, and run `audit verify`")
        self.place, self.fault, self.missing = place, fault, missing


def digest_of(content: Content) -> str:
    return hashlib.sha256(content).hexdigest()[:40]


def promised_digest(name: str) -> str | None:
    """None for a file that another program wrote."""
    return match[1] if (match := _DIGEST_NAME.search(name)) else None


def is_draft(name: str) -> bool:
    return name.endswith(_DRAFT)


def check_on_disk(paths: Iterable[Path]) -> None:
    """Parquet has no checksums of its own, so a damaged file could give a wrong answer."""
    for path in paths:
        Files(path.parents[1]).read(f"{path.parent.name}/{path.name}")


class Files:
    """In a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = f"file://{folder}"

    def location(self, name: str) -> str:
        return f"{self.root}/{name}"

    def place(self, name: str) -> str:
        """As people would write it."""
        return self.location(name).removeprefix("file://")

    def add(self, prefix: str, suffix: str, content: Content) -> str:
        name = f"{prefix}{digest_of(content)}{suffix}"
        self.write(name, content)
        return name

    def read(self, name: str) -> bytes:
        """The content, which is checked so that no commit passes a changed file off as its own."""
        try:
            content = self._fetch(name)
        except FileNotFoundError:
            raise DamagedFileError(self.place(name), "is missing", missing=True) from None
        if (promised := promised_digest(name)) and promised != digest_of(content):
            raise DamagedFileError(self.place(name), "is damaged or was changed")
        return content

    def on_disk(self, name: str) -> Path:
        return self.folder / name

    def write(self, name: str, content: Content) -> None:
        path = self.folder / name
        try:
            self._make_folder(path.parent)
            write_whole(path, content)
        except OSError as error:
            raise StoreError(f"cannot write to {path.parent}: {error.strerror}") from error

    def names(self, folder: str) -> set[str]:
        """Every file that still takes up room, in use or not."""
        return {
            f"{PurePosixPath(parent).relative_to(self.folder)}/{file}"
            for parent, _, files in os.walk(self.folder / folder)
            for file in files
        }

    def remove(self, names: Collection[str]) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)

    def _fetch(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def _make_folder(self, path: Path) -> None:
        if not path.exists():
            self._make_folder(path.parent)
            path.mkdir(exist_ok=True)
            flush(path.parent)


class BucketFiles(Files):
    """In S3. DuckDB reads copies, which are kept in the folder."""

    def __init__(self, copies: Files, warehouse: str, bucket: "Bucket") -> None:
        super().__init__(copies.folder)
        self.root = warehouse.rstrip("/")
        self._copies = copies
        self._bucket = bucket

    def on_disk(self, name: str) -> Path:
        if not (self.folder / name).exists():
            self._copies.write(name, self.read(name))
        return self.folder / name

    def write(self, name: str, content: Content) -> None:
        self._bucket.put(self.location(name), bytes(content))

    def names(self, folder: str) -> set[str]:
        versions = self._bucket.versions(self.location(folder) + "/")
        return {version.location.removeprefix(self.root + "/") for version in versions}

    def remove(self, names: Collection[str]) -> None:
        """With all their versions."""
        wanted = set(map(self.location, names))
        for top in {name.partition("/")[0] for name in names}:
            versions = self._bucket.versions(self.location(top) + "/")
            self._bucket.remove([each for each in versions if each.location in wanted])

    def _fetch(self, name: str) -> bytes:
        return self._bucket.get(self.location(name))


def write_whole(path: Path, content: Content) -> None:
    """For its owner only, whole or not at all, and proof against a loss of power."""
    descriptor, draft = tempfile.mkstemp(_DRAFT, f"{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file)
        Path(draft).replace(path)
    except OSError:
        Path(draft).unlink(missing_ok=True)
        raise
    flush(path.parent)


def flush(path: Path) -> None:
    """Put a file or a folder on the disk, so that a power cut does not undo it."""
    descriptor = os.open(path, os.O_RDONLY)  # A folder has no file object.
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
