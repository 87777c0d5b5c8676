import pytest

from psitrial.errors import Invalid
from psitrial.intake.files import ODM
from tests.intake.samples import places, read, values
from tests.intake.writers import item, odm, subject


def test_a_snapshot_gives_plain_typed_and_null_items_by_oid_or_name():
    body = odm(
        subject("007", item("IT.1", 1.234), item("tox", more='IsNull="Yes"'), item("note", "x")),
        subject("7", '<ItemDataBoolean ItemOID="tox">true</ItemDataBoolean>', item("IT.1", "")),
        '<SubjectData SubjectKey="8"/>',
        metadata='<ItemDef OID="IT.1" Name="Change"/>',
    )
    assert values(body, ODM) == {"007": {"change": 1.234}, "7": {"tox": 1}, "8": {}}
    assert read(body, ODM).ignored_columns == ["note"]


def test_the_mapping_picks_an_event_a_repeat_and_an_item_for_the_id():
    body = odm(
        subject("k", item("RANDNO", "R1"), item("CHG", 1), event="W0"),
        subject("k", item("CHG", 2)),
        subject("k", item("CHG", 3), repeat=2),
    )
    change = {"column": "CHG", "event": "W12"}
    assert places(read(body, ODM, endpoints={"change": change})) == [(4, "CHG")]
    change["where"] = {"ItemGroupRepeatKey": "2"}
    assert values(body, ODM, participant="RANDNO", endpoints={"change": change}) == {"R1": {"change": 3}}
    assert list(values(body, ODM, participant="SubjectKey", endpoints={"change": change})) == ["k"]


def test_transactions_are_applied_in_order():
    body = odm(
        *(subject(key, item("change", 1), item("tox", 0), transaction="Insert") for key in "ABC"),
        subject("A", item("change", 2), transaction="Update"),
        subject("B", item("change", 1, 'TransactionType="Remove"'), transaction="Context"),
        '<SubjectData SubjectKey="C" TransactionType="Remove"/>',
        subject("D", transaction="Remove"),
        kind="Transactional",
    )
    intake = read(body, ODM)
    assert [(row.participant, row.values, row.removed) for row in intake.rows] == [
        ("A", {"change": 2, "tox": 0}, ()),
        ("B", {"tox": 0}, ("change",)),
        ("C", {}, ("change", "tox")),
        ("D", {}, ("change", "tox", "igg")),
    ]


def test_a_snapshot_that_contradicts_itself_is_refused():
    intake = read(odm(subject("A", item("change", 1)), subject("A", item("change", 2))), ODM)
    assert places(intake) == [(2, "change")]


def test_the_charset_comes_from_the_request_or_else_the_declaration():
    body = odm(subject("Zoë", item("tox", 1)))
    declared = '<?xml version="1.0" encoding="ISO-8859-1"?>' + body
    assert values(declared.encode("latin-1"), ODM) == {"Zoë": {"tox": 1}}
    assert values(body.encode("cp1252"), "text/xml; charset=windows-1252") == {"Zoë": {"tox": 1}}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('<!DOCTYPE ODM [<!ENTITY one "1">]>' + odm(subject("A", item("tox", "&one;"))), "not expanded"),
        (odm(subject("A", item("tox", 1)))[:-10], "damaged"),
        ("<html/>", "no ClinicalData"),
        ("<a>" * 200, "nested"),
        (odm(subject("A", item("tox", 1), transaction="Delete")), "TransactionType"),
        (odm(subject("A", item("tox", 1), transaction="Remove")), "only where FileType"),
        (
            odm(
                subject("A", item("tox", 1, 'TransactionType="Insert"'), transaction="Remove"),
                kind="Transactional",
            ),
            "no Insert inside a Remove",
        ),
    ],
    ids=[
        "entity",
        "cut short",
        "not ODM",
        "deep",
        "unknown transaction",
        "a snapshot removes",
        "insert in remove",
    ],
)
def test_a_document_that_cannot_be_trusted_is_refused(body, message):
    with pytest.raises(Invalid, match=message):
        read(body, ODM)


