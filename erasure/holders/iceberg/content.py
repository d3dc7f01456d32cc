"""Reads a table's rows, and replaces them all."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.exceptions import CommitFailedException, ValidationException
from pyiceberg.io.pyarrow import ArrowScan, _dataframe_to_data_files
from pyiceberg.manifest import DataFile
from pyiceberg.table import ALWAYS_TRUE

from erasure.holders.holder import BlockedError
from erasure.holders.iceberg.draft import Draft
from erasure.holders.iceberg.positions import hidden_rows
from erasure.holders.iceberg.search import Search
from erasure.holders.iceberg.tree import DATA, EQUALITY_DELETES
from erasure.holders.iceberg.version import Version
from erasure.holders.matching import distinct_text, mask_of
from erasure.holders.parquet_rows import fitted_parts, open_parquet
from erasure.selection import Selection


def count_rows(version: Version) -> int:
    stored = sum(e.file["record_count"] for e in version.current.values() if e.content == DATA)
    hidden = hidden_rows(version.storage, version.current)
    return int(stored - sum(mask.true_count for mask in hidden.values()))


def selected_rows(search: Search, selection: Selection, keys_only: bool) -> pa.RecordBatchReader:
    version, columns, table = search.version, search.columns, search.version.table
    if any(entry.content == EQUALITY_DELETES for entry in version.current.values()):
        raise BlockedError("it has equality deletes, which cannot be applied here: compact it")
    tasks = [
        task
        for task in table.scan().plan_files()
        if version.storage.address(task.file.file_path) in search.hits
    ]
    keys = list(filter(None, map(columns.present_name, search.field_ids))) if keys_only else []
    wanted = table.schema().select(*keys) if keys else table.schema()
    schema = wanted.as_arrow()
    scan = ArrowScan(table.metadata, table.io, wanted, ALWAYS_TRUE)

    def selected(batch: pa.RecordBatch) -> pa.RecordBatch:
        def arrays(column: str) -> list[pa.Array]:
            names = map(columns.present_name, columns.ids(column))
            return [batch[name] for name in names if name]

        return batch.filter(mask_of(arrays, len(batch), selection)).cast(schema)

    batches = (selected(batch) for task in tasks for batch in scan.to_record_batches([task]))
    return pa.RecordBatchReader.from_batches(schema, batches)


def selected_values(search: Search, wanted: Sequence[str]) -> pa.Table:
    ids = [search.columns.ids(name) for name in wanted]
    masks = dict(search.hits)
    for address in (*search.strays, *search.inventory.pending):
        with suppress(pa.ArrowException, OSError):  # Not every such file is whole, or Parquet.
            if (mask := search.scan(address, None).mask) is not None:
                masks[address] = mask

    def parts() -> Iterator[list[pa.Array]]:
        for address, mask in masks.items():
            entry = search.entries.get(address)
            if entry and entry.content != DATA:
                continue
            with search.version.storage.open(address) as source:
                every = {id_ for alike in ids for id_ in alike}
                values = search.columns.read(open_parquet(source), every, address, entry)
            nulls = pa.nulls(len(mask))
            held = (next((values[id_] for id_ in alike if id_ in values), nulls) for alike in ids)
            yield [pc.filter(column, mask) for column in held]

    return distinct_text(parts(), wanted)


def overwrite(version: Version, rows: pa.RecordBatchReader) -> None:
    """One snapshot, whose files a journal claims until it is committed."""
    table, draft = version.table, Draft()
    draft.begin(version)
    files: list[DataFile] = []
    numbers = itertools.count()
    for part in fitted_parts(rows, table.schema().as_arrow()):
        files += _dataframe_to_data_files(
            table.metadata, part, table.io, UUID(draft.token), numbers
        )
    snapshot = table.current_snapshot()
    manifests = snapshot.manifests(table.io) if snapshot else []
    old = [
        e.data_file for m in manifests if not m.content for e in m.fetch_manifest_entry(table.io)
    ]
    try:
        with (
            table.transaction() as transaction,
            transaction.update_snapshot().overwrite(UUID(draft.token)) as update,
        ):
            for file in old:
                update.delete_data_file(file)
            for file in files:
                update.append_data_file(file)
    except (CommitFailedException, ValidationException) as error:
        raise BlockedError("another writer changed it meanwhile: try again") from error
    version.storage.remove(draft.journal)
