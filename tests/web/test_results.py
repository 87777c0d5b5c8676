"""What the pages, the plots and the PDF say of a result."""

import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.path import Path

from psitrial.certificates.documents.certificate import LookRecord
from psitrial.certificates.documents.result import Result
from psitrial.definition.checks import parse_definition
from psitrial.reports.marks import STATUSES
from psitrial.reports.plots.canvas import shortened
from psitrial.reports.plots.pareto import Pareto
from psitrial.reports.presenting import Standing
from psitrial.service.access.roles import Action, Actor
from psitrial.service.trials.reading import history
from psitrial.service.web.frame.rendering import STATIC
from psitrial.service.web.trial.lanes import allocation_lanes, evidence_lanes
from tests.api.trials import enrol, external
from tests.web.browsing import PHONE, check_page, sign_in
from tests.web.invented import DOSE_MEANS, DOSES, pdf_words, played, words

pytestmark = pytest.mark.slow


def pdf_text(api, trial, query=""):
    return pdf_words(api.get(f"{trial}/certificate.pdf{query}"))


def plots(page):
    return [
        ElementTree.fromstring(svg) for svg in re.findall(r'<svg [^>]*class="plot".*?</svg>', page.text, re.S)
    ]


def close(api, trial, reason="Funding has ended"):
    api.ok("POST", f"{trial}/close", json={"reason": reason, "wait": False})
    return trial


def spread(arms, endpoints, **more):
    """A definition, and means that differ."""
    names = [f"e{index}" for index in range(endpoints)]
    definition = {
        "name": "Invented",
        "arms": [{"name": f"arm {index}"} for index in range(arms)],
        "endpoints": [{"name": name, "type": "normal", "better": "higher", "sd": 1} for name in names],
        "max_participants": 5_000,
        "algorithm": "uniform",
        "burn_in_per_arm": 1,
    }
    return definition | more, {f"arm {index}": dict.fromkeys(names, index / arms) for index in range(arms)}


def test_the_certificate_gives_the_conclusion_first_and_then_all_its_parts(api, finished):
    certificate = api.ok("GET", f"{finished}/certificate")
    result = certificate["result"]
    parts = [
        result["summary"],
        certificate["meaning"][0],
        "The arms compared",
        result["arms"][2]["explanation"],
    ]
    parts += [
        certificate["assumptions"][0],
        "Warnings",
        f"All arms {result['participants']}",
        "How to verify it",
    ]
    for text in (words(api.get(f"/ui{finished}/certificate")), pdf_text(api, finished)):
        places = [text.index(part) for part in parts]
        assert places == sorted(places)
        assert certificate["definition_hash"] in text


def test_there_is_no_pdf_until_the_trial_has_finished(api, ongoing):
    assert api.get(f"{ongoing}/certificate.pdf").json()["status"] == 409


def test_a_superseded_certificate_says_so(api):
    trial = close(api, played(api, cohorts=1))
    api.report(trial, {"P000001": {"igg": 5.0}}, reason="A typing slip").raise_for_status()
    assert "Superseded by version 2" in pdf_text(api, trial, "?version=1")
    assert "Superseded by version 2" in words(api.get(f"/ui{trial}/certificate?version=1"))
    assert "Superseded" not in (latest := words(api.get(f"/ui{trial}/certificate")))
    assert "A typing slip" in latest


def test_an_unproven_result_is_never_called_certified_nor_dressed_as_one(api):
    definition, means = spread(3, 2, algorithm="ape", stopping="published-heuristic")
    trial = played(api, definition, {arm: {e: 9 * m for e, m in by.items()} for arm, by in means.items()})
    assert api.ok("GET", f"{trial}/analysis")["conclusion"] == "recommended"
    for path in ("", "/certificate"):
        page = api.get(f"/ui{trial}{path}").text
        assert "certified" not in page.lower()
        assert ("verdict unproven" in page, "Optimal, not proven" in page, "★" in page) == (True, True, False)
    assert "certified" not in pdf_text(api, trial).lower()


