import pytest

from app.errors import Invalid
from app.intake.files import ODM
from tests.intake.samples import places, read, values


def odm(*subjects, kind="Snapshot", metadata=""):
    return (
        f'<ODM xmlns="http://www.cdisc.org/ns/odm/v1.3" FileType="{kind}">{metadata}'
        '<ClinicalData StudyOID="S">\n' + "\n".join(subjects) + "</ClinicalData></ODM>"
    )


def subject(key, *items, event="W12", repeat=1, transaction=None):
    transaction = f' TransactionType="{transaction}"' if transaction else ""
    return (
        f'<SubjectData SubjectKey="{key}"{transaction}><StudyEventData StudyEventOID="{event}">'
        f'<FormData FormOID="F"><ItemGroupData ItemGroupOID="G" ItemGroupRepeatKey="{repeat}">'
        f"{''.join(items)}</ItemGroupData></FormData></StudyEventData></SubjectData>"
    )


def item(oid, value=None, more=""):
    return f'<ItemData ItemOID="{oid}" {more}' + ("/>" if value is None else f' Value="{value}"/>')


def test_a_snapshot_gives_plain_typed_and_null_items_by_oid_or_name():
    body = odm(
        subject("007", item("IT.1", 1.234), item("tox", more='IsNull="Yes"'), item("note", "x")),
        subject("7", '<ItemDataBoolean ItemOID="tox">true</ItemDataBoolean>', item("IT.1", "")),
        '<SubjectData SubjectKey="8"/>',
        metadata='<ItemDef OID="IT.1" Name="Change"/>',
    )
    assert values(body, ODM) == {"007": {"change": 1.234, "tox": None}, "7": {"tox": 1}, "8": {}}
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
        ("D", {}, ()),
    ]
    assert "line 8 removes SubjectData of 'D'" in intake.warnings[0]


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
    ],
    ids=["entity", "cut short", "not ODM", "deep", "unknown transaction"],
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
