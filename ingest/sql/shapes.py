"""Give each text the id of its shape, and analyse one text of each shape that the store lacks."""

from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b

import polars as pl

from ingest.sql.mask import Masker
from ingest.sql.workers import Analysis, Task, Workers
from trail.facts import SHAPES

CUT_SHORT = "the source cut the text short"
NO_TEXT = "the source gives neither the text nor the tables"


def shape_id(masked: str, platform: str, problem: str | None) -> int:
    """The same in every process and version, which Polars' own hash is not."""
    digest = blake2b(f"{platform}\n{problem or ''}\n{masked}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


@dataclass(frozen=True)
class NewShapes:
    """Shapes whose analysis is under way."""

    keys: pl.Series
    analyses: list[Future[list[Analysis]]]

    def wait(self) -> pl.DataFrame:
        analyses = [analysis for chunk in self.analyses for analysis in chunk.result()]
        schema = {name: SHAPES.columns[name] for name in ("analysed", "body")}
        return pl.DataFrame(analyses, schema, orient="row").with_columns(key=self.keys)


class Shaper:
    def __init__(self, known: pl.Series, workers: Workers) -> None:
        self._known = known
        self._workers = workers
        self._masker = cache(Masker)

    def assign(
        self, texts: pl.Series, problems: pl.Series, platform: str
    ) -> tuple[pl.Series, NewShapes]:
        """The shape id of each text, null for null. `problems` are those known beforehand."""
        masked = self._masker(platform).mask(texts)
        rows = pl.DataFrame({"text": texts, "masked": masked, "problem": problems})
        rows = rows.with_row_index("place")
        identity = ["masked", "problem"] if problems.count() else ["masked"]
        first = rows.select(pl.col("place").first().over(identity)).to_series()
        shapes = rows.filter(first == rows["place"], texts.is_not_null())
        ids = [shape_id(text, platform, why) for text, why in shapes["masked", "problem"].rows()]
        shapes = shapes.with_columns(shape_id=pl.Series(ids, dtype=pl.Int64))
        new = shapes.filter(~pl.col("shape_id").is_in(self._known.implode()))
        self._known = pl.concat([self._known, new["shape_id"]])
        tasks = [Task(text, platform, problem) for text, problem in new["text", "problem"].rows()]
        each = first.replace_strict(shapes["place"], shapes["shape_id"], default=None)
        return each.cast(pl.Int64), NewShapes(new["shape_id"], self._workers.submit(tasks))
