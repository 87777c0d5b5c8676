"""A draft's scenarios, when its design is replaced from outside the form."""

import json

import pytest

from psitrial.service.trials.stored import sheets
from tests.serving import ADMIN_TOKEN
from tests.web.invented import visitor
from tests.web.test_going_back import TRIAL, Draft

pytestmark = pytest.mark.drill


@pytest.fixture
def draft(api):
    with visitor(api, ADMIN_TOKEN) as client:
        yield Draft(api, client)


def with_arms(*names):
    return TRIAL | {"arms": [TRIAL["arms"][0], *({"name": name} for name in names)]}


def rising(draft):
    return {arm: means["change"] for arm, means in draft.exported()["scenarios"][1]["means"].items()}


def test_they_follow_a_rename_in_an_imported_file(draft):
    file = "design.json", json.dumps(with_arms("5 mg", "10 mg"))
    assert draft.client.submit(f"/ui{draft.path}/import", files={"file": file}).status_code == 303
    assert rising(draft) == {"Placebo": 0, "5 mg": 0.2, "10 mg": 0.6}


def test_they_follow_a_rename_in_the_draft_of_an_earlier_release(api, draft):
    with api.service.database.write() as session:
        stored = sheets.stored_sheet(session, trial_id := draft.path.rpartition("/")[2])
        released = {name: stored[name] for name in ("values", "rows", "made", "pinned", "based_on")}
        sheets.keep_sheet(session, trial_id, released)
    api.ok("PUT", draft.path, json=with_arms("5 mg", "High"))
    assert rising(draft) == {"Placebo": 0, "5 mg": 0.2, "High": 0.6}


def test_an_arm_that_takes_a_removed_ones_name_keeps_its_own_values(api, draft):
    for names in (["Low"], ["High"]):
        api.ok("PUT", draft.path, json=with_arms(*names))
    assert rising(draft) == {"Placebo": 0, "High": 0.2}
