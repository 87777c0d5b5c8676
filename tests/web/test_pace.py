"""The rate of recruitment and the delays of an adaptive design."""

import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.definition.warnings import design_warnings
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.serving import ADMIN_TOKEN
from tests.web.drafting import Opened, begun
from tests.web.invented import DOSE_MEANS, DOSES, visitor, words


def paced(per_week, **fields):
    titre, toxicity = DOSES["endpoints"]
    timing = {"endpoints": [titre | {"delay": 28}, toxicity], "planned_per_week": per_week}
    return DOSES | timing | {"cohort_size": 30} | fields


def warnings(trial):
    definition = parse_definition(trial)
    return " ".join(design_warnings(definition, translate(definition)))


def simulated(trial, **scenario):
    study = {"trial": trial, "scenarios": [{"name": "hoped", "means": DOSE_MEANS, **scenario}], "runs": 4}
    return simulate(parse_request(study)).scenarios[0]


def test_the_workbench_asks_for_them_opens_enough_cohorts_and_says_when_it_is_too_late(api):
    with visitor(api, ADMIN_TOKEN) as client:
        trial = begun(client, document=DOSES | {"cohort_size": 30})
        form = Opened(client, trial, "size")
        assert "How soon do outcomes come?" in words(form.page)
        form.send({"trial.planned_per_week": "25", form.cell(r"endpoints.*delay"): "28"})
        said = words(Opened(client, trial, "size").page)
        assert "about 100 participants will await theirs" in said
        assert ("How soon" in said, "too late" in said) == (False, False)
        assert api.ok("GET", trial)["definition"]["max_open_cohorts"] == 6

        Opened(client, trial, "size").send({"trial.planned_per_week": "250"})
        assert "adaptation can gain nothing. All 900" in words(Opened(client, trial, "simulate").page)
        assert api.ok("GET", trial)["definition"]["max_open_cohorts"] == 36


def test_by_default_enrolment_never_pauses_and_a_scenario_takes_the_designs_times():
    result = simulated(paced(70))
    assert result.paused.mean == 0
    assert result.duration.mean == pytest.approx(result.analysed.mean / 10 + 28, abs=1)
    assert simulated(paced(70), recruitment_rate=1).duration.mean > 3 * result.duration.mean


@pytest.mark.parametrize("cohorts", [1, 5])
def test_a_warning_of_pauses_has_the_share_that_a_simulation_finds(cohorts):
    trial = paced(70, max_open_cohorts=cohorts, burn_in_per_arm=10, delta=1e-12)
    result, share = simulated(trial), {1: 90, 5: 52}[cohorts]
    assert f"paused for about {share}% of the time" in warnings(trial)
    enrolment = result.participants.mean / 10 + result.paused.mean
    assert 100 * result.paused.mean / enrolment == pytest.approx(share, abs=6)


def test_late_outcomes_are_judged_against_the_greatest_size():
    assert "too late" not in warnings(paced(100))
    assert "can save few participants. About 486 of the 900" in warnings(paced(120))


def test_a_rate_with_no_delay_changes_nothing():
    assert parse_definition(DOSES | {"planned_per_week": 70}).max_open_cohorts == 1
    assert simulated(DOSES | {"planned_per_week": 70}).duration is None
