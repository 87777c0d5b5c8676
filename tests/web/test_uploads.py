"""An upload records what its preview showed, or nothing."""

import re

import pytest

from psitrial import limits
from tests.api.trials import CLEAR, enrol, events, external
from tests.builders import example
from tests.intake.cases import CASES, TRIAL, mapping_for
from tests.serving import ADMIN_TOKEN, invented
from tests.web.invented import DOSES, hidden, secret, visitor, words

pytestmark = pytest.mark.slow


@pytest.fixture
def trial(api):
    trial = api.create(DOSES)
    api.allocate(trial, "007", "008")
    return trial


@pytest.fixture
def client(api):
    with visitor(api, ADMIN_TOKEN) as client:
        yield client


def preview(client, trial, rows, name="lab.csv", **fields):
    return client.submit(f"/ui{trial}/upload", {"file": (name, f"participant,igg,tox\n{rows}")}, **fields)


def confirm(client, trial, sealed):
    return client.submit(f"/ui{trial}/upload/confirm", previewed=sealed)


def test_confirming_records_its_own_preview_and_twice_is_once(api, client, trial):
    first = hidden(preview(client, trial, "007,111.5,0"), "previewed")
    preview(client, trial, "007,222.5,0")
    assert "2 new values" in words(confirm(client, trial, first))
    assert "2 already recorded" in words(confirm(client, trial, first))
    assert "111.5" in api.get(f"{trial}/outcomes.csv").text


def test_a_correction_that_the_preview_did_not_show_is_refused(api, client, trial):
    sealed = hidden(preview(client, trial, "007,111.5,0", reason="The lab's final file"), "previewed")
    api.report(trial, {"007": {"igg": 333.5}}).raise_for_status()
    assert confirm(client, trial, sealed).status_code == 409
    assert "333.5" in api.get(f"{trial}/outcomes.csv").text

    again = preview(client, trial, "007,111.5,0", reason="The lab's final file")
    assert "igg Participant Now Becomes 007 333.5 111.5" in words(again)
    assert "1 value corrected" in words(confirm(client, trial, hidden(again, "previewed")))


def test_a_preview_is_good_only_unaltered_and_for_its_own_trial(api, client, trial):
    sealed, other = hidden(preview(client, trial, "007,111.5,0"), "previewed"), api.create(DOSES)
    api.allocate(other, "007")
    assert confirm(client, other, sealed).status_code == 409
    assert confirm(client, trial, sealed[:-8]).status_code == 409


@pytest.mark.parametrize(
    ("name", "rows", "said"),
    [
        ("lab.csv", "007,1.5,0\n008,<b>,0", "lab.csv has 1 fault"),
        ("lab.doc", "007,1.5,0", "save it as one of .csv"),
    ],
)
def test_a_faulty_file_is_explained_and_cannot_be_confirmed(client, trial, name, rows, said):
    page = preview(client, trial, rows, name)
    assert said in words(page)
    assert 'name="previewed"' not in page.text
    assert "<b>" not in page.text


def test_a_file_past_the_limit_gets_a_page_too(client, trial, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 1_000)
    page = preview(client, trial, "007,1.5,0\n" * 200)
    assert (page.status_code, "<h1>Too large</h1>" in page.text) == (413, True)


def test_confirm_never_replaces_a_value_that_it_did_not_show(api, client, trial):
    def correct(value):
        api.report(trial, {"007": {"igg": value}}, reason="Someone else's").raise_for_status()

    def stored():
        return api.ok("GET", f"{trial}/participants/record?participant=007")["values"]["igg"]

    correct(10)
    stale, fresh = (hidden(preview(client, trial, "007,11,", reason="A slip"), "previewed") for _ in range(2))
    correct(99)
    again = confirm(client, trial, stale)
    assert (again.status_code, stored(), "007 99 11" in words(again)) == (409, 99, True)
    correct(10)
    assert (confirm(client, trial, fresh).status_code, stored()) == (200, 11)
    for value in (99, 10):
        correct(value)
        assert ("nothing was done twice" in words(confirm(client, trial, fresh)), stored()) == (True, value)


def test_a_correction_is_named_first_however_late_in_the_file(api, client):
    trial = api.create(DOSES | {"cohort_size": 400, "max_open_cohorts": 2})
    api.allocate(trial, *map(str, range(250)))
    api.report(trial, {"249": {"igg": 10}}).raise_for_status()
    rows = "".join(f"{n},11,0\n" for n in range(250))
    assert "1 correction of igg Participant Now Becomes 249 10 11" in words(
        preview(client, trial, rows, reason="x")
    )