def test_typed_names_stay_text_in_pages_plots_and_the_pdf(api):
    names = ["<script>α</script>", r"_$\frac{$ & β", "<img src=x>低"]
    endpoint = "<i>$γ$"
    endpoints = [DOSES["endpoints"][0] | {"name": endpoint}, DOSES["endpoints"][1]]
    definition = DOSES | {"name": "</title><u>", "arms": [{"name": n} for n in names], "endpoints": endpoints}
    means = {n: by | {endpoint: by["igg"]} for n, by in zip(names, DOSE_MEANS.values(), strict=True)}
    trial = close(api, played(api, definition, means, cohorts=2), "<para>&amp;")
    for path in ("/audit", "/participants", "/certificate", ""):
        page = api.get(f"/ui{trial}{path}").raise_for_status()
        assert not re.search("<(script|img|i>|u>|para)| style=|<style", page.text)
    (plot,) = plots(page)
    assert all(name in "".join(plot.itertext()) for name in (*names, endpoint))
    text = pdf_text(api, trial)
    for typed in (*names[:2], "<img src=x>[U+4F4E]", endpoint, "</title><u>", "<para>&amp;"):
        assert typed in text


@pytest.mark.parametrize(("arms", "endpoints", "cohorts"), [(500, 10, 1), (45, 1, 1), (2, 2, 0)])
@pytest.mark.drill
def test_the_pages_stay_bounded_whatever_the_shape_of_the_trial(api, arms, endpoints, cohorts):
    trial = played(api, *spread(arms, endpoints), cohorts)
    page = api.get(f"/ui{trial}").raise_for_status()
    assert page.text.count("<svg") < 90
    drawn = plots(page)
    assert bool(drawn) == bool(cohorts)
    for plot in drawn:
        assert float(plot.get("viewBox").split()[3]) < 850
        assert len(list(plot.iter("text"))) < 400
    if arms < 100:
        assert "The trial ended before its goal was met." in pdf_text(api, close(api, trial))
        assert "verdict unproven" in api.get(f"/ui{trial}/certificate").text


@pytest.mark.parametrize("values", [(1e-300, 0), (1e15, 1), (None, 0), (None, None)])
def test_extreme_identical_or_missing_values_are_still_drawn(api, values):
    arms = [DOSES["arms"][0] | {"control": True}, *DOSES["arms"][1:]]
    constraints = [{"endpoint": "igg", "at_least": 2, "versus": "control"}]
    # Otherwise a missing toxicity would count as one, and be drawn.
    endpoints = [DOSES["endpoints"][0], DOSES["endpoints"][1] | {"one_visit": True}]
    trial = api.create(DOSES | {"arms": arms, "constraints": constraints, "endpoints": endpoints})
    api.ok("POST", f"{trial}/arms/close", json={"arm": "High dose", "reason": "Not ready"})
    api.play(trial, lambda arm: dict(zip(("igg", "tox"), values, strict=True)), cohorts=1)
    page = api.get(f"/ui{trial}").raise_for_status()
    assert len(plots(page)) == (values != (None, None))
    assert not re.search(r"\b(nan|inf)\b", page.text)


def test_an_arms_lanes_show_its_evidence_at_each_look_and_its_share_of_each_cohort(api, finished):
    result = Result.model_validate(api.ok("GET", f"{finished}/analysis"))
    looks = [
        LookRecord(
            number=n, participants=n, last=False, statuses=[], strengths=found, closed_as_infeasible=[]
        )
        for n, found in ((1, [-1, 0.25, 1.5]), (2, [0.999, 3, None]))
    ]
    past = history.History(looks, np.array([[8, 4, 0], [2, 0, 0]]), cohorts=3, cohorts_per_group=2)
    standing = Standing.of(parse_definition(DOSES), result)
    evidence, given = (
        sorted(found.lanes, key=lambda lane: lane.row.number)
        for found in (evidence_lanes(standing, past, ["High dose"]), allocation_lanes(standing, past))
    )
    assert [lane.end for lane in evidence + given] == ["0.99 ×", "passed", "closed", "10", "4", "0"]
    assert evidence[1].outlines["short"] == "M0 100V75H50.0V0H100.0V100Z"
    assert evidence[1].outlines["past"] == "M0 100V100H50.0V0H100.0V100Z"
    assert given[0].outlines["given"] == "M0 100V0H66.7V50H100.0V100Z"


def test_a_long_history_is_thinned_and_loses_no_participant(api, finished, monkeypatch):
    monkeypatch.setattr(history, "POINTS", 3)
    permit = Actor("admin", "admin", "admin", None).permit(Action.READ_ANALYSIS, finished.rpartition("/")[2])
    thinned, result = api.service.view(permit, history.history_of), api.ok("GET", f"{finished}/analysis")
    assert len(thinned.looks) <= 4 < result["look"]
    assert (thinned.looks[0].number, thinned.looks[-1].number) == (1, result["look"])
    assert len(thinned.allocated) <= 3
    assert thinned.allocated.sum(axis=0).tolist() == [arm["participants"] for arm in result["arms"]]


