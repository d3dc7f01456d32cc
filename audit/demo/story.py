"""What happens in the demo. Each chapter is a function of the site, named in CHAPTERS."""

import shlex
from datetime import UTC, datetime

from audit.demo import analytics, gateway, lake
from audit.demo.cost import explain_the_bill
from audit.demo.narration import audit, heading, say
from audit.demo.site import Site

ERASED_ACTOR = "octo007"


def build_platform(site: Site) -> None:
    heading("A small data platform")
    say("A loader appends two days of GitHub events to the Iceberg table lake.raw.events_raw.")
    site.write_settings()
    lake.load_day(site, days_ago=3)
    lake.load_day(site, days_ago=2)
    say("dbt builds dim_actors, fact_events, repo_daily and the view actor_directory on DuckDB.")
    analytics.create_project(site)
    analytics.commit(site, "1-models", "data-platform", "Model the GitHub events")
    analytics.run_dbt(site)
    gateway.query(site, "bi_dashboard", "select count(actor_id) from analytics.dim_actors")


def carry_on_working(site: Site) -> None:
    say("Two teams commit, a third day is loaded, dbt runs again, and people query the mart.")
    analytics.commit(site, "2-emails", "growth", "Keep only well-formed e-mail addresses")
    analytics.commit(site, "3-pushes", "reporting", "Count pushes per repository")
    lake.load_day(site, days_ago=1)
    analytics.run_dbt(site)
    gateway.query(site, "bi_dashboard", "select repo, day, pushes from analytics.repo_daily")
    gateway.query(site, "contractor", "select actor, contact from analytics.actor_directory")


def investigate(site: Site) -> None:
    count = "select count(*) - count(email), count(*) from analytics.dim_actors"
    [(nulls, actors)] = gateway.query(site, "analyst", count)
    noticed = f"{datetime.now(UTC):%F %T}"
    say(f"At {noticed} UTC an analyst finds that {nulls} of {actors} actors have no e-mail.")

    heading("Ingest what the tools wrote")
    say("DuckDB has no users, so the statements were logged as a SQL gateway would log them.")
    audit("ingest", "sql", "logs/gateway.jsonl", "--dialect", "duckdb")
    audit("ingest", "openlineage", "logs/openlineage.jsonl")
    audit("ingest", "dbt", "logs/dbt")
    audit("ingest", "git", site.repository.name)

    heading("Who wrote the nulls?")
    say("The first write is the one that the analyst saw. Its commit line names the change.")
    audit("who-wrote", "dim_actors", "--at", noticed)

    heading("Who has read the e-mail addresses?")
    say("One reader never named the table or the column, and went through a view.")
    audit("who-read", "dim_actors", "--column", "email")


def erase_an_actor(site: Site) -> None:
    heading("Erase a person")
    say(
        f"{ERASED_ACTOR} asks to be forgotten. The settings say only where actors enter, and where",
        "the dbt project is. The trail knows the rest, including a copy that an analyst made.",
    )
    copy = "create table main.mailing as select actor as login, email from analytics.dim_actors"
    gateway.query(site, "analyst", copy, read_only=False)
    audit("ingest", "sql", "logs/gateway.jsonl", "--dialect", "duckdb")
    audit("erase", "--subject", ERASED_ACTOR)
    audit("erase", "--subject", ERASED_ACTOR, "--operator", "privacy_office", "--yes")
    say("", "The store now knows them only by a keyed digest, which still finds the certificate.")
    audit("erasure", "show", ERASED_ACTOR)


def invite(site: Site) -> None:
    heading("Ask your own questions")
    say(
        f"  cd {shlex.quote(str(site.folder))}",
        "  audit datasets",
        "  audit who-wrote events_raw",
        "  audit sql 'select user, dataset, action, count(*) from accesses group by all'",
    )


CHAPTERS = (build_platform, carry_on_working, investigate, explain_the_bill, erase_an_actor, invite)
