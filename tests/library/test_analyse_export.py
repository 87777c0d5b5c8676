"""`analyse` reads the cohorts and the voided rows of a trial's own export. Its data are invented."""

import numpy as np
import pandas as pd
import pytest

import psitrial
from tests.api.trials import act, analysis
from tests.builders import document, normal, planned
from tests.freezing.frozen import departures
from tests.library.test_analyse_platform import export, result_in

ARMS = [{"name": "P", "control": True}, *"ABC"]
SCREEN = {
    "endpoints": [normal("x")],
    "constraints": [{"endpoint": "x", "at_least": 0, "versus": "control"}],
    "goal": "screen",
}
DESIGNS = {
    "staged": planned(ARMS, looks=[10, 20, 30], **SCREEN),
    "keep": planned(ARMS, looks=[10, 20, 30], keep=[2, 2], multiplicity="dunnett", **SCREEN),
    "concurrent": document(ARMS, max_participants=120, cohort_size=20, **SCREEN),
}


def play(api, design, gains, after):
    trial, rng = api.create(design), np.random.default_rng(1)
    for batch in range(40):
        if not (slots := api.allocate(trial, *(f"{batch}-{n}" for n in range(5))).get("allocations")):
            break
        values = {slot["participant"]: {"x": rng.normal(gains.get(slot["arm"], 0))} for slot in slots}
        api.report(trial, values).raise_for_status()
        if batch in after:
            act(api, trial, after[batch][0], **after[batch][1]).raise_for_status()
    return trial


def differences(api, trial, ours):
    found = departures(result_in(analysis(api, trial)), ours.model_dump(mode="json"))
    return [each for each in found if "probability_optimal" not in each]


@pytest.mark.drill
@pytest.mark.parametrize("name", DESIGNS)
def test_an_export_gives_the_trials_result_when_a_look_closed_an_arm_and_someone_was_voided(api, name):
    mishaps = {
        2: ("participants/void", {"participant": "2-0"}),
        3: ("participants/withdraw", {"participant": "3-0"}),
    }
    trial = play(api, DESIGNS[name], {"A": 2.5, "B": 0.7}, mishaps)
    ours = psitrial.analyse(DESIGNS[name], export(api, trial))
    assert "A" in ours.selected and differences(api, trial, ours) == []
    assert sum(arm.voided for arm in ours.account.arms) == 1


@pytest.mark.drill
def test_an_arm_that_a_person_closed_is_not_tested_in_the_stage_that_this_left_short(api):
    trial = play(api, DESIGNS["staged"], {"A": 0.3, "B": 0.7}, {9: ("arms/close", {"arm": "C"})})
    ours = psitrial.analyse(DESIGNS["staged"], export(api, trial))
    (only,) = differences(api, trial, ours)
    assert only.startswith(".arms[3].explanation") and "the end of stage 2" in ours.warnings[0]


def test_an_external_trials_export_leaves_out_the_voided_and_must_have_the_designs_cohorts():
    design = planned(ARMS[:2], looks=[10, 20], allocation="external", **SCREEN)
    data = pd.DataFrame({"participant": range(40), "arm": list("PA" * 20), "x": np.arange(40) % 7})
    data["_cohort"], data["_state"] = data.index // 20 + 1, ["void"] + ["enrolled"] * 39
    assert psitrial.analyse(design, data).participants == 39
    with pytest.raises(psitrial.Invalid, match="this design puts number 21 in cohort 2"):
        psitrial.analyse(design, data.assign(_cohort=data.index // 24 + 1))
