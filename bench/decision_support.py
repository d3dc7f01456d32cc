"""Generate statements like TPC-DS's in length and build: star joins, CTEs, unions and windows."""

import random

_CHANNELS = {"store_sales": "ss", "catalog_sales": "cs", "web_sales": "ws"}
_MEASURES = (
    "quantity list_price sales_price ext_sales_price ext_discount_amt coupon_amt net_paid "
    "net_profit wholesale_cost ext_tax"
)
# For each dimension: its alias, its key, and its other columns.
_DIMENSIONS = {
    "item": ("i", "item_sk", "item_id brand category class color manufact units size"),
    "customer": ("c", "customer_sk", "customer_id first_name last_name birth_country salutation"),
    "customer_address": ("ca", "address_sk", "state county city zip country location_type"),
    "customer_demographics": ("cd", "demo_sk", "gender marital_status education credit_rating"),
    "promotion": ("p", "promo_sk", "promo_name channel_email channel_event channel_tv purpose"),
    "warehouse": ("w", "warehouse_sk", "warehouse_name state county city country"),
}


def template(chance: random.Random) -> str:
    """One shape, with `{}` for a date, a label, a measure and a key."""
    dimensions = chance.sample(list(_DIMENSIONS), chance.randint(2, 4))
    keys = [_column(chance, dimension) for dimension in dimensions]
    listed = ", ".join(keys)
    facts = chance.sample(list(_CHANNELS), chance.choices((1, 2, 3), (6, 3, 1))[0])
    arms = "\n  UNION ALL\n".join(_star(chance, fact, dimensions, keys) for fact in facts)
    chosen = (
        f"WHERE last_sale >= '{{}}'::date\n  AND {keys[0]} <> '{{}}'\n"
        "  AND total > {}\n  AND lines <> {}"
    )
    reports = (
        f"SELECT {listed}, SUM(total) AS total, AVG(mean) AS mean,\n"
        f"  RANK() OVER (PARTITION BY {keys[0]} ORDER BY SUM(total) DESC) AS place\n"
        f"FROM sales\n{chosen}\nGROUP BY ROLLUP ({listed})",
        f"SELECT {listed}, total, bulk / NULLIF(total, 0) AS share\nFROM sales AS s\n{chosen}\n"
        f"  AND mean > (SELECT AVG(o.mean) * 1.2 FROM sales AS o WHERE o.{keys[1]} = s.{keys[1]})",
        f"SELECT {listed}, total,\n"
        f"  total * 100 / SUM(total) OVER (PARTITION BY {keys[1]}) AS share\nFROM sales\n{chosen}",
    )
    return f"WITH sales AS (\n{arms}\n)\n{chance.choice(reports)}\nORDER BY {listed}\nLIMIT 100"


def _column(chance: random.Random, dimension: str) -> str:
    prefix, _, columns = _DIMENSIONS[dimension]
    return f"{prefix}_{chance.choice(columns.split())}"


def _star(chance: random.Random, fact: str, dimensions: list[str], keys: list[str]) -> str:
    prefix = _CHANNELS[fact]
    x, y, z, w = (f"{prefix}_{measure}" for measure in chance.sample(_MEASURES.split(), 4))
    joins = "".join(
        f"\n    AND {prefix}_{key} = {own}_{key}"
        for own, key, _ in map(_DIMENSIONS.__getitem__, dimensions)
    )
    first, second = (_column(chance, dimension) for dimension in chance.sample(dimensions, 2))
    return (
        f"  SELECT {', '.join(keys)},\n    SUM({x} - {y}) AS total,\n"
        f"    AVG(CAST({z} AS DECIMAL(12, 2))) AS mean,\n"
        f"    SUM(CASE WHEN {w} > 60 THEN {x} ELSE 0 END) AS bulk,\n"
        f"    COUNT(*) AS lines, MAX(d_date) AS last_sale\n"
        f"  FROM {fact}, date_dim, {', '.join(dimensions)}\n"
        f"  WHERE {prefix}_sold_date_sk = d_date_sk{joins}\n"
        f"    AND d_year BETWEEN 1999 AND 2001\n"
        f"    AND ({first} IN ('A', 'B', 'C') OR ({second} = 'D' AND {y} BETWEEN 10 AND 150))\n"
        f"  GROUP BY {', '.join(keys)}"
    )
