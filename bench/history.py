"""Generate a seeded Snowflake QUERY_HISTORY export, in which no text repeats but shapes do."""

import random
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from bench import decision_support
from bench.process import Timing, run_ingest
from infra.fetch import cached

_FILE = "query_history.csv"
TABLES = [
    f"analytics.{schema}.{noun}_{kind}"
    for schema in ("raw", "staging", "marts")
    for noun in ("orders", "actors", "events", "repos", "invoices", "sessions", "tickets", "trials")
    for kind in ("daily", "current", "history", "by_region", "enriched")
]
_KEYS = ["actor_id", "order_id", "repo_id", "account_id", "session_id"]
_LABELS = ["country", "status", "channel", "plan_name", "event_type", "device", "team", "email"]
_MEASURES = ["amount", "quantity", "duration_ms", "discount", "score", "tax", "seats", "retries"]
_TIMES = ["created_at", "updated_at", "closed_at"]
_SLOTS = 4  # In every template, in this order: a date, a label, a measure and a unique key.
_CHUNK = 100_000
_START = datetime(2026, 5, 1, tzinfo=UTC)


def template(chance: random.Random) -> str:
    """One shape, with `{}` for each literal that varies."""
    first, second, third, target = chance.sample(TABLES, 4)
    key, other_key = chance.sample(_KEYS, 2)
    a, b, c, d = chance.sample(_LABELS, 4)
    x, y, z = chance.sample(_MEASURES, 3)
    time = chance.choice(_TIMES)
    where = (
        f"WHERE f.{time} >= '{{}}'::date\n  AND f.{d} IN ('active', '{{}}')\n"
        f"  AND f.{z} > {{}}\n  AND f.{key} <> {{}}"
    )
    joined = (
        f"FROM {first} AS f\nJOIN {second} AS d ON d.{key} = f.{key}\n"
        f"LEFT JOIN {third} AS r ON r.{other_key} = d.{other_key}\n{where}"
    )
    summary = (
        f"SELECT d.{a}, r.{b}, DATE_TRUNC('day', f.{time}) AS period,\n"
        f"  SUM(f.{x}) AS total_{x}, AVG(COALESCE(f.{y}, 0)) AS mean_{y},\n"
        f"  COUNT(DISTINCT f.{key}) AS members\n{joined}\nGROUP BY 1, 2, 3"
    )
    detail = (
        f"SELECT f.{key}, f.{a}, d.{b}, r.{c}, f.{x} * f.{y} AS weighted,\n"
        f"  CASE WHEN d.{z} > 100 THEN 'high' ELSE 'low' END AS band,\n"
        f"  ROW_NUMBER() OVER (PARTITION BY f.{a} ORDER BY f.{time} DESC) AS recency\n{joined}"
    )
    staged = (
        f"WITH recent AS (\n  SELECT f.{key}, f.{a}, f.{x}, f.{time}\n  FROM {first} AS f\n"
        f"{where}\n), totals AS (\n  SELECT {key}, {a}, SUM({x}) AS total, MAX({time}) AS latest\n"
        f"  FROM recent GROUP BY {key}, {a}\n)\nSELECT d.{b}, d.{c}, t.{a}, t.total, t.latest\n"
        f"FROM totals AS t\nJOIN {second} AS d ON d.{key} = t.{key}\n"
        f"WHERE EXISTS (SELECT 1 FROM {third} AS r WHERE r.{other_key} = d.{other_key})"
    )
    merge = (
        f"MERGE INTO {target} AS t USING (\nSELECT f.{key}, d.{a}, r.{b}, f.{x}\n{joined}\n"
        f") AS s ON t.{key} = s.{key}\nWHEN MATCHED THEN UPDATE SET t.{x} = s.{x}\n"
        f"WHEN NOT MATCHED THEN INSERT ({key}, {a}, {x}) VALUES (s.{key}, s.{a}, s.{x})"
    )
    forms = {
        f"/* dashboard */\n{summary}\nHAVING COUNT(*) > 10\nORDER BY total_{x} DESC LIMIT 500": 30,
        f"{detail}\nORDER BY weighted DESC\nLIMIT 1000": 25,
        f"{staged}\nORDER BY t.total DESC": 30,
        f"INSERT INTO {target} ({a}, {b}, period, {x}, {y}, members)\n{summary}": 6,
        f"CREATE OR REPLACE TABLE {target} AS\n{detail}": 5,
        merge: 4,
    }
    return chance.choices(list(forms), list(forms.values()))[0]


