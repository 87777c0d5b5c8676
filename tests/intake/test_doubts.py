"""What an upload is held against: the other values, the known ids, and who has no row."""

import numpy as np
import pytest

from psitrial.definition.checks import parse_definition
from psitrial.intake.files import ODM, read_file
from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.plausibility import doubts_about
from psitrial.intake.respelling import respellings
from tests.intake.cases import TRIAL, reported, stored
from tests.intake.samples import DEFINITION, read
from tests.intake.test_odm import FORM, W12, removal
from tests.intake.test_uploads import upload
from tests.intake.writers import odm


def verdict(name, others, value, **mapping):
    intake = read(
        f"participant,{name}\n" + "".join(f"P{n},{v}\n" for n, v in enumerate([*others, value])), **mapping
    )
    doubts = doubts_about(DEFINITION, intake.rows, lambda _: {})
    return "refused" if doubts.faults else "warned" if doubts.warnings else "taken"


SCORES = [44, 46, 48, 51, 53, 57]


@pytest.mark.parametrize(
    ("name", "others", "value", "expected"),
    [
        *(("change", SCORES, code, "refused") for code in (-1, -9, 99, -99, 888, 999.9, 9998, "-9999.0")),
        ("change", [51], 999, "refused"),
        ("change", [51, -95, -95, -95, 48], -99, "refused"),
        ("change", [51, *[-99] * 9], -99, "refused"),
        ("change", [0, 1, 1, 2, 3], 99, "refused"),
        ("change", SCORES, 510, "warned"),
        ("change", [51], 5100, "warned"),
        ("change", [], -99, "warned"),
        ("change", SCORES, 77, "taken"),
        ("change", [85, 90, 97, 98], 99, "taken"),
        ("change", [-160, -40, 10, 90, 210], -99, "taken"),
        ("change", [700, 820, 905, 1100], 999, "taken"),
        ("change", [3, 3, 3, 4], -1, "taken"),
        ("igg", [10, 40, 160, 1280], 9999, "refused"),
        ("igg", [100, 400, 800, 3000], 999, "taken"),
        ("igg", ["<10", "<10", 20], 0, "taken"),
        ("igg", [40, 80, 160], 80000, "warned"),
    ],
)
def test_a_far_code_is_refused_and_any_other_wild_value_is_warned_of(name, others, value, expected):
    assert verdict(name, others, value) == expected


def test_with_no_declared_sd_codes_are_judged_by_the_values_own():
    titre = {"name": "score", "type": "lognormal", "better": "higher", "lower_limit": 10}
    design = reported("code-without-sd").definition
    design |= {
        "endpoints": [titre],
        "constraints": [{"endpoint": "score", "at_least": 1, "versus": "control"}],
    }
    definition = parse_definition(design)

    def doubts(*cells):
        text = "participant,score\n" + "".join(f"P{n},{cell}\n" for n, cell in enumerate(cells))
        rows = read_file(text.encode(), "text/csv", definition, OutcomeMapping()).rows
        found = doubts_about(definition, rows, lambda _: {})
        return found.codes, len(found.warnings)

    assert doubts("<10", 20, 40, 20, 80, 99, 99999) == ({99999}, 0)
    assert doubts(20, 99999) == doubts(20, 20, 20, 20, 20, 99999) == (set(), 1)


def test_a_label_says_that_a_code_is_a_true_value():
    assert verdict("change", SCORES, 999, endpoints={"change": {"labels": {"999": 999}}}) == "warned"


def test_simulated_values_of_arms_far_apart_are_not_doubted():
    rng = np.random.default_rng(0)
    for size in rng.integers(6, 200, 100):
        *others, value = rng.normal(rng.choice([60, 80, 100], size), 10).round()
        assert verdict("change", others, value) != "refused"


def enrolled(api, definition=TRIAL):
    trial = api.create(definition)
    rows = "".join(f"{n},A,{score}\n" for n, score in enumerate(SCORES, 1))
    upload(
        api, trial, f"participant,arm,score\n{rows}7,B,\n8,B,\n", in_enrolment_order=True
    ).raise_for_status()
    return trial


def test_a_lone_code_is_held_against_what_is_recorded_and_json_is_only_warned(api):
    trial, file = enrolled(api), "participant,score\n7,999\n"
    (error,) = upload(api, trial, file).json()["errors"]
    assert (error["row"], error["column"], error["participant"]) == (2, "score", "7")
    assert "999 for '7'" in api.report(trial, {"7": {"score": 999}}).json()["warnings"][0]
    again = upload(api, trial, file + "8,50\n").json()
    assert again["recorded"] == 1 and "999 for '7'" in again["warnings"][-1]


def test_a_range_decides_by_every_route(api):
    score, *others = TRIAL["endpoints"]
    trial = enrolled(api, TRIAL | {"endpoints": [score | {"range": [0, 1000]}, *others]})
    assert "outside its range" in api.report(trial, {"7": {"score": -0.5}}).json()["detail"]
    assert "code for missing" in upload(api, trial, "participant,score\n7,-1\n").json()["detail"]
    reply = upload(api, trial, "participant,score,ae,titre\n7,999,,\n").json()
    assert (reply["recorded"], reply["warnings"]) == (1, [])