@pytest.mark.parametrize(
    ("constraint", "meets"),
    [
        ({"endpoint": "tox", "at_most": 0.3}, lambda igg, tox, control: tox < 0.3),
        ({"endpoint": "igg", "at_least": 500}, lambda igg, tox, control: igg > 500),
        (
            {"endpoint": "igg", "at_least": 2, "versus": "control"},
            lambda igg, tox, control: igg > 2 * control,
        ),
        (
            {"weights": {"igg": 1, "tox": -3}, "at_least": 5.5},
            lambda igg, tox, _: np.log(igg) - 3 * tox > 5.5,
        ),
    ],
)
def test_the_shaded_region_is_where_the_constraint_is_met(api, finished, constraint, meets):
    result = Result.model_validate(api.ok("GET", f"{finished}/analysis"))
    result.arms[0].status = "control"
    arms = [DOSES["arms"][0] | {"control": True}, *DOSES["arms"][1:]]
    definition, figure = parse_definition(DOSES | {"arms": arms, "constraints": [constraint]}), Figure()
    Pareto(Standing.of(definition, result)).plots()[0].draw(figure)
    (axes,) = figure.axes
    points = np.random.default_rng(0).uniform(*np.transpose([axes.get_xlim(), axes.get_ylim()]), (200, 2))
    expected = meets(np.exp(points[:, 0]), points[:, 1], result.arms[0].estimates["igg"].mean)
    assert 0 < expected.sum() < len(points)
    assert Path(axes.patches[0].get_xy()).contains_points(points).tolist() == expected.tolist()


def test_pages_drawn_at_once_are_the_same_as_one_drawn_alone(api, finished):
    with ThreadPoolExecutor(3) as pool:
        pages = set(pool.map(lambda _: api.get(f"/ui{finished}/certificate").text, range(3)))
    assert pages == {api.get(f"/ui{finished}/certificate").text}


def test_the_evidence_panel_says_which_arms_are_closed_today(api):
    arms = [DOSES["arms"][0] | {"control": True}, *DOSES["arms"][1:]]
    trial = played(api, DOSES | {"arms": arms}, cohorts=1)

    def labels():
        panel = words(api.get(f"/ui{trial}")).partition("Evidence over the looks")[2].partition(" Look ")[0]
        return dict(re.findall(r"(\w+) dose (closed|control|open|passed|\S+ ×)", panel))

    assert (labels()["Low"], labels()["Middle"][-1]) == ("control", "×")
    api.ok("POST", f"{trial}/arms/close", json={"arm": "Middle dose", "reason": "Out of stock"})
    assert labels()["Middle"] == "closed"


@pytest.mark.parametrize(
    "middles", [("10 mg", "20 mg"), ("a" * 40 + "1" + "b" * 40, "a" * 40 + "2" + "b" * 40, "c")]
)
def test_long_names_are_never_cut_to_the_same_label(middles):
    names = [f"Compound XYZ-123, given as {middle} twice daily with food" for middle in middles]
    labels = shortened(names, 18)
    assert len(set(labels)) == len(names)
    assert max(map(len, labels)) <= 18


def test_a_phone_shows_every_rate_and_soon_says_what_the_look_waits_for(api, page, ongoing, finished):
    sign_in(page, f"/ui{finished}/certificate", api.role("statistician", ongoing, finished))
    check_page(page, "certificate")
    page.goto(f"/ui{ongoing}")
    check_page(page, "overview")
    page.set_viewport_size(PHONE)
    assert page.locator("#waiting").bounding_box()["y"] < 1.5 * PHONE["height"]
    rates = [cell.bounding_box() for cell in page.locator(".arms [data-label=tox]").all()]
    assert len(rates) == 3
    assert all(box["x"] + box["width"] <= PHONE["width"] for box in rates)


def test_an_arm_with_one_value_and_so_no_interval_is_still_drawn(api):
    limit = [{"endpoint": "x", "at_least": 0}]
    trial = external(api, goal="screen", stopping="staged", looks=[2, 4], cohort_size=None, constraints=limit)
    enrol(api, trial, [(n, arm, {"x": n / 8, "y": n}) for n, arm in enumerate("ABAA", start=1)])
    page = api.get(f"/ui{trial}").raise_for_status()
    assert "Undecided 1 0.25 n = 1 2" in words(page)


def test_every_status_has_a_colour_since_a_proven_badge_is_white_on_it():
    styles = (STATIC / "site.css").read_text()
    assert [status for status in STATUSES if not re.search(rf"\.{status}\b[^{{]*{{ --mark", styles)] == []
