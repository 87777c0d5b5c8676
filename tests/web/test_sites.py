"""What a site does from its pages: allocate, find, enter, correct, withdraw and void."""

import re

import pytest

from tests.api.trials import events
from tests.web.invented import DOSES, confirmed, hidden, secret, visitor, words


@pytest.fixture
def trial(api):
    trial = api.create(DOSES | {"blinded": True})
    api.ok("POST", f"{trial}/next-allocation", json={"participants": ["ab-04"], "site": "Leeds"})
    return trial


@pytest.fixture
def client(api, trial):
    with visitor(api, secret(api.role("edc", trial))) as client:
        yield client


def values(api, trial, participant="ab-04"):
    return api.ok("GET", f"{trial}/participants/record", params={"participant": participant})["values"]


def test_nothing_is_allocated_until_it_is_confirmed_and_then_once(api, client, trial):
    question = client.submit(f"/ui{trial}/allocate", participant=" a/../b ", site="leeds")
    assert "Participant a/../b Site Leeds" in words(question)
    assert api.ok("GET", trial)["participants"] == 1
    slips = {confirmed(client, question).headers["location"] for _ in range(2)}
    slot, slip = api.pages(f"{trial}/allocations")[1], words(client.get(slips.pop()))
    assert (slips, api.ok("GET", trial)["participants"]) == (set(), 2)
    assert f"a/../b is allocated. Allocation slip Participant a/../b Code {slot['code']}" in slip
    assert slot["arm"] not in slip + words(api.get(f"/ui{trial}/participants/2/slip"))


def test_a_known_id_gets_its_old_slip_and_says_so(client, trial):
    slip = client.get(client.submit(f"/ui{trial}/allocate", participant="ab-04").headers["location"])
    assert "ab-04 was allocated before" in words(slip)


def test_the_page_asks_about_a_near_twin_even_one_who_came_after_the_question(api, client, trial):
    question = client.submit(f"/ui{trial}/allocate", participant="AB-04")
    assert "looks like 'ab-04'" in words(question)
    assert confirmed(client, question).status_code == 200
    assert confirmed(client, question, sure="on").status_code == 303

    question = client.submit(f"/ui{trial}/allocate", participant="cd-01")
    api.allocate(trial, "CD-1")
    assert "the trial has changed since you were asked" in words(confirmed(client, question, sure="on"))
    assert api.ok("GET", trial)["participants"] == 3


def test_a_full_trial_says_so_and_keeps_the_form(api, client, trial):
    api.allocate(trial)
    assert "Waiting" in words(client.get(f"/ui{trial}"))
    page = client.submit(f"/ui{trial}/allocate", participant="late", site="York")
    assert (page.status_code, "There is no place just now" in words(page)) == (409, True)
    assert 'value="late"' in page.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("812,5", 812.5),
        (" 1.234 ", 1.234),
        ("1 234", 1234),
        ("1,234", "could be 1.234 or 1234"),
        ("-3", "above zero"),
        ("high", "a number"),
    ],
)
def test_a_typed_value_is_read_one_way_or_refused_beside_its_input(api, client, trial, typed, stored):
    page = client.submit(f"/ui{trial}/participants/1/values", **{"value.0": typed, "value.1": "0"})
    if not isinstance(stored, str):
        confirmed(client, page)
    else:
        assert stored in re.search(r'<span class="fault">(.*?)</span>', page.text)[1]
        assert (f'value="{typed}"' in page.text, 'value="0" selected' in page.text) == (True, True)
    assert values(api, trial) == ({} if isinstance(stored, str) else {"igg": stored, "tox": 0})


def test_a_correction_replaces_only_the_value_that_was_shown(api, client, trial):
    api.report(trial, {"ab-04": {"igg": 10}}).raise_for_status()
    shown = hidden(client.get(f"/ui{trial}/participants/1"), "previous")
    api.report(trial, {"ab-04": {"igg": 99}}, reason="The second assay").raise_for_status()

    def correct(previous):
        return client.submit(
            f"/ui{trial}/participants/1/correct-0", previous=previous, reason="A slip", **{"value.0": "11"}
        )

    refused = correct(shown)
    assert "is recorded as 99, which is not what you were shown" in words(refused)
    history = words(client.get(confirmed(client, correct(hidden(refused, "previous"))).headers["location"]))
    assert values(api, trial) == {"igg": 11}
    assert "Corrected igg from 99 to 11 Reason: A slip" in history
    assert "Corrected igg from 10 to 99 Reason: The second assay" in history


@pytest.mark.slow
@pytest.mark.parametrize(("verb", "state"), [("withdraw", "withdrawn"), ("void", "void")])
def test_a_step_that_cannot_be_undone_says_so_first(api, client, trial, verb, state):
    question = client.submit(f"/ui{trial}/participants/1/{verb}", reason="Moved away")
    assert "cannot be undone" in words(question)
    assert 'value="Moved away"' in confirmed(client, question, **{"go-back": "yes"}).text
    assert api.pages(f"{trial}/allocations")[0]["state"] == "enrolled"
    confirmed(client, question)
    assert api.pages(f"{trial}/allocations")[0]["state"] == state


def test_reading_values_is_an_event_and_a_pharmacist_sees_none(api, client, trial):
    api.report(trial, {"ab-04": {"igg": 812.5}}, reason="Was 812.5 on paper").raise_for_status()
    assert "812.5" in client.get(f"/ui{trial}/participants/1").text
    pharmacist = api.role("pharmacist", trial)
    for path in (f"/ui{trial}/participants/1", f"{trial}/participants/record?participant=ab-04"):
        assert "812.5" not in api.get(path, headers=pharmacist).raise_for_status().text
    assert [event["by"]["role"] for event in events(api, trial, "outcomes.read")] == ["edc"]