def test_a_label_for_blanks_is_not_given_to_groups_that_lack_the_item():
    body = odm(
        subject("A", item("tox", "Y")),
        subject("A", item("note", "x"), repeat=2),
        subject("B", item("tox", "")),
    )
    assert values(body, ODM, endpoints={"tox": {"labels": {"": 0}}}) == {"A": {"tox": 1}, "B": {"tox": 0}}


def removal(key, *levels):
    """Removes the innermost of the levels, each an element's name and its attributes."""
    opened = [("SubjectData", f'SubjectKey="{key}"'), *levels]
    kinds = ["Context"] * len(levels) + ["Remove"]
    starts = (
        f'<{name} {keys} TransactionType="{kind}">' for (name, keys), kind in zip(opened, kinds, strict=True)
    )
    return "".join([*starts, *(f"</{name}>" for name, _ in reversed(opened))])


W12, FORM = ("StudyEventData", 'StudyEventOID="W12"'), ("FormData", 'FormOID="F"')
SECOND = ("ItemGroupData", 'ItemGroupOID="G" ItemGroupRepeatKey="2"')
DEFINED = (
    '<FormDef OID="F"><ItemGroupRef ItemGroupOID="G"/></FormDef><ItemDef OID="change" Name="change"/>'
    '<ItemGroupDef OID="G"><ItemRef ItemOID="change"/></ItemGroupDef>'
)


@pytest.mark.parametrize(
    ("levels", "source", "metadata", "expected"),
    [
        ([], {}, "", "removed"),
        ([W12], {"event": "W12"}, "", "removed"),
        ([W12], {"event": "W24"}, "", "kept"),
        ([W12], {}, "", "in doubt"),
        ([W12, FORM], {"event": "W12"}, "", "in doubt"),
        ([W12, FORM], {"where": {"FormOID": "F"}}, "", "removed"),
        ([W12, FORM], {}, DEFINED, "removed"),
        ([W12, ("FormData", 'FormOID="AE"')], {}, DEFINED, "kept"),
        ([W12, FORM, SECOND], {"where": {"ItemGroupRepeatKey": "1"}}, DEFINED, "kept"),
        ([W12, FORM, SECOND], {"where": {"ItemGroupRepeatKey": "2"}}, DEFINED, "removed"),
        ([W12, FORM, SECOND], {}, DEFINED, "in doubt"),
        ([W12, FORM, SECOND], {"where": {"TESTCD": "CHG"}}, DEFINED, "in doubt"),
    ],
)
def test_a_removal_takes_back_what_was_inside_though_the_file_does_not_list_it(
    levels, source, metadata, expected
):
    body = odm(removal("A", *levels), kind="Transactional", metadata=metadata)
    (row,) = read(body, ODM, endpoints={"change": source}).rows
    found = (
        "removed"
        if "change" in row.removed
        else "in doubt"
        if "change" in dict(row.perhaps_removed)
        else "kept"
    )
    assert found == expected


def test_null_is_a_blank_that_takes_a_value_back_and_a_removed_item_is_not_a_blank():
    body = odm(
        subject(
            "A", item("change", more='IsNull="Yes"'), item("tox", more='IsNull="Yes"'), transaction="Upsert"
        ),
        subject("B", item("tox", more='TransactionType="Remove"'), transaction="Update"),
        subject(
            "C", item("change", more='xmlns:o="o" IsNull="Yes" o:ReasonForNull="NASK"'), transaction="Insert"
        ),
        subject("D", item("change", 1, 'IsNull="Yes"'), transaction="Insert"),
        kind="Transactional",
    )
    intake = read(body, ODM, endpoints={"tox": {"labels": {"": 0}}})
    assert [(row.values, row.removed) for row in intake.rows[:3]] == [
        ({"tox": 0}, ("change",)),
        ({}, ("tox",)),
        ({"change": None}, ()),
    ]
    assert places(intake) == [(5, "change")]


