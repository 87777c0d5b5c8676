"""What columns are usually called, and how near a column's name is to an endpoint's."""

import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher

from psitrial.definition.fields import folded
from psitrial.intake.formats import redcap
from psitrial.intake.meaning.checkboxes import is_like_missing

# Each list has the likeliest first, written as `squeezed` gives it.
# These are meant for the id that a trial goes by, whatever other ids the file has.
SURE_IDS = ("participant", "participantid", "usubjid", "studysubjectid", "recordid")
# Rave's own keys as it spells them, each with the id that its sites use. Elsewhere these may be names.
RAVE_IDS = {"subjectId": "Subject", "SubjectKey": "SubjectName"}
IDS = (
    *SURE_IDS,
    *("subjectid", "subjid", "subject", "patientid", "patient", "studyid", "id", "pid"),
    *("pidnum", "ptid", "patid", "record", "subjectkey", "participantnumber", "participantno"),
    *("subjectnumber", "subjectno", "patientnumber", "patientno", "patno"),
)
SITES = (
    *(
        place + ending
        for place in ("site", "centre", "center")
        for ending in ("", "id", "no", "nr", "num", "number", "code")
    ),
    *("locationoid", "studyoid"),
)
ARMS = (
    *(
        "arm",
        "trt01p",
        "trtp",
        "treatment",
        "treatmentgroup",
        "treatmentarm",
        "trt",
        "treat",
        "group",
        "arms",
    ),
    *("allocation", "randarm", "randgroup", "armcd", "rx", "regimen", "dose"),
)
RANDOMISED = ("randfl", "randomised", "randomized")
PLANNED_VISITS = (
    "avisit",
    "visit",
    "avisitn",
    "visitnum",
    "visitname",
    "folder",
    "foldername",
    "week",
    "timepoint",
)
VISITS = (
    *PLANNED_VISITS,
    *("atpt", "month", "day", "time", "redcaprepeatinstance", "repeatinstance"),
    *("studyeventrepeatkey", "formrepeatkey", "itemgrouprepeatkey"),
)
# In a long layout, the columns that say what was measured, and those that hold it.
MEASURES = re.compile(r"paramcd|param|parameter|(\w\w)?test(cd|code|name)?|analyte|measure|variable|endpoint")
RESULTS = re.compile(r"avalc?|value|result|\w\wstres[nc]|\w\worres")
# Whatever their names have in common with an endpoint's, these do not hold its value.
BESIDE_VALUES = re.compile(r".*[ _](complete|date|dt|units?|comments?|notes?|timestamp)|.*dtc")
NEAR = 0.6


def squeezed(name: str) -> str:
    return "".join(filter(str.isalnum, folded(name)))


def words_of(name: str) -> list[str]:
    """Runs of letters, and whole numbers without their leading zeros."""
    return [word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", folded(name))]


def called(names: Iterable[str], columns: Mapping[str, str]) -> list[str]:
    """The columns that have one of the names, as their heading or their label, in the names' order."""
    by_name = {squeezed(label): heading for heading, label in columns.items()}
    by_name |= {squeezed(heading): heading for heading in columns}
    return list(dict.fromkeys(by_name[name] for name in names if name in by_name))


def nearness(name: str, other: str) -> float:
    """1 for the same name, and under `NEAR` for no likeness worth proposing."""
    if not squeezed(other):
        return 0
    if squeezed(name) == squeezed(other):
        return 1
    ours, theirs = set(words_of(name)), set(words_of(other))
    if any(map(str.isalpha, ours & theirs)) and (ours <= theirs or theirs <= ours):
        return 0.7 + 0.25 * len(ours & theirs) / len(ours | theirs)
    ratio = SequenceMatcher(None, squeezed(name), squeezed(other)[:60]).ratio()
    return 0.7 * ratio / 0.9 if ratio >= 0.8 else 0


def nearest(name: str, candidates: Mapping[str, str]) -> tuple[str, float] | None:
    """Among names with their labels. Of equals the last, which is usually the later visit."""
    scores = {
        each: max(nearness(name, each), nearness(name, label))
        for each, label in candidates.items()
        if not (
            BESIDE_VALUES.fullmatch(folded(each))
            or redcap.STATUS.fullmatch(folded(each))
            or is_like_missing(folded(each))
        )
        or squeezed(each) == squeezed(name)
    }
    best = max(reversed(scores), key=scores.__getitem__, default=None)
    return None if best is None or scores[best] < NEAR else (best, scores[best])
