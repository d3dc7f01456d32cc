from datetime import UTC, datetime, timedelta

import pytest

from tests.correlate.history import statement
from trail.errors import QuestionError


def by_principal(frame):
    return {row["principal"]: row for row in frame.to_dicts()}


def log(site, *lines):
    """Each line is (days ago, user, text)."""
    now = datetime.now(UTC)
    rows = [
        statement(n, user, text, database=site.database)
        | {"start_time": (now - timedelta(days=days, minutes=1)).isoformat()}
        for n, (days, user, text) in enumerate(lines)
    ]
    site.history.ingest("sql", rows, dialect="postgres")


def test_who_can_read_follows_roles_and_views_beside_who_did(site, run):
    site.apply()
    site.sql(
        """
        create schema side; create view side.mail as select email as m from marts.dim_actors;
        create view side.ids as select id from marts.dim_actors;
        create role team; grant team to intern; grant select on side.mail to team;
        create user counter; grant select on side.ids to counter
        """
    )
    log(
        site,
        (3, "officer", "select email from marts.dim_actors"),
        (2, "analyst", "select login, email from marts_masked.dim_actors"),
        (2, "intern", "select m from side.mail"),
        (1, "leaver", "select email from marts.dim_actors"),
    )
    found = by_principal(site.trail.who_can_read("DIM_ACTORS.email"))
    assert {name: (r["access"], r["declared"], r["reads"]) for name, r in found.items()} == {
        "analyst": ("masked", True, 0),
        "analytics_reader": ("masked", True, 0),
        "loader": ("masked", True, 0),
        "pipeline_writer": ("masked", True, 0),
        "officer": ("clear", True, 1),
        "pii_admin": ("clear", True, 0),
        "intern": ("clear", False, 1),
        "team": ("clear", False, 0),
        "postgres": ("clear", False, 0),
        "leaver": ("none", None, 1),
    }
    assert found["intern"]["through"] == ["team > view side.mail"]
    whole = {
        r["principal"]: r for r in run("who-can-read", "dw.marts.dim_actors", "-f", "json").rows
    }
    assert (whole["analyst"]["masked"], whole["analyst"]["reads"]) == (["email"], 1)
    assert whole["counter"]["masked"] == ["email", "login"]
    assert (
        by_principal(site.trail.who_can_read("dim_actors", since="36h ago"))["officer"]["reads"]
        == 0
    )


def test_who_can_read_needs_no_file_or_store_and_shows_public(site):
    (site.folder / "governance" / "grants.yml").unlink()
    site.sql("grant select on marts.dim_actors to public")
    found = by_principal(site.trail.who_can_read("dim_actors.email"))
    assert (found["public"]["kind"], found["public"]["reads"]) == ("everyone", None)
    with pytest.raises(QuestionError, match=r"the nearest is dim_actors\.email"):
        site.trail.who_can_read("dim_actors.emial")


def test_unused_grants_and_members(site, run):
    site.apply()
    log(
        site,
        (40, "officer", "select email from marts.dim_actors"),
        (5, "loader", "insert into marts.repo_daily (repo) values ('a')"),
        (0, "analyst", "select * from marts_masked.dim_actors"),
    )
    outcome = run("grants", "unused", "--days", 30, "-f", "json")
    found = {(r["role"], r["privilege"], r["object"].rpartition(".")[2]): r for r in outcome.rows}
    assert outcome.code == 1
    assert set(found) == {
        ("analytics_reader", "select", "repo_daily"),
        ("pipeline_writer", "select", "repo_daily"),
        *(("pipeline_writer", p, "dim_actors") for p in ("select", "insert", "update", "delete")),
        ("officer", "member", "pii_admin"),
    }
    assert found["officer", "member", "pii_admin"]["last_used"]
    assert all(row["certain"] for row in outcome.rows)
    assert not site.trail.grants_unused(90)["certain"].any()


def test_reads_that_the_file_does_not_allow(site, run):
    site.apply()
    log(
        site,
        (9, "postgres", "create view marts.plain as select id from raw.actors"),
        (8, "postgres", "select * from marts.dim_actors"),
        (7, "analyst", "select id from marts.plain"),
        (6, "analyst", "select email from marts_masked.dim_actors"),
        (5, "officer", "select email from marts.dim_actors"),
        (4, "analyst", "select email from marts.dim_actors"),
        (3, "loader", "select id from raw.actors"),
        (2, "intern", "select id from marts.dim_actors"),
        (1, "intern", "select login from marts.dim_actors"),
    )
    site.sql("create view marts.plain as select id from raw.actors")
    outcome = run("grants", "violations", "-f", "json")
    assert outcome.code == 1
    assert [(r["user"], r["reason"], r["reads"], r["query_id"]) for r in outcome.rows] == [
        ("analyst", "it read masked email", 1, "q5"),
        ("intern", "no role of theirs may read it", 2, "q8"),
        ("loader", "no role of theirs may read it", 1, "q6"),
    ]
    assert site.trail.grants_violations(since="1h ago").is_empty()


def test_accounts_that_differ_only_in_case_keep_their_own_reads(site):
    site.apply()
    site.sql('create user "Officer"; grant pii_admin to "Officer"')
    users = ("Officer", "officer", "officer", "ANALYST", "analyst", "Gone", "gone")
    log(site, *((1, user, "select id from marts.dim_actors") for user in users))
    found = site.trail.who_can_read("dim_actors").select("principal", "reads").rows()
    assert {name: reads for name, reads in found if reads} == {
        **{"Officer": 1, "officer": 2, "analyst": 2},
        **{"Gone": 1, "gone": 1},
    }
