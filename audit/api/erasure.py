"""Erasure and retention. Nothing changes without `yes=True`."""

from typing import TYPE_CHECKING, cast

from audit.api.base import Base
from audit.times import TypedTime

if TYPE_CHECKING:
    import polars as pl

    from erasure.plan import Report


class Erasure(Base):
    def erase(
        self,
        subject: str,
        *more_subjects: str,
        type: str | None = None,
        yes: bool = False,
        operator: str | None = None,
        received: TypedTime | None = None,
        approve_large: bool = False,
    ) -> "pl.DataFrame":
        """The plan, or with `yes` what was done. `erasures` tells whether it is complete."""
        from audit.erasing import received_at
        from erasure.service import erase

        report = erase(
            self.settings,
            [str(each) for each in (subject, *more_subjects)],
            type,
            apply=yes,
            operator=operator,
            received=received_at(received),
            approve_large=approve_large,
        )
        return self._reported(report)

    def erasures(self) -> "pl.DataFrame":
        """Every request: overdue ones first, then the newest."""
        from audit.erasing import REQUESTS, frame
        from erasure.requests import listing

        self.notes = []
        return frame(listing(self.settings), REQUESTS)

    def certificate(self, id_or_subject: str) -> str:
        """Of that request, or of each request for that subject."""
        from erasure.certificate import certificate
        from erasure.requests import find

        return "\n".join(certificate(each).text() for each in find(self.settings, id_or_subject))

    def resume_erasure(self, *ids: str, yes: bool = False) -> "pl.DataFrame":
        """Go on with these requests, or with every unfinished one."""
        from erasure.service import resume

        return self._reported(resume(self.settings, ids, apply=yes))

    def approve_erasure(
        self, *ids: str, operator: str | None = None, yes: bool = False
    ) -> "pl.DataFrame":
        """Carry out requests that await approval."""
        from erasure.service import approve

        return self._reported(approve(self.settings, ids, apply=yes, operator=operator))

    def attest_erasure(
        self, id: str, *datasets: str, operator: str, note: str, yes: bool = False
    ) -> "pl.DataFrame":
        """Vouch that blocked datasets were settled by hand."""
        from erasure.service import attest

        return self._reported(
            attest(self.settings, id, datasets, operator=operator, note=note, apply=yes)
        )

    def recheck_erasures(self, *, yes: bool = False) -> "pl.DataFrame":
        """Erased subjects that came back, and retained rows whose time is up."""
        from audit.erasing import FINDINGS, frame
        from erasure.recheck import recheck

        report = recheck(self.settings, apply=yes)
        self.notes = report.notes
        return frame(report.rows, FINDINGS)

    def export_subject(self, subject: str, *, type: str | None = None) -> "dict[str, pl.DataFrame]":
        """The subject's rows, by dataset. `notes` names what was left out."""
        import polars as pl

        from audit.erasing import export_notes
        from erasure.export import export

        parts = list(export(self.settings, str(subject), type))
        self.notes = list(export_notes(parts))
        return {p.dataset: cast("pl.DataFrame", pl.from_arrow(p.rows)) for p in parts if p.rows}

    def retention(
        self, *, yes: bool = False, operator: str | None = None, approve_large: bool = False
    ) -> "pl.DataFrame":
        """What is past its ceiling, derived datasets with no policy, and contradictions."""
        from erasure.retention import enforce

        return self._reported(
            enforce(self.settings, apply=yes, operator=operator, approve_large=approve_large)
        )

    def _reported(self, report: "Report") -> "pl.DataFrame":
        from audit.erasing import PLAN, frame

        self.notes = report.notes
        return frame(report.rows, PLAN)
