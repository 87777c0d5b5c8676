"""The compose file, as Compose itself reads it. No Docker engine is needed, or asked."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from psitrial.service.settings import Settings

FILE = Path(__file__).parent.parent / "docker-compose.yml"
SETTINGS = [
    f"PSITRIAL_{name.upper()}" for name in Settings.model_fields.keys() - {"data_dir", "database_url"}
]


def configured(folder, variables):
    compose = [program] if (program := shutil.which("docker-compose")) else ["docker", "compose"]
    if not shutil.which(compose[0]) or subprocess.run([*compose, "version"], capture_output=True).returncode:
        pytest.skip("there is no Docker Compose on PATH")
    (folder / ".env").write_text("".join(f"{name}='{value}'\n" for name, value in variables.items()))
    command = [*compose, "--file", FILE]
    command += ["--project-directory", folder, "--profile", "dask", "config", "--format", "json"]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "DOCKER_HOST": f"unix://{folder}/none"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_it_names_every_setting():
    assert [name for name in SETTINGS if f"  {name}:" not in FILE.read_text()] == []


@pytest.mark.drill
def test_every_setting_reaches_the_service(tmp_path):
    given = {name: f"some\n{name}" for name in (*SETTINGS, "FORWARDED_ALLOW_IPS", "SSL_CERT_FILE")}
    found = configured(tmp_path, given | {"POSTGRES_PASSWORD": "x"})["services"]["psitrial"]["environment"]
    assert {name: found[name] for name in given} == given


@pytest.mark.drill
def test_by_default_it_trusts_a_proxy_on_the_host_keeps_backups_outside_and_lets_requests_finish(tmp_path):
    found = configured(tmp_path, {"POSTGRES_PASSWORD": "x", "PSITRIAL_ADMIN_TOKEN": "y"})
    service, (network,) = found["services"]["psitrial"], found["networks"]["default"]["ipam"]["config"]
    assert service["environment"]["FORWARDED_ALLOW_IPS"] == network["gateway"]
    assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]
    assert {each["target"]: each["source"] for each in service["volumes"]}["/backups"] == str(
        tmp_path / "backups"
    )
    assert int(service["stop_grace_period"].removesuffix("s")) > 30
