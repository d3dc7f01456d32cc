"""A whole corpus in a real store: no odd record may be stored twice, or stop a question."""

import sys
import tempfile
from contextlib import suppress
from itertools import islice
from pathlib import Path

from audit import Trail
from trail.errors import QuestionError


def check(kind, corpus):
    with tempfile.TemporaryDirectory() as folder:
        trail, files = Trail(store=Path(folder, "store")), sorted(corpus.iterdir())
        first, again = (trail.ingest(kind, *files, tz="America/New_York") for _ in range(2))
        assert first["accepted"].sum() > 0
        assert again["accepted"].sum() == 0, again.filter(accepted=1)["path"].to_list()
        assert trail.verify().is_empty()
        for question in (trail.status, trail.pii, trail.suspicious, trail.tests_rank):
            with suppress(QuestionError):
                question().rows()
        trail.sql("from accesses").rows()
        for name in islice(trail.datasets()["dataset"], 20):
            for question in (trail.who_read, trail.who_wrote, trail.lineage):
                with suppress(QuestionError):
                    question(name).rows()


if __name__ == "__main__":
    check(sys.argv[1], Path(sys.argv[2]))