def measured(value, unit=None):
    reference = f'<MeasurementUnitRef MeasurementUnitOID="{unit}"/>' if unit else ""
    return f'<ItemData ItemOID="change" Value="{value}">{reference}</ItemData>'


UNITS = (
    "".join(
        f'<MeasurementUnit OID="{oid}" Name="W"><Symbol><TranslatedText>{symbol}</TranslatedText></Symbol>'
        "</MeasurementUnit>"
        for oid, symbol in [("U1", "kg"), ("U2", "lb"), ("U3", "KG")]
    )
    + '<ItemDef OID="change" Name="change"><MeasurementUnitRef MeasurementUnitOID="U1"/></ItemDef>'
)


@pytest.mark.parametrize(
    "second",
    [measured(88, "U2"), '<ItemDataFloat ItemOID="change" MeasurementUnitOID="U2">88</ItemDataFloat>'],
)
def test_a_unit_is_the_values_own_or_its_items_and_two_are_refused(second):
    same = [subject("A", measured(70)), subject("B", measured(71, "U3")), subject("C", measured("", "U2"))]
    assert len(values(odm(*same, metadata=UNITS), ODM)) == 3
    (fault,) = read(odm(*same, subject("D", second), metadata=UNITS), ODM).faults
    assert "is in 'lb', and row 2 is in 'kg'" in fault.message


def sites(*metadata, keys="AB"):
    data = (
        f'<ClinicalData StudyOID="{site}">{subject(key, item("change", value))}</ClinicalData>'
        for value, (site, key) in enumerate(zip("NS", keys, strict=True))
    )
    return f"<ODM>{''.join(metadata)}{''.join(data)}</ODM>"


def test_sites_are_read_together_but_not_studies_and_not_one_key_at_two_sites():
    assert "read as sites of one study: 'N', 'S'" in read(sites(), ODM).warnings[0]
    with pytest.raises(Invalid, match="'N' and 'S' share an id"):
        read(sites(keys="11"), ODM)
    assert list(values(sites(keys="11"), ODM, participant=["StudyOID", "SubjectKey"])) == ["N-1", "S-1"]
    studies = sites('<Study OID="N"/><Study OID="S"/>')
    with pytest.raises(Invalid, match="several studies"):
        read(studies, ODM)
    assert values(studies, ODM, where={"StudyOID": "S"}) == {"B": {"change": 1}}


@pytest.mark.parametrize(
    ("participant", "expected"),
    [("SubjectName", "007"), ("mdsol:SubjectName", "007"), (["LocationOID", "NO"], "X-3")],
)
def test_an_id_may_be_a_vendors_attribute_or_a_site_with_an_item(participant, expected):
    body = odm(subject("k", item("change", 1), item("NO", 3))).replace(
        'SubjectKey="k">', 'SubjectKey="k" xmlns:mdsol="m" mdsol:SubjectName="007"><SiteRef LocationOID="X"/>'
    )
    assert values(body, ODM, participant=participant) == {expected: {"change": 1}}


def test_rows_are_picked_by_an_item_elsewhere_in_the_subject_but_never_by_another_repeats():
    body = odm(
        subject("A", item("RANDFL", "Y"), event="W0").replace('"G"', '"DM"').replace('"F"', '"DM"'),
        subject("A", item("TEST", "CHG"), item("RESULT", 1)),
        subject("A", item("RESULT", 2), repeat=2),
        subject("B", item("TEST", "CHG"), item("RESULT", 3)),
    )
    change = {"column": "RESULT", "where": {"TEST": "CHG"}}
    assert values(body, ODM, where={"RANDFL": "Y"}, endpoints={"change": change}) == {"A": {"change": 1}}


