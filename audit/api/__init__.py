"""The Python API: what the commands answer, as Polars frames."""

from pathlib import Path
from typing import TYPE_CHECKING

from audit import questions
from audit.api.base import AnyPath
from audit.api.cost import Cost
from audit.api.erasure import Erasure
from audit.api.governance import Governance
from audit.api.grants import Grants
from audit.api.investigations import Investigations
from audit.api.verify import Verify
from audit.times import TypedTime
from trail.errors import SourceError

if TYPE_CHECKING:
    import polars as pl


class Trail(Investigations, Verify, Erasure, Cost, Grants, Governance):
    """An audit trail. `config` and `store` default as on the command line."""

    def ingest(
        self,
        kind: str,
        path: AnyPath,
        *more_paths: AnyPath,
        instance: str | None = None,
        dialect: str | None = None,
        tz: str | None = None,
        date_order: str | None = None,
        log_line_prefix: str | None = None,
        database: str | None = None,
    ) -> "pl.DataFrame":
        """Store files or folders, and count each path's records. Raises if none can be read."""
        from audit.loading import load
        from ingest.batch import ReadOptions

        options = ReadOptions(
            instance=instance,
            dialect=dialect,
            tz=tz,
            date_order=date_order,
            log_line_prefix=log_line_prefix,
            database=database,
        )
        self.notes = []
        loaded = load(self.settings, kind, [Path(p) for p in (path, *more_paths)], options)
        self.notes = loaded.notes
        if loaded.nothing_readable:
            raise SourceError("; ".join(loaded.notes))
        return loaded.rows

    def who_read(
        self,
        dataset: str,
        *,
        at: TypedTime | None = None,
        since: TypedTime | None = None,
        until: TypedTime | None = None,
        tz: str | None = None,
        user: str | None = None,
        column: str | None = None,
        statements: bool | None = None,
    ) -> "pl.DataFrame":
        """One row for each statement that read the dataset, or tried to."""
        return self._frame(
            questions.who_read(
                dataset,
                at=at,
                since=since,
                until=until,
                tz=tz,
                user=user,
                column=column,
                statements=statements,
            )
        )

    def who_wrote(
        self,
        dataset: str,
        *,
        at: TypedTime | None = None,
        since: TypedTime | None = None,
        until: TypedTime | None = None,
        tz: str | None = None,
        statements: bool | None = None,
    ) -> "pl.DataFrame":
        """One row for each write, newest first. With `at`, those that had taken effect by then."""
        return self._frame(
            questions.who_wrote(
                dataset, at=at, since=since, until=until, tz=tz, statements=statements
            )
        )

    def sql(self, query: str) -> "pl.DataFrame":
        """The result of read-only SQL over the trail's views."""
        return self._frame(questions.sql(query))

    def datasets(self) -> "pl.DataFrame":
        """Every dataset that a source mentions."""
        return self._frame(questions.datasets)

    def status(self) -> "pl.DataFrame":
        """What each source covers, and what could not be read or analysed."""
        return self._frame(questions.status)
