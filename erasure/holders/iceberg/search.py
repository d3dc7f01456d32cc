"""Decodes a table's files to find where a selection's rows and keys are."""

import struct
import time
import zlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from erasure.holders.holder import BlockedError
from erasure.holders.iceberg import avro
from erasure.holders.iceberg.avro import Avro
from erasure.holders.iceberg.columns import Columns, field_id
from erasure.holders.iceberg.inventory import Inventory
from erasure.holders.iceberg.positions import is_parquet, read_deletes
from erasure.holders.iceberg.storage import MARKER, Stat
from erasure.holders.iceberg.traces import Traces
from erasure.holders.iceberg.tree import POSITION_DELETES, Entry, decode_document, entries_of
from erasure.holders.iceberg.uncatalogued import is_document, is_table_file
from erasure.holders.matching import key_mask, mask_of, selection_columns
from erasure.holders.parquet_rows import lists_category, open_parquet
from erasure.selection import Selection

_MOST_FILES_AT_ONCE = 4
_WRITING_SECONDS = 0.5
_UNDECODABLE = (
    *(ValueError, EOFError, KeyError, TypeError, IndexError, StopIteration, OSError),
    *(struct.error, zlib.error, pa.ArrowException),
)


@dataclass(frozen=True)
class Scanned:
    mask: pa.Array | None = None
    """The selected rows, perhaps none, if the file holds them or a trace of their key."""
    namesake: int | None = None
    """A field that once had the key's name, and holds the key in rows that are not selected."""


ScanCache = dict[tuple[str, Stat], Scanned]


def file_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(pa.cpu_count(), _MOST_FILES_AT_ONCE))