def redcap(*events, metadata=""):
    """One record. An event is a name, an instance and forms; a form is a name, an instance and items."""
    data = "".join(
        f'<StudyEventData StudyEventOID="E.{event}" StudyEventRepeatKey="{at}" r:UniqueEventName="{event}">'
        + "".join(
            f'<FormData FormOID="Form.{form}" FormRepeatKey="{instance}">'
            + "".join(
                f'<ItemGroupData ItemGroupOID="{form}.{name}">{item(name, value)}</ItemGroupData>'
                for name, value in items.items()
            )
            + "</FormData>"
            for form, instance, items in forms
        )
        + "</StudyEventData>"
        for event, at, *forms in events
    )
    body = odm(f'<SubjectData SubjectKey="1">{data}</SubjectData>', metadata=metadata)
    return body.replace("<ODM ", '<ODM xmlns:r="https://projectredcap.org" ')


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"redcap_repeat_instrument": "", "redcap_repeat_instance": ""}, 1),
        ({"redcap_repeat_instrument": "diary", "redcap_repeat_instance": "1"}, 2),
        ({"redcap_repeat_instrument": "", "redcap_repeat_instance": "2"}, 4),
    ],
)
def test_redcaps_repeats_have_the_names_and_blanks_of_its_csv(where, expected):
    body = redcap(
        ("base_arm_1", 1, ("visit", 1, {"change": 1}), ("diary", 1, {"change": 2})),
        *(("cycle_arm_1", at, ("visit", 1, {"change": 2 + at})) for at in (1, 2)),
        metadata='<r:RepeatingInstrument r:UniqueEventName="base_arm_1" r:RepeatInstrument="diary"/>'
        '<r:RepeatingEvent r:UniqueEventName="cycle_arm_1"/>',
    )
    assert values(body, ODM, endpoints={"change": {"where": where}}) == {"1": {"change": expected}}


@pytest.mark.parametrize(("instance", "expected"), [("", {"change": 1}), ("1", {"change": 1}), ("2", {})])
def test_without_metadata_a_lone_form_is_a_first_repeat_or_none(instance, expected):
    body = redcap(("base_arm_1", 1, ("visit", 1, {"change": 1})))
    assert values(body, ODM, endpoints={"change": {"where": {"redcap_repeat_instance": instance}}}) == {
        "1": expected
    }


def test_redcaps_checkboxes_and_codes_for_missing_are_read_as_in_its_csv():
    body = redcap(
        ("w4_arm_1", 1, ("safety", 1, {"ae___1": 0, "safety_complete": 2, "change": "NASK", "igg": "BLQ"})),
        (
            "w8_arm_1",
            1,
            ("safety", 1, {"ae___1": 0, "safety_complete": 0}),
            ("other", 1, {"other_complete": 2}),
        ),
        metadata="<r:MissingDataCodes>NASK, Not asked\nBLQ, Below the limit</r:MissingDataCodes>",
    )
    tox = {"column": "ae___1", "event": "w4_arm_1"}
    assert values(body, ODM, endpoints={"tox": tox}) == {"1": {"change": None, "tox": 0, "igg": "<10"}}
    tox["event"] = "w8_arm_1"
    assert '{"safety_complete": "2"}' in read(body, ODM, endpoints={"tox": tox}).faults[0].message
    assert "tox" not in values(body, ODM, endpoints={"tox": tox | {"where": {"safety_complete": "2"}}})["1"]


def at_site(site, *arguments, **keys):
    return subject(*arguments, **keys).replace(">", f'><SiteRef LocationOID="{site}"/>', 1)


@pytest.mark.parametrize(("kind", "transaction"), [("Snapshot", None), ("Transactional", "Insert")])
def test_one_key_at_two_sites_of_a_study_is_two_people(kind, transaction):
    subjects = [("N", item("change", 1)), ("S", item("tox", 0)), ("TEST", item("tox", 1))]
    body = odm(*(at_site(site, "1", each, transaction=transaction) for site, each in subjects), kind=kind)
    for where in ({}, {"LocationOID": {"not": "TEST"}}):
        with pytest.raises(Invalid, match=r"line 3: 'N' and 'S' share an id.*LocationOID"):
            read(body, ODM, where=where)
    assert values(body, ODM, where={"LocationOID": "S"}) == {"1": {"tox": 0}}
    assert values(body, ODM, participant=["LocationOID", "SubjectKey"]) == {
        "N-1": {"change": 1},
        "S-1": {"tox": 0},
        "TEST-1": {"tox": 1},
    }


