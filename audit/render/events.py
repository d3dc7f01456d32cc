"""The cards of investigations: activity, traces, timelines, matches, findings and PII."""

from functools import partial

from audit.render.cards import Card, Row, headline, joined, labelled, layout, short

_CLAIMED = "claimed by a comment or tag, not authenticated"


_list = partial(str.join, ", ")


def _count(rows: int | None) -> str | None:
    return None if rows is None else f"{rows:,}"


def _claim(row: Row) -> str | None:
    return joined(row["claimed_user"], _CLAIMED) if row["claimed_user"] else None


@layout
def activity(row: Row) -> Card:
    told = row | {"status": "ok" if row["action"] == "refused" else row["status"]}
    told["certain"] = row["certain"] or not row["dataset"]
    mark = "  [PII]" if row["pii_certain"] else "  [possibly PII]" if row["pii"] else ""
    return headline(told, row["action"]) + mark, {
        "for": _claim(row),
        "via": row["via"],
        "columns": _list(row["columns"] or ()),
        "pii": _list(row["pii"]),
        "rows": _count(row["rows"]),
        "query": row["query_id"],
    }


@layout
def trace(row: Row) -> Card:
    moved = {"copy": "copied it to", "export": "exported it to", "view": "exposed it in the view"}
    action = moved[row["event"]] if row["source"] else row["event"]
    if row["event"] == "view" and row["query_id"] is None:
        row, action = row | {"user": "(already defined)"}, "visible in the view"
    return headline(row, action), {
        "from": row["source"],
        "via": row["via"],
        "columns": _list(row["columns"] or ()),
        "replaced": row["replaced_at"] and row["replaced_at"][:23] + "Z",
        "query": row["query_id"],
    }


@layout
def timeline(row: Row) -> Card:
    return headline(row | {"dataset": None}, joined(row["action"], row["operation"], ": ") or ""), {
        "via": row["via"],
        "columns": _list(row["columns"] or ()),
        "rows": _count(row["rows"]),
        "job": joined(row["job"], labelled("commit", short(row["commit"]))),
        "query": row["query_id"],
    }


@layout
def matches(row: Row) -> Card:
    place = f"in its {row['found_in'].replace('_', ' ')}"
    place += "" if row["whole_word"] else ", as part of a word"
    return headline(row | {"status": row["status"] or "ok"}, place), {
        "match": " ".join(row["excerpt"].split()),
        "query": row["query_id"],
    } | ({"sql": None} if row["found_in"] == "text" else {})


@layout
def findings(row: Row) -> Card:
    return headline(row, row["rule"]), {
        "reason": row["reason"],
        "for": _claim(row),
        "evidence": _list(row["evidence"]),
    }


@layout
def personal_columns(row: Row) -> Card:
    return f"{row['dataset']}.{row['column']}  {row['status']}", {
        "reason": row["reason"],
        "path": " -> ".join(row["path"]) if len(row["path"]) > 1 else None,
    }
