"""A ring of datasets, the deepest cycle there can be, through each walk of the lineage.

AUDIT_TEST_DATASETS=100000 runs it at the size that docs/limits.md states, in a few minutes.
"""

import json
import os

from tests.correlate.history import History, dataset, event
from tests.erasure.site import carrying
from tests.faults.capped import capped

DATASETS = int(os.environ.get("AUDIT_TEST_DATASETS", 4000))
ASK = """
import json, audit
trail = audit.Trail()
answers = {
    "lineage": lambda: trail.lineage("t0", column="email", direction="downstream")["target"],
    "impact": lambda: trail.impact("t0.email").filter(kind="dataset")["name"],
    "pii": lambda: trail.pii()["dataset"],
    "plan": lambda: trail.erase("ann@example.org").filter(action="blocked")["dataset"],
}
trail.ingest("openlineage", "events")
print(json.dumps({name: [len(found := ask()), found.n_unique()] for name, ask in answers.items()}))
print(json.dumps(trail.pii("t100")["path"].item().to_list()))
"""


def test_each_walk_meets_each_dataset_once(tmp_path):
    subjects = {"actor": {"db.s.t0": "email"}}
    History(tmp_path, {"erasure": {"subjects": subjects}, "governance": {"pii": ["t0.email"]}})
    with (tmp_path / "events").open("w") as file:
        for n in range(DATASETS):
            source = dataset(f"db.s.t{n}")
            target = dataset(f"db.s.t{(n + 1) % DATASETS}", **carrying(source, email="email"))
            run = event(n / 100, "COMPLETE", str(n), [source], [target], f"job{n}")
            print(json.dumps(run), file=file)
    caps = {"seconds": 20 + DATASETS // 400, "megabytes": 700 + DATASETS // 40}
    counts, path = map(json.loads, capped(tmp_path, "-c", ASK, **caps).stdout.splitlines())
    whole, others = [DATASETS] * 2, [DATASETS - 1] * 2
    assert counts == {"lineage": whole, "impact": others, "pii": whole, "plan": whole}
    assert path == ["db.s.t0.email", "(70 more)", *(f"db.s.t{n}.email" for n in range(71, 101))]
