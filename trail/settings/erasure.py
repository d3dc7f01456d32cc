"""The `erasure` and `retention` sections of the settings."""

from datetime import date, timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from trail.settings.section import Duration, Section, SettingsPath


class KeyColumn(Section):
    column: str = Field(min_length=1)
    ignore_case: bool | None = None
    """Unless set, case is ignored for e-mail addresses and UUIDs."""


def _key_columns(written: Any) -> Any:
    listed = written if isinstance(written, list | tuple) else [written]
    return [{"column": each} if isinstance(each, str) else each for each in listed]


KeyColumns = Annotated[tuple[KeyColumn, ...], BeforeValidator(_key_columns), Field(min_length=1)]


class Link(Section):
    """A subject of one type owns the identifiers of another that `via` holds beside theirs."""

    source: str = Field(alias="from")
    to: str
    via: str


class DbtProject(Section):
    project: SettingsPath
    profiles_dir: SettingsPath | None = None
    target: str | None = None


class Recipe(Section):
    sql: str | None = None
    dbt: Annotated[
        DbtProject | None, BeforeValidator(lambda v: {"project": v} if isinstance(v, str) else v)
    ] = None
    command: str | tuple[str, ...] | None = None
    allow_history_loss: bool = False

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(way is not None for way in (self.sql, self.dbt, self.command)) > 1:
            raise ValueError("give only one of sql, dbt and command")
        return self


class Hold(Section):
    legal_basis: str = Field(min_length=1)
    until: date
    """The last day on which the rows must be kept."""


class ErasureSettings(Section):
    subjects: dict[str, dict[str, KeyColumns]] = Field(default_factory=dict)
    links: tuple[Link, ...] = ()
    never_follow: tuple[str, ...] = ()
    recompute: dict[str, Recipe] = Field(default_factory=dict)
    dbt: DbtProject | None = None
    """Rebuilds any dbt model that `recompute` has no other way for."""
    holds: dict[str, Hold] = Field(default_factory=dict)
    reviewed_statements: tuple[str, ...] = ()
    """Query ids of statements that could not be analysed, and are known to have left no copy."""
    deadline: Duration = timedelta(days=30)
    plain_subject_in_ledger: bool = False
    openlineage: dict[str, Any] | None = Field(default=None, repr=False)
    """A transport of openlineage-python, to which each erasure is also sent."""

    @model_validator(mode="after")
    def _links_are_declared(self) -> Self:
        for link in self.links:
            for kind in (link.source, link.to):
                if link.via not in self.subjects.get(kind, {}):
                    raise ValueError(f"a link needs subjects.{kind} to name a column of {link.via}")
        return self


class Policy(Section):
    column: str
    keep_at_least: Duration | None = None
    keep_at_most: Duration | None = None
    legal_basis: str | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.keep_at_least is None and self.keep_at_most is None:
            raise ValueError("give keep_at_least, keep_at_most or both")
        if self.keep_at_least is not None and not self.legal_basis:
            raise ValueError("keep_at_least overrides erasure, so it needs a legal_basis")
        return self
