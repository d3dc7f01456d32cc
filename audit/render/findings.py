"""Findings as cards and as GitHub annotations, and the cards of impact, ranks and badges."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from audit.render.cards import Card, Row, joined, labelled, layout
from audit.terminal import visible
from governance.checks.finding import Finding


def _finding(row: Row) -> Card:
    subject = joined(row["dataset"], row["column"], ".")
    path = " -> ".join(row["path"]) if len(row["path"]) > 1 else None
    details = {"why": row["message"], "path": path, "mend": row["mend"], "file": row["file"]}
    return f"{row['severity']}  {row['rule']}  {subject}", details


def _affected(row: Row) -> Card:
    doubt = "" if row["certain"] else "  (possible)"
    reads = row["reads"] and f"{row['reads']:,}, last at {row['last_read'][:19]}Z"
    details = {"owner": row["owner"], "reads": reads, "path": " -> ".join(row["path"])}
    return f"{row['kind']}  {row['name']}  {', '.join(row['use'])}{doubt}", details


def _ranked(row: Row) -> Card:
    feeds = ", ".join(f"{part} {row[part]}" for part in ("models", "exposures", "readers"))
    details = {"lacks": "; ".join(row["advice"]), "weak": "; ".join(row["weak_tests"])}
    return f"{row['rank']}  {row['dataset']}  ({feeds})", dict(details)


def _badge(row: Row) -> Card:
    tests = joined(
        row["tests"], labelled("last at", row["tested_at"] and row["tested_at"][:19] + "Z")
    )
    why = "; ".join(reason.removesuffix(".") for reason in row["lacks"])
    details = {"owner": row["owner"], "tests": tests, "why": why}
    return f"{row['badge']}  {row['dataset']}", details


findings, affected, ranks, badges = map(layout, (_finding, _affected, _ranked, _badge))


def annotations(found: Iterable[Finding], project: Path) -> Iterator[str]:
    """GitHub's workflow commands. `project` is the dbt project's folder in the repository."""
    for each in found:
        title = f"{each.rule}: {joined(each.dataset, each.column, '.')}"
        properties = {"file": each.file and (project / each.file).as_posix(), "title": title}
        head = ",".join(
            f"{key}={_escaped(text).replace(':', '%3A').replace(',', '%2C')}"
            for key, text in properties.items()
            if text
        )
        lines = each.message, f"Path: {' -> '.join(each.path)}", f"Mend: {each.mend}"
        yield f"::{each.severity} {head}::{'%0A'.join(map(_escaped, lines))}\n"


def _escaped(text: str) -> str:
    return visible(text).replace("%", "%25")
