"""Arms that not everyone can have, through the API and the pages. All participants are invented."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import psitrial
from psitrial.certificates.verify import verify
from tests.api.test_strata import bundle_of, fields
from tests.api.trials import act, problem
from tests.builders import document, example, normal, planned
from tests.certificates.test_verify import PEM, resigned
from tests.cli.remote import id_of, runner
from tests.cli.test_restore import CSV, enter, listed, restored, resume, run
from tests.serving import ADMIN_TOKEN, connected
from tests.web.invented import confirmed, pdf_words, visitor, words
from tests.web.test_protocol import protocol

ARMS = [
    {"name": "P", "control": True},
    {"name": "A", "eligible": {"site": ["Leeds"], "diabetes": ["no"]}},
    {"name": "B"},
]
SCREEN = {
    "covariates": [{"name": "diabetes", "levels": ["no", "yes"]}],
    "endpoints": [normal("x", sd=2)],
    "constraints": [{"endpoint": "x", "at_least": 0, "versus": "control"}],
    "goal": "screen",
}
STAGED = planned(ARMS, looks=[15, 30], **SCREEN)
CONCURRENT = document(ARMS, max_participants=120, cohort_size=30, max_open_cohorts=9, **SCREEN)
BOTH = pytest.mark.parametrize("design", [STAGED, CONCURRENT], ids=["staged", "concurrent"])


def entrant(name, site="Leeds", diabetes="no", without=()):
    return {"participant": str(name), "baseline": {"diabetes": diabetes}, "exclude_arms": list(without)}, site


def ask(api, trial, *entrants, **options):
    body = {"participants": [person for person, _ in entrants], "site": entrants[0][1]}
    return api.post(f"{trial}/next-allocation", json=body, **options)


def number(n):
    """Half are at Hull, and some of the others have diabetes or cannot have B."""
    site = ["Leeds", "Hull"][n % 2]
    return entrant(n, site, "yes" if n % 10 == 2 else "no", ["B"] if n % 10 == 4 else [])


def barred_for(n):
    return ["A"] if n % 2 or n % 10 == 2 else ["B"] if n % 10 == 4 else []


def enrolled(api, trial, numbers):
    slots = []
    for site in (0, 1):
        slots += ask(api, trial, *(number(n) for n in numbers if n % 2 == site)).json().get("allocations", [])
    return slots


def to_the_end(api, trial, first=0):
    """No arm does anything, and Hull is far sicker."""
    rng = np.random.default_rng(0)
    while api.ok("GET", trial)["state"] != "finished":
        slots, first = enrolled(api, trial, range(first, first + 15)), first + 15
        values = {s["participant"]: {"x": rng.normal(-4.0 * (s["site"] == "Hull"))} for s in slots}
        api.report(trial, values).raise_for_status()
    return api.ok("GET", f"{trial}/certificate")


@BOTH
def test_a_trial_compares_only_those_who_could_have_had_either_and_its_certificate_verifies(api, design):
    trial = api.create(design | {"delta": 0.001})
    certificate, data = to_the_end(api, trial), bundle_of(api, trial)["data"]
    assert certificate["result"]["selected"] == []
    assert all(data["arms"][place] != arm for arm, places in data["barred"].items() for place in places)
    assert len(data["barred"]["A"]) > len(data["arms"]) / 2
    sealed = api.get(f"{trial}/certificate/bundle").content
    given_a = data["arms"].index("A")
    for barred, said in (
        ({}, "the data give"),
        ({"A": [given_a]}, "was barred"),
        ({"A": [999]}, "do not fit"),
    ):
        forged = resigned(sealed, lambda _, data, barred=barred: data.update(barred=barred))
        assert said in verify(forged, PEM).failure
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


@pytest.mark.database
@BOTH
def test_no_one_is_given_a_barred_arm_when_sites_ask_at_once(api, design):
    trial = api.create(design | {"strata": ["diabetes"]})
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda n: ask(api, trial, number(n // 2)).json(), range(80)))
    for n, reply in enumerate(replies):
        (slot,) = reply["allocations"]
        assert slot.get("barred_arms", []) == barred_for(n // 2) and slot["arm"] not in barred_for(n // 2)
        assert slot == replies[n ^ 1]["allocations"][0]


def test_what_cannot_be_randomised_is_refused_and_changes_nothing(api):
    trial = api.create(STAGED)
    for sent, field, said in (
        (entrant(1, "Hull", without=["B"]), "participants[0].exclude_arms", "only 'P'"),
        (entrant(1, without=["Z"]), "participants[0].exclude_arms", "unknown arm 'Z'"),
        (entrant(1, site=None), "site", "depends on 'site'"),
        (entrant(1, diabetes=None), "participants[0].baseline.diabetes", "give 'no' or 'yes'"),
    ):
        refused = ask(api, trial, sent)
        assert fields(refused, 422) == [field] and said in refused.text
    assert api.ok("GET", trial)["state"] == "draft"
    first = ask(api, trial, entrant(1, " leeds", without=["b"])).json()["allocations"]
    assert first[0]["barred_arms"] == ["B"]
    assert api.allocate(trial, "1")["allocations"] == first
    assert "did not exclude 'A'" in problem(ask(api, trial, entrant(1, without=["A"])), 409)["detail"]


@BOTH
def test_a_closure_that_leaves_one_arm_is_told_only_to_those_who_may_know(api, design):
    trial = api.create(design | {"blinded": True})
    ask(api, trial, entrant(0)).raise_for_status()
    act(api, trial, "arms/close", arm="B").raise_for_status()
    assert "fewer than two" in problem(ask(api, trial, entrant(1), entrant(2, diabetes="yes")), 409)["detail"]
    edc = api.role("edc", trial)
    alone = ask(api, trial, entrant(2, diabetes="yes"), headers=edc).json()
    assert (alone["status"], alone["reason"]) == ("waiting", "outcomes")
    both = ask(api, trial, entrant(2, diabetes="yes"), entrant(1), headers=edc).json()
    assert (both["unallocated"], [slot["sequence"] for slot in both["allocations"]]) == (["2"], [2])


@pytest.mark.parametrize(
    ("design", "said"),
    [
        (CONCURRENT | {"stopping": "mixture"}, "needs stopping 'staged', or 'concurrent'"),
        (STAGED | {"keep": [1]}, "`futility` can drop arms"),
        (STAGED | {"strata": ["diabetes"], "randomisation": "minimisation"}, "'blocks' or 'simple'"),
        (CONCURRENT | {"arms": [*ARMS[:2], {"name": "B", "max_participants": 9}]}, "arms with no cap"),
        (example("dose-response"), "a goal such as 'screen'"),
    ],
)
def test_a_design_that_cannot_honour_them_refuses_both_and_names_what_would_work(api, design, said):
    arms = [{key: value for key, value in arm.items() if key != "eligible"} for arm in design["arms"]]
    limited = [arms[0], arms[1] | {"eligible": {"site": ["Leeds"]}}, *arms[2:]]
    assert said in problem(api.post("/trials", json=design | {"arms": limited}), 422)["detail"]
    body = {"participants": [{"participant": "1", "exclude_arms": [arms[1]["name"]]}]}
    refused = api.post(f"{api.create(design | {'arms': arms})}/next-allocation", json=body)
    assert said in problem(refused, 422)["detail"]


@BOTH
def test_an_amendment_opens_and_closes_an_arm_at_a_site_and_a_correction_moves_nothing(api, design):
    trial = api.create(design | {"delta": 0.001})
    slots = enrolled(api, trial, range(10))
    for wrong, field in (({"Z": {}}, "eligible"), ({"A": {"diabetes": ["maybe"]}}, "eligible.A")):
        assert fields(act(api, trial, "amendments", eligible=wrong), 422) == [field]
    assert "changes nothing" in act(api, trial, "amendments", eligible={"B": {}}).text
    done = act(api, trial, "amendments", eligible={"A": {}, "B": {"site": ["Leeds"]}}).json()
    assert done["words"][1] == "B is now for those whose site is Leeds; it was for everyone"
    slots += (later := ask(api, trial, entrant("later", "Hull", "yes")).json()["allocations"])
    assert later[0]["barred_arms"] == ["B"]
    act(api, trial, "amendments", eligible={"A": ARMS[1]["eligible"], "B": {}}).raise_for_status()

    moved = {"outcomes": [{"participant": "0", "site": "Hull", "baseline": {"diabetes": "yes"}}]}
    assert "'0' could not have had 'A'" in act(api, trial, "outcomes", **moved).json()["warnings"][0]
    too_late = {"outcomes": [{"participant": "0", "exclude_arms": ["B"]}]}
    assert "fixed before the draw" in problem(act(api, trial, "outcomes", **too_late), 409)["detail"]
    api.report(trial, {s["participant"]: {"x": s["sequence"] % 3} for s in slots}).raise_for_status()
    certificate, data = to_the_end(api, trial, 10), bundle_of(api, trial)["data"]
    assert 0 not in data["barred"]["A"] and 10 in data["barred"]["B"]
    assert "now recorded for 1 participant would have barred" in " ".join(certificate["warnings"])
    whom = "A claim about A is about those who could have had it: those whose site is Leeds, and whose diab"
    assert whom in " ".join(certificate["meaning"])
    assert certificate["result"]["arms"][1]["barred"] == len(data["barred"]["A"])
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


@pytest.mark.slow
@pytest.mark.database
@pytest.mark.parametrize(
    "design", [STAGED, CONCURRENT | {"strata": ["site"], "blinded": True}], ids=["staged", "concurrent"]
)
def test_a_restore_keeps_what_was_barred_and_takes_no_barred_arm(settings, tmp_path, design):
    with connected(settings) as api:
        trial = api.create(design | {"delta": 0.001, "subgroups": ["diabetes"]})
        slots = enrolled(api, trial, range(6))
        api.report(trial, {s["participant"]: {"x": s["sequence"] % 3} for s in slots}).raise_for_status()
        assert run(settings, "backup", tmp_path / "backup").exit_code == 0
        before, allocations = to_the_end(api, trial, 6), listed(api, trial)
        outcomes = api.get(f"{trial}/outcomes.csv").content
    with restored(tmp_path / "backup", tmp_path / "restored") as api:
        bare = "participant,arm,site,diabetes,code\n{},{},Hull,no,K1\n"
        assert "'A' is barred for 'new'" in problem(enter(api, trial, bare.format("new", "A")), 409)["detail"]
        arm = next(s["arm"] for s in slots if s["participant"] == "4")
        assert "everyone's `exclude_arms`" in enter(api, trial, f"participant,arm\n4,{arm}\n").text
        enter(api, trial, allocations).raise_for_status()
        api.ok("POST", f"{trial}/outcomes", content=outcomes, headers=CSV)
        resume(api, trial, len(allocations.splitlines()) - 1).raise_for_status()
        assert listed(api, trial) == allocations and bundle_of(api, trial)["data"]["barred"]
        assert api.ok("GET", f"{trial}/certificate")["result"]["contrasts"] == before["result"]["contrasts"]
        report = pdf_words(api.get(f"{trial}/reports/final.pdf"))
        assert "A claim about A is about those who could have had it" in report
        assert "A is only for those whose site is Leeds" in protocol(api, trial)[0]


def external_file(rows=90):
    """Hull is far sicker, and lacks A. Every fifth at Leeds cannot have B."""
    rng, lines = np.random.default_rng(0), ["participant,sequence,arm,site,diabetes,exclude_arms,x"]
    for n in range(rows):
        site, without = ["Leeds", "Hull"][n % 2], "B" * (n % 10 == 4)
        arm = rng.choice(list("PB" if n % 2 else "PA" if without else "PAB"))
        lines.append(f"{n},{n + 1},{arm},{site},no,{without},{rng.normal(-4.0 * (n % 2)):.3f}")
    return "\n".join(lines)


@BOTH
def test_an_external_trial_reads_them_from_its_file_as_analyse_does(api, design, tmp_path):
    design = design | {"allocation": "external", "max_participants": 90}
    trial = api.create(design)
    (file := tmp_path / "data.csv").write_text(external_file())
    api.ok("POST", f"{trial}/outcomes", content=file.read_bytes(), headers=CSV)
    certificate = api.ok("GET", f"{trial}/certificate")
    result = certificate["result"]
    assert result["guarantee"] != "none" and not result["selected"]
    assert [arm.get("barred") for arm in result["arms"]] == [None, 45, 9]
    assert abs(result["contrasts"][0]["estimate"]) < 1
    (export := tmp_path / "export.csv").write_bytes(api.get(f"{trial}/outcomes.csv").content)
    for data in (file, export):
        assert psitrial.analyse(design, data).contrasts[0].estimate == result["contrasts"][0]["estimate"]

    correction = {"outcomes": [{"participant": "4", "exclude_arms": []}]}
    assert "give a reason" in problem(api.post(f"{trial}/outcomes", json=correction), 409)["detail"]
    assert act(api, trial, "outcomes", **correction).json()["arms_corrected"] == 1
    assert len(bundle_of(api, trial)["data"]["barred"]["B"]) == 8
    moved = act(api, trial, "outcomes", outcomes=[{"participant": "1", "arm": "A"}])
    assert "'A' is barred for them" in problem(moved, 422)["detail"]
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


@pytest.mark.parametrize(
    ("columns", "cells", "said"),
    [
        ("site,diabetes", "A,Hull,no", "'A' is barred for them"),
        ("site,diabetes,exclude_arms", "P,Leeds,no,A; b", "only 'P'"),
        ("site,diabetes,exclude_arms", "P,Leeds,no,C", "unknown arm 'C'"),
        ("site,diabetes,exclude_arms___2", "P,Leeds,no,1", "one box of a checkbox field"),
        ("site", "P,Leeds", "depends on 'diabetes'"),
    ],
)
def test_an_external_row_that_contradicts_them_is_refused(api, columns, cells, said):
    trial = api.create(STAGED | {"allocation": "external"})
    file = f"participant,sequence,x,arm,{columns}\n1,1,0.5,{cells}\n"
    assert said in problem(api.post(f"{trial}/outcomes", content=file, headers=CSV), 422)["detail"]


def test_another_system_that_changes_the_odds_where_an_arm_is_excluded_voids_the_guarantee():
    """Overall the control has about its share, since those who lack A get it less and the others more."""
    arms, design = "PPAB" * 60 + "PBBB" * 30, STAGED | {"arms": [ARMS[0], {"name": "A"}, ARMS[2]]}
    rows = [
        {"participant": str(n), "sequence": n + 1, "arm": arm, "x": n % 7, "exclude_arms": "A" * (n >= 240)}
        for n, arm in enumerate(arms)
    ]
    found = psitrial.analyse(design | {"looks": [120]}, rows)
    assert found.guarantee == "none" and "among those who could have P or B," in " ".join(found.warnings)


def test_a_design_warns_of_who_is_refused_what_is_never_compared_and_the_blind(api):
    arms = [*ARMS[:2], {"name": "B", "eligible": {"site": ["York"]}}]
    design = CONCURRENT | {"arms": arms, "goal": "pareto", "blinded": True}
    said = " ".join(api.ok("GET", api.create(design))["warnings"])
    assert "fewer than two arms, and will be refused" in said and "No one can have both A and B" in said
    assert "They may be as few as 2" in said


def test_the_pages_and_the_command_exclude_arms_and_amend_who_can_have_one(api, monkeypatch, capsys):
    trial, command = api.create(STAGED), runner(api, monkeypatch, capsys)
    at_leeds = ("--site", "Leeds", "--baseline", "diabetes=no")
    assert command("allocate", id_of(trial), "1", *at_leeds, "--exclude-arm", "A").code == 0
    with visitor(api, ADMIN_TOKEN) as client:
        form = client.get(f"/ui{trial}/allocate")
        name = re.search(
            r'<select[^>]*name="([^"]*)"[^>]*required[^>]*>(?:(?!</select).)*"yes"', form.text, re.S
        )
        typed = {"participant": "2", "site": "Leeds", name[1]: "no", "exclude.2": "on"}
        assert "needs at least two arms" in words(
            client.submit(f"/ui{trial}/allocate", **typed, **{"exclude.1": "on"})
        )
        question = client.submit(f"/ui{trial}/allocate", **typed)
        assert "Cannot be given B" in words(question)
        assert "Could not have B" in words(client.get(confirmed(client, question).headers["location"]))
        assert "barred from B" in words(client.get(f"/ui{trial}/participants/2"))
        assert 'value="Leeds"' in client.get(f"/ui{trial}/amend").text
        typed = {"eligible.0.0": "", "eligible.1.0": "Leeds, Hull", "eligible.1.1": "no", "reason": "Supply"}
        confirmed(client, client.submit(f"/ui{trial}/amend", **typed))
    assert [slot["barred_arms"] for slot in api.pages(f"{trial}/allocations")] == [["A"], ["B"]]
    assert "barred_arms" not in ask(api, trial, entrant(3, "Hull")).json()["allocations"][0]
