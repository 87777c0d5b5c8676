"""Second thoughts in the workbench: a protocol shows a figure only while its design and scenario stand."""

import json
import random
import re

import pytest

from psitrial.definition.checks import parse_definition
from psitrial.service.web.design import starters
from psitrial.service.web.design.departures import departures
from psitrial.simulations.scenarios.renaming import Renaming
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.builders import example
from tests.serving import ADMIN_TOKEN
from tests.simulations.waiting import once
from tests.web.drafting import Opened, begun
from tests.web.invented import hidden, visitor, words
from tests.web.test_design import ADAPTIVE, PILOT, ROUGH
from tests.web.test_protocol import protocol

pytestmark = pytest.mark.drill
ARMS = ("Placebo", "Low", "High")
TRIAL = {
    "name": "Second thoughts (invented)",
    "arms": [{"name": name, "control": name == "Placebo"} for name in ARMS],
    "endpoints": [{"name": "change", "type": "normal", "better": "higher", "sd": 1}],
    "constraints": [{"endpoint": "change", "at_least": 0.2, "tolerance": 0.2, "versus": "control"}],
    "goal": "screen",
    "stopping": "staged",
    "looks": [15, 30],
    "delta": 0.2,
}
IN_COHORTS = {field: TRIAL[field] for field in TRIAL.keys() - {"stopping", "looks"}} | {
    "max_participants": 150,
    "cohort_size": 30,
}


def scenario(name, *means):
    return {"name": name, "means": {arm: {"change": mean} for arm, mean in zip(ARMS, means, strict=True)}}


CHOSEN = "This one was chosen from its short list"
SCENARIOS = [scenario("Plateau", 0, 0.5, 0.5), scenario("Rising", 0, 0.2, 0.6)]


def choices(definition):
    fields = ("looks", "keep", "spending", "futility", "delta", "blinded")
    return [*map(definition.get, fields), *(arm.get("ratio", 1) for arm in definition["arms"])]


class Draft:
    def __init__(self, api, client, trial=TRIAL, scenarios=SCENARIOS):
        self.api, self.client = api, client
        self.path = begun(client, document={"trial": trial, "scenarios": scenarios, "runs": 20})

    def form(self, step):
        return Opened(self.client, self.path, step)

    def edit(self, step, pattern, text, place=0):
        form = self.form(step)
        return form.send({form.cell(pattern, place): text})

    def finished(self, response):
        address = response.headers["location"]
        assert once(self.api, address.removeprefix("/ui"))["state"] == "finished"
        return address

    def study(self, do="simulate"):
        return self.finished(self.form("simulate").send(do=do))

    def compare(self, address, **how):
        return self.finished(self.client.submit(f"{address}/compare", **how))

    def adopt(self, address, letter):
        page = self.client.get(address)
        return self.client.submit(f"{address}/adopt", design=letter, draft=hidden(page, "draft"))

    def remove(self, address):
        question = self.client.submit(f"{address}/remove")
        return self.client.submit(f"{address}/remove", confirmed=hidden(question, "confirmed"))

    def study_through_api(self, **changes):
        started = self.api.ok("POST", f"{self.path}/simulations", json=self.exported() | changes)
        assert once(self.api, f"/simulations/{started['id']}")["state"] == "finished"
        return f"/ui/simulations/{started['id']}"

    def rename_through_api(self, table, place, name):
        old = parse_definition(self.api.ok("GET", self.path)["definition"])
        renamed = Renaming(old, {table: {getattr(old, table)[place].name: name}}).definition(old)
        return self.api.put(self.path, json=renamed.plain())

    def remove_scenario(self, place=0):
        form = self.form("scenarios")
        form.send(do="remove " + form.cell(r"scenarios.*\.name", place).removesuffix(".name"))

    def discard(self):
        question = self.client.submit(f"/ui{self.path}/discard")
        self.client.submit(f"/ui{self.path}/discard", confirmed=hidden(question, "confirmed"))

    def exported(self):
        return self.client.get(f"/ui{self.path}/study.json").json()

    def checked(self):
        """The protocol's scenarios and its text, once a fresh study has given every figure again."""
        text, tables = protocol(self.api, self.path)
        rows = [row for name, table in tables.items() if "trial ends" in name for row in table[1:]]
        shown, study = [row[0] for row in rows], self.exported()
        scenarios = {each["name"]: each for each in study["scenarios"]}
        assert len(set(shown)) == len(shown) and set(shown) <= set(scenarios)
        # A scenario's name seeds its runs.
        run_as = dict(re.findall(r"“([^”]+)” was run as “([^”]+)”", text))
        for name, *cells in rows:
            again = scenarios[name] | {"name": run_as.get(name, name)}
            fresh = simulate(parse_request(study | {"scenarios": [again]})).scenarios[0]
            rates = (fresh.right_rate, fresh.wrong_rate, fresh.no_answer_rate, fresh.false_claim_rate)
            expected = [*(f"{rate:.1%}" for rate in rates), f"{fresh.participants.mean:,.0f}"]
            assert [cell.split()[0] for cell in cells[:5]] == expected, name
            head, *arms = tables[f"Each arm under “{name}”"]
            endpoint = study["trial"]["endpoints"][0]["name"]
            assert head[1] == f"True {endpoint}"
            assert [(arm[0], float(arm[1].replace("−", "-"))) for arm in arms] == [
                (arm.name, pytest.approx(arm.estimates[endpoint].true_mean, abs=0.006)) for arm in fresh.arms
            ]
        for cited in re.findall(r"A search by simulation.*? under (.*?)\. The figures", text):
            assert set(re.findall("“(.*?)”", cited)) <= set(shown)
        for cited in re.findall(r"A search by simulation \(study (\w+)\) tried", text):
            # It listed this very design, whatever has been renamed since.
            listed = self.api.ok("GET", f"/simulations/{cited}")["report"]["search"]["designs"]
            now = self.api.ok("GET", self.path)["definition"]
            assert choices(now) in [choices(each["definition"]) for each in listed]
        return shown, text


