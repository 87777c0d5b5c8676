"""Characters that cannot be seen count for nothing, and users' text commands no terminal and no page."""

import io
import json

import pytest
from pypdf import PdfReader

from psitrial.reports import paper
from psitrial.text import visible, without_strays
from tests.api.trials import LEVEL, act, events, external, problem, slots
from tests.builders import document, normal
from tests.serving import environment, psitrial
from tests.stand_in import stand_in

INVISIBLE = ["\u200b", "\ufeff", "\u00ad", "\u200e", "\u202c", "\u2060", "\u3164", "\ufe0f", "\U000e0041"]


@pytest.mark.slow
@pytest.mark.parametrize("mark", INVISIBLE, ids=lambda mark: f"U+{ord(mark):04X}")
def test_an_id_with_an_invisible_character_is_the_same_person_at_every_door(api, mark):
    trial = api.create(document())
    first = slots(api, trial, f"{mark}007")
    assert slots(api, trial, "007") == slots(api, trial, f"0{mark}07 {mark}") == first
    assert api.report(trial, {f"007{mark}": {f"x{mark}": 1}}).json()["recorded"] == 1
    file = f"participant,{mark}y,arm\n00{mark}7,2,{first[0]['arm']}{mark}\n".encode()
    assert (
        api.ok("POST", f"{trial}/outcomes", content=file, headers={"Content-Type": "text/csv"})["recorded"]
        == 1
    )
    assert act(api, trial, "participants/withdraw", participant=f"007{mark}").json()["sequence"] == 1
    problem(api.post(f"{trial}/next-allocation", json={"participants": ["008", f"008{mark}"]}), 422)
    problem(api.post(f"{trial}/next-allocation", json={"participants": [mark]}), 422)
    assert api.ok("GET", trial)["participants"] == 1


def test_an_external_trial_does_not_enrol_a_pasted_id_again(api):
    trial = external(api)
    for participant in ("007", "007\u200b"):
        outcomes = [{"participant": participant, "arm": "A", "values": LEVEL}]
        api.ok("POST", f"{trial}/outcomes?in_enrolment_order=true", json={"outcomes": outcomes})
    assert api.ok("GET", trial)["participants"] == 1


def test_names_are_stored_without_strays_and_cannot_differ_by_them_alone(api):
    pasted = document(
        ["\u202eA", "B\u00ad"],
        endpoints=[normal("\ufeffx"), normal("y")],
        constraints=[{"endpoint": "x\u200b", "at_least": 0}],
    )
    stored = api.ok("POST", "/trials", json=pasted)["definition"]
    assert [arm["name"] for arm in stored["arms"]] == ["A", "B"]
    assert stored["endpoints"][0]["name"] == stored["constraints"][0]["endpoint"] == "x"
    assert "duplicate" in problem(api.post("/trials", json=document(["é", "é\u200d"])), 422)["detail"]


@pytest.mark.parametrize("name", ["می\u200cخواهم", "👩\u200d⚕\ufe0f"])
def test_a_joiner_that_is_part_of_a_spelling_is_kept_though_it_does_not_count(name):
    assert without_strays(f"\u200e{name}\u200b") == name != visible(name)


def test_a_reason_is_stored_without_its_commands(api):
    trial = api.create(document())
    act(api, trial, "arms/close", arm="A", reason="\u202eunsafe\x1b[2J\r\nfor now")
    assert events(api, trial, "arm.closed")[0]["reason"] == "unsafe\\x1b[2J\nfor now"


def test_stored_text_cannot_reverse_a_pdf():
    pdf = paper.document("Invented", "footer", [paper.text("Arm \u202eA\u2067 is optimal")], "")
    assert "Arm A is optimal" in PdfReader(io.BytesIO(pdf)).pages[0].extract_text()


@pytest.mark.slow
def test_no_command_passes_an_escape_code_to_the_terminal(settings):
    slot = {"participant": "1", "arm": "A\x1b]0;title\x07\x9b2J\u202e"}
    answer = json.dumps({"status": "allocated", "allocations": [slot], "unallocated": ["\x1b[1A"]}).encode()
    with stand_in(lambda *_: (200, "application/json", answer)) as url:
        env = environment(settings) | {"PSITRIAL_URL": url, "PSITRIAL_TOKEN": "token"}
        done = psitrial("allocate", "trial", "1", env=env)
    assert done.stdout == "1\tA\\x1b]0;title\\x07\\x9b2J\n"
    assert "\\x1b[1A has no slot" in done.stderr
