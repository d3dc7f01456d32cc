"""Fetch servers by package name, once, into the user's cache folder."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from infra.process import run


def conda(package: str) -> Path:
    """The prefix of an environment that holds this conda-forge package."""

    def install(prefix: Path) -> None:
        channel = ("--override-channels", "--channel", "conda-forge")
        run("micromamba", "create", "--yes", "--quiet", "--prefix", prefix, *channel, package)

    return cached(package.replace("=", "-"), install)


def maven(*artifacts: str) -> str:
    """A class path of these `group:artifact:version[:classifier]` and all that they need."""
    tags = ("groupId", "artifactId", "version", "classifier")
    dependencies = "".join(
        f"<dependency>{_elements(dict(zip(tags, artifact.split(':'), strict=False)))}</dependency>"
        for artifact in artifacts
    )
    project = {"modelVersion": "4.0.0", "groupId": "audit", "artifactId": "server", "version": "1"}
    pom = _elements({"project": _elements({**project, "dependencies": dependencies})})

    def install(folder: Path) -> None:
        folder.mkdir()
        (folder / "pom.xml").write_text(pom)
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        run("mvn", "--batch-mode", "--quiet", "--file", folder, goal, "-DincludeScope=runtime")

    name = f"{artifacts[0].split(':')[1]}-{hashlib.sha256(pom.encode()).hexdigest()[:8]}"
    return str(cached(name, install) / "target" / "dependency" / "*")


def _elements(contents: dict[str, str]) -> str:
    return "".join(f"<{tag}>{content}</{tag}>" for tag, content in contents.items())


def cached(name: str, install: Callable[[Path], None]) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "audit-services"
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / name
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            (folder / ".complete").touch()
    return folder