@pytest.fixture
def client(api):
    with visitor(api, ADMIN_TOKEN) as client:
        yield client


def test_an_edited_or_removed_scenario_takes_its_figures_and_its_search_with_it(api, client):
    draft = Draft(api, client)
    search = draft.study("size")
    draft.adopt(search, "B")
    shown, text = draft.checked()
    assert (shown, "A search by simulation" in text) == (["Plateau", "Rising", "Null: no arm works"], True)

    draft.edit("scenarios", r".*means\.a2\..*", "0.3", place=1)
    shown, text = draft.checked()
    assert ("Rising" in shown, "A search by" in text, "Figure 1" in text) == (False, False, False)
    assert "no figures for “Rising”" in text
    assert "Its scenarios have changed" in words(draft.form("simulate").page)
    assert "Simulate the draft as it stands" in words(client.get(f"/ui{draft.path}/protocol"))
    again = draft.finished(client.submit(f"/ui{draft.path}/edit", step="simulate", do="simulate"))
    assert "Rising" in draft.checked()[0]

    draft.remove_scenario()
    assert "Plateau" not in draft.checked()[1]
    draft.remove(again)
    assert "Rising" not in draft.checked()[0]

    api.allocate(draft.path, "007")
    assert api.delete(search.removeprefix("/ui")).status_code == 409


def test_a_compared_design_has_a_null_of_its_own_and_is_adopted_under_the_new_names(api, client):
    draft = Draft(api, client)
    compared = draft.compare(draft.study(), cell="constraints.c4.tolerance", value="0.5")
    table = words(client.get(compared)).partition("Operating characteristics")[2].partition("Right: ")[0]
    ours, theirs = table.split("Null: no arm works")[1:]
    assert ("As designed" in ours, "Tolerance" in ours, "As designed" in theirs) == (True, False, False)

    draft.form("arms").send({"arms.a1.name": "5 mg", "arms.a2.name": "Low"})
    draft.form("arms").send({"arms.a2.name": "10 mg"})
    draft.edit("endpoints", r".*\.name", "FEV1")
    draft.edit("scenarios", r"scenarios.*\.name", "Flat top")
    assert draft.checked()[0] == ["Flat top", "Rising", "Null: no arm works"]
    draft.adopt(compared, "B")
    study = draft.exported()
    assert study["trial"]["constraints"][0]["tolerance"] == 0.5
    assert study["scenarios"][0]["means"]["10 mg"] == {"FEV1": 0.5}
    assert len(draft.checked()[0]) == 3


def test_equal_allocation_keeps_the_size_and_a_hopeless_scenario_is_a_null(api, client):
    arms = [arm | {"ratio": ratio} for arm, ratio in zip(TRIAL["arms"], (1, 2, 2), strict=True)]
    draft = Draft(api, client, TRIAL | {"arms": arms}, [scenario("Nothing", 0, 0, 0), *SCENARIOS])
    compared = draft.compare(draft.study(), offer="equal")
    said = words(client.get(compared))
    assert "B (Equal allocation, with looks at 25, 50)" in said
    assert api.ok("GET", compared[3:])["report"]["comparisons"][0]["design"]["max_participants"] == 150
    for text in (said, draft.checked()[1]):
        assert "of trials under “Plateau”" in text and "of trials under “Nothing”" not in text


