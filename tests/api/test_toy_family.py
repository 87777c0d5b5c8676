"""A family whose value has two columns, added from outside the package by this file alone.

All participants are invented.
"""

import math
from functools import partial

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import binom

import psitrial
from psitrial.definition.columns import Column, number_within
from psitrial.definition.families.base import EndpointFamily
from psitrial.definition.families.registry import FAMILIES
from psitrial.engine.families.estimated import Estimated
from psitrial.engine.families.estimates import Effect, Estimates
from tests.api.test_families import design, started, stored, upload
from tests.api.test_staged import certified
from tests.api.trials import problem
from tests.simulations.invented import result
from tests.web.invented import Inputs, secret, visitor, words

# The engine holds one number for each value, so it is coded as healed × BASE + treated.
BASE = 100


class RatioOfTotals(Estimated):
    """An arm's healed lesions over its treated ones, with the delta method's standard error."""

    span, middle = (0.0, 1.0), 0.5

    def estimate(self, sample, control):
        healed, treated = np.divmod(sample.values, BASE)
        ratio = healed.sum() / treated.sum()
        return Effect(ratio, np.linalg.norm(healed - ratio * treated) / treated.sum(), math.inf)

    def fit(self, samples):
        if any(sample.n < 2 for sample in samples):
            return None
        means, errors, _ = np.array([self.estimate(sample, None) for sample in samples]).T
        return Estimates(means, np.diag(errors**2), math.inf) if errors.all() else None

    def contrast_of_alike(self, first, second):
        return None

    def true_means(self, arms, control):
        return np.array([(weights @ (v // BASE)) / (weights @ (v % BASE)) for v, weights in arms])

    def model(self, shares, control):
        return FourLesions()


class FourLesions:
    def draw(self, noise, means, arms):
        return binom.ppf(ndtr(noise), 4, means) * BASE + 4

    def true_means(self, means, weights):
        return weights @ means


class Lesions(EndpointFamily):
    """A toy: of a participant's treated lesions, how many healed."""

    name, title, average = "lesions", "Lesions healed", "share healed"
    statistics, is_number, has_sd, in_percent = RatioOfTotals(), False, False, True
    stated_means, usual_means = (0.01, 0.99), (0.2, 0.8)
    columns = (
        Column(partial(number_within, (0, BASE - 1)), "healed", noun="the number healed"),
        Column(
            partial(number_within, (1, BASE - 1)),
            "treated",
            "{}_treated",
            noun="the number treated",
            label="Lesions treated",
        ),
    )

    def planning_sd(self, endpoint):
        return 0.3

    def objections(self, endpoint):
        return self.needless(endpoint)

    def accepted(self, reported):
        value = super().accepted(reported)
        if value["healed"] > value["treated"]:
            raise ValueError("more cannot heal than were treated")
        return value

    def coded(self, value):
        return value["healed"] * BASE + value["treated"]

    def text(self, value):
        return f"{value['healed']:g} of {value['treated']:g} healed"


SKIN = {"name": "skin", "type": "lesions", "better": "higher"}
EXPORT = "patient,Skin healed,Lesions treated\n1,3,4\n2,0,2\n3,ND,5\n"


@pytest.fixture
def api(own_api):
    return own_api


@pytest.fixture(autouse=True)
def toy(monkeypatch):
    monkeypatch.setitem(FAMILIES, Lesions.name, Lesions())


def exported(api, trial):
    return stored(api, trial, "skin", "skin_treated")


def test_json_and_a_file_with_the_default_columns_give_the_same_values(api):
    by_json, by_file = started(api, SKIN), started(api, SKIN)
    api.report(by_json, {"1": {"skin": {"healed": 3, "treated": 4}}, "2": {"skin": None}}).raise_for_status()
    reply = upload(api, by_file, "participant,skin,skin_treated\n1,3,4\n2,NA,4\n3,1,\n").json()
    assert exported(api, by_json) == exported(api, by_file) == ["3 4", "NA NA", "", "", ""]
    assert (
        "needs both the number healed and the number treated, so it stays pending for '3'"
        in reply["warnings"][0]
    )
    again = upload(api, by_file, api.get(f"{by_file}/outcomes.csv").text).json()
    assert (again["recorded"], again["corrected"]) == (0, 0)
    assert again["ignored_columns"] == ["_cohort", "_state", "_withdrawal_reason", "_deviation"]


def test_a_value_that_cannot_be_is_refused_with_its_place(api):
    trial = started(api, SKIN)
    faults = problem(upload(api, trial, "participant,skin,skin_treated\n1,1,0\n2,5,4\n"), 422)["errors"]
    assert [(fault["row"], fault.get("column")) for fault in faults] == [(2, "skin_treated"), (3, None)]
    assert "more cannot heal" in faults[1]["message"]
    assert "healed and treated" in problem(api.report(trial, {"1": {"skin": 3}}), 422)["detail"]
    assert exported(api, trial) == [""] * 5
    taken = design(SKIN, {"name": "skin_treated", "type": "binary", "better": "neither"})
    assert "rename one of the two" in problem(api.post("/trials", json=taken), 422)["detail"]


def test_a_mapping_gives_each_column_its_own_heading_rows_and_codes(api):
    trial = started(api, SKIN)
    columns = {
        "healed": {"column": "n", "where": {"visit": "end"}, "labels": {"none": 0}},
        "treated": {"column": "n", "where": {"visit": "start"}},
    }
    api.ok("PUT", f"{trial}/mapping", json={"endpoints": {"skin": {"columns": columns}}})
    upload(api, trial, "participant,visit,n\n1,start,4\n2,start,2\n1,end,3\n2,end,none\n").raise_for_status()
    assert exported(api, trial)[:2] == ["3 4", "0 2"]
    misspelt = api.put(f"{trial}/mapping", json={"endpoints": {"skin": {"columns": {"heeled": "n"}}}})
    assert "use one of 'healed', 'treated'" in problem(misspelt, 422)["detail"]


def test_a_mapping_is_proposed_and_edited_on_its_page(api):
    trial = started(api, SKIN)
    sent = {"content": EXPORT, "headers": {"content-type": "text/csv"}}
    # The headings are only like the columns' own names, so it asks about each in turn.
    answers = ["skin.column=Skin healed", "skin_treated.column=Lesions treated"]
    for count in range(3):
        proposal = api.ok("POST", f"{trial}/mapping/proposal", params={"answer": answers[:count]}, **sent)
        assert [q["key"] for q in proposal["questions"]] == [
            a.split("=")[0] for a in answers[count : count + 1]
        ]
    columns = {"healed": {"column": "Skin healed"}, "treated": {"column": "Lesions treated"}}
    assert proposal["mapping"]["endpoints"] == {"skin": {"columns": columns}}
    assert proposal["rows"][0]["values"] == {"skin": {"healed": 3, "treated": 4}}
    with visitor(api, secret(api.role("statistician", trial))) as client:
        page = client.submit(f"/ui{trial}/mapping/propose", files={"file": ("a.csv", EXPORT)})
        for key, answer in (each.split("=") for each in answers):
            page = client.submit(
                f"/ui{trial}/mapping/propose", **Inputs(page).values | {f"answer.{key}": answer}
            )
        assert "Column of the number treated" in words(page) and "3 of 4 healed" in words(page)
        edit = f"/ui{trial}/mapping/edit"
        page = client.post(edit, data=Inputs(page).values | {"e0.means.0": "missing"})
        client.post(edit, data=Inputs(page).values | {"save": ""})
    upload(api, trial, EXPORT).raise_for_status()
    assert exported(api, trial)[:3] == ["3 4", "0 2", "NA NA"]


def test_a_site_types_it_on_the_participants_page(api):
    trial = started(api, SKIN)
    address = f"/ui{trial}/participants/1"
    with visitor(api, secret(api.role("edc", trial))) as client:
        assert "Lesions treated (skin)" in words(client.get(address))
        assert "Give the number treated" in words(client.submit(f"{address}/values", **{"value.0": "3"}))
        client.submit(f"{address}/values", **{"value.0": "3", "value.0.treated": "4"})
        assert "skin 3 of 4 healed" in words(client.get(address))
    assert exported(api, trial)[0] == "3 4"


def test_its_own_fit_decides_a_certificate_that_verifies_and_the_pages_word_it(api):
    document = design(SKIN, looks=[10], allocation="external")
    cells = {"P": [(0, 2), (2, 6)], "A": [(1, 2), (5, 6)]}
    rows = [(arm, *cells[arm][n % 2]) for n in range(10) for arm in "PA"]
    lines = [f"{n},{n},{arm},{healed},{treated}" for n, (arm, healed, treated) in enumerate(rows, 1)]
    trial = api.create(document)
    upload(api, trial, "\n".join(["participant,sequence,arm,skin,skin_treated", *lines])).raise_for_status()
    found = certified(api, trial)["result"]
    assert found["selected"] == ["A"]
    # The means of the participants' own shares would be 1/6 and 2/3.
    assert [arm["estimates"]["skin"]["mean"] for arm in found["arms"]] == pytest.approx([0.25, 0.75])
    for page in ("", "/certificate", "/protocol"):
        assert "share healed" in words(api.get(f"/ui{trial}{page}")).lower()
    assert api.get(f"{trial}/certificate.pdf").content.startswith(b"%PDF")
    table = [dict(zip(("arm", "skin", "skin_treated"), row, strict=True)) for row in rows]
    assert psitrial.analyse(
        document, [{"participant": f"p{n}"} | row for n, row in enumerate(table)]
    ).selected == ["A"]


def test_the_simulator_draws_it_and_the_design_form_offers_it(api):
    def shown(share):
        return result(design(SKIN, looks=[25], delta=0.05), [[0.4], [share]], runs=200).arms[1].selected_rate

    # With 100 lesions an arm, the normal approximation gives a power of 0.69.
    assert shown(0.55) == pytest.approx(0.69, abs=0.1)
    assert shown(0.4) < 0.12
    assert Lesions.title in api.get(f"/ui{api.create(design(SKIN))}/edit?step=endpoints").text
