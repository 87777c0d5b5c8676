"""Trials that keep only their leading arms, from the first slot to a verified certificate. All invented."""

from collections import Counter

import pandas as pd
import pytest

import psitrial
from psitrial.definition.checks import parse_definition
from tests.api.test_advice import decide, failure
from tests.api.test_strata import COVARIATES, ask, people
from tests.api.trials import act, analysis, enrol, problem, statuses
from tests.builders import binary, normal, planned
from tests.cli.test_restore import CSV, enter, listed, restored, resume, run
from tests.serving import ADMIN_TOKEN, connected, fresh_settings
from tests.web.invented import confirmed, visitor, words

pytestmark = pytest.mark.slow
PLACEBO = {"name": "P", "control": True}
# With values one either side of these, B leads at the first look, and is shown only at the second.
EFFECTS = {"P": 0, "A": 0.4, "B": 0.9, "C": 0.6}
DROPPED = {"P": "control", "A": "not-selected", "B": "acceptable", "C": "not-selected"}


def keeping(**fields):
    limit = [{"endpoint": "y", "at_least": 0, "versus": "control"}]
    design = {"endpoints": [normal("y")], "constraints": limit, "goal": "screen", "delta": 0.025}
    plan = {"looks": [6, 26], "keep": [1], "randomisation": "blocks"}
    return planned([PLACEBO, *"ABC"], **design | plan | fields)


class Trial:
    """Each arm's values alternate about its effect, in whatever order they are drawn."""

    def __init__(self, api, effects=EFFECTS, **fields):
        self.api, self.path, self.effects = api, api.create(keeping(**fields)), effects
        self.arms, self.values, self.has_baseline = {}, {}, "covariates" in fields

    def allocate(self, count):
        """As many as get a slot."""
        first = len(self.arms)
        who = people(count, first) if self.has_baseline else {str(first + n): {} for n in range(count)}
        slots = ask(self.api, self.path, who).json().get("allocations", [])
        for slot in slots:
            self.arms[slot["participant"]] = arm = slot["arm"]
            self.values[slot["participant"]] = self.effects[arm] + (-1) ** self.sizes[arm]
        return [slot["participant"] for slot in slots]

    def report(self, ids, **more):
        self.api.report(self.path, {who: {"y": self.values[who]} for who in ids}, **more).raise_for_status()

    def go_on(self, count=200):
        self.report(ids := self.allocate(count))
        return ids

    def correct(self, arm, by):
        ids = [who for who in list(self.arms)[:24] if self.arms[who] == arm]
        self.values |= {who: self.values[who] + by for who in ids}
        self.report(ids, reason="A miscalibrated meter")

    @property
    def sizes(self):
        return Counter(self.arms.values())

    @property
    def now(self):
        return analysis(self.api, self.path)

    def certificate(self):
        assert failure(self.api, self.path) is None
        assert self.api.ok("GET", f"{self.path}/audit/check")["intact"]
        return self.api.ok("GET", f"{self.path}/certificate")


@pytest.mark.parametrize("blinded", [False, True])
def test_enrolment_waits_for_the_look_and_then_goes_to_the_leader_and_the_control(api, blinded):
    trial = Trial(api, blinded=blinded)
    assert api.ok("GET", trial.path)["definition"]["max_participants"] == 4 * 6 + 2 * 20
    first = trial.allocate(200)
    assert (len(first), api.allocate(trial.path)["reason"]) == (24, "outcomes")
    trial.report(first)
    assert trial.now["closed_arms"] == ["A", "C"]
    assert "not among the arms" in problem(act(api, trial.path, "arms/reopen", arm="A"), 409)["detail"]
    trial.go_on()
    assert trial.sizes == {"P": 26, "A": 6, "B": 26, "C": 6}

    result = trial.certificate()["result"]
    assert (result["conclusion"], statuses(result)) == ("certified", DROPPED)
    assert "dropped at look 1 for not being among the arms kept" in result["arms"][1]["explanation"]
    methods = {contrast["arm"]: contrast["adjusted_estimate_method"] for contrast in result["contrasts"]}
    assert methods == {"A": "ordinary", "B": "conditionally-unbiased", "C": "ordinary"}


