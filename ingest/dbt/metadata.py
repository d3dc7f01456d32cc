"""What every dbt artifact says of itself."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct


class Metadata(Struct):
    dbt_schema_version: str
    generated_at: datetime
    dbt_version: str | None = None
    invocation_id: str | None = None
    invocation_started_at: datetime | None = None
    adapter_type: str | None = None
    project_name: str | None = None
    project_id: str | None = None
    env: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        check_times(self.generated_at)

    @property
    def time(self) -> datetime:
        return utc(self.generated_at)

    @property
    def invocation(self) -> str:
        return self.invocation_id or self.time.isoformat()


def check_times(*times: datetime | None) -> None:
    """Near the ends of the calendar, a change of zone overflows."""
    for time in filter(None, times):
        if not 1970 <= time.year < 2200:
            raise ValueError(f"{time.isoformat()} is not a plausible time")


def utc(time: datetime) -> datetime:
    """dbt's times are in UTC, also those with no zone."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
