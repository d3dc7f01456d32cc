import json
import random
import re
from collections import defaultdict

import polars as pl
import pytest

from ingest.sql.analyse import analyse
from ingest.sql.mask import Masker

PLATFORMS = ["postgres", "redshift", "snowflake", "bigquery", "databricks", "trino", "duckdb"]
PLATFORMS += ["sql", "mysql", "tsql"]

# § is a string, ¤ a number, ¶ a comment or a space, and ¬ part of a name.
TEMPLATES = [
    "select a, § as b from t¬ ¶ where c = § and d > ¤",
    "select §, ¤ from t ¶ join u on u.a = § ¶",
    "¶ select a from t where b in (§, §) or c in (¤, ¤, ¤) limit ¤",
    "select a, b, c from t group by ¤, ¤ order by ¶ ¤ desc",
    "select a, b, sum(c) from t group by coalesce(a, (¤)), ¤ order by (¤)",
    "select a, b from t group by rollup (¤, ¤)",
    "select a, b from t group by grouping sets ((a, ¤), (¤))",
    "select distinct on (¤) a, b from t",
    'select "a ¬", `b ¬` from "t ¬" where c = §',
    "select * from p-¬.d.t¬",
    "select $¤, t.$¤ from @stage/¬/x t",
    "select a §, b as § from t",
    "select * from §",
    "select * from t x(§) join (select 1, 2) y (a, §) on true, f(a) as z(b, §)",
    "select * from t, ¶ § where a = ¤",
    "select * from (select 1) as x, (§)",
    "select * from identifier(¶§) where a = §",
    "select * from table(§)",
    "select * from read_parquet([§, §]) join read_csv(§) using (a)",
    "select * from query_table(§)",
    "select columns(§) from t",
    "select * ilike § from t",
    "select * from t pivot (sum(a) for b in (§, ¤))",
    "select now() - interval § day, interval § from t",
    "select a from (select §, ¤ from t) as x",
    "create table u as select §, ¤, a from t where ¤ = ¤",
    "create table u as select * from t limit ¤",
    "create table u (a varchar(¤) default §) location §",
    "create view v as select a from t where b like §",
    "insert into t (a, b) values (§, ¤), (null, §)",
    "insert into t values (§, (select a from u where b = ¤))",
    "insert into § select ¤",
    "update t set a = § where b = ¤; ¶ delete from u where c = §",
    "merge into t using § s on t.a = ¤ when matched then update set b = §",
    "select 1; set search_path = §",
    "set schema §",
    "select set_config('search_path', §, false)",
    "use §",
    "set autocommit = ¤; select a from t",
    "insert into t (a) values (§) on conflict (a) do update set b = ¤",
    "execute immediate §",
    "execute p(§, ¤)",
    "prepare p as select a from t where b = §",
    "prepare p from §",
    "call p(§, ¤)",
    "do $$ begin delete from t¬ where a = §; end $$",
    "copy t from §",
    "copy into § from t",
    "unload (§) to §",
    "export data options (uri = §) as select a from t",
    "load data into t from files (uris = [§])",
    "alter table t rename to §",
    "select a from t where b = § ¶ union select a from u where c = §",
]
STRINGS = [
    *("'a'", "'b'", "'t1'", "'s.t'", "'a.csv'", "'s3://b/12'", "''", "'12'", "'34'", "'12 days'"),
    *("'it''s'", r"'\''", r"'\'", r"'\\'", r"E'\''", r"r'\'", "'--'", "'/*'", "'\"'", "'$$'"),
    *("'select a from x'", "'select b from y'", r"'\' from x --'", r"'\' from y --'"),
    *('"a"', '"b"', '"\'"', "'''a'''", '"""a"b"""', "$$a$$", "$$'$$", "$q$ $$ ' $q$", "'", "'é'"),
    *("x'ab'", "x'zz'", "N'a'", "'a' 'b'", "'\n'"),
]
NUMBERS = ["0", "1", "2", "3", "10", "25", "1.5", "-1", "1e3", "0x1F", "0x2A", "1_0", "1.", "2d"]
COMMENTS = [
    *(
        " ",
        " ",
        " ",
        " ",
        "/* a */",
        "/* ' */",
        "-- '\n",
        "-- a\r, x\n",
        "// '\n",
        "# 1\n",
        "# 2\n",
    ),
    *("/* /* */ , x -- */\n", "/* /* */ , y -- */\n", "/*+ a(1) */", "/*", "/*/ ' */", "{# ' #}"),
]
CHOICES = {"§": STRINGS, "¤": NUMBERS, "¶": COMMENTS, "¬": ["1", "2", "12", "34", "'", "--"]}


