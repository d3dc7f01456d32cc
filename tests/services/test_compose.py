"""What can be checked of docker-compose.yml without an engine."""

import json
import re
import subprocess
from pathlib import Path

from infra.fetch import conda
from trail.settings import load_settings

ROOT = Path(__file__).parents[2]
SECRETS = re.search(r"for name in (.*);", (ROOT / "docs" / "deployment.md").read_text())[1].split()


def config(secrets):
    program = conda("docker-compose") / "bin" / "docker-compose"
    command = [program, "--env-file", "/dev/null", "config", "--format", "json"]
    environment = dict.fromkeys(secrets, "0" * 64)
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_the_documented_secrets_are_enough_and_only_the_server_is_published(monkeypatch):
    done = config(SECRETS)
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    assert services.keys() == {"audit", "kafka", "postgres", "s3", "trino"}
    published = [(n, p["host_ip"]) for n, each in services.items() for p in each.get("ports", ())]
    assert published == [("audit", "127.0.0.1")]
    for service in services.values():
        assert all(Path(v["source"]).is_file() for v in service["volumes"] if v["type"] == "bind")
    for name, value in services["audit"]["environment"].items():
        monkeypatch.setenv(name, value)
    settings = load_settings(ROOT / "infra" / "compose" / "audit.yml")
    listeners = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert settings.kafka.servers[0] in listeners


def test_no_secret_has_a_default():
    for missing in SECRETS:
        assert missing in config(set(SECRETS) - {missing}).stderr
