"""Reads times as exports spell them, and refuses to guess where a spelling has two meanings."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl
import pyarrow as pa

from ingest.batch import ReadOptions
from trail.errors import SettingsError, SourceError
from trail.facts import TIME

# Hours east of UTC. Those with several common meanings (CST, IST, BST, AST) are left to --tz.
_ABBREVIATIONS = {
    **dict.fromkeys(("Z", "UTC", "UT", "GMT", "WET"), 0),
    **{"WEST": 1, "CET": 1, "MET": 1, "WAT": 1, "CEST": 2, "MEST": 2, "EET": 2, "SAST": 2},
    **{"CAT": 2, "EEST": 3, "MSK": 3, "EAT": 3, "IDT": 3, "PKT": 5, "WIB": 7, "HKT": 8, "SGT": 8},
    **{"AWST": 8, "JST": 9, "KST": 9, "ACST": 9.5, "AEST": 10, "ACDT": 10.5, "AEDT": 11},
    **{"NZST": 12, "NZDT": 13, "NDT": -2.5, "BRT": -3, "ADT": -3, "NST": -3.5, "EDT": -4},
    **{"EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "AKDT": -8, "AKST": -9},
    "HST": -10,
}
_AMBIGUOUS_ABBREVIATIONS = {"CST", "IST", "BST", "AST", "GST", "SST", "AMT", "ECT"}
_MACHINE = (
    r"^(?:19[7-9]|2[01][0-9])[0-9]-[01][0-9]-[0-3][0-9][T ][0-2][0-9]:[0-5][0-9]:[0-5][0-9]"
    r"(?:\.[0-9]{1,9})?(?:Z| UTC| ?[+-][01][0-9](?::?[0-5][0-9])?)$"
)
_CLOCK = (
    r"(?i)^(?<date>.+?)(?:(?:T|,? +(?:at )?)(?<hour>\d{1,2}):(?<minute>\d\d)"
    r"(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?(?: ?(?<half>[ap]m)\b)? *(?<zone>.*))?$"
)
_YEAR_FIRST = r"^(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)$"
_YEAR_LAST = r"^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)$"
_NAMED_MONTHS = ("%d %B %Y", "%B %d %Y", "%a %d %B %Y", "%a %B %d %Y")
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])(\d\d?)(?::?([0-5]\d))?(?: ?(?:UTC|\[.*]|\(.*\)))?")
# 1.7E+12 is an epoch that a spreadsheet has rounded, and so is not among these.
_EPOCH = (
    r"^(\d{9,10}|\d{12,13}|\d{15,16}|\d{18,19})(\.\d+)?$|^\d\.\d+[eE]\d+$|^\d\.\d{9,}[eE]\+\d+$"
)
_SPREADSHEET_DAYS = r"^[3-6]\d{4}(\.\d+)?$"
_SPREADSHEET_DAYS_TO_1970 = 25569
_PLAUSIBLE = datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)
_NAIVE = pl.Datetime("us")


def parse_times(values: pl.Series, options: ReadOptions, *, assume_utc: bool = True) -> pl.Series:
    """Times in UTC: null where unreadable, or in an hour that the zone repeats or skips.

    A time with no zone is in `options.tz`, or else in UTC if `assume_utc`.

    >>> str(parse_times(pl.Series(["2024-01-25 04:01:37 -0800"]), ReadOptions())[0])
    '2024-01-25 12:01:37+00:00'
    """
    if options.tz and not _zone_named(options.tz) and _offset(options.tz) is None:
        raise SettingsError(f"--tz {options.tz} is not a time zone; name one such as Europe/Berlin")
    if isinstance(values.dtype, pl.Datetime):
        if values.dtype.time_zone:
            return values.dt.convert_time_zone("UTC").cast(TIME)
        return _in_zone(values.cast(_NAIVE), "", options, assume_utc)
    texts = values.cast(pl.String)
    times = _machine_times(texts)
    left = (times.is_null() & texts.is_not_null()).arg_true()
    if len(left):
        others = texts.gather(left).str.replace_all(r"\s+", " ").str.strip_chars()
        times.scatter(left, _other_times(others, options, assume_utc))
    return times.set(~times.is_between(*_PLAUSIBLE).fill_null(True), None).alias(values.name)


def _machine_times(texts: pl.Series) -> pl.Series:
    """Those in ISO 8601 with an offset, as most files have them. Arrow reads these fastest."""
    text = pl.when(pl.first().str.contains(_MACHINE)).then(pl.first())
    iso = texts.to_frame().select(text.str.replace_many([" +", " -", " UTC"], ["+", "-", "Z"]))
    try:
        return pl.Series(iso.to_series().to_arrow().cast(pa.timestamp("ns", "UTC"))).cast(TIME)
    except pa.ArrowInvalid:  # Such as the 30th of February.
        return pl.repeat(None, len(texts), dtype=TIME, eager=True)


def _other_times(texts: pl.Series, options: ReadOptions, assume_utc: bool) -> pl.Series:
    times = _epochs(texts)
    if not times.has_nulls():
        return times
    parts = texts.str.extract_groups(_CLOCK).struct.unnest()
    local = pl.DataFrame(
        {"wall": _wall_clock(parts, options), "zone": parts["zone"].fill_null("")}
    ).with_row_index()
    for (zone,), rows in local.drop_nulls().group_by("zone"):
        times.scatter(rows["index"], _in_zone(rows["wall"], zone, options, assume_utc))
    return times


def _epochs(texts: pl.Series) -> pl.Series:
    text = pl.when(pl.first().str.contains(_EPOCH)).then(pl.first())
    number, whole = text.cast(pl.Float64, strict=False), text.cast(pl.Int64, strict=False)
    micros = (
        pl.when(number < 1e11)
        .then((number * 1e6).round().cast(pl.Int64, strict=False))
        .when(number < 1e14)
        .then((number * 1e3).round().cast(pl.Int64, strict=False))
        .when(number < 1e17)
        .then(number.cast(pl.Int64, strict=False))
        .otherwise(whole // 1000)
    )
    return texts.to_frame().select(micros.cast(TIME)).to_series()


def _wall_clock(parts: pl.DataFrame, options: ReadOptions) -> pl.Series:
    dates = parts["date"].drop_nulls().unique(maintain_order=True)
    day = pl.col("date").replace_strict(dates, _dates(dates, options), default=None)
    hour, minute, second = (
        pl.col(unit).cast(pl.Int64, strict=False) for unit in parts.columns[1:4]
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + (half == "pm") * 12)
    micros = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False)
    seconds = (hour * 60 + minute) * 60 + second.fill_null(0)
    valid = (hour < 24) & (minute < 60) & (second.fill_null(0) <= 60)
    clock = (
        pl.when(minute.is_null()).then(0).when(valid).then(seconds * 10**6 + micros.fill_null(0))
    )
    serial = pl.col("date").str.extract(_SPREADSHEET_DAYS, 0).cast(pl.Float64, strict=False)
    serial_ms = ((serial - _SPREADSHEET_DAYS_TO_1970) * 86_400_000).round().cast(pl.Int64)
    wall = pl.coalesce(day.cast(_NAIVE).cast(pl.Int64) + clock, serial_ms * 1000)
    return parts.select(wall.cast(_NAIVE)).to_series()


def _dates(texts: pl.Series, options: ReadOptions) -> pl.Series:
    text = pl.first()
    words = text.str.replace_all(r"[-/,. ]+", " ").str.replace(r"^(\d+ \pL+) (\d\d)$", "$1 20$2")
    first, second, year = (text.str.extract(_YEAR_LAST, group) for group in (1, 3, 4))
    month, day = (second, first) if _day_first(texts, options) else (first, second)
    candidates = [
        pl.when(text.str.contains(_YEAR_FIRST)).then(words).str.to_date("%Y %m %d", strict=False),
        pl.concat_str(year.str.replace(r"^\d\d$", "20$0"), month, day, separator=" ").str.to_date(
            "%Y %m %d", strict=False
        ),
        *(words.str.to_date(form, strict=False) for form in _NAMED_MONTHS),
    ]
    return texts.to_frame().select(pl.coalesce(candidates)).to_series()


def _day_first(texts: pl.Series, options: ReadOptions) -> bool:
    if options.date_order not in (None, "dmy", "mdy"):
        raise SettingsError(f"--date-order is dmy or mdy, not {options.date_order}")
    if options.date_order:
        return options.date_order == "dmy"
    found = [match for text in texts if (match := re.match(_YEAR_LAST, text))]
    day_first = any(int(date[1]) > 12 >= int(date[3]) or date[2] == "." for date in found)
    month_first = any(int(date[3]) > 12 >= int(date[1]) for date in found)
    doubtful = [date[0] for date in found if 12 >= int(date[1]) != int(date[3]) <= 12]
    if day_first == month_first and (doubtful or day_first):
        raise SourceError(
            f"the date {doubtful[0] if doubtful else found[0][0]} may have its day or its month "
            "first; say which with --date-order dmy or --date-order mdy"
        )
    return day_first


def _in_zone(wall: pl.Series, zone: str, options: ReadOptions, assume_utc: bool) -> pl.Series:
    if not zone:
        if not (options.tz or assume_utc) and wall.count():
            raise SourceError(
                f"the time {wall.drop_nulls()[0]} has no zone, and this source prints times in "
                "its session's; name it with --tz, such as --tz America/Los_Angeles or --tz UTC"
            )
        zone = options.tz or "UTC"
    offset = _offset(zone)
    if zone.isalpha() and options.tz:
        offset = next(_offsets_called(zone.upper(), options.tz, wall), offset)
    if offset is not None:
        return wall.dt.replace_time_zone("UTC") - offset
    if ("/" in zone or zone == options.tz) and _zone_named(zone):
        local = wall.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
        return local.dt.convert_time_zone("UTC")
    if zone.upper() in _AMBIGUOUS_ABBREVIATIONS:
        raise SourceError(
            f"the zone {zone} has several meanings; name the place that uses it with --tz, such "
            "as --tz America/Chicago"
        )
    return pl.repeat(None, len(wall), dtype=TIME, eager=True)


def _offset(zone: str) -> timedelta | None:
    if zone.upper() in _ABBREVIATIONS:
        return timedelta(hours=_ABBREVIATIONS[zone.upper()])
    if (match := _OFFSET.fullmatch(zone)) and int(match[2]) <= 14:
        return timedelta(hours=int(match[2]), minutes=int(match[3] or 0)) * int(f"{match[1]}1")
    return None


def _offsets_called(abbreviation: str, place: str, wall: pl.Series) -> Iterator[timedelta | None]:
    """What an abbreviation meant in a place, in the winter or the summer of these times."""
    if wall.count() and (zone := _zone_named(place)):
        for month in (1, 7):
            moment = datetime(max(wall.dt.year().drop_nulls()[0], 1970), month, 1, tzinfo=zone)
            if moment.tzname() == abbreviation:
                yield moment.utcoffset()


def _zone_named(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None
