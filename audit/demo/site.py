"""The demo's folder: where everything lives, and how programs are run in it."""

import os
import subprocess
import sysconfig
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import yaml

from trail.errors import AuditError, SettingsError

LAKE_NAMESPACE = "iceberg://lake"
EVENTS_TABLE = "raw.events_raw"

# The user's own settings for these tools could redirect the demo, or send its events elsewhere.
_FOREIGN_VARIABLES = ("GIT_", "DBT_", "OPENLINEAGE", "PYICEBERG_", "AUDIT_")


@dataclass(frozen=True)
class Site:
    folder: Path

    @property
    def lake(self) -> Path:
        return self.folder / "lake"

    @property
    def catalog(self) -> dict[str, str]:
        uri = f"sqlite:///{self.lake}/catalog.db"
        return {"type": "sql", "uri": uri, "warehouse": f"file://{self.lake}"}

    @property
    def mart(self) -> Path:
        return self.folder / "mart.duckdb"

    @property
    def repository(self) -> Path:
        return self.folder / "analytics"

    @property
    def query_log(self) -> Path:
        return self.folder / "logs" / "gateway.jsonl"

    @property
    def lineage_log(self) -> Path:
        return self.folder / "logs" / "openlineage.jsonl"

    @property
    def dbt_artifacts(self) -> Path:
        return self.folder / "logs" / "dbt"

    def write_settings(self) -> None:
        lake = {"kind": "iceberg", "namespaces": [LAKE_NAMESPACE], "catalog": self.catalog}
        mart = {"kind": "duckdb", "namespaces": [f"duckdb://{self.mart}"], "path": self.mart.name}
        settings: dict[str, object] = {
            "warehouses": {"lake": lake, "mart": mart},
            # dbt copies its Iceberg source into DuckDB, and reports it under the copy's name.
            "aliases": {f"mart.{EVENTS_TABLE}": f"lake.{EVENTS_TABLE}"},
        }
        source = f"lake.{EVENTS_TABLE}"
        columns = ("actor", "actor_id", "email")
        settings["erasure"] = {
            "subjects": {column: {source: column} for column in columns},
            "links": [{"from": "actor", "to": to, "via": source} for to in columns[1:]],
            "dbt": {"project": self.repository.name},
        }
        write_yaml(self.folder / "audit.yml", settings)

    def enter(self) -> None:
        """Give the rest of this process, and its children, the demo's folder and environment."""
        os.chdir(self.folder)
        for name in [name for name in os.environ if name.startswith(_FOREIGN_VARIABLES)]:
            del os.environ[name]
        os.environ.update(
            PATH=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
            DO_NOT_TRACK="1",
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
        )

    def run_in_repository(self, *command: str, **variables: str) -> None:
        done = subprocess.run(
            command,
            cwd=self.repository,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if done.returncode:
            log = self.folder / "logs" / "failure.log"
            log.write_bytes(done.stdout)
            raise AuditError(f"{' '.join(command)} failed; its output is in {log}")


def new_site(folder: Path | None) -> Site:
    if folder is None:
        names = (Path(f"audit-demo-{n}" if n > 1 else "audit-demo") for n in count(1))
        folder = next(name for name in names if not os.path.lexists(name))
    if folder.exists() and any(folder.iterdir()):
        raise SettingsError(f"{folder} is not empty; name a new folder, or none")
    site = Site(folder.resolve())
    if unusable := set(str(site.folder)) & set("#?%{"):
        raise SettingsError(
            f"{site.folder} has {min(unusable)!r} in its path, which Iceberg or dbt would misread; "
            "name another folder"
        )
    for part in (site.lake, site.repository, site.dbt_artifacts):
        part.mkdir(parents=True)
    return site


def write_yaml(file: Path, content: object) -> None:
    file.write_text(yaml.safe_dump(content, sort_keys=False))