@pytest.mark.parametrize(
    ("new", "known"),
    [
        *(("17.0", "17"), ("17,0", "017"), ("1E+05", "100000"), ("1,017", "1017"), ("1.1", "1.10")),
        *(("1.23457E+11", "123456789012"), ("1234567890123450", "1234567890123451"), ("1.20E+04", "12E3")),
        *(("S–1", "S-001"), ("s 1", "S_01"), ("ＡＢ04", "ab-4"), ("1-17", "001-017")),
        *(("2-Jan", "1-2"), ("Jan-02", "01-02"), ("01/02/2026", "1-2"), ("2026-01-02", "1-2")),
        *(
            (new, "1-2")
            for new in ("1/2/26", "02-Jan-26", "2026-01-02 00:00:00", "46024", "02-janv", "1-2.0")
        ),
        *(("05. Mrz", "3-5"), ("10. Dez", "10-12"), ("01/01/1945", "1-45"), ("Okt 01", "10-2001")),
        *(
            ("101001", "101-001"),
            ("7", "P-007"),
            ("P17", "17"),
            ("1234567890123450000", "1234567890123456789"),
        ),
    ],
)
def test_a_rewritten_id_is_known_again(new, known):
    assert respellings([new, "other"], ["5", known]) == {new: known}


@pytest.mark.parametrize(
    ("new", "known"),
    [
        ("10", "1"),
        ("1-12", "11-2"),
        ("1-2", "2-1"),
        ("A1", "B1"),
        ("1e+05", "200000"),
        ("+", "*"),
        ("46025", "1-2"),
        ("P17", "170"),
        ("GEN-010", "OTT-001"),
        ("JAN-003", "MAR-001"),
        ("1-2-3", "1-2"),
    ],
)
def test_another_id_is_another(new, known):
    assert respellings([new], [known]) == {}


def test_a_twin_beside_the_known_id_is_a_new_participant(api):
    reply = upload(
        api, enrolled(api), "participant,arm\n1,A\n01,B\nscreened,\n", in_enrolment_order=True
    ).json()
    assert reply["enrolled"] == 1 and "first 'screened'" in " ".join(reply["warnings"])


def test_a_first_file_whose_ids_were_taken_for_numbers_is_warned_of(api):
    reply = upload(
        api, api.create(TRIAL), "participant,arm\n1.0,A\n1e+05,B\n1.5,A\n", in_enrolment_order=True
    )
    assert reply.json()["warnings"][-1].endswith("taken for numbers: '1.0' and '1e+05'")


def test_absent_makes_missing_only_what_is_pending_for_those_in_the_file(api):
    trial, file = enrolled(api), "participant,endpoint,value\n1,ae,0\n2,score,46\n2,ae,\n7,ae,1\n"
    dry = upload(api, trial, file, absent="missing", dry_run=True).json()
    assert (dry["absent"], dry["missing"]) == ([{"participant": "7", "endpoints": ["score"]}], 1)
    assert upload(api, trial, file, absent="missing", keep_going=True).status_code == 422
    upload(api, trial, file, absent="missing").raise_for_status()
    now = stored(api, trial)
    assert [now[who] for who in "1278"] == [
        {"score": 44, "ae": 0},
        {"score": 46},
        {"score": "NA", "ae": 1},
        {},
    ]


def test_a_removal_is_a_correction_where_it_is_sure_and_a_refusal_where_it_is_not(api):
    trial = enrolled(api)
    unsure = odm(removal("1", W12, FORM), removal("7", W12, FORM), kind="Transactional")
    (error,) = upload(api, trial, unsure, ODM, reason="Another matter").json()["errors"]
    assert error["row"] == 2 and "whether the recorded 'score' of '1' was in it" in error["message"]
    sure = odm(removal("1"), removal("never enrolled"), kind="Transactional")
    assert upload(api, trial, sure, ODM).status_code == 409
    assert upload(api, trial, sure, ODM, reason="Consent withdrawn").json()["corrected"] == 1
    assert stored(api, trial)["1"] == {"score": "NA"}


@pytest.mark.parametrize("new", ["Oct-01", "01-Oct", "10/1/2001", "01.10.2001", "2001-10-01"])
def test_a_site_and_a_number_that_were_taken_for_a_month_look_like_that_id(new):
    assert respellings([new], ["11-2001", "10-2002", "10-2001"]) == {new: "10-2001"}


@pytest.mark.parametrize(
    ("new", "old"),
    [
        *((new, "SEPT2") for new in ("2-Sep", "Sep-02", "9/2/2026", "02.09.2026", "2002-09-01")),
        *((new, "MAR-045") for new in ("Mar-45", "3/1/1945")),
        ("12-Jun", "12JUNE"),
        ("17", "\u0660\u0661\u0667"),
        ("S-\u0967\u096d", "S-17"),
    ],
)
def test_a_months_name_or_another_scripts_digits_look_like_the_id_that_they_were(new, old):
    assert respellings([new], ["SEPT3", "OCT2", "MARK45", "MAR-046", "18", old]) == {new: old}
