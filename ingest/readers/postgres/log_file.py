"""Tells which form a PostgreSQL log has, and decodes it."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ingest.batch import ReadOptions
from ingest.files import read_head
from ingest.forms.documents import is_json
from ingest.readers.log_lines import MOST_BATCH_BYTES, LogLines
from ingest.readers.postgres import csvlog, stderr, wrappers
from ingest.readers.postgres.entries import Decoded
from ingest.readers.postgres.prefix import pattern, split_prefixes
from ingest.records import Records, read_records
from ingest.sniff import wrong_kind
from trail.errors import SourceError

_JSON_FORMS = {
    "cloudsql": rb'"textPayload"\s*:|"auditClass"\s*:',
    "cloudnative": rb'"logging_pod"\s*:|"log_time"\s*:',
    "jsonlog": rb'"error_severity"\s*:',
}
_TEXT_FORMS = {
    "csvlog": csvlog.FIRST_LINE,
    "heroku": wrappers.HEROKU,
    "redshift": r"^'\d{4}-\S+ UTC \[ db=",
    "stderr": rf"^(?:\S.*?)?\b{stderr.SEVERITY}",
}
_TRANSLATED = (
    r"^(?:Anweisung|Dauer|instruction|durée|sentencia|duración|istruzione|durata|comando|duração"
    r"|sats|varaktighet|оператор|продолжительность|文|期間|语句|执行时间)\s?: "
)


class LogFile:
    def __init__(self, path: Path, options: ReadOptions, form: str | None = None) -> None:
        self.path = path
        self._options = options
        self._lines = LogLines(path)
        self.form = form or self._recognise()

    @property
    def progress(self) -> float:
        return self._lines.progress

    def decode(self, batch_bytes: int) -> Iterator[Decoded]:
        for decoded in self._decode(min(batch_bytes, MOST_BATCH_BYTES)):
            from_server = (pl.col("severity") == "LOG") & pl.col("context").is_null()
            translated = from_server & pl.col("message").str.contains(_TRANSLATED)
            if decoded.entries.select(translated.any()).item():
                raise SourceError(
                    f"{self.path} is not in English, so its statements cannot be told from other "
                    "messages; set lc_messages = 'C' on the server"
                )
            yield decoded

    def _recognise(self) -> str:
        head = read_head(self.path)
        if not head.strip():
            return "stderr"  # A server that had nothing to say.
        lines = self._lines.head()["text"]
        # SQL may quote a log of any form, so the earliest line that has some form decides.
        found = {form: lines.str.contains(mark).arg_true() for form, mark in _TEXT_FORMS.items()}
        firsts = {form: rows[0] for form, rows in found.items() if len(rows)}
        earliest = min(firsts, key=firsts.__getitem__, default=None)
        if is_json(head) and firsts.get("csvlog") != 0:
            for form, mark in _JSON_FORMS.items():
                if re.search(mark, head):
                    return form
        elif earliest not in (None, "redshift"):
            return str(earliest)
        problem = "no line is as the server writes it in stderr, csvlog (with commas) or jsonlog"
        raise wrong_kind(self.path, "postgres", problem)

    def _decode(self, batch_bytes: int) -> Iterator[Decoded]:
        options = self._options
        match self.form:
            case "jsonlog":
                records = self._records(batch_bytes, *wrappers.JSONLOG.values())
                return wrappers.decode_jsonlog(records, options)
            case "cloudnative":
                return wrappers.decode_cloudnative(self._records(batch_bytes, "record"), options)
            case "cloudsql":
                head = next(self._records(1 << 18, *wrappers.CLOUD_SQL_COLUMNS))
                patterns = stderr.prefix_patterns(wrappers.cloud_sql_lines(head), options)
                records = self._records(batch_bytes, *wrappers.CLOUD_SQL_COLUMNS)
                return wrappers.decode_cloud_sql(records, patterns, options)
            case "csvlog":
                return csvlog.decode_csvlog(self._lines.frames(batch_bytes), options)
            case "heroku":
                lines = wrappers.heroku_lines(self._lines.frames(batch_bytes))
                return stderr.decode_stderr([lines], [pattern(wrappers.HEROKU_PREFIX)], options)
            case _:
                patterns = self._patterns(self._lines.head())
                frames = self._lines.frames(batch_bytes, stderr.UNINDENTED)
                return stderr.decode_stderr(frames, patterns, options)

    def _records(self, batch_bytes: int, *columns: str) -> Iterator[Records]:
        options = ReadOptions(batch_bytes=batch_bytes)
        for records in read_records(self.path, options, columns, "postgres"):
            self._lines.progress = records.progress or 0.0
            yield records

    def _patterns(self, head: pl.DataFrame) -> list[str]:
        """Refuse a prefix that fits no statement, though it may fit the server's own messages."""
        patterns = stderr.prefix_patterns(head, self._options)
        head = head.filter("ended")
        of_statements = head.filter(pl.col("text").str.contains("statement: |execute |AUDIT: "))
        prefixes = stderr.prefixes(of_statements)
        prefixes = prefixes if len(prefixes) else stderr.prefixes(head)
        if prefixes.is_empty() or split_prefixes(prefixes, patterns)["stamp"].count():
            return patterns
        if not prefixes.str.contains(r"\d\d:\d\d|\d{10}").any():
            raise SourceError(
                f"{self.path} has no time on its lines, so they cannot be placed in a trail; put "
                "%m in the server's log_line_prefix"
            )
        given = self._options.log_line_prefix
        problem = "is not a common one" if given is None else f"does not fit {given!r}"
        raise SourceError(
            f"{self.path}: the line prefix {prefixes[0][:200]!r} {problem}; give the server's "
            "setting (SHOW log_line_prefix) with --log-line-prefix"
        )