def test_an_update_at_another_site_is_a_move_unless_ids_have_their_site():
    body = odm(
        at_site("N", "1", item("change", 1), transaction="Insert"),
        at_site("S", "1", item("change", 2), transaction="Upsert"),
        kind="Transactional",
    )
    assert values(body, ODM) == {"1": {"change": 2}} and "moved: '1'" in read(body, ODM).warnings[0]
    assert values(body, ODM, where={"LocationOID": "S"}) == {"1": {"change": 2}}
    joined = values(body, ODM, participant=["LocationOID", "SubjectKey"])
    assert joined == {"N-1": {"change": 1}, "S-1": {"change": 2}}


def test_an_attribute_that_several_elements_have_is_named_with_its_element():
    body = odm(subject("A", item("tox", 1)), subject("B", item("tox", 0)))
    for old, status in [('Key="A"', "removed"), ('Key="B"', "available"), ('FormOID="F"', "complete")]:
        body = body.replace(old, f'{old} xmlns:oc="oc" oc:Status="{status}"')
    with pytest.raises(Invalid, match=r"name 'SubjectData.Status' or 'FormData.Status'"):
        read(body, ODM, where={"oc:Status": {"not": "removed"}})
    assert values(body, ODM, where={"SubjectData.Status": {"not": "removed"}}) == {"B": {"tox": 0}}


@pytest.mark.parametrize(
    "change",
    [
        item("RESULT", 5),
        item("RESULT", 5, 'TransactionType="Upsert"'),
        item("RESULT", more='TransactionType="Remove"'),
    ],
)
def test_an_update_that_does_not_show_what_its_row_is_picked_by_is_refused(change):
    body = odm(
        subject("A", item("TEST", "CHG"), item("RESULT", 1), transaction="Update"),
        subject("B", change, transaction="Update"),
        subject("C", item("RESULT", 2), transaction="Insert"),
        subject("D", item("tox", 1), transaction="Update"),
        subject("E", change, event="W4", transaction="Update"),
        kind="Transactional",
    )
    source = {"column": "RESULT", "where": {"TEST": "CHG", "StudyEventOID": "W12"}}
    intake = read(body, ODM, endpoints={"change": source})
    assert places(intake) == [(3, "RESULT")] and "without showing 'TEST'" in intake.faults[0].message
    whole = read(body, ODM, where={"TEST": "CHG"}, endpoints={"change": "RESULT"})
    assert [row for row, _ in places(whole)] == [3, 5, 6]


def test_odm_1_2_is_read_and_2_0_is_named():
    body = odm(subject("A", item("tox", 1)))
    assert values(body.replace("v1.3", "v1.2"), ODM) == {"A": {"tox": 1}}
    with pytest.raises(Invalid, match=r"another version.*v2.0"):
        read(body.replace("v1.3", "v2.0"), ODM)


def test_an_upsert_may_lack_what_picks_participants_but_not_what_picks_its_endpoint():
    body = odm(
        subject("A", item("TEST", "CHG"), item("change", 1), transaction="Upsert"),
        subject("B", item("change", 2), transaction="Upsert"),
        kind="Transactional",
    )
    assert values(body, ODM, where={"TEST": "CHG"}) == {"A": {"change": 1}}
    assert places(read(body, ODM, endpoints={"change": {"where": {"TEST": "CHG"}}})) == [(3, "change")]


def test_an_update_to_a_key_that_two_sites_have_must_say_which():
    both = [at_site(site, "1", item("change", 1), transaction="Insert") for site in "NS"]
    body = odm(*both, at_site("S", "1", item("change", 3), transaction="Update"), kind="Transactional")
    assert values(body, ODM, where={"LocationOID": "N"}) == {"1": {"change": 1}}
    with pytest.raises(Invalid, match="give its SiteRef"):
        read(body.replace('Update"><SiteRef LocationOID="S"/>', 'Update">'), ODM)
