import base64
import json
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from psitrial.certificates import signing
from psitrial.certificates.verify import verify
from psitrial.definition.stored import digest
from tests.api.trials import finished
from tests.builders import binary, planned
from tests.serving import psitrial

pytestmark = pytest.mark.slow

KEY = Ed25519PrivateKey.generate()
PEM = signing.public_pem(KEY.public_key()).encode()
FABRICATED = {
    "arm": "A",
    "action": "closed",
    "cause": "infeasible",
    "after_look": 1,
    "reason": "",
    "by": "",
    "at": None,
}


@pytest.fixture(scope="module")
def sealed(api):
    trial = finished(api, constraints=[{"endpoint": "x", "at_least": -1.2}])
    return api.get(f"{trial}/certificate/bundle").content


def resigned(sealed, edit):
    """As a dishonest server would: a good signature over an edited bundle."""
    bundle = json.loads(base64.b64decode(json.loads(sealed)["payload"]))
    edit(bundle["certificate"], bundle["data"])
    payload = json.dumps(bundle).encode()
    return signing.envelope(payload, signing.sign(KEY, payload), "ours").model_dump_json().encode()


def loosen(certificate, data):
    certificate["definition"]["delta"] = 0.001
    certificate["definition_hash"] = digest(certificate["definition"])


def pad(certificate, data):
    for column in (data["arms"], data["cohorts"], *data["values"].values()):
        column.append(column[-1])
    data["cohorts"][-1] += 1


@pytest.mark.parametrize(
    ("edit", "names"),
    [
        (lambda c, d: c["result"]["selected"].append("C"), "result.selected"),
        (lambda c, d: c["result"].update(conclusion="inconclusive"), "result.conclusion"),
        (lambda c, d: c["result"].update(delta=0.001), "result.delta"),
        (lambda c, d: c["result"]["arms"][2].update(status="optimal"), "result.arms[C].status"),
        (
            lambda c, d: c["result"]["arms"][0]["claims"][0].update(log_e_value=99.0),
            "arms[A].claims[0].log_e_value",
        ),
        (lambda c, d: c["result"]["arms"][0]["claims"].pop(), "result.arms[A].claims"),
        (lambda c, d: c["result"]["arms"].pop(), "result.arms"),
        (lambda c, d: c["result"]["arms"][1]["estimates"]["y"].update(mean=7.0), "arms[B].estimates.y.mean"),
        (lambda c, d: c["looks"][0].update(participants=1), "looks[0].participants"),
        (lambda c, d: c["flow"][0].update(analysed=1), "flow[0].analysed"),
        (lambda c, d: c["definition"].update(delta=0.5), "does not match its hash"),
        (lambda c, d: c.update(rules_version=99), "newer psitrial"),
        (lambda c, d: c.pop("result"), "not a certificate"),
        (lambda c, d: d["values"]["x"].reverse(), "result."),
        (lambda c, d: d["values"]["x"].pop(), "do not fit"),
        (lambda c, d: d["cohorts"].reverse(), "do not fit"),
        (lambda c, d: d.update(cohorts=[1] * len(d["cohorts"])), "larger than the definition allows"),
        (lambda c, d: c.update(whole_cohorts=0), "no look at the end of cohort 1"),
        (lambda c, d: c["closures"].append(FABRICATED), "closures"),
        (loosen, "result."),
        (pad, "should have stopped"),
    ],
)
def test_a_correctly_signed_bundle_that_is_wrong_fails_at_the_first_thing(sealed, edit, names):
    assert names in verify(resigned(sealed, edit), PEM).failure


def test_the_bundle_holds_no_participant_ids_and_verifies_when_only_resigned(sealed):
    assert b"P000001" not in base64.b64decode(json.loads(sealed)["payload"])
    assert verify(resigned(sealed, lambda *_: None), PEM).failure is None


def test_the_wrong_key_a_changed_byte_and_the_wrong_file_fail(api, sealed):
    pem, envelope = api.get("/signing-key").content, json.loads(sealed)
    changed = base64.b64encode(base64.b64decode(envelope["payload"]) + b" ").decode()
    assert "signature does not hold" in verify(sealed, PEM).failure
    assert (
        "signature does not hold" in verify(json.dumps(envelope | {"payload": changed}).encode(), pem).failure
    )
    assert "not a bundle" in verify(pem, pem).failure
    assert "not an Ed25519 public key" in verify(sealed, sealed).failure


def test_the_signature_is_over_dsses_encoding():
    encoded = b"DSSEv1 41 application/vnd.psitrial.certificate+json 2 {}"
    assert signing.sign(KEY, b"{}") == KEY.sign(encoded)


def test_the_command_says_what_it_recomputed_and_exits_with_0_only_if_all_holds(api, sealed, tmp_path):
    bundle, key = tmp_path / "bundle.json", tmp_path / "key.pem"
    bundle.write_bytes(sealed)
    key.write_bytes(api.get("/signing-key").content)
    done = psitrial("verify", bundle, "--public-key", key)
    assert done.returncode == 0
    assert all(part in done.stdout for part in ("Recomputed:", "Only signed:", "Selected: A, B"))
    key.write_bytes(PEM)
    done = psitrial("verify", bundle, "--public-key", key)
    assert (done.returncode, done.stdout.startswith("FAILED: the signature")) == (1, True)


def with_z_times(sealed, factor):
    def edit(certificate, data):
        certificate["result"]["contrasts"][0]["z"] *= factor

    return verify(resigned(sealed, edit), PEM)


def test_a_released_certificate_under_separation_verifies_to_three_digits():
    """Commit 71fbf4e issued it, on invented data in which a level has no event."""
    folder = Path(__file__).with_name("separation")
    sealed = (folder / "bundle.json").read_bytes()
    found = verify(sealed, (folder / "public-key.pem").read_bytes())
    assert found.failure is None and "last digits" in " ".join(found.only_signed)
    assert "contrasts[0].z" in with_z_times(sealed, 1.005).failure


@pytest.mark.drill
def test_a_new_certificate_under_separation_must_agree_in_every_digit(api):
    design = planned(
        [{"name": "P", "control": True}, "A"],
        covariates=[{"name": "grade", "levels": ["a", "b"]}],
        endpoints=[binary("x", adjust_for=["grade"])],
        constraints=[{"endpoint": "x", "at_least": 0, "versus": "control"}],
        goal="screen",
        looks=[20],
        allocation="external",
    )
    outcomes = [
        {"participant": str(n), "sequence": n, "arm": "PA"[n % 2], "values": {"x": int(n in (1, 2, 3, 5, 7))}}
        | {"baseline": {"grade": "ab"[n > 30]}}
        for n in range(1, 41)
    ]
    api.ok("POST", f"{(trial := api.create(design))}/outcomes", json={"outcomes": outcomes})
    sealed = api.get(f"{trial}/certificate/bundle").content
    assert with_z_times(sealed, 1).failure is None
    assert "contrasts[0].z" in with_z_times(sealed, 1.00001).failure
