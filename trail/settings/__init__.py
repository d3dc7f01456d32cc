"""`audit.yml`: optional, validated whole, with paths relative to the file."""

import os
import re
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, ValidationError

from trail.bounded_yaml import BoundedLoader, described, read_yaml
from trail.errors import SettingsError
from trail.settings.collect import CollectSettings
from trail.settings.cost import CostSettings
from trail.settings.erasure import ErasureSettings, Policy
from trail.settings.governance import GovernanceSettings
from trail.settings.investigation import InvestigationSettings
from trail.settings.kafka import KafkaSettings
from trail.settings.schedule import ScheduleSettings
from trail.settings.section import Section, SettingsPath
from trail.settings.serve import ServeSettings
from trail.settings.storage import StorageSettings

DEFAULT_FILE = Path("audit.yml")


class Warehouse(Section):
    kind: Literal[
        "iceberg",
        "duckdb",
        "postgres",
        "parquet",
        "snowflake",
        "bigquery",
        "redshift",
        "databricks",
        "trino",
    ]
    namespaces: tuple[str, ...] = ()
    catalog: dict[str, str] = Field(default_factory=dict, repr=False)
    path: SettingsPath | None = None
    dsn: str | None = Field(default=None, repr=False)
    rules: SettingsPath | None = None
    """Trino's file of access control rules."""
    policy_tags: dict[str, str] = Field(default_factory=dict)
    """BigQuery's policy tag for each set of exempt roles."""

    @property
    def database(self) -> str | None:
        """What the engine calls the database that this entry connects to."""
        if self.kind == "duckdb" and self.path:
            return self.path.stem.lower()
        named = re.search(r"dbname\s*=\s*'?([^\s'&]+)|://[^/]*/([^?]+)", self.dsn or "")
        return (named[1] or named[2]) if named else None


class Settings(Section):
    folder: SettingsPath = Path()
    store: SettingsPath = Path(".audit")
    warehouses: dict[str, Warehouse] = Field(default_factory=dict)
    people: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Each person's accounts."""
    aliases: dict[str, str] = Field(default_factory=dict)
    """Another name of a dataset, and the name to keep."""
    erasure: ErasureSettings = Field(default_factory=ErasureSettings)
    retention: dict[str, Policy] = Field(default_factory=dict)
    collect: CollectSettings = Field(default_factory=CollectSettings)
    kafka: KafkaSettings | None = None
    serve: ServeSettings = Field(default_factory=ServeSettings)
    storage: StorageSettings = Field(default_factory=StorageSettings)
    cost: CostSettings = Field(default_factory=CostSettings)
    governance: GovernanceSettings = Field(default_factory=GovernanceSettings)
    investigation: InvestigationSettings = Field(default_factory=InvestigationSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)


def load_settings(file: Path | None = None) -> Settings:
    """Read `file`, or `audit.yml` in the current folder if there is one."""
    if file is None and not DEFAULT_FILE.exists():
        return Settings()
    file = file or DEFAULT_FILE
    try:
        text = read_yaml(file)
        written = _expand(yaml.load(text, BoundedLoader) or {})
        return Settings.model_validate(written, context={"folder": file.resolve().parent})
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise SettingsError(f"{file}: {'; '.join(faults)}") from None
    except yaml.YAMLError as error:
        raise SettingsError(described(error, text, str(file))) from None
    except (OSError, SettingsError) as error:
        raise SettingsError(f"{file}: {error}") from None


def _expand(value: Any) -> Any:
    """Fill in `${VAR}` after parsing, so that a variable's text cannot change the structure."""
    if isinstance(value, dict):
        return {key: _expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item) for item in value]
    return re.sub(r"\$\{(\w+)\}", _variable, value) if isinstance(value, str) else value


def _variable(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise SettingsError(f"the environment variable {match[1]} is not set")
    return os.environ[match[1]]