def test_the_list_is_searched_filtered_and_paged_both_ways(api):
    trial = api.create(DOSES | {"cohort_size": 200, "max_open_cohorts": 2})
    for site, ids in (("Leeds", [f"L{n:03}" for n in range(110)]), ("York", ["Y_1", "Y21"])):
        api.ok("POST", f"{trial}/next-allocation", json={"participants": ids, "site": site})
    api.report(trial, {f"L{n:03}": {"igg": 9, "tox": 0} for n in range(1, 109)}).raise_for_status()

    def listed(address):
        page = api.get(address if address.startswith("/") else f"/ui{trial}/participants?{address}")
        ways = {
            name: link.replace("&amp;", "&")
            for link, name in re.findall(r'href="([^"]*)" rel="(\w+)"', page.text)
        }
        return re.findall(r'/participants/\d+">(\w+)', page.text), ways

    assert listed("show=pending")[0] == ["L000", "L109", "Y_1", "Y21"]
    assert listed("show=overdue")[0] == ["L000"]
    assert listed("show=pending&site=york")[0] == ["Y_1", "Y21"]
    assert listed("search=y_")[0] == ["Y_1"]
    assert listed("search=l7")[0] == ["L007"]
    first, ways = listed("site=Leeds")
    second, ways = listed(ways.pop("next") + "".join(ways))
    assert (second[0], listed(ways["prev"])[0], list(listed(ways["prev"])[1])) == ("L050", first, ["next"])
    last, ways = listed(ways["next"])
    assert (last[-1], list(ways)) == ("L109", ["prev"])
    assert [a["participant"] for a in api.pages(f"{trial}/allocations?show=pending&site=Leeds&limit=1")] == [
        "L000",
        "L109",
    ]


def test_a_pharmacist_sees_arms_only_on_asking_and_that_is_an_event(api, trial):
    arm = api.allocate(trial, "ab-04")["allocations"][0]["arm"]
    api.allocate(trial, "other")
    headers = api.role("pharmacist", trial)

    def readings():
        return [e["details"] for e in events(api, trial, "arms.read") if e["by"]["role"] == "pharmacist"]

    with visitor(api, secret(headers)) as client:
        for end in ("", "/1", "/1/slip"):
            assert " dose" not in words(client.get(f"/ui{trial}/participants{end}")).replace(
                "Three doses", ""
            )
        assert readings() == []
        for _ in range(2):
            assert arm in words(client.submit(f"/ui{trial}/participants/arms?search=ab", once="a reload"))
        assert readings() == [{"participants": ["ab-04"]}]
    for path in (f"{trial}/allocations", f"{trial}/allocations.csv", f"/ui{trial}/allocations.csv"):
        assert arm in api.get(path, headers=headers).text
    assert readings()[1:] == [{"participants": ["ab-04", "other"]}] * 3


def test_a_mistyped_id_keeps_the_form(api, trial):
    with visitor(api, secret(api.role("pharmacist", trial))) as client:
        page = client.submit(f"/ui{trial}/participants/unblind", participant="ab-40", reason="Anaphylaxis")
    assert (page.status_code, "Nothing was done" in page.text) == (422, True)
    assert re.search(r'aria-invalid="true"[^>]*value="ab-40"', page.text)
    assert 'value="Anaphylaxis"' in page.text


STRATIFIED = DOSES | {
    "stopping": "staged",
    "looks": [4, 8],
    "cohort_size": None,
    "covariates": [{"name": "age", "type": "number"}, {"name": "stage", "levels": ["01", "02"]}],
    "strata": ["site", "stage"],
}


@pytest.mark.slow
def test_strata_are_needed_to_allocate_and_a_corrected_one_leaves_the_allocation(api):
    trial = api.create(STRATIFIED)
    with visitor(api, secret(api.role("edc", trial))) as client:

        def allocate(participant, **values):
            return client.submit(f"/ui{trial}/allocate", participant=participant, site="Leeds", **values)

        assert re.search(r'name="value.3" aria-invalid="true"', allocate("1").text)
        assert "Must be a number" in words(allocate("1", **{"value.2": "old", "value.3": "02"}))
        question = allocate("1", **{"value.3": "02"})
        assert "Site Leeds stage 02 age to come" in words(question)
        assert "Stratum stage 02" in words(client.get(confirmed(client, question).headers["location"]))
        assert "has an allocation already" in words(allocate("1", **{"value.3": "01"}))
        confirmed(client, allocate("2", **{"value.2": "40", "value.3": "02"}))

        client.submit(f"/ui{trial}/participants/1/baseline", **{"value.2": "61"})
        correction = {"previous": '{"stage": "02"}', "reason": "Restaged", "value.3": "01"}
        question = client.submit(f"/ui{trial}/participants/1/correct-3", **correction)
        assert "That allocation stands" in words(question)
        page = words(client.get(confirmed(client, question).headers["location"]))
        assert ("Stratum stage 02" in page, "stage from 02 to 01" in page) == (True, True)
        report = words(client.get(f"/ui{trial}/reports/open"))
    assert "50.5 (14.8) 40 to 61 stage: 01 1 (50%) stage: 02 1 (50%)" in report
