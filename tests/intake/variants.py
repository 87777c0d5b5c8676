"""For each kind of fault in `exports/`, another invented file: in another format, or from another program."""

import json

from tests.intake.cases import Step, scores
from tests.intake.writers import (
    DOT,
    DOT_A,
    ONE_AND_A_HALF,
    SEVENTEEN,
    book,
    edited,
    item,
    merged,
    odm,
    subject,
    transport,
)

HEADER = ["participant", "arm", "score"]


def then(first, **changes):
    """A file, and the same file sent once more as its reply advises."""
    return [first, first._replace(says=(), **changes)]


def ndjson(names, *rows):
    kinds = ["string" if isinstance(cell, str) else "float" for cell in rows[0]]
    columns = [{"name": name, "dataType": kind} for name, kind in zip(names, kinds, strict=True)]
    head = {"datasetJSONVersion": "1.1.0", "records": len(rows), "columns": columns}
    return "".join(json.dumps(line) + "\n" for line in (head, *rows))


def person(key, arm, score, **where):
    return subject(key, item("arm", arm), item("score", score), **where)


LABELLED = (
    "\ufeffRecord ID;arm;Events (choice=Rash);Events (choice=Fever);Complete?\r\n"
    "1;A;Checked;Unchecked;Complete\r\n2;B;Unchecked;Checked;Complete\r\n3;A;Unchecked;Unchecked;Incomplete\r\n"
)
RASH = {"column": "Events (choice=Rash)"}
CHECKBOX = then(
    Step(
        "labelled-checkbox.csv",
        None,
        ("nobody has opened", "Complete?"),
        {"participant": "Record ID", "endpoints": {"ae": RASH}},
        body=LABELLED,
    ),
    stored={"1": {"ae": 1}, "2": {"ae": 0}, "3": {}},
    mapping={"participant": "Record ID", "endpoints": {"ae": RASH | {"where": {"Complete?": "Complete"}}}},
)
MISSING_CODE = then(
    Step(
        "missing-code.xlsx",
        None,
        ("9999 looks like a code", "-88 looks like a code"),
        body=book(HEADER, *([n, "AB"[n % 2], s] for n, s in enumerate((5.5, 9999, 12, "\u221288", 8, 3), 1))),
    ),
    stored=scores(_1=5.5, _2="NA", _3=12, _4="NA", _5=8, _6=3),
    mapping={"endpoints": {"score": {"missing": ["9999", "-88"]}}},
)
RESPELLED = [
    Step(
        "ids-as-text.ndjson",
        scores(_017=17, S_02=1.5, SEPT2=4),
        body=ndjson(HEADER, ["017", "A", 17], ["S-02", "B", 1.5], ["SEPT2", "A", 4]),
    ),
    Step(
        "ids-as-pandas-and-excel-leave-them.csv",
        None,
        (
            "'17.0' is new, but looks like '017'",
            "looks like 'S-02'",
            "'2-Sep' is new, but looks like 'SEPT2'",
        ),
        body="participant,arm,score\n17.0,A,17\ns\u201302,B,1.5\n2-Sep,A,4\n",
    ),
    Step(
        "ids-as-numbers.xpt",
        None,
        ("'17' is new, but looks like '017'",),
        {"participant": "ID"},
        body=transport({"ID": "", "ARM": "$", "SCORE": ""}, [SEVENTEEN, "A", SEVENTEEN]),
    ),
    Step(
        "ids-in-arabic-digits.csv",
        None,
        ("looks like '017'",),
        body="participant,arm,score\n\u0660\u0661\u0667,A,17\n",
    ),
]
DROPOUT = then(
    Step(
        "dropout.xml",
        scores(P1=51, P2=None),
        ("no row for 'score'", "'P2'"),
        {"endpoints": {"score": {"event": "W12"}}},
        body=odm(person("P1", "A", 40, event="W0"), person("P1", "A", 51), person("P2", "B", 44, event="W0")),
    ),
    stored=scores(P1=51, P2="NA"),
    options=(("absent", "missing"),),
)
MIXED_UNITS = [
    Step(
        "units-in-formats.xlsx",
        None,
        ("'kg'", "'lb'"),
        body=book(HEADER, [1, "A", 70], [2, "B", 88], formats={"C2": '0.0" kg"', "C3": '0.0" lb"'}),
    ),
    Step(
        "units-in-a-column.xpt",
        None,
        ("'kg'", "'lb'"),
        {"participant": "ID", "endpoints": {"score": "VSSTRESN"}},
        body=transport(
            {"ID": "$", "ARM": "$", "VSSTRESN": "", "VSSTRESU": "$"},
            ["1", "A", SEVENTEEN, "kg"],
            ["2", "B", SEVENTEEN, "lb"],
        ),
    ),
]
SHOWN = Step(
    "shown-past-limits.xlsx",
    {"1": {"titre": "<10"}, "2": {"titre": 80}, "3": {"titre": ">1280"}},
    body=book(
        ["participant", "arm", "titre"],
        *([1, "A", 5], [2, "B", 80], [3, "A", 2560]),
        formats=dict.fromkeys(("C2", "C3", "C4"), '[<10]"BLQ";[>1280]">1280";0'),
    ),
)
REPEATED_EVENTS = Step(
    "redcap-repeated-events.xml",
    scores(_1=51, _2=None),
    (),
    {"endpoints": {"score": {"event": "visit_arm_1", "where": {"redcap_repeat_instance": "2"}}}},
    body=odm(
        person("1", "A", 45, event="1"), person("1", "A", 51, event="2"), person("2", "B", 47, event="1")
    )
    .replace("<ODM ", '<ODM xmlns:redcap="https://projectredcap.org" ')
    .replace(
        "StudyEventOID=",
        'StudyEventOID="Event.visit_arm_1" redcap:UniqueEventName="visit_arm_1" StudyEventRepeatKey=',
    ),
)
JOINED_ID = Step(
    "three-column-id.xlsx",
    scores(DE_01_001=51, DE_02_001=48),
    (),
    {"participant": ["Country", "Site", "No."]},
    body=book(
        ["Country", "Site", "No.", "arm", "score"],
        *(["DE", 1, 1, "A", 51], ["DE", 2, 1, "B", 48]),
        formats={"B2": "00", "B3": "00", "C2": "000", "C3": "000"},
    ),
)
NEVER_RANDOMISED = Step(
    "adsl.xpt",
    scores(S_1=17, S_3=1.5),
    (),
    {"participant": "USUBJID", "where": {"ARM": {"not": ["Scrnfail", "NOTASSGN"]}}},
    body=transport(
        {"USUBJID": "$", "ARM": "$", "SCORE": ""},
        *(["S-1", "A", SEVENTEEN], ["S-2", "SCRNFAIL", SEVENTEEN]),
        *(["S-3", "B", ONE_AND_A_HALF], ["S-4", "NOTASSGN", DOT]),
    ),
)
TITRES = Step(
    "titres.xml",
    {str(n): {"titre": titre} for n, titre in enumerate((80, "<10", ">1280", "<10", ">1280", 1280))},
    body=odm(
        *(
            subject(n, item("arm", "AB"[n % 2]), item("titre", written))
            for n, written in enumerate(("1/80", "&lt; 1:10", "&gt;1:1,280", "bloq", "&gt;ULOQ", "1 : 1280"))
        )
    ),
)
SITES = then(
    Step(
        "numbers-restart-at-each-site.xml",
        None,
        ("StudyOID",),
        body=odm(person("1", "A", 51), '</ClinicalData><ClinicalData StudyOID="T">', person("1", "B", 48)),
    ),
    stored=scores(S_1=51, T_1=48),
    mapping={"participant": ["StudyOID", "SubjectKey"]},
)
VENDORS_ID = Step(
    "subject-name.xml",
    scores(_101_001=51),
    (),
    {"participant": "SubjectName"},
    body=odm(person("7f3e0c1a", "A", 51))
    .replace("<ODM ", '<ODM xmlns:mdsol="http://www.mdsol.com/ns/odm/metadata" ')
    .replace("<SubjectData ", '<SubjectData mdsol:SubjectKeyType="SubjectUUID" mdsol:SubjectName="101-001" '),
)
MERGED = Step(
    "merged-arms.xlsx",
    scores(_1=51, _2=48, _3=55),
    body=merged(book(["Week 12"], HEADER, [1, "A", 51], [2, None, 48], [3, "B", 55]), "A1:C1", "B3:B4"),
)
DIMENSION = Step(
    "dimension-of-one-cell.xlsx",
    scores(_1=51, _2=48),
    body=edited(book(HEADER, [1, "A", 51], [2, "B", 48]), b"A1:C3", b"A1"),
)
PADDED = Step(
    "nuls-to-the-end-of-a-block.xpt",
    scores(_1=17, _2="NA"),
    (),
    {"participant": "ID"},
    body=transport({"ID": "$", "ARM": "$", "SCORE": ""}, ["1", "A", SEVENTEEN], ["2", "B", DOT_A])
    .rstrip(b" ")
    .ljust(4000, b"\0"),
)
LONG_NDJSON = Step(
    "adqs.ndjson",
    scores(S_1=51, S_2=None),
    (),
    {"participant": "USUBJID", "endpoints": {"score": {"column": "AVAL", "where": {"AVISITN": "12"}}}},
    body=ndjson(
        ["USUBJID", "ARM", "AVISITN", "AVAL"],
        ["S-1", "A", 0, 40],
        ["S-1", "A", 12.0, 51],
        ["S-2", "B", 12, None],
    ),
)
UNASKED = then(
    Step(
        "box-for-not-asked.csv",
        None,
        ("'events___nask' is ticked",),
        {"endpoints": {"ae": "events___1"}},
        body="participant,arm,events___1,events___nask,safety_complete\n1,A,0,1,2\n2,B,0,0,2\n",
    ),
    stored={"1": {"ae": "NA"}, "2": {"ae": 0}},
    mapping={"endpoints": {"ae": "events___1"}, "missing": ["NASK"]},
)
SITE_REFS = then(
    Step(
        "keys-restart-at-each-site.xml",
        None,
        ("'N' and 'S' share an id", "LocationOID"),
        body=odm(
            person("1", "A", 51).replace(">", '><SiteRef LocationOID="N"/>', 1),
            person("1", "B", 48).replace(">", '><SiteRef LocationOID="S"/>', 1),
        ),
    ),
    stored=scores(N_1=51, S_1=48),
    mapping={"participant": ["LocationOID", "SubjectKey"]},
)
AS_TIMES = Step(
    "titres-as-times.xlsx",
    None,
    ("the titre 1:80",),
    body=book(["participant", "arm", "titre"], [1, "A", 140 / 1440]),
)
VARIANTS = [UNASKED, SITE_REFS, CHECKBOX, MISSING_CODE, RESPELLED, DROPOUT, MIXED_UNITS, SITES]
VARIANTS += [[step] for step in (SHOWN, REPEATED_EVENTS, JOINED_ID, NEVER_RANDOMISED, TITRES, VENDORS_ID)]
VARIANTS += [[step] for step in (MERGED, DIMENSION, PADDED, LONG_NDJSON, AS_TIMES)]
