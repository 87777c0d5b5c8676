import pytest

from psitrial import limits
from psitrial.errors import Invalid, TooLarge, UnsupportedType
from psitrial.intake.files import media_type_of
from tests.intake.samples import places, read, values

CLEAN = "participant,arm,change,tox\n001017,Low dose,0.34,1\n1017,High dose,-1.5,0\nZoë,Low dose,,NA\n"
EXPECTED = [
    ("001017", "Low dose", {"change": 0.34, "tox": 1}),
    ("1017", "High dose", {"change": -1.5, "tox": 0}),
    ("Zoë", "Low dose", {"tox": None}),
]
SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.34", '"0,34"').replace("-1.5", '"-1,5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "a title": '"Week 12" results; by participant, draft\nParticipant\n\n' + CLEAN,
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "case and spaces": CLEAN.replace("change", " CHANGE ").replace("Low dose", " low\u00a0 DOSE"),
    "words for binary values": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",FALSE\n"),
    "no leading zero, real minus": CLEAN.replace("0.34", ".34").replace("-", "−"),
    "a trailing separator": CLEAN.replace("\n", ",\n"),
    "R's row names": "".join(f'"{n or ""}",{line}\n' for n, line in enumerate(CLEAN.splitlines())),
    "protected ids": CLEAN.replace("001017", '="001017"'),
    "two exports joined": CLEAN + "\ufeff" + CLEAN,
    "a footnote": CLEAN + "\nExported on 3 May\n",
    "SAS's dot": CLEAN.replace("NA", "."),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(way):
    intake = read(SAVED_AS[way])
    assert intake.faults == []
    assert [(row.participant, row.arm, row.values) for row in intake.rows] == EXPECTED


@pytest.mark.parametrize("charset", ["windows-1252", "utf-16"])
def test_another_charset_is_read_only_when_it_is_named(charset):
    assert values(CLEAN.encode(charset), f'Text/CSV; charset="{charset}"') == values(CLEAN)
    with pytest.raises(Invalid, match=r"do not decode as UTF-8.*name its charset"):
        read(CLEAN.encode(charset))


@pytest.mark.parametrize(
    "content_type", ["image/png", "", "text/csv; charset=hex", "text/csv; charset=punycode"]
)
def test_an_unknown_type_or_charset_is_refused(content_type):
    with pytest.raises(UnsupportedType, match="; use "):
        read(CLEAN, content_type)


def test_a_file_name_gives_its_type():
    assert media_type_of("Week 12.CSV") == "text/csv"
    with pytest.raises(UnsupportedType, match=r"\.xlsx"):
        media_type_of("old.xls")


@pytest.mark.parametrize("row", ["P1,1,5,0", "P1,1,0,", "P1,1"])
def test_a_row_whose_cells_may_have_shifted_is_refused(row):
    intake = read(f"participant,change,tox\nP0,2,0\n{row}\n")
    assert places(intake) == [(3, None)]
    assert [row.participant for row in intake.rows] == ["P0"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("id;change\n1;2", r"no column is named 'participant' \(found 'id', 'change'\)"),
        ("participant,chnage\n1,2", "no column is named 'change'"),
        ("participant,change,Change \n1,2,3", "two columns have this name"),
        ('participant,change\n1,2\n2,"3\n3,4\n', "row 3: a quotation mark"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(body, message):
    with pytest.raises(Invalid, match=message):
        read(body)


def test_all_faults_come_together_by_row_and_column_beside_the_good_values():
    intake = read("Title\nparticipant,Arm,Change,tox\nA,Lwo dose,1,0\n\nB,,high,2\n,,3,\nA,,1.5,0\n")
    assert places(intake) == [(3, "Arm"), (5, "Change"), (5, "tox"), (6, "participant"), (7, "Change")]
    assert "1.5 here and 1 in row 3" in intake.faults[-1].message
    assert intake.rows[0].values == {"change": 1, "tox": 0}


def test_a_lone_id_after_a_gap_is_a_participant_and_not_a_footnote():
    assert values("participant,change\nA,1\n\nB,\n") == {"A": {"change": 1}, "B": {}}


def test_a_blinded_reader_never_looks_at_the_arm():
    intake = read("participant,arm,change,note\nA,nonsense,1,x\n", with_arms=False)
    assert (intake.faults, intake.rows[0].arm, intake.ignored_columns) == ([], None, ["arm", "note"])


def test_a_file_past_a_limit_is_read_no_further(monkeypatch):
    monkeypatch.setattr(limits, "FILE_ROWS", 20)
    monkeypatch.setattr(limits, "FILE_FAULTS", 5)
    with pytest.raises(TooLarge, match="20 rows"):
        read("participant,change\n" + "A,1\n" * 20)
    with pytest.raises(Invalid, match="and 4 more"):
        read("participant,change\n" + "A,x\n" * 10)
