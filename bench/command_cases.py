"""What bench.commands times: each command, with its Python method and its page."""

from collections.abc import Callable
from typing import NamedTuple

from audit import Trail
from bench.lineage import FOCUS
from bench.platforms import FIRST_DAY


class Case(NamedTuple):
    words: str = ""
    """After `audit`."""
    call: Callable[[Trail], object] | None = None
    page: str = ""


NOT_TIMED = {
    **dict.fromkeys(["consume", "topics", "run"], "they need Kafka, or never end: bench.streams"),
    "demo": "its time is dbt's",
    **dict.fromkeys(
        ["erasure approve", "erasure attest", "approve_erasure", "attest_erasure"],
        "each saves a decision, and then runs the pass that `erase --yes` times",
    ),
    "erasure reject": "it only adds a line to the ledger",
}
INGESTS = {
    "snowflake": ("snowflake", {}),
    "openlineage": ("openlineage", {}),
    "dbt": ("dbt", {}),
    "sql": ("sql", {"dialect": "duckdb"}),
    "git": (".", {}),
}
"""Each kind's folder and options."""

_TABLE, _USER, _DAY = "raw.actors_current", "USER_7", str(FIRST_DAY)
_QUERY = "select user, count(*) from accesses group by 1"
_EVER = 36_500


def questions(model: str, run: str) -> list[Case]:
    """Those that change nothing. `model` is a dbt model with PII, and `run` one of its builds."""
    minute, column = f"{_DAY}T00:30", f"{model}.status"
    return [
        Case("status", Trail.status, "/coverage"),
        Case("datasets", Trail.datasets, "/"),
        Case(f"who-read {_TABLE}", lambda t: t.who_read(_TABLE), f"/who-read?name={_TABLE}"),
        Case(
            f"who-read {_TABLE} --at {minute}",
            lambda t: t.who_read(_TABLE, at=minute),
            f"/who-read?name={_TABLE}&at={minute}",
        ),
        Case(f"who-wrote {model}", lambda t: t.who_wrote(model), f"/who-wrote?name={model}"),
        Case(f"sql '{_QUERY}'", lambda t: t.sql(_QUERY)),
        Case(f"why {model}", lambda t: t.why(model), f"/why?name={model}"),
        Case(f"activity {_USER}", lambda t: t.activity(_USER), f"/user?name={_USER}"),
        Case(f"trace {_TABLE}", lambda t: t.trace(_TABLE), f"/trace?name={_TABLE}"),
        Case(f"lineage {FOCUS}", lambda t: t.lineage(FOCUS), f"/lineage?name={FOCUS}"),
        Case(f"timeline {model}", lambda t: t.timeline(model), f"/dataset?name={model}"),
        Case("show read-5", lambda t: t.show("read-5"), "/show?id=read-5"),
        Case("search segment-4242", lambda t: t.search("segment-4242"), "/search?q=segment-4242"),
        Case("suspicious", Trail.suspicious, "/suspicious"),
        Case(
            f"report --dataset {model}",
            lambda t: t.report("report.html", dataset=model),
            f"/report.html?dataset={model}",
        ),
        Case(page=f"/report?user={_USER}"),
        Case(page="/users"),
        Case(page="/runs"),
        Case(page=f"/run?id={run}"),
        Case("pii", Trail.pii, "/pii"),
        Case("verify", Trail.verify, "/verify"),
        Case("cost", Trail.cost, "/cost"),
        Case(f"cost diff --at {_DAY}", lambda t: t.cost_diff(at=_DAY), f"/cost/diff?at={_DAY}"),
        Case(f"cost budgets --at {_DAY}", lambda t: t.cost_budgets(_DAY)),
        Case("cost untagged", Trail.cost_untagged, "/cost/untagged"),
        Case("cost unused", Trail.cost_unused, "/cost/unused"),
        Case("cost products", Trail.cost_products, "/cost/products"),
        Case("cost dbt-macro"),
        Case("check", Trail.check),
        Case(f"impact {column} --days {_EVER}", lambda t: t.impact(column, days=_EVER)),
        Case(f"tests rank --days {_EVER}", lambda t: t.tests_rank(days=_EVER)),
        Case("certify", Trail.certify),
        Case("grants plan", Trail.grants_plan),
        Case("grants plan --script", Trail.grants_script),
        Case(
            "grants apply --yes --warehouse mart",
            lambda t: t.grants_apply(yes=True, warehouse="mart"),
        ),
        Case(f"grants unused --days {_EVER}", lambda t: t.grants_unused(_EVER)),
        Case("grants violations", Trail.grants_violations),
        Case(f"who-can-read {_TABLE}", lambda t: t.who_can_read(_TABLE)),
        Case("subject export --subject user-1", lambda t: t.export_subject("user-1")),
        Case("retention plan", Trail.retention),
        Case("erase --subject user-1", lambda t: t.erase("user-1")),
    ]


CHANGES = [
    Case("erase --subject user-2 --yes", lambda t: t.erase("user-3", yes=True)),
    Case("retention apply --yes"),
    Case("collect"),
]
"""Each may leave the index to be brought up to date, which is not counted against the next."""


def after_erasure(request: str) -> list[Case]:
    return [
        Case("erasure list", Trail.erasures, "/erasures"),
        Case("erasure show user-2", lambda t: t.certificate("user-2"), f"/erasure?id={request}"),
        Case("erasure resume --yes", lambda t: t.resume_erasure(yes=True)),
        Case("erasure recheck", Trail.recheck_erasures),
    ]