def test_a_selection_spends_a_little_more_early_unless_the_design_says_otherwise():
    asked = ({}, {"keep": None}, {"spending": 2})
    assert [parse_definition(keeping(**fields)).spending for fields in asked] == [1.75, 2, 2]


def test_strata_and_adjustment_go_with_it(api):
    endpoints = [normal("y", adjust_for=["severity"])]
    effects = EFFECTS | {"A": -1, "C": -1, "B": 1}
    trial = Trial(
        api, effects, covariates=COVARIATES, strata=["severity"], endpoints=endpoints, looks=[8, 30]
    )
    trial.go_on()
    assert {trial.arms[who] for who in trial.go_on()} == {"P", "B"}
    assert statuses(trial.certificate()["result"]) == DROPPED


def test_if_enrolment_runs_on_those_given_a_dropped_arm_are_follow_up(api):
    trial = Trial(api, max_open_cohorts=2)
    early = trial.allocate(40)
    trial.report(early[:24])
    trial.report(early[24:] + trial.allocate(200))
    certificate = trial.certificate()
    assert (trial.sizes["P"], trial.sizes["B"], statuses(certificate["result"])) == (26, 26, DROPPED)
    flow = {arm["arm"]: (arm["analysed"], arm["not_analysed"]) for arm in certificate["flow"]}
    assert flow["A"] == (6, trial.sizes["A"] - 6) and trial.sizes["A"] > 6


def test_an_arm_that_a_safety_rule_has_closed_takes_no_place(api):
    rule = {"endpoint": "tox", "at_most": 0.3, "probability": 0.99, "min_participants": 6}
    trial = Trial(api, endpoints=[normal("y"), binary("tox", better="lower")], safety_rules=[rule])
    ids = trial.allocate(200)
    values = {who: {"y": trial.values[who], "tox": int(trial.arms[who] == "B")} for who in ids}
    api.report(trial.path, values).raise_for_status()
    assert statuses(trial.now) == {"P": "control", "A": "not-selected", "B": "withdrawn", "C": "undecided"}


def test_an_acceptable_arm_takes_a_place(api):
    one, two = (Trial(api, EFFECTS | {"A": 9}, keep=[most]) for most in (1, 2))
    one.go_on()
    assert statuses(one.certificate()["result"]) == DROPPED | {"A": "acceptable", "B": "not-selected"}
    two.go_on()
    assert {two.arms[who] for who in two.go_on()} == {"P", "B"}


def test_a_later_look_selects_among_the_arms_that_are_left(api):
    trial = Trial(api, looks=[6, 10, 26], keep=[2, 1])
    assert [{trial.arms[who] for who in trial.go_on()} for _ in range(3)] == [{*"PABC"}, {*"PBC"}, {*"PB"}]
    assert statuses(trial.certificate()["result"]) == DROPPED


def test_a_correction_changes_the_selection_only_until_the_next_stage_begins(api):
    trial = Trial(api)
    trial.go_on()
    trial.correct("C", 0.4)
    assert (trial.now["closed_arms"], api.pages(f"{trial.path}/decisions")) == (["A", "B"], [])
    trial.go_on(5)
    for arm, by in (("A", 0.7), ("A", -0.7), ("B", 0.2)):
        trial.correct(arm, by)
        assert trial.now["closed_arms"] == ["A", "B"]
    trial.go_on()
    certificate = trial.certificate()
    assert (trial.sizes["C"], certificate["result"]["participants"]) == (26, 64)
    assert [(d["by"], d["keep"]) for d in certificate["decisions"]] == [("psitrial", ["C"])] * 2
    assert failure(api, trial.path, lambda signed: signed["decisions"].clear())
    assert "more arms" in failure(api, trial.path, lambda signed: signed["decisions"][-1]["keep"].append("A"))

    # Another arm is now shown at the first look. The kept arm's later participants still count.
    trial.correct("A", 9)
    result = trial.certificate()["result"]
    assert (result["participants"], statuses(result)["A"]) == (64, "acceptable")