class Search:
    def __init__(self, inventory: Inventory, selection: Selection, cache: ScanCache) -> None:
        self.inventory = inventory
        self.version = inventory.version
        self.columns = Columns(self.version.table.metadata)
        self.traces = Traces(self.columns, selection)
        self._selection = selection
        self._cache = cache
        self._storage = self.version.storage
        self._ids = {name: self.columns.ids(name) for name in selection_columns(selection)}
        self.field_ids = {id_ for ids in self._ids.values() for id_ in ids}
        self._namesakes = {
            id_: key for key in selection.keys or () for id_ in self.columns.namesakes(key.column)
        }
        former = {address: entry for address, entry in inventory.former.items() if entry}
        self.entries = former | self.version.tree.live

    @cached_property
    def _scanned(self) -> dict[str, Scanned]:
        live = self.version.tree.live
        if formats := {e.file["file_format"] for e in live.values() if not is_parquet(e)}:
            raise BlockedError(
                f"it has {' and '.join(sorted(formats))} files, and only Parquet can be searched: "
                "delete the rows with the engine that wrote them, then attest"
            )
        if missing := live.keys() - self.inventory.listing.files.keys():
            raise FileNotFoundError(f"{len(missing)} of its data files are missing")
        entries = [entry for entry in self.entries.values() if is_parquet(entry)]
        with file_pool() as pool:
            scans = pool.map(self._scan_entry, entries)
            return {entry.address: scan for entry, scan in zip(entries, scans, strict=True)}

    @cached_property
    def hits(self) -> dict[str, pa.Array]:
        """Data and delete files, in use or let go, with a mask of their selected rows."""
        return {a: scan.mask for a, scan in self._scanned.items() if scan.mask is not None}

    @property
    def namesakes(self) -> set[int]:
        return {scan.namesake for scan in self._scanned.values() if scan.namesake is not None}

    @cached_property
    def traced_manifests(self) -> set[str]:
        """Manifests in use that keep the key of a file which is gone."""
        tree = self.version.tree
        traced = {
            address
            for address, manifest in tree.manifests.items()
            for entry in manifest.entries
            if entry.address not in self._scanned and self.traces.in_entry(entry)
        }
        listed = {row["manifest_path"]: row for l_ in tree.lists.values() for row in l_.records}
        return traced | {
            self._storage.address(path)
            for path, row in listed.items()
            if self.traces.in_listed(row)
            and not any(entry.address in self.hits for entry in tree.manifest_of(row).entries)
        }

    @cached_property
    def in_document(self) -> bool:
        return self.traces.in_document(self.version.document)

    @cached_property
    def traced_former(self) -> list[str]:
        """Old metadata of every kind. A file that cannot be decoded counts."""
        rest = self.inventory.former.keys() - self._scanned.keys()
        rest -= {address for address in self.entries if self.inventory.is_outside(address)}
        return self.holding(a for a in rest if not a.endswith((".stats", ".puffin")))

    @cached_property
    def strays(self) -> list[str]:
        return self.holding(self.inventory.strays)

    @cached_property
    def traced_folders(self) -> list[str]:
        """Empty partition folders. Others are judged by their files."""
        return [folder for folder in self.inventory.empty_folders() if self.traces.in_path(folder)]

    @property
    def needs_commit(self) -> bool:
        return bool(self.hits or self.traced_manifests or self.in_document or self.traced_former)

    def holding(self, addresses: Iterable[str]) -> list[str]:
        """Those of the files that hold the selection or may do so, metadata first."""
        if self._selection.keys == ():
            return []
        found: list[str] = []
        objects: set[str] = set()
        ordered = sorted(addresses, key=lambda address: (address.endswith(".avro"), address))
        for address in ordered:
            if self.traces.in_path(address) or self._may_hold(address, objects):
                found.append(address)
                objects.add(self._storage.object_of(address))
        return found[::-1]

    def scan(self, address: str, entry: Entry | None, ids: set[int] | None = None) -> Scanned:
        """With `ids`, other fields count as NULL."""
        ids = self.field_ids | self._namesakes.keys() if ids is None else ids
        with self._storage.open(address) as source:
            file = open_parquet(source)
            values = self.columns.read(file, ids, address, entry)
        mask = self._mask(values, file.metadata.num_rows)
        traced = mask.true_count or (entry and self._traced_without_rows(entry, values))
        namesakes = (
            id_
            for id_, key in self._namesakes.items()
            if id_ in values and pc.any(pc.and_not(key_mask(values[id_], key), mask)).as_py()
        )
        return Scanned(mask if traced else None, next(namesakes, None))

    def _traced_without_rows(self, entry: Entry, values: Mapping[int, pa.ChunkedArray]) -> bool:
        if not entry.file["record_count"]:
            return self.traces.in_entry(entry)
        keys = self.traces.keys
        return self.traces.in_bounds_only(entry, values) or any(
            lists_category(values[id_], key) for id_, key in keys if id_ in values
        )

    def _mask(self, values: Mapping[int, pa.ChunkedArray], length: int) -> pa.Array:
        return mask_of(
            lambda name: [values[id_] for id_ in self._ids[name] if id_ in values],
            length,
            self._selection,
        )

    def _scan_entry(self, entry: Entry) -> Scanned:
        if entry.content == POSITION_DELETES:
            return self._scan_deletes(entry.address)
        key = (entry.address, self.inventory.listing.files[entry.address])
        if key not in self._cache:
            self._cache[key] = self.scan(entry.address, entry)
        return self._cache[key]

    def _scan_deletes(self, address: str) -> Scanned:
        """A position delete names a data file's path, and may hold a copy of the row."""
        deletes = read_deletes(self._storage, address)
        paths = filter(self.traces.in_path, pc.unique(deletes["file_path"]).to_pylist())
        mask = pc.is_in(deletes["file_path"].combine_chunks(), pa.array(paths, pa.string()))
        if "row" in deletes.column_names:
            fields = zip(deletes["row"].type, deletes["row"].flatten(), strict=True)
            copies = {field_id(field) or 0: column for field, column in fields}
            mask = pc.or_(mask, self._mask(copies, len(deletes)))
        return Scanned(mask if mask.true_count else None)

    def _may_hold(self, address: str, holding: set[str]) -> bool:
        for is_last_try in (False, True):
            try:
                return self._holds(address, holding)
            except FileNotFoundError:
                return False
            except _UNDECODABLE:
                stat = self.inventory.listing.files.get(address)
                if stat and not is_last_try:  # A busy table always has a file that is half written.
                    age = time.time() - stat.modified
                    time.sleep(min(max(_WRITING_SECONDS - age, 0), _WRITING_SECONDS))
        return True

    def _holds(self, address: str, holding: set[str]) -> bool:
        with self._storage.open(address) as source:
            magic = source.read(4)
            if magic == b"PAR1":
                is_deletes = pq.read_schema(source).names[:2] == ["file_path", "pos"]
                scan = self._scan_deletes(address) if is_deletes else self.scan(address, None)
                return scan.mask is not None
        if magic == avro.MAGIC:
            return self._in_avro(Avro.decode(self._storage.read(address)), holding)
        if is_document(address):
            return self.traces.in_document(decode_document(self._storage.read(address)))
        return is_table_file(address) and not address.endswith(MARKER)

    def _in_avro(self, file: Avro, holding: set[str]) -> bool:
        if file.records and "manifest_path" in file.records[0]:
            return any(map(self.traces.in_listed, file.records))
        present = self.inventory.listing.files
        return any(
            entry.address in holding
            or (
                (entry.address in self.hits or entry.address not in present)
                and self.traces.in_entry(entry)
            )
            for entry in entries_of(self._storage, file, {})
        )
