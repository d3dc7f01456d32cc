"""Decodes csvlog, whose records span lines and have 22 to 26 columns, by version."""

from collections.abc import Iterable, Iterator

import polars as pl

from ingest.batch import ReadOptions
from ingest.readers.log_lines import TEXT, UNFINISHED, join_lines, rejections, whole_records
from ingest.readers.postgres.entries import Decoded, Fidelity, as_entries

_POSITIONS = {
    **{"stamp": 0, "user": 1, "database": 2, "pid": 3, "session": 5, "command_tag": 7},
    **{"severity": 11, "sqlstate": 12, "message": 13, "detail": 14, "context": 18},
    **{"statement": 19, "application": 22},
}
_FIELD = r'(?:"(?:[^"]|"")*"|[^",\n]*)'
_RECORD = rf"^{_FIELD}(?:,{_FIELD}){{21,}}$"
FIRST_LINE = (
    rf'^"?\d{{4}}-\d\d-\d\d [^,]*,{_FIELD},{_FIELD},"?\d+"?,{_FIELD},"?[0-9a-f]+\.[0-9a-f]+'
)

# Text inside a field cannot hold the lone quote that opens the message, so a line like this
# starts a record even after a damaged one has left a quote open.
_SURELY_STARTS = FIRST_LINE + r'.*,[A-Z]+,[0-9A-Z]{5},"[^",]'


def decode_csvlog(frames: Iterable[pl.DataFrame], options: ReadOptions) -> Iterator[Decoded]:
    for lines, _ in whole_records(frames, _starts):
        records = join_lines(lines).filter(~TEXT.str.contains(r'^[,\s]*$|^"?log_time'))
        whole = records["text"].str.contains(_RECORD)
        broken = records.filter(~whole)
        rejected = rejections(broken.filter("ended"), "not a whole csvlog record")
        rejected += rejections(broken.filter(~pl.col("ended")), UNFINISHED)
        yield as_entries(_fields(records.filter(whole)), Fidelity.CSV, rejected, options)


def _starts(lines: pl.DataFrame) -> pl.Series:
    quotes = lines["text"].str.count_matches('"').cast(pl.Int64)
    before = quotes.cum_sum() - quotes
    at_start = before.set(~lines["text"].str.contains(_SURELY_STARTS), None).forward_fill()
    return (before - at_start.fill_null(0)) % 2 == 0


def _fields(records: pl.DataFrame) -> pl.DataFrame:
    if records.is_empty():
        return records
    header = ",".join(map(str, range(max(_POSITIONS.values()) + 1)))
    text = pl.concat([pl.Series([header]), records["text"].alias("")]).str.join("\n")
    table = pl.read_csv(text.cast(pl.Binary).item(), infer_schema=False, truncate_ragged_lines=True)
    return table.select(
        records["line"], **{name: str(position) for name, position in _POSITIONS.items()}
    )
