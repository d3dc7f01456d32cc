"""A server as a child process with a folder of its own, started and stopped by its id."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"
_START_SECONDS = 300
# Below the range from which the system gives ports to clients, any of which could take ours.
_PORTS = iter(random.SystemRandom().sample(range(12_000, 32_000), 20_000))


class ServiceError(Exception):
    """A server could not be fetched or started."""


class Server(ABC):
    """As a context manager it starts, and afterwards stops and removes its folder."""

    def __init__(self) -> None:
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"{type(self).__name__.lower()}-"))
        self.log = self.folder / "server.log"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LANG": "C.UTF-8"}
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def prepare(self) -> list[str | Path]:
        """Fetch and configure the server, and return the command that runs it."""

    def ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def start(self) -> None:
        """Return once the server answers. After `stop` it has the same port and data."""
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )
        deadline = time.monotonic() + _START_SECONDS
        while not self.ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                said = self.log.read_text(errors="replace")[-5000:]
                raise ServiceError(f"{type(self).__name__} did not start:\n{said}")
            time.sleep(0.1)

    def stop(self, *, kill: bool = False) -> None:
        if self._process:
            self._process.kill() if kill else self._process.terminate()
            self._process.wait()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Its connections stay open and new ones are accepted, but nothing is answered."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        try:
            self._command = self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(kill=True)
        shutil.rmtree(self.folder)


def run(*command: str | Path) -> None:
    if not shutil.which(command[0]):
        raise ServiceError(f"{command[0]} is not installed; see docs/deployment.md")
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise ServiceError(f"{command[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")


def free_port() -> int:
    """One that stays free while its server starts or restarts, and is given out only once."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise ServiceError("no port is free")


def page(url: str) -> bytes | None:
    """What a starting server answers, or None while it does not."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=10) as response:
            return bytes(response.read())
    except OSError:
        return None


def write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path
