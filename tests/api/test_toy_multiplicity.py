"""A multiplicity procedure added from outside the package, by this file alone. The data are invented."""

import numpy as np
import pytest
from scipy.stats import norm, t

from psitrial.methods.staged.inverse_normal import inverse_normal_test, stage_effects
from psitrial.methods.staged.multiplicity import PROCEDURES, Multiplicity
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.api.test_staged import certified
from tests.api.trials import problem
from tests.builders import document, normal
from tests.simulations.invented import study
from tests.web.invented import words


class PooledBonferroni(Multiplicity):
    """A toy: no share is passed on, and each stage has one fit of all the arms."""

    name = "pooled-bonferroni"
    title = "Bonferroni's procedure, with a pooled SD"
    summary = "Every arm keeps its own share, and the SD is pooled over all arms."

    def levels(self, design, arm, accepted):
        return (design.delta / design.candidates,)

    def tests(self, data, own):
        return {claim: self.pooled(data, claim) for claim in own}

    def pooled(self, data, claim):
        def effect_in(span):
            arms = tuple(arm for arm, tested in enumerate(data.tested) if tested >= span.last)
            estimates = data.fit(arms, claim.measure, span)
            return estimates and estimates.effect(arms.index(claim.arm), arms.index(claim.other))

        return inverse_normal_test(data, claim, stage_effects(data, claim[:2], effect_in))


@pytest.fixture
def api(own_api):
    return own_api


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(PROCEDURES, PooledBonferroni.name, PooledBonferroni())
    return PooledBonferroni.name


def screen(**fields):
    return {
        "name": "Invented",
        "arms": [{"name": "control", "control": True}, {"name": "A"}, {"name": "B"}],
        "endpoints": [normal("x")],
        "constraints": [{"endpoint": "x", "at_least": 0, "versus": "control"}],
        "goal": "screen",
        "stopping": "staged",
        "looks": [10],
        "delta": 0.05,
    } | fields


# B's p-value lies between δ / 2 and δ, so it is shown only with the share of A.
VALUES = {arm: mean + np.tile([-1, 1], 5) for arm, mean in {"control": 0, "A": 3, "B": 0.9}.items()}


def uploaded(api, **fields):
    trial = api.create(screen(allocation="external", **fields))
    rows = [(arm, values[n]) for n in range(10) for arm, values in VALUES.items()]
    lines = ["participant,sequence,arm,x", *(f"p{n},{n},{arm},{x}" for n, (arm, x) in enumerate(rows, 1))]
    api.ok("POST", f"{trial}/outcomes", content="\n".join(lines), headers={"Content-Type": "text/csv"})
    return trial


def test_it_decides_an_upload_and_reaches_the_pages_and_a_verified_certificate(api, toy):
    by_holm, trial = uploaded(api, multiplicity="holm"), uploaded(api, multiplicity=toy)
    assert certified(api, by_holm)["result"]["selected"] == ["A", "B"]
    certificate = certified(api, trial)
    result = certificate["result"]
    assert (certificate["definition"]["multiplicity"], result["selected"]) == (toy, ["A"])
    assert [test["level"] for test in result["tests"]] == [0.025, 0.025]
    # One SD over three arms has 27 degrees of freedom.
    assert result["tests"][1]["steps"][0]["z"] == pytest.approx(norm.isf(t.sf(0.9 / (2 / 9) ** 0.5, 27)))
    for page in ("", "/certificate", "/protocol"):
        shown = words(api.get(f"/ui{trial}{page}"))
        assert PooledBonferroni.summary in shown and "Holm" not in shown
        assert "Holm" in words(api.get(f"/ui{by_holm}{page}"))
    assert api.get(f"{trial}/certificate.pdf").content.startswith(b"%PDF")


def test_the_simulator_and_the_form_follow_it(api, toy):
    def both_shown(**fields):
        # Like the toy, version 2 has no guard, so only the procedure differs.
        request = study(screen(**fields), [[0], [3], [0.9]], runs=200, rules_version=2)
        return simulate(parse_request(request)).scenarios[0].arms[2].selected_rate

    # By the noncentral t distribution, B's power is 0.61 at δ on two arms, and 0.49 at δ / 2 on three.
    assert both_shown() == pytest.approx(0.61, abs=0.1)
    assert both_shown(multiplicity=toy) < both_shown() - 0.05
    assert toy in api.get(f"/ui{api.create(screen())}/edit?step=size").text


@pytest.mark.parametrize(
    ("definition", "why"),
    [
        (screen(multiplicity="hlom"), "holm"),
        (screen(multiplicity=PooledBonferroni.name, goal="pareto"), "only to goal 'screen'"),
        (document(multiplicity=PooledBonferroni.name), "only to stopping 'staged'"),
    ],
)
def test_it_is_refused_where_it_is_unknown_or_would_do_nothing(api, toy, definition, why):
    (fault,) = problem(api.post("/trials", json=definition), 422)["errors"]
    assert fault["field"] == "multiplicity" and why in fault["message"]
