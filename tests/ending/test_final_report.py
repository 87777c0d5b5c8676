"""The final report's numbers are those of the data, and add up across its tables. All data are invented."""

import csv
import io
import json
import re
from collections import Counter

import docx
import numpy as np
import pytest
from pypdf import PdfReader
from scipy import stats

import psitrial
from psitrial.definition.checks import parse_definition
from psitrial.definition.wording import quantities
from psitrial.errors import Invalid
from psitrial.records.final.tipping import Missing, tipping_shift
from psitrial.reports.final.figures import Figures, ratio_text
from tests.api.trials import act, problem
from tests.builders import binary, example, normal, planned
from tests.ending.trials import ARMS, deviate, doses, enrol, eventful
from tests.web.invented import pdf_words, words

PLAIN = {"endpoints": [normal("score"), binary("rash", better="lower"), normal("weight", better="neither")]}


@pytest.fixture(scope="module")
def reported(api):
    """A per-protocol trial with an overrun, its report's record, and its data."""
    trial, slots = eventful(api, population="per-protocol", **PLAIN)
    deviate(api, trial, slots[0]["participant"], category="assessment")
    rows = list(csv.DictReader(api.get(f"{trial}/outcomes.csv").text.splitlines()))
    return trial, api.ok("GET", f"{trial}/reports/final"), [row for row in rows if row["_state"] != "void"]


def tables_of(content):
    """Each table's rows of text, by the heading above it."""
    found, heading = {}, ""
    for part in docx.Document(io.BytesIO(content)).iter_inner_content():
        if hasattr(part, "rows"):
            found.setdefault(heading, []).append([[cell.text for cell in row.cells] for row in part.rows])
        elif part.style.name == "Heading 1":
            heading = part.text
    return found


def counts_in(cell, pattern):
    return [int(number) for number in re.search(pattern, cell).groups()]


def test_the_numbers_add_up_across_every_table(api, reported):
    """As a reader would check them, from the text of the document alone."""
    tables = tables_of(api.get(f"{reported[0]}/reports/final.docx").content)
    head, *lines = tables["Participant flow"][0]
    arms, flow, parts = head[1:-1], {}, {}
    for label, *cells in lines:
        counts = np.array(cells, int)
        assert counts[:-1].sum() == counts[-1]
        if label[0].isupper():
            flow[above := label], parts[label] = counts, {}
        else:
            parts[above][label] = counts
    everyone = flow["As randomised"]
    assert flow["Randomised"][-1] == 111
    for whole, some in (
        (flow["Randomised"], [everyone, *parts["Randomised"].values()]),
        (everyone, [flow["Withdrew"], flow["Did not withdraw"]]),
        (everyone, [flow["Per protocol"], flow["Major deviation"]]),
        (everyone, [flow["In the certificate"], flow["Not in the certificate"]]),
        *(
            (flow[name], parts[name].values())
            for name in ("Withdrew", "Major deviation", "Not in the certificate")
        ),
    ):
        assert whole.any() and (whole == sum(some)).all()

    baseline = {row[0]: row[1:] for row in tables["Baseline"][0]}
    assert list(map(int, baseline["Participants"])) == everyone.tolist()
    for factor in ("sex", "site"):
        levels = [
            [int(cell.split()[0]) for cell in row]
            for name, row in baseline.items()
            if name.startswith(factor)
        ]
        assert len(levels) == 2 and np.sum(levels, axis=0).tolist() == everyone.tolist()

    def sizes(table):
        return np.array(
            [[counts_in(cell, r"n = (\d+) of (\d+)") for cell in row[1:]] for row in table[1:4]]
        ).T

    primary = tables["Primary analysis: score"][0]
    with_value, among = sizes(primary)
    assert among.tolist() == [
        flow[name][:-1].tolist() for name in ("In the certificate", "Per protocol", "As randomised")
    ]
    assert (with_value[2] == (everyone - parts["As randomised"]["score missing"])[:-1]).all()
    secondary = sizes(tables["Secondary endpoints"][0])
    assert (secondary[1] == everyone[:-1]).all()
    (_, rash), *_ = tables["Harms"]
    harms = np.array([counts_in(cell, r"(?s)\d+ of (\d+).*?(\d+) with no") for cell in rash[1:]])
    assert (harms.sum(axis=1) == everyone[:-1]).all() and (harms[:, 0] == secondary[0][0]).all()

    _, overall, *subgroups = tables["Subgroups: score"][0]
    for column, arm in enumerate(arms[1:], start=1):
        n = counts_in(overall[column], r"n = (\d+) and (\d+)")
        assert n == [with_value[1][column], with_value[1][0]]
        assert overall[column].partition("\n")[0] == primary[3 + column][2].partition("\n")[0]
        for levels in (subgroups[1:3], subgroups[4:6]):
            assert (
                np.sum([counts_in(row[column], r"n = (\d+) and (\d+)") for row in levels], axis=0).tolist()
                == n
            )
        (claim,) = (row for row in tables["Missing values: tipping points"][0] if row[0].startswith(arm))
        for cell, place in ((claim[1], column), (claim[2], 0)):
            missing, analysed = counts_in(cell, r"(\d+) of (\d+) missing")
            assert (analysed - missing, analysed) == (with_value[0][place], among[0][place])


