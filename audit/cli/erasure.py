"""erase, erasure, subject and retention."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from audit.cli.options import OutputFormat, settings_of
from audit.render import Format, show_rows

if TYPE_CHECKING:
    from erasure.plan import Report

app = typer.Typer()
requests = typer.Typer(no_args_is_help=True, help="Follow erasure requests to their end.")
subject = typer.Typer(no_args_is_help=True, help="Answer a person's request for their data.")
retention = typer.Typer(no_args_is_help=True, help="Keep rows no longer than the policies allow.")
app.add_typer(requests, name="erasure")
app.add_typer(subject, name="subject")
app.add_typer(retention, name="retention")

Yes = Annotated[bool, typer.Option("--yes", help="Do it. Without this, only the plan is shown.")]
SubjectType = Annotated[
    str | None,
    typer.Option("--type", metavar="NAME", help="A key of erasure.subjects, if there are several."),
]
Operator = Annotated[
    str | None, typer.Option(metavar="NAME", help="Who is acting. By default your login name.")
]
ApproveLarge = Annotated[
    bool,
    typer.Option("--approve-large", help="Allow a delete of over 1,000 rows and 20% of a table."),
]
RequestId = Annotated[str, typer.Argument(metavar="ID", help="The request.")]


@app.command()
def erase(
    context: typer.Context,
    subjects: Annotated[
        list[str] | None,
        typer.Option("--subject", metavar="VALUE", help="Who is to be erased. It may be repeated."),
    ] = None,
    from_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="More subjects, one a line.")
    ] = None,
    column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The subjects' column, if FILE is CSV, JSON or Parquet."),
    ] = None,
    kind: SubjectType = None,
    yes: Yes = False,
    operator: Operator = None,
    received: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="When the person asked, which starts the deadline."),
    ] = None,
    approve_large: ApproveLarge = False,
    publish: Annotated[
        bool, typer.Option("--publish", help="Send the request to Kafka, for the consumer to do.")
    ] = False,
    format: OutputFormat = Format.TABLE,
) -> None:
    """Erase people from every table derived from their data, history included.

    Each dataset gets an action (delete, recompute, retain, none or blocked) and a reason. Exits
    with 1 while anything is blocked or awaits approval.
    """
    from audit.erasing import received_at
    from erasure import service
    from erasure.requests import RequestError

    settings, subjects = settings_of(context), list(subjects or ())
    if from_file:
        from erasure.subject_file import read_subjects

        subjects += read_subjects(from_file, column, settings.erasure)
    if not subjects:
        raise RequestError("name who is to be erased, with --subject or --from-file")
    if publish and approve_large:
        raise RequestError("--approve-large cannot be sent with --publish")
    if publish and yes:
        from erasure.consumer import publishing

        sent = publishing.publish(settings, subjects, kind, operator, received_at(received))
        show_rows([{"id": each} for each in sent], format, [publishing.what_follows(settings)])
        return
    report = service.erase(
        settings,
        subjects,
        kind,
        apply=yes,
        operator=operator,
        received=received_at(received),
        approve_large=approve_large,
    )
    _finish(report, format)


@requests.command("list")
def list_requests(context: typer.Context, format: OutputFormat = Format.TABLE) -> None:
    """List the requests: overdue ones first, then the newest. Exits with 1 if any is overdue."""
    from audit.erasing import REQUESTS, frame
    from erasure.requests import listing

    found = listing(settings_of(context))
    late = [f"OVERDUE: {r['id']} was due on {r['deadline']:%F}." for r in found if r["overdue"]]
    show_rows(frame(found, REQUESTS), format, late)
    raise typer.Exit(1 if late else 0)


@requests.command()
def show(
    context: typer.Context,
    wanted: Annotated[
        str, typer.Argument(metavar="ID_OR_SUBJECT", help="A request's id, or an identifier.")
    ],
    format: OutputFormat = Format.TABLE,
) -> None:
    """Show a request's certificate; in other formats, a row for each of its datasets.

    Exits with 1 unless the request is finished.
    """
    from audit.erasing import DETAILS, frame, print_certificates
    from audit.terminal import tell
    from erasure.requests import find

    found = find(settings_of(context), wanted)
    if format is Format.TABLE:
        print_certificates(found)
        tell(*(f"Run: {s};" for r in found for o in r.outcomes for s in o.statements))
    else:
        rows = [
            {"request": r.id, "state": r.state, "until": o.until, "verified": o.verified} | o.row()
            for r in found
            for o in r.outcomes
        ]
        show_rows(frame(rows, DETAILS), format)
    raise typer.Exit(0 if all(each.closed for each in found) else 1)


@requests.command()
def resume(
    context: typer.Context,
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]", help="By default, all that are unfinished."),
    ] = None,
    yes: Yes = False,
    format: OutputFormat = Format.TABLE,
) -> None:
    """Go on with requests that were interrupted or blocked."""
    from erasure import service

    _finish(service.resume(settings_of(context), ids or (), apply=yes), format)


@requests.command()
def approve(
    context: typer.Context,
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="Requests that await approval.")],
    operator: Operator = None,
    yes: Yes = False,
    format: OutputFormat = Format.TABLE,
) -> None:
    """Carry out requests that wait because they are large, or came unsigned."""
    from erasure import service

    _finish(service.approve(settings_of(context), ids, apply=yes, operator=operator), format)


@requests.command()
def reject(
    context: typer.Context,
    request_id: RequestId,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the ledger.")],
    operator: Operator = None,
    yes: Yes = False,
) -> None:
    """Close a request that awaits approval, with nothing erased."""
    from audit.terminal import tell
    from erasure import service

    service.reject(settings_of(context), request_id, reason, apply=yes, operator=operator)
    tell(f"Request {request_id} is rejected." if yes else "Nothing was changed. --yes rejects it.")


@requests.command()
def attest(
    context: typer.Context,
    request_id: RequestId,
    datasets: Annotated[list[str], typer.Argument(metavar="DATASET", help="What was blocked.")],
    operator: Annotated[str, typer.Option(metavar="NAME", help="Who vouches for it.")],
    note: Annotated[str, typer.Option(metavar="TEXT", help="What was done.")],
    yes: Yes = False,
    format: OutputFormat = Format.TABLE,
) -> None:
    """Vouch that blocked datasets were settled by hand, and go on with the request."""
    from erasure import service

    settings = settings_of(context)
    report = service.attest(settings, request_id, datasets, operator=operator, note=note, apply=yes)
    _finish(report, format)


@requests.command()
def recheck(context: typer.Context, yes: Yes = False, format: OutputFormat = Format.TABLE) -> None:
    """Find erased subjects that came back, and retained rows whose time is up.

    Exits with 1 if there are any, unless --yes erased them.
    """
    from audit.erasing import FINDINGS
    from erasure.recheck import recheck

    _finish(recheck(settings_of(context), apply=yes), format, FINDINGS)


@subject.command()
def export(
    context: typer.Context,
    value: Annotated[str, typer.Option("--subject", metavar="VALUE", help="Whose rows.")],
    kind: SubjectType = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="A new folder, to get a file for each dataset."),
    ] = None,
    format: OutputFormat = Format.TABLE,
) -> None:
    """Give a person their rows, from every table that an erasure would delete from.

    With --out, the files are in --format, or else CSV. Exits with 1 if a table is out of reach.
    """
    from audit.erasing import export_notes, print_export, save_export
    from audit.terminal import tell
    from erasure.export import export

    parts = list(export(settings_of(context), value, kind))
    if out:
        save_export(parts, out, Format.CSV if format is Format.TABLE else format)
    else:
        print_export(parts, format)
    tell(*export_notes(parts))
    raise typer.Exit(1 if any(part.missed for part in parts) else 0)


@retention.command("plan")
def plan_retention(context: typer.Context, format: OutputFormat = Format.TABLE) -> None:
    """Show what is past its ceiling, derived datasets with no policy, and contradictions.

    Exits with 1 for anything blocked, without a policy or in conflict.
    """
    from erasure.retention import enforce

    _finish(enforce(settings_of(context), apply=False), format)


@retention.command("apply")
def apply_retention(
    context: typer.Context,
    yes: Yes = False,
    operator: Operator = None,
    approve_large: ApproveLarge = False,
    format: OutputFormat = Format.TABLE,
) -> None:
    """Remove the rows that are past their ceiling from every version, and record it."""
    from erasure.retention import enforce

    settings = settings_of(context)
    _finish(enforce(settings, apply=yes, operator=operator, approve_large=approve_large), format)


def _finish(report: "Report", format: Format, columns: dict[str, Any] | None = None) -> NoReturn:
    from audit.erasing import PLAN, frame

    show_rows(frame(report.rows, columns or PLAN), format, report.notes)
    raise typer.Exit(0 if report.clean else 1)
