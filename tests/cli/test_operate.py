import re
from contextlib import closing
from functools import partial

import pytest
from typer.testing import CliRunner

from psitrial.certificates.verify import verify
from psitrial.cli.main import cli
from psitrial.errors import Conflict, Unavailable
from psitrial.service.launch import prepare
from psitrial.service.settings import Settings
from psitrial.service.storage import keys
from psitrial.service.storage.backup import back_up
from psitrial.service.storage.database import Database
from psitrial.service.trials.stored.service import Service
from tests.api.trials import events, finished, problem
from tests.serving import bearer, connected, environment, psitrial

pytestmark = pytest.mark.drill


def test_the_first_start_makes_an_admin_token_and_a_private_key_once(settings, capsys):
    unset = settings.model_copy(update={"admin_token": None})
    with connected(unset) as api:
        (token,) = re.findall(r"psi_\S+", capsys.readouterr().out)
        key = api.get("/signing-key").text
    assert (settings.data_dir / "signing-key.pem").stat().st_mode & 0o777 == 0o600
    with connected(unset) as api:
        assert capsys.readouterr().out == ""
        assert api.ok("GET", "/tokens", headers=bearer(token))["items"][0]["role"] == "admin"
        assert api.get("/signing-key").text == key
    with connected(settings) as api:
        problem(api.get("/tokens", headers=bearer(token)), 401)


def test_seeds_are_secret_and_differ_between_trials(settings):
    service = Service(settings)
    assert len({service.new_seed(), service.new_seed()}) == 2
    assert len(service.new_seed()) >= 32


def test_a_rotated_key_leaves_old_certificates_verifiable(settings):
    with connected(settings) as api:
        old = finished(api)
        assert psitrial("rotate-key", env=environment(settings)).returncode == 0
        new = finished(api)
        today = api.get("/signing-key").content
        then = api.get(
            "/signing-key", params={"key_id": api.ok("GET", f"{old}/certificate")["key_id"]}
        ).content
        bundles = [api.get(f"{trial}/certificate/bundle").content for trial in (old, new)]
    assert [[verify(bundle, key).failure is None for key in (then, today)] for bundle in bundles] == [
        [True, False],
        [False, True],
    ]


def test_a_lost_key_stops_the_start_until_it_is_put_back_or_rotated(settings, tmp_path):
    key, run = (
        settings.data_dir / "signing-key.pem",
        partial(CliRunner().invoke, cli, env=environment(settings)),
    )
    with closing(Database(settings)) as database:
        prepare(database, settings)
        assert "not lost" in str(run(["rotate-key", "--lost"]).exception)
        kept = key.rename(tmp_path / "kept.pem")
        with pytest.raises(Unavailable, match=r"from a backup.*rotate-key --lost"):
            prepare(database, settings)
        assert not key.exists()
        assert "PSITRIAL_DATA_DIR" in str(run(["rotate-key"]).exception)
        kept.rename(key)
        prepare(database, settings)
        key.unlink()
        assert run(["rotate-key", "--lost"]).exit_code == 0
    with connected(settings) as api:
        first, second = (event["details"] for event in events(api, "", "key.adopted"))
    assert second["previous"] == first["key_id"] != second["key_id"]


def test_a_key_can_be_supplied_as_text_or_as_a_file(settings, tmp_path):
    keys.ensure_key(settings)
    file, expected = settings.data_dir / "signing-key.pem", keys.signing_key(settings).public_key()
    for supplied in ({"signing_key": file.read_text()}, {"signing_key_file": file}):
        other = Settings(data_dir=tmp_path / "other", **supplied)
        keys.ensure_key(other)
        assert keys.signing_key(other).public_key() == expected
        with pytest.raises(Conflict):
            keys.rotate_key(other)
    with pytest.raises(Unavailable, match="Ed25519"):
        keys.ensure_key(Settings(signing_key="not a key"))


def test_a_backup_is_never_overwritten(settings, tmp_path):
    with closing(Database(settings)) as database:
        prepare(database, settings)
    assert "signing-key.pem" in [file.name for file in back_up(settings, tmp_path / "backup")]
    with pytest.raises(Conflict, match="new folder"):
        back_up(settings, tmp_path / "backup")


@pytest.mark.parametrize(
    ("url", "says"), [("not a url", "must look like"), ("sqlite:///.", "cannot open the database")]
)
def test_a_database_that_cannot_be_used_is_a_plain_message_at_the_start(tmp_path, url, says):
    done = psitrial("serve", env=environment(Settings(data_dir=tmp_path, database_url=url)))
    assert (done.returncode, says in done.stderr, "Traceback" in done.stderr) == (1, True, False)
