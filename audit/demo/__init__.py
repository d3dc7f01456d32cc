"""`audit demo`: a small real platform, two things that go wrong, and the questions that tell."""

import gc
import shutil
from importlib.util import find_spec
from pathlib import Path

from audit.demo.site import new_site
from trail.errors import AuditError, MissingExtraError


def run_demo(folder: Path | None) -> None:
    try:
        installed = all(find_spec(name) for name in ("dbt.adapters.duckdb", "openlineage.dbt"))
    except ModuleNotFoundError:
        installed = False
    if not installed:
        raise MissingExtraError("the demo", "dbt")
    if not shutil.which("git"):
        raise AuditError("the demo needs git, which is not on the PATH")
    site = new_site(folder)
    site.enter()
    gc.set_threshold(100_000)  # Importing dbt makes many objects, and no garbage.

    from audit.demo.story import CHAPTERS

    for chapter in CHAPTERS:
        chapter(site)
