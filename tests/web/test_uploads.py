"""An upload records what its preview showed, or nothing."""

import pytest

from app import limits
from tests.serving import ADMIN_TOKEN
from tests.web.invented import DOSES, hidden, visitor, words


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
    assert "007 igg 111.5 333.5" in words(again)
    assert "1 corrections" in words(confirm(client, trial, hidden(again, "previewed")))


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