def least_squares(rows, arm):
    """The arm against placebo with a term for the stage: the estimate, and its 95% interval."""
    rows = [row for row in rows if row["arm"] in (arm, "Placebo") and row["score"] not in ("NA", "")]
    terms = np.array(
        [[row["arm"] == arm, row["_cohort"] == "1", row["_cohort"] == "2"] for row in rows], float
    )
    fit, (squares,), *_ = np.linalg.lstsq(terms, [float(row["score"]) for row in rows])
    freedom = len(rows) - 3
    reach = stats.t.ppf(0.975, freedom) * np.sqrt(squares / freedom * np.linalg.inv(terms.T @ terms)[0, 0])
    return pytest.approx([fit[0], fit[0] - reach, fit[0] + reach])


def figures(found):
    return [found[name] for name in ("estimate", "low", "high")]


def test_the_analyses_are_those_of_everyone_of_each_population_and_of_each_subgroup(api, reported):
    trial, report, rows = reported
    adherent = [row for row in rows if row["deviation"] != "major"]
    for population, people in (("as-randomised", rows), ("per-protocol", adherent)):
        contrasts = [
            each for each in report["all_data"][population]["contrasts"] if each["endpoint"] == "score"
        ]
        assert [figures(each) for each in contrasts] == [
            least_squares(people, arm) for arm in ("Low", "High")
        ]
    sex = report["forests"][1]["factors"][0]
    assert [figures(each) for each in sex["levels"]] == [
        least_squares([row for row in adherent if row["sex"] == level], "High")
        for level in ("female", "male")
    ]
    assert report["result"] == api.ok("GET", f"{trial}/certificate")["result"]
    left = Counter((row["arm"], row["_withdrawal_reason"]) for row in rows if row["_state"] == "withdrawn")
    assert left == Counter(
        {
            (arm["name"], reason.replace("no reason given", "")): count
            for arm in report["flow"]
            for reason, count in arm["withdrawn"].items()
        }
    )


def test_it_is_a_draft_on_every_page_until_the_lock_and_tells_of_an_unlocking(api, reported):
    trial = reported[0]
    pages = PdfReader(io.BytesIO(api.get(f"{trial}/reports/final.pdf").content)).pages
    assert len(pages) > 3 and all("DRAFT" in page.extract_text() for page in pages)
    assert "DRAFT" in words(api.get(f"/ui{trial}/reports/final"))
    for step in ("lock", "unlock", "lock"):
        act(api, trial, f"{step}-data", reason=f"A query to {step}").raise_for_status()
    text = pdf_words(api.get(f"{trial}/reports/final.pdf", headers=api.role("reviewer", trial)))
    assert "DRAFT" not in text and "A query to unlock" in text
    assert "outcome was already known: 1 in" in text
    after = api.ok("GET", f"{trial}/reports/final")
    assert all(after[part] == reported[1][part] for part in ("flow", "all_data", "forests", "claims"))


def test_a_running_trial_has_no_final_report_and_no_archive(api):
    trial = api.create(doses())
    enrol(api, trial, 2)
    for path in ("reports/final", "reports/final.pdf", "archive.zip"):
        assert "has not finished" in problem(api.get(f"{trial}/{path}"), 409)["detail"]


def report_on(tmp_path, definition, rows):
    psitrial.analyse(definition, rows, ended=True, censored="final", report=tmp_path / "final.json")
    return json.loads((tmp_path / "final.json").read_text("utf-8"))


def two_arms(endpoint, draw, size=100, **constraint):
    """One look, with every fifth value missing."""
    limit = {"endpoint": "y", "versus": "control"} | constraint
    definition = planned(ARMS[:2], endpoints=[endpoint], constraints=[limit], goal="screen", looks=[size])
    rng, arms = np.random.default_rng(3), ["Placebo", "Low"] * size
    values = [None if n % 10 < 2 else draw(rng, arm == "Low") for n, arm in enumerate(arms)]
    return definition, [{"participant": n, "arm": arms[n], "y": value} for n, value in enumerate(values)]


