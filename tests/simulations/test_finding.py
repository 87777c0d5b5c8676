"""The search for a design."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

import psitrial
from psitrial.cli.main import cli
from psitrial.definition.checks import parse_definition
from psitrial.errors import Invalid, TooLarge
from psitrial.reports.search import has_better, verdict
from psitrial.resources import EXAMPLES
from psitrial.simulations.report import Average, Chance, DesignFound, Performance, SearchReport
from psitrial.simulations.studies.per_run import RunWriter
from psitrial.simulations.studies.request import parse_request, workload
from psitrial.simulations.studies.search.layouts import Layout, Layouts, choices_in
from psitrial.simulations.studies.search.shortlist import Finalist, gives_up, shortlist
from psitrial.simulations.studies.study import simulate
from tests.builders import example
from tests.simulations.waiting import once

THREE = example("three-dose")
PLATEAU, RISING, FLAT, INACTIVE = (
    example(f"three-dose-{s}") for s in ("plateau", "rising", "flat", "inactive")
)
CHOICES = ("looks", "keep", "spending", "futility", "max_participants", "max_open_cohorts")


def study(trial=THREE, scenarios=(RISING,), runs=16, **search):
    return {"trial": trial, "scenarios": list(scenarios), "runs": runs, "search": search}


def question(definition):
    arms = [{field: value for field, value in arm.items() if field != "ratio"} for arm in definition["arms"]]
    return {field: value for field, value in definition.items() if field not in CHOICES} | {"arms": arms}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.drill)
        for name in ("three-dose-keep", "four-dose-choose", "dose-response", "platform", "survival", "visits")
        if "looks" in example(name)
    ]
    + ["dose-ranging"],
)
def test_every_layout_keeps_the_question_and_the_budget(name):
    trial = parse_definition(example(name))
    layouts, budget = Layouts(trial), trial.max_participants + 7
    assert layouts.design(layouts.present, trial.max_participants).plain() == trial.plain()
    tried = [
        *layouts.first(),
        *layouts.allocations(layouts.present),
        *layouts.stopping_rules(layouts.present),
    ]
    designs = [design for layout in tried if (design := layouts.design(layout, budget))]
    assert len({choices_in(design) for design in designs}) > 3
    for design in designs:
        assert question(design.plain()) == question(trial.plain())
        assert 0.85 * budget < design.max_participants <= budget


def test_a_choice_to_pause_or_to_run_on_is_kept_and_a_default_follows_keep():
    def open_cohorts(kept, **fields):
        layouts = Layouts(parse_definition(THREE | fields))
        return layouts.design(Layout((0.4, 0.7), kept, (1, 1, 1)), 120).max_open_cohorts

    assert (open_cohorts(()), open_cohorts((2, 1))) == (3, 1)
    assert open_cohorts((), keep=[2]) == 3
    assert open_cohorts((), max_open_cohorts=1) == 1
    assert open_cohorts((2, 1), keep=[2], max_open_cohorts=2) == 3


RATES = example("dose-ranging") | {
    "endpoints": [{"name": "fev1", "type": "binary", "better": "higher"}],
    "looks": [20],
}


def test_a_design_with_slow_boundaries_is_not_tried():
    layouts, ratios = Layouts(parse_definition(RATES)), (1, 1, 1, 1)
    assert layouts.design(Layout((0.5, 0.75), (), ratios), 400)
    assert layouts.design(Layout((0.5, 0.75), (), ratios), 2_400) is None


@pytest.mark.parametrize(
    ("document", "field", "words"),
    [
        (study(example("four-dose"), [example("four-dose-rising")]), "search", "search for its size"),
        (study(scenarios=[INACTIVE]), "search", "in which an arm works"),
        (study() | {"search": {"scenarios": ["risen"]}}, "search.scenarios", "rising"),
        (study(budget=14), "search.budget", "each arm needs 5; raise it"),
        (study(THREE | {"min_participants": 90}, budget=60), "search.budget", "the trial 90; raise it"),
        (study(power=1), "search.power", "less than 1"),
        (study() | {"sizing": {"probability": 0.8}}, "search", "a study of its own"),
        (study() | {"equal_allocation": True}, "search", "a study of its own"),
    ],
)
def test_a_search_that_cannot_work_is_refused(document, field, words):
    with pytest.raises(Invalid, match=words) as refused:
        parse_request(document)
    assert [fault.field for fault in refused.value.faults] == [field]


def test_a_search_counts_towards_the_limit_on_work():
    parse_request(study(runs=1_000_000) | {"search": None})
    with pytest.raises(TooLarge, match="use at most"):
        parse_request(study(runs=1_000_000))


def finalist(power, expected, largest, finds_all=None, right=None, **changes):
    def chance(rate):
        return Chance(rate=rate, rate_error=0.01, scenario="hoped")

    figures = Performance(
        power=chance(power),
        right=chance(right or power),
        finds_all=None if finds_all is None else chance(finds_all),
        false_claim=chance(0.1),
        expected_size=Average(mean=expected, mean_error=1),
        max_participants=largest,
        duration=None,
    )
    return Finalist(parse_definition(THREE | changes), figures, [figures])


def test_the_short_list_has_only_designs_that_are_unbeaten_and_unlike():
    present, best, cheap = finalist(0.76, 110, 120), finalist(0.88, 110, 120), finalist(0.84, 90, 120)
    beaten, alike, no_gain = finalist(0.83, 95, 120), finalist(0.87, 109, 120), finalist(0.5, 109, 119)
    assert shortlist(present, [beaten, cheap, alike, no_gain, best], None, 200) == [best, cheap]

    larger, short = finalist(0.9, 130, 150), finalist(0.77, 60, 80)
    assert shortlist(present, [larger, short, best], 0.85, 200) == [best, larger]
    assert shortlist(present, [best, larger], 0.885, 200) == [larger, best]
    assert shortlist(present, [short, best], 0.95, 200) == [best, short]
    assert shortlist(best, [alike], None, 200) == []


def test_a_design_over_the_budget_hides_none_that_is_within_it():
    present, within = finalist(0.88, 100, 120), finalist(0.87, 99, 118)
    for power in (None, 0.8):
        assert shortlist(present, [within], power, 120) == []
        assert shortlist(present, [within], power, 118) == [within]


def test_power_that_comes_from_wrong_answers_beats_nothing():
    present = finalist(0.6, 110, 120)
    rash, sound = finalist(0.85, 100, 120, right=0.65), finalist(0.8, 100, 120, right=0.78)
    assert shortlist(present, [sound, rash], None, 120) == [rash, sound]


def test_a_loss_is_told_in_any_scenario_and_even_if_it_may_be_chance():
    def said(*by_scenario):
        ours, theirs = ([finalist(rates[k], 100, 120).figures for rates in by_scenario] for k in (0, 1))
        design = finalist(0.7, 100, 120)
        return list(gives_up(design._replace(by_scenario=ours), design._replace(by_scenario=theirs)))

    assert said((0.75, 0.7), (0.8, 0.95)) == [
        "It gives a right answer in 80% of trials under “hoped”, down from 95%."
    ]
    assert said((0.68, 0.7))[0].endswith("down from 70%, though that may be Monte Carlo error.")
    assert said((0.69, 0.7)) == []


@pytest.mark.parametrize(
    ("first", "power", "budget", "is_better", "words"),
    [
        ((0.7, 80, 96), None, 120, False, "no design of up to 120 participants that has more power"),
        ((0.9, 130, 150), 0.8, 480, False, "no design for 80% power that is smaller"),
        ((0.7, 80, 96), None, 100, True, "That is over the budget."),
        ((0.9, 100, 120, None, 0.75), None, 120, True, "a power of 90% (75% for a right answer)"),
    ],
)
def test_the_verdict_says_whether_the_first_design_is_better(first, power, budget, is_better, words):
    present, found = (
        DesignFound(**dict(finalist(*each).figures), choices="", gives_up=[], definition={})
        for each in ((0.85, 110, 120), first)
    )
    asked = {"power": power, "budget": budget, "scenarios": [], "designs_tried": 1, "search_runs": 1}
    search = SearchReport(**asked, present=present, designs=[found])
    assert has_better(search) == is_better
    assert words in " ".join(verdict(search))


def test_a_design_that_finds_more_of_the_good_arms_is_not_beaten_and_the_other_says_so():
    present = finalist(0.7, 115, 120, 0.4)
    keeping, whole = finalist(0.88, 100, 120, 0, looks=[20, 50], keep=[2]), finalist(0.78, 110, 120, 0.5)
    assert shortlist(present, [whole, keeping], None, 200) == [keeping, whole]
    said = " ".join(gives_up(keeping, present))
    assert "finds every acceptable arm in 0% of trials under “hoped”, down from 40%" in said
    assert ("only 2 candidates" in said, "Enrolment pauses" in said) == (True, True)
    assert list(gives_up(whole, present)) == []


@pytest.mark.drill
def test_a_budget_buys_more_power_and_every_figure_is_that_of_a_plain_study():
    document = study(scenarios=[RISING, FLAT, INACTIVE], runs=120, budget=120)
    request, file, told = parse_request(document), io.StringIO(), []
    report = simulate(request, None, lambda *counts: told.append(counts), recorder=RunWriter(file, request))
    search, rows = report.search, list(csv.DictReader(io.StringIO(file.getvalue())))
    assert search.scenarios == ["rising", "flat"]
    assert search.designs[0].power.rate > search.present.power.rate + 0.03
    assert told[-1][0] == told[-1][1] <= sum(runs for runs, _, _ in workload(request))

    for design, listed in zip(search.designs, report.comparisons, strict=True):
        assert design.max_participants <= 120
        assert question(design.definition) == question(search.present.definition)
        plain = simulate(parse_request(document | {"trial": design.definition, "search": None})).scenarios
        assert plain == listed.scenarios
        assert design.power.rate == pytest.approx(min(1 - each.inconclusive_rate for each in plain[:2]))
        assert design.right.rate == min(each.right_rate for each in plain[:2])
        assert design.false_claim.rate == max(each.false_claim_ever_rate for each in plain)
        assert design.expected_size.mean == pytest.approx(sum(each.participants.mean for each in plain) / 3)
        flat = [row for row in rows if (row["design"], row["scenario"]) == (listed.design.name, "flat")]
        every = [all(row[f"status: {arm}"] == "acceptable" for arm in FLAT["means"]) for row in flat]
        assert design.finds_all.rate == sum(every) / 120


@pytest.mark.drill
def test_a_power_is_reached_from_a_design_far_too_small_and_one_out_of_reach_is_said_to_be():
    small = THREE | {"looks": [3, 6]}
    search = simulate(parse_request(study(small, runs=150, power=0.8, budget=400))).search
    found = search.designs[0]
    assert 60 < found.max_participants < 135
    check = simulate(parse_request(study(found.definition, runs=1_000) | {"search": None, "seed": 1}))
    assert 0.75 < 1 - check.scenarios[0].inconclusive_rate < 0.9

    report = psitrial.simulate(THREE, RISING, runs=30, search=True, power=0.99, budget=45)
    assert "No design of up to 45 participants was confirmed" in report._repr_html_()
    assert len(report.plot().axes) == 2
    assert (
        "Ask for a power" in psitrial.simulate(THREE, RISING, runs=4, search=True, budget=900)._repr_html_()
    )


@pytest.mark.drill
def test_the_workers_do_not_change_a_search_nor_does_the_service(api):
    timed = RISING | {"delay": {"response": 20, "toxicity": 10}}
    document = study(scenarios=[timed], runs=8)
    alone = simulate(parse_request(document))
    assert alone.search.present.duration == alone.scenarios[0].duration
    with ThreadPoolExecutor(1) as executor:
        assert simulate(parse_request(document), executor) == alone
    job = once(api, f"/simulations/{api.ok('POST', '/simulations', json=document)['id']}")
    assert job["report"] == alone.model_dump(mode="json")
    assert api.create(job["report"]["search"]["designs"][0]["definition"])


@pytest.mark.drill
def test_the_command_prints_the_short_list():
    files = [str(EXAMPLES / f"three-dose{name}.json") for name in ("", "-rising")]
    done = CliRunner().invoke(cli, ["simulate", *files, "--search", "--runs", "8", "--workers", "1"])
    assert ("A: looks 20, 40" in done.output, "Expected size" in done.output) == (True, True)
    refused = CliRunner().invoke(cli, ["simulate", *files, "--budget", "90"])
    assert "applies only to a search for a design" in f"{refused.output}{refused.exception}"
