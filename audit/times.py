"""Times as people type them, turned into the range that a question covers."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from trail.errors import QuestionError

TypedTime = str | date
"""Text such as `2026-05-26 14:32` or `3h ago`, a date, or a datetime."""

_MOST_DAYS = 36_500
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_OFFSET = r"[+-]\d\d(?::?\d\d)?"
_DAY_AND_CLOCK = re.compile(
    r"""(?P<day>.*?) (?: ^ | (?<=\d)t | ,?\s(?:at\s)? )
    (?P<hour>\d\d?) (?= : | \s?[ap]m | (?<=t\d\d) )
    (?: :?(?P<minute>\d\d) (?: :?(?P<second>\d\d) (?: [.,](?P<fraction>\d+) )? )? )?
    \s?(?P<half>[ap]m)? \s?(?P<zone>.*)""",
    re.VERBOSE | re.IGNORECASE,
)
_AGO = re.compile(r"now|(?:.*[\d\s])?(?P<unit>s|mo|m|h|d|w|y)[a-z]* ago")
_LENGTHS = {"s": timedelta(seconds=1), "m": timedelta(minutes=1), "h": timedelta(hours=1)}


@dataclass(frozen=True)
class Period:
    """The second, minute, hour or day that a typed time names."""

    start: datetime
    end: datetime
    since: datetime
    until: datetime
    """The last two are what it means as a bound: one instant, or both ends of a bare day."""


def time_range(
    at: TypedTime | None = None,
    since: TypedTime | None = None,
    until: TypedTime | None = None,
    tz: str | None = None,
    now: datetime | None = None,
) -> tuple[datetime | None, datetime | None]:
    """The first instant covered and the first one after, in UTC; None where the range is open."""
    zone = find_zone(tz) if tz is not None else UTC
    now = now or datetime.now(UTC)
    if at is not None:
        if since is not None or until is not None:
            raise QuestionError("give either --at, or --since and --until, not both")
        period = read_period(at, zone, now)
        return period.start, period.end
    first = None if since is None else read_period(since, zone, now).since
    last = None if until is None else read_period(until, zone, now).until
    if first and last and first >= last:
        raise QuestionError(
            f"--since ({first:%FT%TZ}) must be earlier than --until ({last:%FT%TZ})"
        )
    return first, last


def check_days(days: int) -> None:
    if not 1 <= days <= _MOST_DAYS:
        raise QuestionError(f"the number of days is from 1 to {_MOST_DAYS:,}")


def find_zone(name: str) -> tzinfo:
    """A zone by its IANA name or its offset. Abbreviations such as CST name several."""
    try:
        if name.upper() in ("Z", "UTC", "GMT"):
            return UTC
        if re.fullmatch(_OFFSET, name):
            return time.fromisoformat(f"00:00{name}").tzinfo or UTC
        if "/" in name:
            return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        pass
    raise QuestionError(
        f"unknown time zone {name!r}; give a name like Europe/Berlin or an offset like +02:00"
    )


def read_period(typed: TypedTime, zone: tzinfo, now: datetime) -> Period:
    text = typed.isoformat() if isinstance(typed, date) else " ".join(typed.split())
    today = now.astimezone(zone).date()
    try:
        if clock := _DAY_AND_CLOCK.fullmatch(text):
            day = _read_day(clock["day"], today) if clock["day"] else today
            return _clock_period(day, clock, find_zone(clock["zone"]) if clock["zone"] else zone)
        if ago := _AGO.fullmatch(text.lower()):
            return _period_ago(ago, zone, now)
        return _day_period(_read_day(text, today), zone)
    except (ValueError, OverflowError):
        raise QuestionError(
            f"{text!r} is not a time; write it like 2026-05-26 14:32, 2026-05-26, "
            "yesterday 14:00, last tuesday or 3h ago"
        ) from None


def _day_period(day: date, zone: tzinfo) -> Period:
    start, end = (
        datetime.combine(day + timedelta(days), time(), zone).astimezone(UTC) for days in (0, 1)
    )
    return Period(start, end, start, end)


def _clock_period(day: date, clock: re.Match[str], zone: tzinfo) -> Period:
    hour, fraction = int(clock["hour"]), (clock["fraction"] or "")[:6]
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if clock["half"].lower() == "pm" else 0)
    minute, second = int(clock["minute"] or 0), int(clock["second"] or 0)
    local = datetime.combine(day, time(hour, minute, second, int(fraction.ljust(6, "0"))), zone)
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        raise QuestionError(
            f"clocks changed at {local:%F %R} in {zone}, so that time came twice or never; "
            f"add its offset, as in '{local:%F %R%z}'"
        )
    length = _LENGTHS["s" if clock["second"] else "m" if clock["minute"] else "h"]
    start = local.astimezone(UTC)
    return Period(start, start + length / 10 ** len(fraction), start, start)


def _period_ago(ago: re.Match[str], zone: tzinfo, now: datetime) -> Period:
    instant = _ask_date_parser(ago[0], now.astimezone(UTC), "relative-time").replace(tzinfo=UTC)
    local, unit = instant.astimezone(zone), ago["unit"] or "s"
    if unit not in _LENGTHS:
        day = _day_period(local.date(), zone)
        return Period(day.start, day.end, instant, instant)
    start = instant - (local - local.replace(microsecond=0, second=0, minute=0)) % _LENGTHS[unit]
    return Period(start, start + _LENGTHS[unit], instant, instant)


def _read_day(text: str, today: date) -> date:
    text = text.lower()
    if iso := re.fullmatch(r"(\d{4})[-/.](\d+)[-/.](\d+)|(\d{4})(\d\d)(\d\d)", text):
        return date(*(int(part) for part in iso.groups() if part))
    if text in ("today", "yesterday"):
        return today - timedelta(text == "yesterday")
    if days_ago := re.fullmatch(r"(\d+) days? ago", text):
        return today - timedelta(int(days_ago[1]))
    for number, weekday in enumerate(_WEEKDAYS):
        if text.removeprefix("last ") in (weekday, weekday[:3]):
            days = (today.weekday() - number) % 7
            return today - timedelta(days or 7 * text.startswith("last "))
    # The parser drops what it is not asked for, so it gets nothing that could hold a clock time.
    if not re.fullmatch(r"(\w+[-/., ]+){1,3}\w+", text) or len(re.findall(r"\d+", text)) > 3:
        raise ValueError(text)
    base = datetime.combine(today, time(), UTC)
    days_meant = set()
    for order in ("DMY", "MDY"):
        try:
            days_meant.add(_ask_date_parser(text, base, "absolute-time", order))
        except ValueError:
            continue
    if len(days_meant) > 1:
        choices = " or ".join(f"{day:%F}" for day in sorted(days_meant))
        raise QuestionError(f"{text!r} is ambiguous; write {choices}")
    if not days_meant or (day := days_meant.pop()).time() != time():
        raise ValueError(text)
    return day.date()


def _ask_date_parser(text: str, base: datetime, parser: str, order: str = "YMD") -> datetime:
    import dateparser

    settings = {
        "PARSERS": [parser],
        "RELATIVE_BASE": base.replace(tzinfo=None),
        "TIMEZONE": "UTC",
        "DATE_ORDER": order,
        "PREFER_DATES_FROM": "past",
        "REQUIRE_PARTS": ["day", "month"],
    }
    found: datetime | None = dateparser.parse(text, languages=["en"], settings=settings)
    if found is None or found.tzinfo is not None:
        raise ValueError(text)
    return found
