"""Each export, and a variant of it, gives its right result through the API, the command and the page."""

import re
import shlex
from itertools import product

import pytest

from psitrial.intake.files import media_type_of
from tests.cli.remote import id_of, runner
from tests.intake.cases import CASES, TRIAL, Step, check_result, mapping_for, scores, stored
from tests.intake.proposed import PROPOSED
from tests.intake.stated import OTHER_FORMATS, STATED
from tests.intake.variants import VARIANTS
from tests.serving import ADMIN_TOKEN
from tests.web.invented import Inputs, hidden, visitor, words

pytestmark = pytest.mark.slow


OTHER_DOORS = ("command", "page")
FIRST_FOUR = scores(_001=51, _002=48, _100000=55, ab_04=50)
CHECKED = {
    "participant": "record_id",
    "endpoints": {"ae": {"column": "events___1", "where": {"safety_complete": "2"}}},
}
STORIES = [
    [
        Step("checkbox.csv", None, ("nobody has opened", "safety_complete")),
        Step(
            "checkbox.csv",
            scores(_3=55, _4=None) | {"1": {"score": 51, "ae": 1}, "2": {"score": 48, "ae": 0}},
            (),
            CHECKED,
        ),
    ],
    [
        Step("missing-code.csv", None, ("-99 looks like a code", "999 looks like a code")),
        Step(
            "missing-code.csv",
            scores(_1=51, _2=48, _3="NA", _4=57, _5=44, _6="NA", _7=53, _8=46),
            (),
            {"missing": ["-99", "999"]},
        ),
    ],
    [
        Step("respelled-1.csv", FIRST_FOUR),
        Step(
            "respelled-2.csv",
            None,
            tuple(
                f"{new!r} is new, but looks like {old!r}"
                for new, old in zip(("1", "2", "1e+05", "AB-04"), FIRST_FOUR, strict=True)
            ),
        ),
        Step(
            "respelled-2.csv",
            FIRST_FOUR | scores(_1=51, _2=48, AB_04=50, _5=47) | {"1e+05": {"score": 55}},
            options=(("new_ids", "true"),),
        ),
    ],
    [
        Step("dropout.csv", scores(_1=51, _2=None, _3=55, _4=49), ("no row for 'score'", "'2'")),
        Step("dropout.csv", scores(_1=51, _2="NA", _3=55, _4=49), options=(("absent", "missing"),)),
    ],
    [Step("mixed-units.xml", None, ("'kg'", "'lb'"))],
    [Step("shown-below-limit.xlsx", {"1": {"titre": "<10"}, "2": {"titre": 80}})],
    [Step("redcap-repeats.xml", scores(_1=51, _2=49))],
    [Step("two-column-id.csv", scores(_1_1=51, _1_2=48, _2_1=55, _2_2=50))],
    [Step("screen-failures.csv", scores(S_1=51, S_3=55))],
    [
        Step(
            "titres.csv",
            {str(n): {"titre": t} for n, t in enumerate((40, ">1280", "<10", "<10", 160, ">1280"), 1)},
        )
    ],
    [Step("sites.xml", {"SS_1": {"score": 51}, "SS_2": {"score": 48}})],
    [Step("subject-label.xml", scores(N_001=51, N_002=48))],
    [Step("merged.xlsx", {"1": {"score": 51, "ae": 0}, "2": {"score": 48, "ae": 1}})],
    [Step("rows-only-dimension.xlsx", scores(_1=51, _2=48))],
    [Step("nul-padded.xpt", scores(S_1=51, S_2=48))],
    [Step("dataset.json", scores(S_1=51, S_2=None))],
]


@pytest.fixture(scope="module")
def browser_like(api):
    with visitor(api, ADMIN_TOKEN) as client:
        yield client


@pytest.fixture(params=["api", *(pytest.param(door, marks=pytest.mark.drill) for door in OTHER_DOORS)])
def door(request):
    return request.param


@pytest.fixture
def upload(door, api, browser_like, monkeypatch, capsys):
    """Gives whether the file was taken, and all that was said."""

    def by_api(trial, file, options):
        response = api.post(
            f"{trial}/outcomes",
            content=file.read_bytes(),
            headers={"Content-Type": media_type_of(file.name)},
            params=options,
        )
        reply = response.json()
        said = reply.get("warnings", []) + [error["message"] for error in reply.get("errors", [])]
        return response.is_success, " ".join([reply.get("detail", ""), *said])

    def by_command(trial, file, options):
        flags = [
            f"--{name.replace('_', '-')}={value}".removesuffix("=true") for name, value in options.items()
        ]
        result = runner(api, monkeypatch, capsys)("upload", id_of(trial), file, *flags)
        return result.code == 0, result.out + result.err

    def by_page(trial, file, options):
        ticks = dict.fromkeys(options, "on")
        page = browser_like.submit(f"/ui{trial}/upload", {"file": (file.name, file.read_bytes())}, **ticks)
        if 'name="previewed"' not in page.text:
            return False, words(page)
        confirmed = browser_like.submit(f"/ui{trial}/upload/confirm", previewed=hidden(page, "previewed"))
        return confirmed.status_code < 400, words(page)

    return {"api": by_api, "command": by_command, "page": by_page}[door]