def test_a_requirement_turns_round_with_its_endpoint_and_a_contrary_one_is_warned_of(api, client):
    draft = Draft(api, client)
    turned = draft.edit("endpoints", r".*\.better", "lower")
    assert "change must now be at most -0.2" in words(client.get(turned.headers["location"]))
    assert api.ok("GET", draft.path)["definition"]["constraints"][0]["at_most"] == -0.2
    draft.edit("claims", r".*\.side", "_least")
    assert "the worse arms are the ones that pass" in words(draft.form("claims").page)


def test_pilot_data_follow_a_rename_and_a_discarded_one_loses_no_value(api, client):
    draft = Draft(api, client, ADAPTIVE, [ROUGH, PILOT])
    draft.edit("arms", r"arms.*\.name", "Placebo")
    before = draft.exported()
    assert before["scenarios"][1]["data"][0]["arm"] == "Placebo"
    draft.edit("claims", "trial.delta", "5")
    draft.edit("arms", r"arms.*\.name", "Saline")
    draft.discard()
    assert draft.exported()["scenarios"] == before["scenarios"]


def test_of_two_studies_from_the_api_with_one_name_the_newer_stands(api):
    trial = api.create(TRIAL)
    for high in (0.5, 0.9):
        study = {"trial": TRIAL, "scenarios": [scenario("Hoped", 0, 0, high)], "runs": 5}
        once(api, f"/simulations/{api.ok('POST', f'{trial}/simulations', json=study)['id']}")
    text, tables = protocol(api, trial)
    assert (text.count("Each arm under"), tables["Each arm under “Hoped”"][3][1]) == (1, "0.9")


def test_scenarios_follow_renames_through_the_api(api, client):
    draft = Draft(api, client, ADAPTIVE, [ROUGH, PILOT])
    before = json.dumps(draft.exported()["scenarios"][:2])
    draft.edit("claims", "trial.delta", "5")  # unfinished, and so discarded
    for rename in (("arms", 0, "Saline"), ("endpoints", 0, "IgG"), ("arms", 0, "Placebo")):
        assert draft.rename_through_api(*rename).status_code == 200
    renamed = before.replace('"Low dose"', '"Placebo"').replace('"igg"', '"IgG"')
    assert draft.exported()["scenarios"][:2] == json.loads(renamed)


def test_a_scenario_of_a_study_from_the_api_goes_with_the_drafts_and_its_own_stays(api, client):
    draft = Draft(api, client, scenarios=[*SCENARIOS, scenario("Kept", 0, 0.6, 0.6)])
    theirs = [SCENARIOS[0], SCENARIOS[1] | {"name": "Climbing"}, scenario("Its own", 0, 0, 0.9)]
    address = draft.study_through_api(scenarios=theirs)

    def shown():
        return re.findall("Each arm under “(.*?)”", protocol(api, draft.path)[0])

    assert shown() == ["Plateau", "Rising", "Its own"]
    draft.remove_scenario(1)
    draft.remove_scenario(0)
    assert shown() == ["Its own"]
    draft.compare(address, offer="larger")
    assert shown() == ["Its own"]
    draft.study_through_api(scenarios=SCENARIOS[:1])
    assert shown() == ["Plateau", "Its own"]


def test_blinding_is_part_of_the_design(api, client):
    draft = Draft(api, client)
    draft.study()
    draft.form("conduct").send({"trial.blinded": "on"})
    assert draft.checked()[0] == []


@pytest.mark.parametrize(
    "study",
    [
        *map(starters.study_of, starters.WORKED),
        {"trial": ADAPTIVE, "scenarios": [ROUGH, PILOT]},
        *(
            {"trial": example(name), "scenarios": [example(f"{name}-active")]}
            for name in ("visits", "exacerbations")
        ),
    ],
)
def test_every_name_is_renamed_and_every_assumption_is_a_sentence(study):
    request = parse_request(study)
    trial = request.trial
    rows = {"arms": trial.arms, "endpoints": trial.declared_endpoints, "covariates": trial.covariates}
    names = {t: {r.name: f"new {r.name}" for r in own if r.name != "site"} for t, own in rows.items()}
    renaming = Renaming(trial, names)
    renamed = parse_definition(renaming.definition(trial).plain())
    scenarios = [renaming.scenario(each).model_dump(exclude_defaults=True) for each in request.scenarios]
    assert parse_request({"trial": renamed.plain(), "scenarios": scenarios}).trial.arms[0].name[:4] == "new "
    for each in request.scenarios:
        assert not re.search(r"[{}\[\]]|\(.* [\d.]+\)|Baseline ", " ".join(departures(each)))


