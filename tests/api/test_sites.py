"""A token that is limited to sites sees and changes only their participants."""

import pytest

from tests.api.test_strata import stratified
from tests.api.trials import LEVEL, external, problem
from tests.builders import document

pytestmark = pytest.mark.slow


@pytest.fixture
def trial(api):
    trial = api.create(document(blinded=True))
    for participant, site in (("ours-1", "LEEDS"), ("theirs-2", "York"), ("theirs-3", None)):
        api.ok("POST", f"{trial}/next-allocation", json={"participants": [participant], "site": site})
        api.report(trial, {participant: {"x": 777.5}}).raise_for_status()
    return trial


@pytest.mark.parametrize("role", ["edc", "pharmacist"])
def test_no_route_or_page_shows_another_sites_participant(api, trial, role):
    headers, seen = api.role(role, trial, sites=["Leeds"]), ""
    paths = [p for p, found in api.ok("GET", "/openapi.json")["paths"].items() if "get" in found]
    ends = [p.removeprefix("/trials/{trial_id}") for p in paths if p.startswith("/trials/{trial_id}")]
    ends += [
        "/participants",
        "/allocate",
        "/reports/open",
        "/participants?site=York",
        "/allocations?site=York",
    ]
    for end in ends:
        seen += "".join(api.get(f"{door}{trial}{end}", headers=headers).text for door in ("", "/ui"))
    assert "ours-1" in seen
    assert "theirs" not in seen
    assert "York<" not in seen
    pages = [f"/ui{trial}/participants/{n}{end}" for n in (1, 2, 3) for end in ("", "/slip")]
    assert [api.get(page, headers=headers).status_code for page in pages] == [200, 200, 404, 404, 404, 404]


@pytest.mark.parametrize("other", ["theirs-2", "theirs-3"])
def test_another_sites_participant_is_as_unknown_as_no_one(api, trial, other):
    edc, pharmacist = (api.role(role, trial, sites=["Leeds"]) for role in ("edc", "pharmacist"))
    before = api.get(f"{trial}/outcomes.csv").text

    def answers(participant):
        named, outcomes = (
            {"participant": participant, "reason": "x"},
            [{"participant": participant, "values": LEVEL}],
        )
        found = [
            api.post(f"{trial}/participants/withdraw", json=named, headers=edc),
            api.post(f"{trial}/participants/void", json=named, headers=edc),
            api.post(f"{trial}/participants/unblind", json=named, headers=pharmacist),
            api.get(f"{trial}/participants/record", params={"participant": participant}, headers=edc),
            api.post(f"{trial}/outcomes?reason=x", json={"outcomes": outcomes}, headers=edc),
            api.post(f"{trial}/outcomes?dry_run=true", json={"outcomes": outcomes}, headers=edc),
        ]
        return [(answer.status_code, answer.text.replace(participant, "")) for answer in found]

    assert answers(other) == answers("nobody")
    assert [status for status, _ in answers(other)] == [422] * 5 + [200]
    problem(api.post(f"{trial}/next-allocation", json={"participants": [other]}, headers=edc), 409)
    assert api.get(f"{trial}/outcomes.csv").text == before


def test_it_enrols_at_its_own_sites_alone(api, trial):
    def allocate(sites, **body):
        return api.post(f"{trial}/next-allocation", json=body, headers=api.role("edc", trial, sites=sites))

    assert allocate(["Leeds"], participants=["a"]).json()["allocations"][0]["site"] == "Leeds"
    assert (
        allocate(["Leeds", "Hull"], participants=["b"], site="hull").json()["allocations"][0]["site"]
        == "Hull"
    )
    problem(allocate(["Leeds", "Hull"], participants=["c"]), 422)
    problem(allocate(["Leeds"], participants=["c"], site="York"), 403)
    assert api.ok("GET", trial)["participants"] == 5


def test_in_an_external_trial_its_new_participants_are_of_its_site(api):
    trial = external(api)

    def enrol(site, participant, sequence):
        outcomes = [{"participant": participant, "arm": "A", "sequence": sequence}]
        return api.post(
            f"{trial}/outcomes", json={"outcomes": outcomes}, headers=api.role("edc", trial, sites=[site])
        )

    enrol("Leeds", "first", 1).raise_for_status()
    assert "first" not in problem(enrol("York", "second", 1), 409)["detail"]
    assert "another site" in problem(enrol("York", "first", 2), 409)["detail"]
    assert [(slot["participant"], slot["site"]) for slot in api.pages(f"{trial}/allocations")] == [
        ("first", "Leeds")
    ]


@pytest.mark.parametrize(("role", "sites"), [("statistician", ["Leeds"]), ("board", ["Leeds"]), ("edc", [])])
def test_a_role_that_reads_the_whole_trial_cannot_be_limited_and_no_sites_is_no_limit(
    api, trial, role, sites
):
    request = {"name": "x", "role": role, "trials": [trial.rpartition("/")[2]], "sites": sites}
    assert problem(api.post("/tokens", json=request), 422)["errors"][0]["field"] == "sites"


def test_whom_a_sites_token_enrols_in_an_external_trial_has_that_site_as_a_baseline_value(api):
    trial = api.create(stratified(allocation="external", adjust_for=["site"], strata=["site"]))
    body = {"outcomes": [{"participant": "1", "arm": "P", "sequence": 1, "values": {"y": 0}}]}
    api.ok("POST", f"{trial}/outcomes", json=body, headers=api.role("edc", trial, sites=["York"]))
    record = api.ok("GET", f"{trial}/participants/record?participant=1")
    assert (record["baseline"], record["pending"]) == ({"site": "York"}, [])
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []


def test_a_token_is_only_for_sites_that_one_of_its_trials_takes(api):
    def listing(*sites):
        return api.create(document(covariates=[{"name": "site", "levels": sites}]))

    def token(sites, *trials):
        ids = [trial.rpartition("/")[2] for trial in trials]
        return api.post("/tokens", json={"name": "x", "role": "edc", "trials": ids, "sites": sites})

    north, south = listing("Leeds", "York"), listing("Bath", "Exeter")
    (fault,) = problem(token(["York", "Leds"], north), 422)["errors"]
    assert fault["field"] == "sites[1]" and "Leeds" in fault["message"]
    problem(token(["Hull"], north, south), 422)
    assert token(["LEEDS", "Bath"], north, south).status_code == 201
    assert token(["Hull"], north, api.create(document())).status_code == 201