def test_a_decision_may_keep_other_arms_and_stands_through_a_correction(api):
    trial = Trial(api, stops="advised")
    trial.go_on()
    advice = trial.now["advice"]
    assert advice["close"] == ["A", "C"]
    selection, chances = advice["selection"], advice["selection"]["candidates"]
    assert (selection["keep"], selection["at_most"], sorted(chances, key=chances.get)) == (["B"], 1, [*"ACB"])
    for decision, keep in (
        *(("overrule", keep) for keep in (None, [], ["B"], ["A", "C"], ["P"], ["Z"])),
        ("follow", ["C"]),
    ):
        assert problem(decide(api, trial.path, decision, keep=keep), 422)["errors"][0]["field"] == "keep"
    assert trial.now["advice"] == advice

    decide(api, trial.path, "overrule", keep=["C"]).raise_for_status()
    assert {trial.arms[who] for who in trial.go_on(10)} == {"P", "C"}
    trial.correct("A", 0.7)
    assert (trial.now["advice"], trial.now["closed_arms"]) == (None, ["A", "B"])
    trial.go_on()
    certificate = trial.certificate()
    assert (trial.sizes["C"], certificate["decisions"][0]["keep"]) == (26, ["C"])
    # No rule says which data would have kept it, so only its last stage is known to be unbiased.
    assert certificate["result"]["contrasts"][2]["adjusted_estimate"] == pytest.approx(0.6)


def test_a_person_is_asked_if_a_correction_tells_against_the_arm_that_went_on(api):
    trial = Trial(api, stops="advised")
    trial.go_on()
    decide(api, trial.path, "follow").raise_for_status()
    trial.go_on(4)
    trial.correct("B", -9)
    assert list(trial.now["advice"]["selection"]["candidates"]) == ["B"]
    problem(decide(api, trial.path, "overrule", keep=["C"]), 422)
    decide(api, trial.path, "overrule").raise_for_status()
    trial.go_on()
    assert (trial.sizes["B"], trial.certificate()["result"]["participants"]) == (26, 64)


@pytest.mark.parametrize("fields", [{"stops": "advised"}, {"min_participants": 40}])
def test_a_stop_that_is_put_off_still_leaves_only_the_arms_that_there_is_room_for(api, fields):
    trial = Trial(api, EFFECTS | {"B": 9}, **fields)
    trial.go_on()
    if "stops" in fields:
        assert trial.now["advice"]["stop"]
        decide(api, trial.path, "overrule").raise_for_status()
    trial.go_on()
    assert (trial.sizes["B"], statuses(trial.certificate()["result"])) == (26, DROPPED)


def test_an_arm_that_is_accepted_early_enrols_until_the_minimum_whatever_becomes_of_the_others(api):
    trial = Trial(api, EFFECTS | {"A": 9}, keep=None, looks=[6, 12, 30], min_participants=60)
    trial.go_on(24)
    for arm in "BC":
        act(api, trial.path, "arms/close", arm=arm).raise_for_status()
    trial.go_on()
    result = trial.certificate()["result"]
    assert (result["selected"], result["participants"]) == (["A"], 72)


def test_amendments_move_the_cap_by_what_the_kept_arms_need(api):
    trial = Trial(api)
    trial.go_on()
    for changes, cap in (
        ({"looks": [6, 30]}, 72),
        ({"max_open_cohorts": 2}, 120),
        ({"max_open_cohorts": 1}, 120),
    ):
        act(api, trial.path, "amendments", **changes).raise_for_status()
        assert api.ok("GET", trial.path)["definition"]["max_participants"] == cap
    problem(act(api, trial.path, "amendments", keep=[2]), 422)
    trial.go_on()
    assert trial.certificate()["result"]["participants"] == 72


def as_given(kept):
    arms = [*"PABC" * 6, *("P" + kept) * 20]
    return [(n + 1, arm, {"y": EFFECTS[arm] + (-1) ** arms[:n].count(arm)}) for n, arm in enumerate(arms)]


@pytest.mark.parametrize("kept", "BC")
def test_another_system_gives_the_next_stage_to_the_arms_that_it_kept(api, kept):
    design = keeping(allocation="external", randomisation=None)
    trial, rows = api.create(design), as_given(kept)
    enrol(api, trial, rows).raise_for_status()
    certificate = api.ok("GET", f"{trial}/certificate")
    assert [arm["analysed"] for arm in certificate["flow"] if arm["arm"] in ("P", kept)] == [26, 26]
    assert (len(certificate["decisions"]), failure(api, trial)) == (kept != "B", None)

    table = pd.DataFrame({"participant": n, "sequence": n, "arm": arm} | values for n, arm, values in rows)
    found = psitrial.analyse(design, table)
    assert found.summary == certificate["result"]["summary"]
    assert any("the data go on with C" in warning for warning in found.warnings) == (kept == "C")


