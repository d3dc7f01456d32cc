"""The dbt project: its commits, and its runs, which `dbt-ol` reports to OpenLineage."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

from dbt.cli.main import dbtRunner

from audit.demo import gateway
from audit.demo.site import Site, write_yaml
from trail.errors import AuditError

_COMMITS = Path(__file__).parent / "commits"
_LOGGING = ("--log-level=none", "--log-level-file=debug", "--log-format-file=json")


def create_project(site: Site) -> None:
    site.run_in_repository("git", "init", "--initial-branch=main")
    (site.repository / ".gitignore").write_text("profiles.yml\ntarget/\nlogs/\n")
    target = {
        "type": "duckdb",
        "path": str(site.mart),
        "schema": "analytics",
        "threads": 1,
        "keep_open": False,
        "plugins": [{"module": "iceberg", "config": {"catalog": "lake", **site.catalog}}],
    }
    profile = {"github_events": {"target": "prod", "outputs": {"prod": target}}}
    write_yaml(site.repository / "profiles.yml", profile)


def commit(site: Site, files: str, team: str, message: str) -> None:
    """Commit the files of `commits/<files>` in the name of a team."""
    shutil.copytree(
        _COMMITS / files, site.repository, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    # Git reads the user's default ignore and attribute files even when it reads no config.
    git = ("git", "-c", "core.excludesFile=", "-c", "core.attributesFile=")
    site.run_in_repository(*git, "add", "--all")
    identity = ("-c", f"user.name={team}", "-c", f"user.email={team}@example.com")
    site.run_in_repository(*git, *identity, "commit", "--message", message)


def run_dbt(site: Site) -> None:
    """Build every model, and keep the run's artifacts as a scheduler would."""
    transport = {"type": "file", "log_file_path": str(site.lineage_log), "append": True}
    log = site.repository / "logs" / "dbt.log"
    log.unlink(missing_ok=True)
    with chdir(site.repository):  # In this process, since imports are most of dbt's time.
        done = dbtRunner().invoke(["run", *_LOGGING])
    if not done.success:
        raise AuditError(f"dbt failed: {done.exception or f'see {log}'}")
    site.run_in_repository("dbt-ol", "send-events", OPENLINEAGE__TRANSPORT=json.dumps(transport))
    kept = site.dbt_artifacts / f"run-{len(list(site.dbt_artifacts.iterdir())) + 1}"
    kept.mkdir()
    for artifact in ("manifest.json", "run_results.json"):
        shutil.copy(site.repository / "target" / artifact, kept)
    gateway.record_dbt_log(site, log)
