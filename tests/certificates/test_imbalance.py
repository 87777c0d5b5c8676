"""External trials, all invented, whose arms' sizes do or do not fit their randomisation."""

from itertools import cycle, islice

import numpy as np
import pytest

import psitrial
from psitrial.certificates import signing
from psitrial.certificates.conduct import Allocated
from psitrial.certificates.imbalance import imbalances_of
from psitrial.certificates.verify import verify
from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.engine.parts import Look, Retirement
from psitrial.engine.statuses import Status
from psitrial.methods.registry import RULEBOOKS
from tests.api.trials import analysis
from tests.builders import binary, document, planned
from tests.certificates.test_verify import KEY, resigned

TRIAL = planned(
    [{"name": "P", "control": True}, "A", "B"],
    endpoints=[binary("x")],
    constraints=[{"endpoint": "x", "at_least": 0, "versus": "control"}],
    goal="screen",
    looks=[60],
    allocation="external",
)
# By site: the arms that it gives in turn. Everyone does well at Leeds, and badly at York.
FAIR, LACKING, CANCELLING = (
    {"Leeds": "PAB", "York": "PAB"},
    {"Leeds": "PAB", "York": "PB"},
    {"Leeds": "PAA", "York": "PBB"},
)


def participants(lists, count=180):
    arms = {site: cycle(turn) for site, turn in lists.items()}
    return [
        {"participant": str(n), "site": site, "arm": next(arms[site]), "x": int(site == "Leeds")}
        for n, site in enumerate(islice(cycle(lists), count), start=1)
    ]


def uploaded(api, lists, trial=TRIAL):
    trial = api.create(trial)
    outcomes = participants(lists)
    for row in outcomes:
        row["values"] = {"x": row.pop("x")}
    api.ok("POST", f"{trial}/outcomes?in_enrolment_order=true", json={"outcomes": outcomes})
    return trial


def verified(api, trial):
    found = verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content)
    assert found.failure is None
    return found.certificate


@pytest.mark.parametrize(("lists", "places"), [(LACKING, [None, "York"]), (CANCELLING, ["Leeds", "York"])])
def test_a_site_that_lacks_an_arm_voids_the_guarantee(api, lists, places):
    certificate = verified(api, uploaded(api, lists))
    result = certificate.result
    assert (result.conclusion, result.guarantee, result.status_guarantee) == ("recommended", "none", "none")
    assert [each.site for each in certificate.account.imbalances] == places
    assert result.selected == ["A"] and "at site York A has 0 of 90 where about 30" in result.summary
    assert "contradict" in certificate.meaning[0] and result.arms[1].explanation.startswith("Not proven")
    with_sites = TRIAL | {"covariates": [{"name": "site", "levels": list(lists)}]}
    for trial in (TRIAL, with_sites):
        assert psitrial.analyse(trial, participants(lists)).summary == result.summary


def sent_as_file(api, trial, rows, site="site"):
    lines = [f"participant,{site},arm,x", *(",".join(map(str, row.values())) for row in rows)]
    path, csv = f"{trial}/outcomes?in_enrolment_order=true", {"content-type": "text/csv"}
    return api.ok("POST", path, content="\n".join(lines), headers=csv)


@pytest.mark.parametrize("heading", ["Site", "SITEID"])
def test_a_file_gives_the_sites_though_they_are_no_covariate(api, heading):
    trial = api.create(TRIAL)
    if heading == "SITEID":
        api.ok("PUT", f"{trial}/mapping", json={"site": heading})
    assert not sent_as_file(api, trial, participants(CANCELLING), heading)["ignored_columns"]
    certificate = verified(api, trial)
    assert certificate.result.guarantee == "none"
    assert [each.site for each in certificate.account.imbalances] == ["Leeds", "York"]


def test_sites_that_come_after_the_certificate_supersede_it(api):
    trial = api.create(TRIAL)
    sent_as_file(api, trial, participants(CANCELLING), "unread")
    assert verified(api, trial).result.guarantee == "proven"
    for _ in range(2):
        sent_as_file(api, trial, participants(CANCELLING))
        certificate = verified(api, trial)
        assert (certificate.version, certificate.result.guarantee) == (2, "none")
    assert "site" in certificate.reason


