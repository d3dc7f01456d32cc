"""Files, through pyiceberg's filesystems.

A *location* is a path as the metadata spells it. An *address* is the one spelling of that file,
by which files are compared: two spellings must never make a file in use look unreferenced.
An old version of an object in S3 has an address too: its object's, with its id before the name.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow.fs import FileSelector, FileSystem, FileType, LocalFileSystem
from pyiceberg.io.pyarrow import PyArrowFileIO

from trail.bucket import Bucket, Version
from trail.files import flush

MARKER = ".s3-marker"
"""Ends the address of an old version that has a name and no content."""

_S3 = "s3://"
_SAME_SCHEME = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "abfss": "abfs", "wasbs": "wasb"}


class Stat(NamedTuple):
    size: int
    modified: float


class Listing(NamedTuple):
    files: dict[str, Stat]
    folders: set[str]


def is_under(address: str, folders: Iterable[str]) -> bool:
    return any(address.startswith(folder + "/") for folder in folders)


def parent(location: str) -> str:
    return location.rpartition("/")[0]


def file_name(location: str) -> str:
    return location.rpartition("/")[2]


def _is_current(version: Version) -> bool:
    return version.is_latest and not version.is_marker


@lru_cache(maxsize=8)
def _connect(properties: frozenset[tuple[str, str]]) -> Bucket:
    return Bucket(dict(properties))


class Storage:
    def __init__(self, properties: Mapping[str, str]) -> None:
        self._io = PyArrowFileIO(dict(properties))
        self._addresses: dict[str, str] = {}
        self._old: dict[str, Version] = {}

    def address(self, location: str) -> str:
        if location not in self._addresses:
            scheme, _, path = self._parse(location)
            self._addresses[location] = (
                self._real(path)
                if scheme == "file"
                else f"{_SAME_SCHEME.get(scheme, scheme)}://{location.partition('://')[2]}"
            ).rstrip("/")
        return self._addresses[location]

    def open(self, location: str) -> pa.NativeFile:
        if old := self._old.get(location):
            return pa.BufferReader(self._bucket.read(old) if old.size else b"")
        filesystem, path = self._locate(location)
        return filesystem.open_input_file(path)

    def read(self, location: str) -> bytes:
        with self.open(location) as file:
            return bytes(file.read())

    @contextmanager
    def create(self, location: str) -> Iterator[pa.NativeFile]:
        """The file is on disk afterwards, since the one that it replaces is about to go."""
        filesystem, path = self._locate(location)
        local = isinstance(filesystem, LocalFileSystem)
        if local:
            filesystem.create_dir(parent(path))
        with filesystem.open_output_stream(path, compression=None) as file:
            yield file
        if local:
            flush(Path(path))

    def write(self, location: str, content: bytes) -> None:
        with self.create(location) as file:
            file.write(content)

    def overwrite(self, location: str, source: str) -> None:
        """Give a file the content of `source` in one step."""
        filesystem, path = self._locate(location)
        if self._in_s3(location):  # An upload is one step, and a draft would leave versions.
            self.write(location, self.read(source))
            self._remove_versions(self.address(location), keep_current=True)
            return
        draft = f".{file_name(source)}.tmp"
        with self.open(source) as original, self.create(f"{parent(location)}/{draft}") as copy:
            copy.upload(original)
        if isinstance(filesystem, LocalFileSystem):
            Path(path).with_name(draft).chmod(Path(path).stat().st_mode)
        filesystem.move(f"{parent(path)}/{draft}", path)

    def stat(self, location: str) -> Stat | None:
        filesystem, path = self._locate(location)
        info = filesystem.get_file_info(path)
        return Stat(info.size, info.mtime_ns / 1e9) if info.is_file else None

    def list(self, roots: Iterable[str]) -> Listing:
        listing = Listing({}, set())
        roots = set(roots)
        for root in (root for root in roots if not is_under(root, roots)):
            filesystem, path = self._locate(root)
            selector = FileSelector(path, allow_not_found=True, recursive=True)
            for info in filesystem.get_file_info(selector):
                address = self.address(root + info.path.removeprefix(path))
                if not is_under(address, roots):
                    continue  # A link that leads out of the table.
                if info.is_file:
                    listing.files[address] = Stat(info.size, info.mtime_ns / 1e9)
                elif info.type == FileType.Directory:
                    listing.folders.add(address)
        return listing

    def folders_in(self, folder: str) -> set[str]:
        filesystem, path = self._locate(folder)
        inside = filesystem.get_file_info(FileSelector(path, allow_not_found=True))
        return {f"{folder}/{info.base_name}" for info in inside if not info.is_file}

    def old_versions(self, prefixes: Iterable[str]) -> dict[str, str]:
        """The address of each version that is not current, and that of its object."""
        listed = (self._bucket.versions(p) for p in set(prefixes) if p.startswith(_S3))
        old = [version for versions in listed for version in versions if not _is_current(version)]
        filled = {version.location for version in old if version.size}
        found = {}
        for version in (v for v in old if v.size or v.location not in filled):
            of = version.location
            name = f"{version.id}~{file_name(of)}{'' if version.size else MARKER}"
            found[f"{parent(of)}/{name}"] = of
            self._old[f"{parent(of)}/{name}"] = version
        return found

    def object_of(self, address: str) -> str:
        return self._old[address].location if address in self._old else address

    def remove(self, location: str) -> None:
        """In S3 every version goes, and with an old version every other old one."""
        if self._in_s3(location):
            address = self.object_of(self.address(location))
            self._remove_versions(address, keep_current=location in self._old)
            return
        filesystem, path = self._locate(location)
        with suppress(FileNotFoundError):
            filesystem.delete_file(path)

    def remove_if_empty(self, folder: str) -> None:
        filesystem, path = self._locate(folder)
        if isinstance(filesystem, LocalFileSystem):
            with suppress(OSError):
                Path(path).rmdir()
        elif self._in_s3(folder):  # Only the marker: a folder with files needs none.
            self._remove_versions(folder + "/")
        elif not filesystem.get_file_info(FileSelector(path, allow_not_found=True)):
            # Only the marker: removing the prefix would take a writer's new file with it.
            with suppress(OSError):
                filesystem.delete_file(path + "/")

    @property
    def _bucket(self) -> Bucket:
        return _connect(frozenset((k, str(v)) for k, v in self._io.properties.items()))

    def _in_s3(self, location: str) -> bool:
        return self.address(location).startswith(_S3)

    def _remove_versions(self, address: str, keep_current: bool = False) -> None:
        """The latest goes last, or an interruption would bring an older one into sight."""
        versions = [v for v in self._bucket.versions(address) if v.location == address]
        versions = [v for v in versions if not (keep_current and _is_current(v))]
        self._bucket.remove([version for version in versions if not version.is_latest])
        self._bucket.remove([version for version in versions if version.is_latest])

    def _real(self, path: str) -> str:
        """As `realpath`, but each folder is resolved once."""
        folder, _, name = path.rpartition("/")
        is_link = os.path.islink(path)  # noqa: PTH114 - a Path costs more than the look-up.
        if not folder.startswith("/") or name in ("", ".", "..") or is_link:
            return os.path.realpath(path)
        return f"{self.address(folder)}/{name}"

    def _parse(self, location: str) -> tuple[str, str, str]:
        if location.startswith("/"):
            return "file", "", location
        return self._io.parse_location(location, self._io.properties)

    def _locate(self, location: str) -> tuple[FileSystem, str]:
        scheme, host, path = self._parse(location)
        return self._io.fs_by_scheme(scheme, host), path
