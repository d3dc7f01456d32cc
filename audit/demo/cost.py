"""The demo's chapter on cost: the mart's real statements, and a bill that is only stated."""

import duckdb
import yaml

from audit import tagging
from audit.demo.narration import audit, heading, say
from audit.demo.site import Site, write_yaml

_DAILY_BILL = 24
_REPORT = "select repo, sum(pushes) as pushes from analytics.repo_daily group by repo"


def explain_the_bill(site: Site) -> None:
    heading("Who spent the bill?")
    say("A report runs through audit.tagging, which tags its statements and records their time.")
    connection = tagging.wrap(duckdb.connect(site.mart), team="reporting", user="report_job")
    with connection, tagging.tags(job="weekly_report"):
        connection.execute(_REPORT).fetchall()
    audit("ingest", "duckdb", site.mart.name)

    say(
        "", f"DuckDB sends no bill, so cost.yml supposes {_DAILY_BILL} USD a day, to share by time."
    )
    settings = yaml.safe_load((site.folder / "audit.yml").read_text())
    settings["cost"] = {
        "bills": [{"platform": "duckdb", "amount": _DAILY_BILL, "per": "day"}],
        "teams": {"data-platform": {"users": ["dbt_*"]}, "reporting": {"users": ["bi_*"]}},
    }
    write_yaml(site.folder / "cost.yml", settings)
    audit("cost", "--by", "team", "--config", "cost.yml")
    audit("cost", "--by", "model", "--config", "cost.yml")
