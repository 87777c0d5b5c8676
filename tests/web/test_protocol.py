"""The statistical section of a protocol, read back from its Word document."""

import io
import re
import zipfile

import docx
import pytest
from scipy.stats import beta

from psitrial.service.web.design import starters
from tests.builders import example
from tests.cli.remote import id_of, runner
from tests.simulations.waiting import once
from tests.web.invented import DOSES, words

THREE_DOSE = starters.study_of("three-dose")


def opened(content):
    """Its paragraphs as one text, and its tables by their captions."""
    document = docx.Document(io.BytesIO(content))
    captions = [p.text.partition(". ")[2] for p in document.paragraphs if p.text.startswith("Table ")]
    tables = [[[cell.text for cell in row.cells] for row in table.rows] for table in document.tables[1:]]
    return "\n".join(p.text for p in document.paragraphs), dict(zip(captions, tables, strict=True))


def protocol(api, trial):
    return opened(api.get(f"{trial}/protocol.docx").content)


def test_it_states_the_hypotheses_the_boundaries_and_the_safety_rule(api):
    rule = {"endpoint": "toxicity", "at_most": 0.3, "probability": 0.9, "min_participants": 6}
    text, tables = protocol(api, api.create(THREE_DOSE["trial"] | {"safety_rules": [rule]}))
    assert [row[1] for row in tables["Requirements"][1:]] == [
        "The true rate of response is 20% or less.",
        "The true rate of toxicity is 40% or more.",
    ]
    assert [row[2:] for row in tables["What shows each claim, with no value missing"][1:3]] == [
        ["at least 9 of 20", "at least 13 of 40"],
        ["at most 3 of 20", "at most 10 of 40"],
    ]
    sizes, events = (row[1:] for row in tables["The fewest events that close an arm"])
    for n, least in zip(map(int, sizes), map(int, events), strict=True):
        assert beta.sf(0.3, 1 + least, 1 + n - least) > 0.9 >= beta.sf(0.3, least, 2 + n - least)
    assert (sizes[0], sizes[-1]) == ("6", "40")
    assert "the chance of selecting an arm wrongly is at most 20%" in text
    assert "nothing is claimed of an arm that is dropped" in text
    assert "at which no candidate is undecided" in text
    assert "may enlarge a stage" not in text, "exact tests do not allow it"
    assert "No finished study has this design" in text


WINDOWED = [THREE_DOSE["trial"]["endpoints"][0], THREE_DOSE["trial"]["endpoints"][1] | {"window": 28}]
UNEQUAL = [{"name": "Low", "ratio": 2}, {"name": "High"}]


@pytest.mark.parametrize(
    ("name", "changes", "said"),
    [
        ("cov-boost", {}, "the chance of any false claim is at most"),
        ("cov-boost", {}, "may raise the greatest size"),
        ("dose-ranging", {}, "may enlarge a stage that has not begun"),
        ("dose-ranging", {"max_participants": 200}, "past 200 participants is not begun"),
        ("dose-ranging-stratified", {}, "a few more or fewer than planned"),
        ("survival", {}, "with no event is censored"),
        ("survival", {}, "no rule closes it"),
        ("three-dose", {"arms": UNEQUAL}, "In an arm whose ratio is 1"),
        ("three-dose", {"endpoints": WINDOWED}, "28 days of toxicity counts as missing"),
        (
            "three-dose",
            {"endpoints": [WINDOWED[0], WINDOWED[1] | {"early_leavers": "failure"}]},
            "counts as a failure: as having had toxicity",
        ),
    ],
)
def test_it_says_what_is_particular_to_a_design(api, name, changes, said):
    assert said in words(api.get(f"/ui{api.create(example(name) | changes)}/protocol"))


def test_it_owns_that_it_leaves_out_an_amendment(api):
    trial = api.create(DOSES)
    api.allocate(trial, "1")
    api.ok("POST", f"{trial}/amendments", json={"max_participants": 1200, "reason": "More funds"})
    said = words(api.get(f"/ui{trial}/protocol"))
    assert ("Amended 1 time since" in said, "At most 900 participants" in said) == (True, True)


@pytest.mark.slow
def test_a_size_comes_with_the_effects_it_assumes_and_no_comfort_from_a_study_that_cannot_err(api):
    study = starters.study_of("dose-ranging")
    trial = api.create(study["trial"])
    once(api, f"/simulations/{api.ok('POST', f'{trial}/simulations', json=study | {'runs': 20})['id']}")
    text, tables = protocol(api, trial)
    assert "in the order of the arms: fev1 0, 0.24, 0.25 and 0.46. Share missing" in text
    assert ("is not tested against δ" in text, "made no false claim" in text) == (True, False)
    assert tables["Each arm under “active”"][0] == ["Arm", "True fev1", "Selected", "Participants"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*starters.KINDS, *starters.WORKED])
def test_every_kind_of_design_has_one_whose_citations_are_its_references(api, name):
    text, _ = protocol(api, api.create(starters.study_of(name)["trial"]))
    body, _, references = text.rpartition(". References\n")
    cited = {int(n) for group in re.findall(r"\[([\d, ]+)\]", body) for n in group.split(",")}
    assert cited == set(range(1, len(references.splitlines()) + 1))
    assert not re.search(r"[a-z]_[a-z]|None\b|[{}]", body)


@pytest.mark.slow
def test_its_figures_are_those_of_the_studies_of_this_very_design(api):
    trial = api.create(THREE_DOSE["trial"])
    jobs = [
        api.ok("POST", f"{trial}/simulations", json=THREE_DOSE | {"trial": design, "runs": 50, "seed": 11})
        for design in (THREE_DOSE["trial"], THREE_DOSE["trial"] | {"looks": [10, 20]})
    ]
    ours, _ = (once(api, f"/simulations/{job['id']}") for job in jobs)
    _, tables = protocol(api, trial)
    plateau = tables[f"How the trial ends (50 runs of each scenario, in study {ours['id']})"][1]
    assert plateau[1].startswith(f"{ours['report']['scenarios'][0]['right_rate']:.1%}")
    ((study, _, runs, seed, versions),) = tables["The studies of this design"][1:]
    assert (study, runs, seed, "numpy" in versions) == (ours["id"], "50", "11", True)
    assert plateau[1].split()[0] in words(api.get(f"/ui{trial}/protocol"))


def test_users_text_stays_text(api):
    names = ["<w:br/> & ]]>", '{ HYPERLINK "x" }', "低剂量 \ufffe"]
    trial = api.create(DOSES | {"name": "=1+1 </w:t>", "arms": [{"name": name} for name in names]})
    content = api.get(f"{trial}/protocol.docx").content
    text, tables = opened(content)
    assert "=1+1 </w:t>" in text
    assert [row[0] for row in tables["Arms"][1:]] == [*names[:2], "低剂量 \ufffd"]
    xml = zipfile.ZipFile(io.BytesIO(content)).read("word/document.xml").decode()
    assert not re.search("<w:(fldSimple|instrText|hyperlink)", xml)
    assert "<w:br/>" not in api.get(f"/ui{trial}/protocol").text


def test_the_command_saves_it(api, tmp_path, monkeypatch, capsys):
    trial, file = api.create(DOSES), tmp_path / "section.docx"
    assert runner(api, monkeypatch, capsys)("protocol", id_of(trial), "-o", file).code == 0
    assert DOSES["name"] in opened(file.read_bytes())[0]
