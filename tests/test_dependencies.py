"""One trial through every library. `.ci/lowest-versions` runs this on the oldest that are allowed."""

import io
import json
import re
from pathlib import Path

import pytest
from docx import Document
from pypdf import PdfReader
from typer.testing import CliRunner

from psitrial.cli.main import cli
from tests.api.trials import finished
from tests.builders import document
from tests.serving import ADMIN_TOKEN
from tests.web.people import PASSWORD, invite, joined, sign_in

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent


def test_a_trial_is_served_drawn_printed_and_verified(api, tmp_path):
    trial = finished(api)
    assert "<svg" in api.get(f"/ui{trial}").text
    assert api.get("/docs").is_success
    assert (
        "Certified"
        in PdfReader(io.BytesIO(api.get(f"{trial}/certificate.pdf").content)).pages[0].extract_text()
    )
    assert Document(io.BytesIO(api.get(f"{trial}/protocol.docx").content)).paragraphs
    (bundle := tmp_path / "bundle.json").write_bytes(api.get(f"{trial}/certificate/bundle").content)
    (key := tmp_path / "key.pem").write_bytes(api.get("/signing-key").content)
    assert CliRunner().invoke(cli, ["verify", str(bundle), "--public-key", str(key)]).exit_code == 0


def test_the_commands_explain_themselves_and_reach_a_service(api, tmp_path):
    (file := tmp_path / "trial.json").write_text(json.dumps(document()))
    env = {"PSITRIAL_URL": str(api.base_url), "PSITRIAL_TOKEN": ADMIN_TOKEN}
    for arguments in (["--help"], ["simulate", "--help"], ["export", "--help"], ["create", str(file)]):
        assert CliRunner().invoke(cli, arguments, env=env, catch_exceptions=False).exit_code == 0


def test_a_person_chooses_a_password_and_signs_in(api):
    person = invite(api, api.create(document()), "monitor")
    with joined(api, person) as client:
        assert [sign_in(client, person["email"], each).status_code for each in ("wrong", PASSWORD)] == [
            401,
            303,
        ]


def test_the_images_pg_dump_is_of_the_version_that_compose_runs():
    client = re.findall(r"postgresql-client-(\d+)", (ROOT / "Dockerfile").read_text())
    assert client == re.findall(r"image: postgres:(\d+)", (ROOT / "docker-compose.yml").read_text()) != []