@pytest.mark.parametrize("better", ["higher", "lower"])
@pytest.mark.parametrize("log", [False, True])
def test_a_claim_is_overturned_just_past_its_tipping_point(tmp_path, better, log):
    """Moving an arm's values by the missing share of a shift moves its mean as the missing values would."""
    sign, side = (1, "at_least") if better == "higher" else (-1, "at_most")
    scaled = np.exp if log else float
    endpoint = normal("y", better=better) | {"type": "lognormal" if log else "normal"}
    definition, rows = two_arms(
        endpoint, lambda rng, given: scaled(rng.normal(sign * 0.6 * given)), **{side: int(log)}
    )
    (claim,) = report_on(tmp_path, definition, rows)["claims"]
    for gap in claim["gaps"]:
        shift = (np.log(gap["shift"]) if log else gap["shift"]) * (-1 if gap["direction"] == "lower" else 1)
        assert (gap["missing"], gap["analysed"]) == (20, 100)
        for factor, selected in ((0.98, ["Low"]), (1.02, [])):
            moved = scaled(factor * shift / 5)
            data = [
                row | {"y": row["y"] * moved if log else row["y"] + moved}
                if row["y"] and [row["arm"]] == gap["arms"]
                else row
                for row in rows
            ]
            assert psitrial.analyse(definition, data).selected == selected


@pytest.mark.parametrize("sign", [1, -1])
def test_a_dose_response_is_tested_on_all_the_data_and_has_a_tipping_point(tmp_path, sign):
    definition, rng = example("dose-response") | {"looks": [100]}, np.random.default_rng(5)
    definition["endpoints"][0]["better"] = "higher" if sign > 0 else "lower"
    rows = [
        {
            "participant": n,
            "arm": arm["name"],
            "fev1": sign * rng.normal(arm["dose"] / (arm["dose"] + 8) * 0.7),
        }
        | ({"fev1": None} if n % 20 < 4 else {})
        for n, arm in enumerate(definition["arms"] * 100)
    ]
    report = report_on(tmp_path, definition, rows)
    own, trend = report["result"]["dose_response"], report["all_data"]["as-randomised"]["trend"]
    assert trend["statistic"] == pytest.approx(max(shape["statistic"] for shape in own["shapes"]))
    assert trend["target_dose"] == own["target_dose"]
    (claim,) = report["claims"]
    assert set(claim["on_all_data"].values()) == {"interval"}
    for gap in claim["gaps"]:
        for factor, is_shown in ((0.85, True), (1.15, False)):
            moved = factor * gap["shift"] / 5 * (-1 if gap["direction"] == "lower" else 1)
            data = [
                row | {"fev1": row["fev1"] + moved} if row["fev1"] and row["arm"] in gap["arms"] else row
                for row in rows
            ]
            assert psitrial.analyse(definition, data).dose_response.shown == is_shown


def test_a_value_that_is_imputed_as_a_failure_can_only_have_been_better(tmp_path):
    definition, rows = two_arms(
        binary("y"), lambda rng, given: int(rng.random() < 0.35 + 0.25 * given), at_least=0
    )
    (claim,) = report_on(tmp_path, definition, rows)["claims"]
    own, control = claim["gaps"]
    assert (own["missing"], own["shift"], control["direction"]) == (20, None, "higher")
    unknown = [row for row in rows if row["y"] is None and row["arm"] == "Placebo"]
    for responders, selected in ((-2, ["Low"]), (2, [])):
        for place, row in enumerate(unknown):
            row["y"] = int(place < round(20 * control["shift"]) + responders)
        assert psitrial.analyse(definition, rows).selected == selected


def test_a_shift_stops_at_what_is_possible_and_a_ratio_of_rates_moves_by_its_logarithm():
    limited = Missing("A", 10, [0.1, 1.0], downwards=True)
    assert tipping_shift([limited], 0.06) == pytest.approx(0.5)
    assert tipping_shift([limited], 0.12) is None
    rate = Missing("A", 10, [np.inf] * 2, downwards=False, ratio_to=2.0)
    assert tipping_shift([rate], np.log(1.1)) == pytest.approx(1.0)


def invented_value(rng, endpoint, lead):
    """Better with the `lead`, in whichever family."""
    gain = lead * (-1 if endpoint["better"] == "lower" else 1)
    if visits := endpoint.get("visits"):
        own = rng.normal()
        return {
            visit: None
            if rng.random() < 0.1
            else (own + rng.normal()) / 2 * endpoint["sd"] + gain * endpoint["sd"]
            for visit in visits
        }
    time = rng.exponential(endpoint.get("horizon", 1) * np.exp(gain))
    return {
        "normal": rng.normal(gain) * endpoint.get("sd", 1),
        "lognormal": np.exp(rng.normal(gain) * endpoint.get("sd", 1)),
        "binary": int(rng.normal(gain) > 0.5),
        "ordinal": int(np.clip(round(rng.normal(1 + gain)), 0, 3)),
        "count": int(rng.poisson(2 * np.exp(gain / 2))),
        "time-to-event": {
            "time": min(time, 40 if rng.random() < 0.1 else 1e9),
            "event": time < 40,
            "final": True,
        },
    }[endpoint["type"]]


