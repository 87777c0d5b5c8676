"""Files through the real route."""

from psitrial.intake.files import ODM
from tests.builders import document, normal
from tests.intake.samples import TRIAL
from tests.intake.writers import item, odm, subject


def upload(api, trial, body, content_type="text/csv", **query):
    return api.post(f"{trial}/outcomes", content=body, headers={"Content-Type": content_type}, params=query)


def test_an_export_with_names_like_formulas_loads_again_unchanged(api):
    definition = document(arms=["=A", "-B"], endpoints=[normal("+x"), normal("y")], allocation="external")
    first, second = api.create(definition), api.create(definition)
    body = "participant,arm,sequence,+x,y\n=1+1,=A,1,-1.234,NA\n007,-B,2,1e-7,\n"
    assert upload(api, first, body).json()["recorded"] == 3
    exported = api.get(f"{first}/outcomes.csv").text
    assert "'=1+1,'=A" in exported
    assert upload(api, first, exported).json()["unchanged"] == 3
    assert upload(api, second, exported).json()["recorded"] == 3
    assert api.get(f"{second}/outcomes.csv").text == exported


def test_removing_a_recorded_value_is_a_correction_and_removing_another_is_nothing(api):
    trial = api.create(TRIAL)
    upload(api, trial, "participant,arm,sequence,change\nA,Low dose,1,5\n").raise_for_status()
    removal = odm(subject("A", item("change"), item("tox"), transaction="Remove"), kind="Transactional")
    assert upload(api, trial, removal, ODM).status_code == 409
    assert upload(api, trial, removal, ODM, reason="Wrong participant").json()["corrected"] == 1
    assert "A,Low dose,1,NA,,," in api.get(f"{trial}/outcomes.csv").text


def test_an_unknown_participant_is_passed_over_only_if_the_row_says_nothing(api):
    trial = api.create(document())
    api.allocate(trial, "001017")
    refused = upload(api, trial, "participant,x\n001017,1\n1017,2\nscreened,\nother,high\n").json()
    assert [error["row"] for error in refused["errors"]] == [3, 5, 5]
    reply = upload(api, trial, "participant,x\n001017,1\nscreened,\n").json()
    assert reply["recorded"] == 1 and "first 'screened'" in reply["warnings"][-1]