def walk(api, client, trial, seed):
    """Gives the number of figures that it checked."""
    rng, draft, studies, checked, shown = random.Random(seed), Draft(api, client, trial), [], 0, []
    edits = [
        ("claims", "trial.delta", ("0.2", "0.1")),
        ("claims", r".*\.tolerance", ("0.2", "0.4")),
        ("size", "trial.looks", ("15, 30", "10, 24")),
        ("size", r"arms.*\.ratio", ("", "2")),
        ("size", "trial.max_participants", ("150", "120")),
        ("size", "trial.cohort_size", ("", "30")),
        ("size", "trial.max_open_cohorts", ("", "2")),
        ("size", "trial.control_share", ("", "0.3")),
        ("size", "trial.planned_per_week", ("", "7")),
        ("size", r".*\.delay", ("", "14")),
        ("endpoints", r".*\.sd", ("1", "0.8")),
        ("endpoints", r".*\.better", ("higher", "lower")),
        ("conduct", "trial.blinded", ("", "on")),
        *[("scenarios", r".*\.means\..*", ("0", "0.5", "0.6"))] * 3,
        ("scenarios", r".*\.missing\..*", ("", "0.2")),
    ]
    moves = ["edit"] * 3 + ["rename", "study", "compare", "adopt"] * 2 + ["size", "rows", "remove"]
    moves += ["study through the API", "rename through the API", "calibrate", "search"]
    # Dealt and not drawn, so that every walk has every move.
    moves += ["edit", "study"] * 4
    for step, dealt in enumerate(["study", *rng.sample(moves, len(moves))]):
        move = dealt if studies else "study"
        if move == "edit":
            # A design with planned looks and an adaptive one have different inputs.
            for slug, pattern, texts in rng.sample(edits, len(edits)):
                form = draft.form(slug)
                if cells := [cell for cell in form.shown if re.fullmatch(pattern, cell)]:
                    cell = rng.choice(cells)
                    form.send({cell: rng.choice([text for text in texts if text != form.shown[cell]])})
                    break
        elif move == "rename through the API":
            draft.rename_through_api(
                *rng.choice([("arms", 1), ("arms", 2), ("endpoints", 0)]), f"Name {step}"
            )
        elif move == "study through the API":
            studies.append(draft.study_through_api())
        elif move == "rename":
            form = draft.form(table := rng.choice(["arms", "endpoints", "scenarios"]))
            cells = [cell for cell in form.shown if re.fullmatch(rf"{table}\.\w+\.name", cell)]
            form.send({rng.choice(cells): f"Name {step}"})
        elif move == "rows":
            form = draft.form("scenarios")
            rows = [cell.removesuffix(".name") for cell in form.shown if cell.endswith(".name")]
            form.send(do=f"remove {rng.choice(rows)}" if len(rows) > 1 else "add scenarios")
            draft.form("arms").send(do=f"raise arms.a{rng.randrange(3)}")
        elif move == "remove":
            draft.remove(studies.pop(rng.randrange(len(studies))))
        elif move == "adopt":
            address = rng.choice(studies[-3:])
            letters = re.findall(r"Adopt (\w) as the draft", client.get(address).text)
            if letters:
                assert draft.adopt(address, rng.choice(letters)).status_code == 303
        else:
            if move == "compare":
                address = rng.choice(studies[-3:])
                offer = rng.choice(re.findall(r'name="offer" value="([\w-]+)"', client.get(address).text))
                response = client.submit(f"{address}/compare", offer=offer)
            else:
                response = draft.form("simulate").send(do="simulate" if move == "study" else move)
            if response.status_code == 303:
                studies.append(draft.finished(response))
                if move == "search" and "Adopt B" in client.get(studies[-1]).text:
                    draft.adopt(studies[-1], "B")
                    assert CHOSEN in draft.checked()[1]
        if move == "calibrate" and "Adopt B" in client.get(studies[-1]).text:
            draft.adopt(studies[-1], "B")
        if api.ok("GET", draft.path)["pending_edits"]:  # as after any edit of a calibrated design
            draft.discard()
        before, shown = shown, draft.checked()[0]
        if move == "study":
            assert set(shown) == {each["name"] for each in draft.exported()["scenarios"]}
        if move.startswith("rename"):
            assert len(shown) == len(before)
        checked += len(shown)
    return checked


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("trial", [TRIAL, IN_COHORTS], ids=["staged", "adaptive"])
def test_no_walk_leaves_a_figure_that_a_fresh_study_contradicts(api, client, trial, seed):
    assert walk(api, client, trial, seed) > 20