def test_a_selection_that_another_system_may_have_acted_on_stands(api):
    trial, rows = api.create(keeping(allocation="external", randomisation=None)), as_given("B")
    enrol(api, trial, rows[:24]).raise_for_status()
    better = [(n, arm, {"y": values["y"] + 0.4}) for n, arm, values in rows[:24] if arm == "C"]
    enrol(api, trial, better, reason="A miscalibrated meter").raise_for_status()
    assert analysis(api, trial)["closed_arms"] == ["A", "C"]


@pytest.mark.database
def test_a_restore_from_before_the_selection_goes_on_with_the_arm_that_was_kept(tmp_path):
    with fresh_settings(tmp_path / "data") as settings, connected(settings) as api:
        trials = {name: Trial(api) for name in ("as ranked", "corrected", "finished")}
        for trial in trials.values():
            trial.go_on(5)
        assert run(settings, "backup", tmp_path / "backup").exit_code == 0
        for name, trial in trials.items():
            trial.go_on()
            trial.go_on(200 if name == "finished" else 7)
        trials["corrected"].correct("C", 0.4)
        was = {t: (listed(api, t.path), api.get(f"{t.path}/outcomes.csv").text) for t in trials.values()}
    with restored(tmp_path / "backup", tmp_path / "restored") as api:
        for trial, (allocations, outcomes) in was.items():
            trial.api = api
            enter(api, trial.path, allocations).raise_for_status()
            api.ok("POST", f"{trial.path}/outcomes?reason=sent again", content=outcomes, headers=CSV)
            resume(api, trial.path, len(trial.arms)).raise_for_status()
            if len(trial.arms) < 64:
                trial.go_on()
            result = trial.certificate()["result"]
            assert (trial.sizes["B"], result["participants"], statuses(result)) == (26, 64, DROPPED)


def test_the_pages_take_the_arms_to_keep(api):
    trial = Trial(api, stops="advised")
    trial.go_on()
    with visitor(api, ADMIN_TOKEN) as client:
        assert "The look would keep B" in words(client.get(f"/ui{trial.path}"))
        address, typed = f"/ui{trial.path}/decisions", {"decision": "overrule", "reason": "Better tolerated"}
        assert "name others than it keeps" in words(client.submit(address, **typed))
        assert confirmed(client, client.submit(address, **typed, **{"keep-3": "on"})).status_code == 303
        assert "keeping C: Better tolerated" in words(client.get(f"/ui{trial.path}"))
        assert "At most 1 candidate goes on after look 1" in words(client.get(f"/ui{trial.path}/protocol"))


@pytest.mark.parametrize(
    ("fields", "field", "said"),
    [
        ({"looks": [6, 12, 26], "keep": [1, 2]}, "keep", "must not rise"),
        ({"keep": [2, 1]}, "keep", "must have 1 number"),
        ({"looks": [26]}, "keep", "needs an interim look"),
        ({"keep": [0]}, "keep[0]", "1"),
        ({"keep": [3]}, "keep", "keeps every candidate"),
        ({"keep": [4]}, "keep", "3 candidates"),
        ({"goal": "choose", "choose_by": {"weights": {"y": 1}, "margin": 1}}, "keep", "'screen'"),
        ({"goal": "pareto"}, "keep", "'screen'"),
        ({"stopping": "concurrent", "looks": None, "randomisation": None}, "keep", "'staged'"),
        (
            {"allocation": "external", "randomisation": None, "max_open_cohorts": 2},
            "max_open_cohorts",
            "wait",
        ),
        (
            {"allocation": "external", "randomisation": None}
            | {"arms": [PLACEBO, {"name": "A"}, {"name": "B", "ratio": 2}]},
            "keep",
            "same `ratio`",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(api, fields, field, said):
    faults = problem(api.post("/trials", json=keeping() | fields), 422)["errors"]
    assert any(fault["field"] == field and said in fault["message"] for fault in faults), faults