def of_one(endpoint, **constraint):
    limit = [{"endpoint": endpoint["name"], "versus": "control"} | constraint]
    return planned(ARMS, endpoints=[endpoint], constraints=limit, goal="screen", looks=[60])


GRADE = {"name": "grade", "type": "ordinal", "better": "lower", "levels": [0, 1, 2, 3]}
DESIGNS = {
    "rates": example("three-dose") | {"looks": [40]},
    "anytime": planned(ARMS, endpoints=[normal("x", margin=0.5)], max_participants=90, cohort_size=30)
    | {"stopping": "concurrent"},
    "ordinal": of_one(GRADE, at_most=0),
    "survival": of_one(
        {"name": "os", "type": "time-to-event", "better": "higher", "horizon": 100}, at_least=0
    ),
    "visits": of_one(normal("score", visits=["w2", "w4"]), at_least=0),
    "counts": of_one({"name": "attacks", "type": "count", "better": "lower", "exposure": 1}, at_most=1),
    "risk ratio": of_one(binary("response"), at_least=1, scale="ratio"),
    "share of grades": of_one(GRADE, at_most=0.4, from_level=2, versus=None),
}


def invented_rows(definition, rng):
    arms = [arm["name"] for arm in definition["arms"]]
    size = definition["looks"][-1] if "looks" in definition else definition["max_participants"] // len(arms)
    return [
        {
            "participant": str(n),
            "arm": arm,
            "baseline": {"sex": ["female", "male"][n // len(arms) % 2]},
            "values": {
                each["name"]: invented_value(rng, each, 1.2 * arms.index(arm))
                if n % 11 or each["type"] == "time-to-event" or "visits" in each
                else None
                for each in definition["endpoints"]
            },
        }
        for n, arm in enumerate(arms * size)
    ]


@pytest.mark.parametrize("name", DESIGNS)
def test_with_no_overrun_the_analysis_of_all_the_data_is_the_results_own(tmp_path, name):
    definition = DESIGNS[name] | {
        "covariates": [{"name": "sex", "levels": ["female", "male"]}],
        "subgroups": ["sex"],
    }
    definition.pop("safety_rules", None)
    rows = invented_rows(definition, np.random.default_rng(2))
    rows = rows[: psitrial.analyse(definition, rows, ended=True).participants]
    report = report_on(tmp_path, definition, rows)
    concluded, everyone = report["concluded"], report["all_data"]["as-randomised"]
    ours, theirs = (
        {(c["arm"], c["versus"], c["endpoint"]): [*figures(c), c.get("ratio")] for c in each["contrasts"]}
        for each in (everyone, concluded)
    )
    assert theirs and ours == {key: pytest.approx(found) for key, found in theirs.items()}
    for ours, theirs in zip(everyone["arms"], concluded["arms"], strict=True):
        assert {name: pytest.approx([e["n"], e["mean"]]) for name, e in ours["estimates"].items()} == {
            name: [e["n"], e["mean"]] for name, e in theirs["estimates"].items()
        }
    assert any(gap["missing"] for claim in report["claims"] for gap in claim["gaps"])
    assert report["forests"]
    for forest in report["forests"]:
        assert sum(level["n"] for level in forest["factors"][0]["levels"]) == forest["overall"]["n"]


def test_a_counts_tipping_point_is_worded_as_a_difference_in_its_rate(tmp_path):
    rows = invented_rows(DESIGNS["counts"], np.random.default_rng(2))
    rows = [{name: row[name] for name in ("participant", "arm", "values")} for row in rows]
    psitrial.analyse(DESIGNS["counts"], rows, report=tmp_path / "final.docx")
    (_, *claims), *_ = tables_of((tmp_path / "final.docx").read_bytes())["Missing values: tipping points"]
    assert claims and all(re.match(r"Higher by [\d.]+ in the rate per \w+\n", row[1]) for row in claims)


def test_a_file_that_does_not_finish_the_trial_has_no_report(tmp_path):
    rows = invented_rows(DESIGNS["counts"], np.random.default_rng(0))[:9]
    for row in rows:
        del row["baseline"]
    for file, says in (("final.pdf", "has not finished"), ("final.txt", "must end in")):
        with pytest.raises(Invalid, match=says):
            psitrial.analyse(DESIGNS["counts"], rows, report=tmp_path / file)
    assert not list(tmp_path.iterdir())


def test_an_interval_that_nearly_reaches_no_difference_is_not_rounded_onto_it():
    figures = Figures(quantities(parse_definition(doses()))[0], decimals=1)
    assert figures.difference(-3.5, -6.94, -0.04) == "−3.5 (−6.9 to −0.04)"
    assert ratio_text(0.8, 0.64, 0.998) == "0.80 (0.64 to 0.998)"