def variants(template, chance, count):
    """Each differs in one place from a plain text, so that many come close to sharing a shape."""
    parts = re.split("([§¤¶¬])", template)
    places = range(1, len(parts), 2)
    plain = [CHOICES[part][0] if n in places else part for n, part in enumerate(parts)]
    for _ in range(count):
        chosen = list(plain)
        for place in chance.choices(places, k=chance.choice([1, 1, 2])):
            chosen[place] = chance.choice(CHOICES[parts[place]])
        yield "".join(chosen)


def mask(texts, platform):
    return Masker(platform).mask(pl.Series(texts, dtype=pl.String)).to_list()


def wrong_merges(texts, platform):
    shapes = defaultdict(list)
    for text, masked in zip(texts, mask(texts, platform), strict=True):
        shapes[masked].append(text)
    shared = [group for group in shapes.values() if len(group) > 1]
    assert shared
    analyses = ({analyse(text, platform): text for text in group} for group in shared)
    return [list(distinct.values())[:2] for distinct in analyses if len(distinct) > 1]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_analysis_by_shape_equals_analysis_of_each_statement(platform):
    chance = random.Random(platform)
    texts = {text for template in TEMPLATES for text in variants(template, chance, 40)}
    assert wrong_merges(sorted(texts), platform) == []


def test_recorded_trino_statements_with_other_literals_keep_their_analysis(shared):
    chance = random.Random(1)
    lines = (shared / "trino" / "events.jsonl").read_text().splitlines()
    texts = [json.loads(line)["metadata"]["query"] for line in lines]
    changed = [re.sub(r"(?<=[=<>] )\d+\b", lambda _: str(chance.randrange(99)), t) for t in texts]
    changed += [re.sub(r"(?<= )'\w+'", "'x'", text) for text in texts]
    assert wrong_merges(sorted({*texts, *changed}), "trino") == []


@pytest.mark.parametrize(
    ("platform", "first", "second"),
    [
        ("postgres", "select a from t where b = 1 -- x", "select a from t where b = 2.5e3 -- y'"),
        ("postgres", "select a from t where b in (1)", "select a from t where b in (2, -3, '4')"),
        ("postgres", "insert into t values (1, 'a')", "insert into t values (null, 2), (3, 'b');"),
        ("postgres", "select now() - interval '1 days'", "select now() - interval '30 days'"),
        ("postgres", 'select "a" from t where b = \'"\'', "select \"a\" from t where b = '--'"),
        ("snowflake", r"select f('a\'b') as c // x", "select f('Ann Lee') as c // 'y"),
        ("snowflake", "from t, lateral f(a, 'x') s", "from t, lateral f(a, 'y') s"),
        ("snowflake", "from identifier('t') where a = 1", "from identifier('t') where a = 22"),
        ("bigquery", 'select f("""a"b""", 0xFF) # x', 'select f("""c""", 7) # y'),
        ("trino", "from t where a = 1 group by f(b), 2", "from t where a = 77 group by f(b), 2"),
    ],
)
def test_texts_that_differ_only_in_values_share_a_shape(platform, first, second):
    assert len(set(mask([first, second], platform))) == 1


@pytest.mark.parametrize(
    "template",
    [
        "select * from events_{}",
        'select * from "sales {}"',
        "select * from identifier('t{}')",
        "select * from @stage/{}/a",
        "select a from t order by f(a), {}",
        "select 1 /* /* */ */ from t{}",
        "copy into t from 's3://bucket/{}'",
    ],
)
def test_what_names_something_stays_in_the_shape(template):
    assert len(set(mask([template.format(n) for n in (1, 2, 31, 42)], "snowflake"))) == 4


def test_a_mask_depends_on_nothing_but_its_text():
    texts = [t for template in TEMPLATES for t in variants(template, random.Random(2), 3)] + [None]
    masker = Masker("duckdb")
    halves = [masker.mask(pl.Series(half)).to_list() for half in (texts[::2], texts[1::2])]
    whole = mask(texts, "duckdb")
    assert halves == [whole[::2], whole[1::2]]
    assert whole[-1] is None


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_rough_pass_never_changes_a_mask(platform):
    chance = random.Random(platform)
    marks = ["/*", "*/", "*/;", "--", "//", "/", "*", "+", "'", '"', "\\", "\n", "\r", "$$", "@s"]
    pieces = [*marks, "'a b'", " 12 ", " from t ", *[" run_id=0123456789abcdefgh "] * 4]
    ends = ["", "/*", "--"], ["", "*/", "*/;"]
    texts = pl.Series(
        chance.choice(ends[0])
        + "".join(chance.choices(pieces, k=chance.randint(1, 8)))
        + chance.choice(ends[1])
        for _ in range(5000)
    )
    assert mask(texts, platform) == Masker(platform)._exactly(texts).to_list()