@pytest.mark.parametrize("story", STORIES + VARIANTS, ids=lambda story: story[0].file)
def test_an_export_gives_its_right_result(api, upload, story, tmp_path):
    *others, titre = TRIAL["endpoints"]
    trial = api.create(TRIAL | {"endpoints": [*others, titre | {"upper_limit": 1280}]})
    for step in story:
        before, file = stored(api, trial), CASES / step.file
        if step.body:
            file = tmp_path / step.file
            file.write_bytes(step.body.encode() if isinstance(step.body, str) else step.body)
        api.ok("PUT", f"{trial}/mapping", json=step.mapping or mapping_for(step.file))
        was_taken, said = upload(trial, file, dict(step.options, in_enrolment_order="true"))
        assert [each for each in step.says if each.lower() not in said.lower()] == []
        assert (was_taken, stored(api, trial)) == (step.stored is not None, step.stored or before)


@pytest.mark.parametrize(
    ("case", "door"),
    [
        *product([*STATED, *OTHER_FORMATS], ["api"]),
        *(pytest.param(*each, marks=pytest.mark.drill) for each in product(STATED, OTHER_DOORS)),
    ],
    ids=lambda each: getattr(each, "file", each),
)
def test_a_file_with_a_stated_mapping_gives_its_right_result(api, upload, case, tmp_path):
    trial = api.create(case.definition)
    saved = api.put(f"{trial}/mapping", json=case.mapping or {})
    result = upload(trial, case.saved_in(tmp_path), case.options) if saved.is_success else (False, saved.text)
    check_result(api, trial, case.expected, *result)


@pytest.fixture
def propose(door, api, browser_like, monkeypatch, capsys):
    """Saves the proposal, unless it has a question without an answer. Gives the keys of those."""

    def by_api(trial, file, answers):
        proposal = api.ok(
            "POST",
            f"{trial}/mapping/proposal",
            content=file.read_bytes(),
            headers={"Content-Type": media_type_of(file.name)},
            params={"answer": [f"{key}={answer}" for key, answer in answers.items()]},
        )
        assert api.put(f"{trial}/mapping", json=proposal["mapping"]).is_error == bool(proposal["questions"])
        return {question["key"] for question in proposal["questions"]}

    def by_command(trial, file, answers):
        flags = [f"--answer={key}={answer}" for key, answer in answers.items()]
        result = runner(api, monkeypatch, capsys)("mapping", id_of(trial), "--from", file, "--yes", *flags)
        offered = [shlex.split(line)[1] for line in result.err.splitlines() if line.startswith("  --answer")]
        assert result.code == (3 if offered else 0)
        return {each.partition("=")[0] for each in offered}

    def by_page(trial, file, answers):
        page = browser_like.submit(f"/ui{trial}/mapping/propose", {"file": (file.name, file.read_bytes())})
        while keys := set(re.findall(r'type="radio" name="answer\.([^"]*)"', page.text)):
            assert 'name="save"' not in page.text
            if not keys <= answers.keys():
                return keys - answers.keys()
            chosen = {f"answer.{key}": answers[key] for key in keys}
            page = browser_like.submit(f"/ui{trial}/mapping/propose", **Inputs(page).values | chosen)
        saved = browser_like.submit(f"/ui{trial}/mapping/edit", **Inputs(page).values, save="")
        assert "The mapping is saved" in words(saved)
        return keys

    return {"api": by_api, "command": by_command, "page": by_page}[door]


@pytest.mark.parametrize(("case", "answers"), PROPOSED, ids=[case.file for case, _ in PROPOSED])
def test_a_proposal_asks_what_is_open_and_then_gives_the_right_result(
    api, propose, upload, case, answers, tmp_path
):
    trial, file, given = api.create(case.definition), case.saved_in(tmp_path), {}
    while keys := propose(trial, file, given):
        assert api.ok("GET", f"{trial}/mapping") == {}
        given |= {key: answers[key] for key in keys}
    assert given == answers
    check_result(api, trial, case.expected, *upload(trial, file, case.options))
