"""What a Trino query read and wrote, by its event."""

from operator import attrgetter

import msgspec

from ingest.history.reports import encode
from ingest.history.trino_event import Analysed, Event, Io, Scanned
from ingest.remembered import Remembered
from trail.reports import Mention, Report, ReportedFlow, Touched
from trail.shapes import Verb

_VERBS: dict[str | None, Verb] = {
    "CREATE TABLE": "create",
    "CREATE VIEW": "create_view",
    "CREATE MATERIALIZED VIEW": "create",
    "REFRESH MATERIALIZED VIEW": "refresh",
    "INSERT": "insert",
    "UPDATE": "update",
    "DELETE": "delete",
    "MERGE": "merge",
    "TRUNCATE TABLE": "truncate",
}
_ACCOUNT = attrgetter(
    "metadata.update_type", "context.query_type", "metadata.tables", "io_metadata"
)
_DECODE = msgspec.json.Decoder(tuple[str | None, str | None, tuple[Analysed, ...], Io]).decode
_REPORTS = Remembered[bytes, str | None](
    lambda account: encode(_report(*_DECODE(account))),
    lambda account, report: len(account) + len(report or ""),
)


def report_of(event: Event) -> str | None:
    """As JSON, built once for all the events that name the same tables and columns."""
    return _REPORTS[msgspec.json.encode(_ACCOUNT(event))]


def _report(
    update_type: str | None, kind: str | None, tables: tuple[Analysed, ...], io: Io
) -> Report:
    output, scans, verb = io.output, io.inputs, _VERBS.get(update_type)
    if kind == "DESCRIBE" or (kind == "EXPLAIN" and not scans):
        return Report()
    # A view's definition and WITH NO DATA name tables without reading their rows.
    only_names = not scans and (kind == "DATA_DEFINITION" or verb == "create")
    reads = {} if only_names else _reads(tables, scans)
    if output is None:
        return Report(tuple(reads.values()))
    target = output.mention()
    if verb in ("update", "delete", "merge"):
        reads.pop(target, None)  # It is scanned to find the rows; the text says if it is read.
    columns = output.columns or ()
    flows = {
        ReportedFlow(column.column_name.lower(), source.mention(), source.column_name.lower())
        for column in columns
        for source in column.source_columns
    }
    names = tuple(column.column_name.lower() for column in columns) or None
    written = Touched(
        target,
        names,
        verb=verb,
        flows=tuple(sorted(flows, key=msgspec.json.encode)),
        schema=names if verb in ("create", "create_view") else None,
        view=verb == "create_view",
    )
    # Maintenance and comments also name an output, and change no rows.
    return Report(tuple(reads.values()), (written,)) if verb else Report()


def _reads(tables: tuple[Analysed, ...], scans: tuple[Scanned, ...]) -> dict[Mention, Touched]:
    """What the analyser resolved, and then any planned scan that it left out."""
    columns: dict[Mention, set[str]] = {}
    for table in tables:
        columns.setdefault(table.mention(), set()).update(each.column for each in table.columns)
    hidden = set(columns) - {t.mention() for t in tables if t.directly_referenced}
    analysed = set(columns)
    for scan in scans:
        if scan.mention() not in analysed:
            names = (each if isinstance(each, str) else each.name for each in scan.columns)
            columns.setdefault(scan.mention(), set()).update(names)
    return {
        dataset: Touched(
            dataset,
            tuple(sorted(name.lower() for name in names if not name.startswith("$"))),
            indirect=dataset in hidden,
        )
        for dataset, names in columns.items()
    }