def test_a_file_with_its_own_codes_moves_no_one(api):
    trial, rows = api.create(TRIAL), participants(FAIR, 4)
    sent_as_file(api, trial, rows)
    reply = sent_as_file(api, trial, [row | {"site": "01"} for row in rows])
    assert reply["details_corrected"] == 0 and "site is not used for '1'" in reply["warnings"][0]


def test_an_endpoint_named_site_is_no_site():
    about_site = {
        "endpoints": [binary("Site")],
        "constraints": [TRIAL["constraints"][0] | {"endpoint": "Site"}],
    }
    rows = [
        {"participant": row["participant"], "arm": row["arm"], "Site": row["x"]}
        for row in participants(CANCELLING)
    ]
    assert psitrial.analyse(TRIAL | about_site, rows).guarantee == "proven"


def test_a_fair_trial_keeps_its_guarantee(api):
    certificate = verified(api, uploaded(api, FAIR))
    assert certificate.result.guarantee == "proven" and not certificate.account.imbalances


def test_an_interim_analysis_says_so_too(api):
    trial = uploaded(api, CANCELLING, TRIAL | {"looks": [60, 120], "spending": [0, 1]})
    assert (analysis(api, trial)["conclusion"], analysis(api, trial)["guarantee"]) == ("ongoing", "none")


@pytest.mark.parametrize(
    "edit",
    [
        lambda c, d: c["result"].update(guarantee="proven", conclusion="certified"),
        lambda c, d: c["account"].update(imbalances=[]),
        lambda c, d: d.pop("sites"),
    ],
)
def test_verify_refuses_a_certificate_that_hides_it(api, edit):
    sealed = api.get(f"{uploaded(api, CANCELLING)}/certificate/bundle").content
    key = signing.public_pem(KEY.public_key()).encode()
    assert verify(resigned(sealed, lambda c, d: None), key).failure is None
    assert verify(resigned(sealed, edit), key).failure


def test_a_trial_under_the_earlier_rules_keeps_its_result_and_is_warned(api, monkeypatch):
    for later in set(RULEBOOKS) - {1, 2}:
        monkeypatch.delitem(RULEBOOKS, later)
    certificate = verified(api, uploaded(api, LACKING))
    assert certificate.result.conclusion == "certified" and "do not rely" in certificate.warnings[0]


def found_in(trial, allocated, **look):
    definition = parse_definition(trial)
    design = translate(definition)
    return imbalances_of(definition, design, Look.start(design)._replace(**look), allocated)


def test_simple_randomisation_at_many_sites_is_hardly_ever_doubted():
    rng, definition = np.random.default_rng(0), parse_definition(TRIAL)
    design, doubted = translate(definition), 0
    for _ in range(500):
        counts = rng.multinomial(rng.integers(1, 60, 12), [1 / 3] * 3)
        allocated = [Allocated(str(site), 1, arm, int(n)) for (site, arm), n in np.ndenumerate(counts)]
        doubted += bool(imbalances_of(definition, design, Look.start(design), allocated))
    assert doubted <= 2


def test_an_arm_that_a_look_closed_may_get_no_more():
    allocated = [
        Allocated(None, stage, arm, 90) for stage, arms in ((1, (0, 1, 2)), (2, (0, 2))) for arm in arms
    ]
    assert [each.arm for each in found_in(TRIAL, allocated)] == ["A"]
    assert not found_in(TRIAL, allocated, retired={1: Retirement(1, Status.OPTIMAL)})


@pytest.mark.parametrize(("stopping", "across_cohorts"), [("mixture", True), ("concurrent", False)])
def test_with_no_declared_ratios_a_site_is_held_to_the_others(stopping, across_cohorts):
    trial = document("AB", allocation="external", stopping=stopping)
    unequal = [Allocated(site, 1, arm, n) for site in "XY" for arm, n in enumerate((90, 10))]
    assert not found_in(trial, unequal)
    assert found_in(trial, [*unequal, Allocated("Z", 1, 1, 60)])
    assert bool(found_in(trial, [*unequal, Allocated("Z", 2, 1, 60)])) == across_cohorts
