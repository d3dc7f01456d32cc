"""Reads OpenLineage run, job and dataset events from a file."""

import re
from collections.abc import Iterator
from pathlib import Path

from ingest.batch import Batch, ReadOptions
from ingest.documents import Documents
from ingest.files import read_blocks, read_head
from ingest.flat_rows import STEP_BYTES, in_batches
from ingest.openlineage.events import EventBatch
from ingest.openlineage.spec import decode_event
from ingest.sniff import wrong_kind

_EVENT = re.compile(rb'"(?:eventTime|eventType)"\s*:\s*"')
_NO_EVENTS = re.compile(rb"[\s\[\]]*")


def read(path: Path, options: ReadOptions) -> Iterator[Batch]:
    head = read_head(path, 16 << 20)  # Large facets may come before an event's time.
    if not _EVENT.search(head) and not _NO_EVENTS.fullmatch(head):
        raise wrong_kind(path, "openlineage", "it has no eventTime")
    documents = Documents(path, decode_event)
    steps = read_blocks(path, min(options.batch_bytes, STEP_BYTES), whole_lines=False)
    for blocks in in_batches(steps, options):
        events = EventBatch(options)
        for block in blocks:
            for line, event in documents.feed(block):
                events.add(line, event)
        yield events.finish(block.progress)