def write_history(path: Path, statements: int, shapes: int, seed: int) -> None:
    """Short statements, each of a shape drawn at random."""
    chance = random.Random(seed)
    pieces = _pieces(template, shapes, chance)
    _write(path, statements, lambda at: pieces[chance.choices(range(shapes), k=len(at))], chance)


def write_long_history(path: Path, statements: int, seed: int) -> None:
    """Statements of TPC-DS's size, each of a shape of its own."""
    chance = random.Random(seed)
    pieces = _pieces(decision_support.template, statements, chance)
    _write(path, statements, lambda at: pieces[at.start : at.stop], chance)


def cached_history(statements: int, shapes: int, seed: int) -> Path:
    """`write_history`'s file, kept between runs. It takes 830 MB for each million."""

    def generate(folder: Path) -> None:
        folder.mkdir()
        write_history(folder / _FILE, statements, shapes, seed)

    return cached(f"history-{statements}-{shapes}-{seed}", generate) / _FILE


def write_store(folder: Path, statements: int, shapes: int, seed: int) -> Timing:
    """Ingest `cached_history` into the default store of `folder`."""
    return run_ingest(folder, "snowflake", cached_history(statements, shapes, seed), statements)


def _pieces(
    template: Callable[[random.Random], str], shapes: int, chance: random.Random
) -> pl.DataFrame:
    templates: dict[str, None] = {}
    while len(templates) < shapes:
        templates[template(chance)] = None
    return pl.DataFrame([text.split("{}") for text in templates], orient="row")


def _write(
    path: Path, statements: int, pieces: Callable[[range], pl.DataFrame], chance: random.Random
) -> None:
    with path.open("wb") as file:
        for start in range(0, statements, _CHUNK):
            numbers = range(start, min(start + _CHUNK, statements))
            _rows(numbers, pieces(numbers), chance).write_csv(file, include_header=start == 0)


def _rows(numbers: range, pieces: pl.DataFrame, chance: random.Random) -> pl.DataFrame:
    def draw(below: int) -> pl.Expr:
        return pl.lit(pl.Series(chance.choices(range(below), k=len(numbers))))

    def stamp(time: pl.Expr) -> pl.Expr:
        local = time.dt.convert_time_zone("America/Los_Angeles")
        return local.dt.strftime("%Y-%m-%d %H:%M:%S%.3f %z")

    number = pl.col("number")
    rows = pieces.with_columns(
        number=pl.Series(numbers), person=draw(300), elapsed=draw(20_000) + 40
    )
    literals = [
        (pl.lit(_START) - pl.duration(days=draw(700))).dt.date(),
        pl.format("segment-{}", draw(5000)),
        draw(100_000) / 100,
        number + 1_000_000,
    ]
    parts = [part for n in range(_SLOTS) for part in (pl.nth(n), literals[n])]
    start = pl.lit(_START) + pl.duration(milliseconds=number * 2500 + draw(2500))
    return rows.select(
        QUERY_ID=pl.format(
            "01{}-0000-{}-0000-{}",
            (number // 24).cast(pl.String).str.zfill(6),
            draw(9000) + 1000,
            number.cast(pl.String).str.zfill(12),
        ),
        QUERY_TEXT=pl.concat_str(*parts, pl.nth(_SLOTS)),
        DATABASE_NAME=pl.lit("ANALYTICS"),
        SCHEMA_NAME=pl.lit("MARTS"),
        QUERY_TYPE=pl.nth(0).str.extract("^(INSERT|MERGE|CREATE)").fill_null("SELECT"),
        SESSION_ID=20234875336090534 + number // 5000 * 300 + pl.col("person"),
        USER_NAME=pl.format("USER_{}", "person"),
        ROLE_NAME=pl.format("ROLE_{}", pl.col("person") % 12),
        WAREHOUSE_NAME=pl.format("WH_{}", pl.col("person") % 5),
        WAREHOUSE_SIZE=pl.lit("Small"),
        QUERY_TAG=pl.when(pl.col("person") < 30).then(
            pl.format("team=data;run_id=run-{}", number // 1000)
        ),
        EXECUTION_STATUS=pl.lit("SUCCESS"),
        ERROR_MESSAGE=pl.lit(None, pl.String),
        START_TIME=stamp(start),
        END_TIME=stamp(start + pl.duration(milliseconds="elapsed")),
        TOTAL_ELAPSED_TIME="elapsed",
        BYTES_SCANNED=draw(10**9),
        ROWS_PRODUCED=draw(1000),
        CREDITS_USED_CLOUD_SERVICES=draw(1000) / 10**6,
    )