@pytest.fixture
def decided(api):
    """An external trial that has certified A, and its file with the arms' labels swapped."""
    trial, outcome = external(api, cohort_size=240), invented({"A": CLEAR["A"], "B": [0, -3]})
    rows = [(n, "AB"[n % 2], outcome("AB"[n % 2])) for n in range(1, 241)]
    assert enrol(api, trial, rows).json()["state"] == "finished"
    return trial, "participant,arm\n" + "".join(f"{n},{'BA'[n % 2]}\n" for n in range(1, 241))


def test_a_preview_names_every_change_of_arm_and_what_becomes_of_the_conclusion(api, client, decided):
    trial, swapped = decided
    before = api.ok("GET", f"{trial}/audit/check")
    page = client.submit(f"/ui{trial}/upload", {"file": ("arms.csv", swapped)}, reason="Labels were swapped")
    for said in (
        "240 participants change arm",
        "120 participants from A to B",
        "240 A B",
        "would change the conclusion",
        "B: from dominated to optimal",
    ):
        assert said in words(page)
    assert api.ok("GET", f"{trial}/audit/check") == before
    confirm(client, trial, hidden(page, "previewed")).raise_for_status()
    assert api.ok("GET", f"{trial}/certificate")["result"]["selected"] == ["B"]


def test_a_dry_run_tells_the_conclusion_only_to_those_who_may_know(api, decided):
    trial, swapped = decided

    def post(query, role):
        headers = api.role(role, trial) | {"Content-Type": "text/csv"}
        return api.post(f"{trial}/outcomes?reason=x&{query}", content=swapped, headers=headers)

    told, untold = (post("dry_run=true", role).json() for role in ("statistician", "edc"))
    assert (told["conclusion"]["changes"], "conclusion" in untold) == (True, False)
    assert told["changes"][0] == {"participant": "1", "endpoint": "arm", "value": "A", "previous": "B"}
    assert (len(untold["changes"]), untold["arms_corrected"]) == (240, 240)
    assert [post(f"preview={preview}", "edc").status_code for preview in ("other", told["preview"])] == [
        409,
        200,
    ]


def test_a_forecast_in_a_running_trial_is_an_interim_analysis_and_leaves_nothing_else(api, client, trial):
    api.report(trial, {"007": {"igg": 10}}).raise_for_status()
    assert "The conclusion would stay as it is" in words(preview(client, trial, "007,11,", reason="A slip"))
    assert [len(events(api, trial, action)) for action in ("analysis.read", "outcomes.recorded")] == [1, 1]
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


def test_a_fault_names_the_checkbox_and_not_the_query(api):
    trial = external(api)
    with visitor(api, secret(api.role("edc", trial))) as client:
        page = words(client.submit(f"/ui{trial}/upload", {"file": ("new.csv", "participant,arm,x\n1,A,2")}))
    assert "or tick “Its rows are in enrolment order”" in page
    assert "in_enrolment_order" not in page


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("checkbox.csv", "give the endpoint the condition that “safety_complete” is 2 in the mapping"),
        ("missing-code.csv", "that it means “missing” or, if it is a true value, that it means 999"),
    ],
)
def test_a_faults_advice_is_in_the_words_of_the_mappings_page(api, client, name, advice):
    trial = api.create(TRIAL)
    api.ok("PUT", f"{trial}/mapping", json=mapping_for(name))
    assert advice in words(client.submit(f"/ui{trial}/upload", {"file": (name, (CASES / name).read_bytes())}))


def test_actg_175_with_two_labels_swapped_is_previewed_as_that(api, client, shared_data):
    trial, text = api.create(example("actg175")), (shared_data / "actg175.csv").read_text()
    sent = {"content": text, "headers": {"Content-Type": "text/csv"}}
    api.ok("POST", f"{trial}/outcomes?in_enrolment_order=true", **sent)
    swapped = re.sub(r"\bZDV(\+ddI)?(?=,)", lambda found: "ZDV" if found[1] else "ZDV+ddI", text)
    page = words(client.submit(f"/ui{trial}/upload", {"file": ("again.csv", swapped)}, reason="Labels"))
    assert "1,054 participants change arm" in page
    assert "This would change the conclusion" in page


@pytest.mark.parametrize("charset", ["windows-1252", "utf-16"])
def test_a_file_in_another_encoding_is_read_once_that_is_chosen(api, client, trial, charset):
    api.allocate(trial, "Zoë")
    file = {"file": ("lab.csv", "participant,igg,tox\nZoë,111.5,0".encode(charset))}
    refused = client.submit(f"/ui{trial}/upload", file)
    assert "choose its “Text encoding”" in words(refused)
    assert f'<option value="{charset}"' in refused.text

    proposed = client.submit(f"/ui{trial}/mapping/propose", file, charset=charset)
    page = client.submit(f"/ui{trial}/upload", kept=hidden(proposed, "kept"))
    assert "Zoë igg 111.5" in words(page)
    assert "2 new values" in words(confirm(client, trial, hidden(page, "previewed")))
