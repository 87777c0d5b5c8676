"""What columns are usually called, and whether a column is named like an endpoint or a covariate."""

import re

from rapidfuzz import fuzz

from psitrial.definition.fields import folded
from psitrial.intake.formats import redcap
from psitrial.intake.meaning.checkboxes import is_like_missing
from psitrial.intake.unit_names import unit_in

# These patterns are of a whole name, as `squeezed` gives it.
STANDARD_IDS = re.compile(r"participant|usubjid|studysubjectid")
IDS = re.compile(
    rf"{STANDARD_IDS.pattern}|(participant|subject|subj|patient|pat|pt|record)(id|no|number|key)?"
    r"|(study|p)?id|pidnum"
)
# Rave's own keys as it spells them, each with the id that its sites use. Elsewhere these may be names.
RAVE_IDS = {"subjectId": "Subject", "SubjectKey": "SubjectName"}
SITES = re.compile(r"(site|centre|center)(id|no|nr|num|number|code)?|locationoid|studyoid")
ARMS = re.compile(r"(act)?arm.*|.*arm|.*(rand|alloc|assign|trt|treat).*|group|rx|regimen|dose")
PLANNED_ARMS = re.compile(r"trt(01)?p")
# Any other name may be that of the arm as treated, or of a later period, as ADaM's TRT02P is.
AS_RANDOMISED = re.compile(
    r"arm(cd)?|trt(01)?pn?"
    r"|(rand(omi[sz](ed|ation))?|alloc(ated|ation)?|assign(ed|ment))(arm|group|trt|treatment)?"
)
AS_TREATED = re.compile(r"trt\d*an?|actarm.*|.*(actual|received|given|taken|treated).*")
RANDOMISED = re.compile(r"randfl|randomi[sz]ed")
PLANNED_VISITS = re.compile(r"a?visit(n|num|name)?|folder(name)?|week|timepoint")
VISITS = re.compile(rf"{PLANNED_VISITS.pattern}|month|day|time")
REPEATS = re.compile(r".*repeat(instance|key)|.*tpt(num)?")
# In a long layout, the columns that say what was measured, and those that hold it.
MEASURES = re.compile(r"paramcd|param|parameter|(\w\w)?test(cd|code|name)?|analyte|measure|variable|endpoint")
RESULTS = re.compile(r"avalc?|p?chg|value|result|\w\wstres[nc]|\w\worres")
BASELINE_FLAGS = re.compile(r"ablfl|\w\w(blfl|lobxfl)")
TIMES = re.compile(r"(surv(ival)?|fu|followup|event)?(time|days|weeks|months|years)(to\w+)?|aval|tte")
EXPOSURES = re.compile(
    r"(?!l[no]g?)\w*(exposure|atrisk|followup|duration)\w*|(trt|exp|fu|study)dur\w*|tar\w?"
    r"|(person|patient|p)(years|yrs|time)"
)
FLAGS = re.compile(r"(vital|surv(ival)?)?(event|died|death|dead|status|cnsr|cens(or|ored)?)(fl|flag|ind)?")
USUAL = [IDS, SITES, ARMS, RANDOMISED, VISITS, REPEATS, MEASURES, RESULTS, BASELINE_FLAGS, TIMES, FLAGS]
USUAL += [EXPOSURES, re.compile("anl01fl|base|dtype|subjectname")]

# Whatever their names have in common with an endpoint's, these do not hold its value.
BESIDE_VALUES = re.compile(r".*[ _](complete|date|dt|units?|comments?|notes?|timestamp)|.*dtc")
BEFORE = {"baseline", "base", "bl", "screening", "screen", "enrolment", "enrollment"}
AFTER = {"change", "chg", "pchg", "from", "post", "after", "since"}
TIME_WORDS = {"time", "days", "weeks", "months", "years"}
# A flag with any other word in its name may be another event's, or the opposite, as `no_event` is.
FLAG_WORDS = {"event", "cnsr", "censored", "fl", "flag", "ind", "survival"}
# A visit's number, which that of CD4 or HbA1c is not, with its unit before or after it.
WHEN = re.compile(
    r"(?:(?<![^\W_])(?<!\d\.)([dwmvy]?)|(day|wk|week|month|year|visit)[\W_]?)(\d{1,9}(?:\.\d+)?)"
    r"(?:[\W_]?([dwmy])(?:ays?|ks?|eeks?|o|onths?|ears?)?(?![^\W_]))?"
)


def squeezed(name: str) -> str:
    return "".join(filter(str.isalnum, folded(name)))


def words_of(name: str) -> list[str]:
    """Runs of letters, and whole numbers without their leading zeros."""
    return [word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", folded(name))]


def times_in(name: str) -> list[tuple[str, float]]:
    """`pain_w12` and `Week 12` both give `w` and 12."""
    return [((a or b or c)[:1], float(number)) for a, b, number, c in WHEN.findall(folded(name))]


def is_baseline(name: str) -> bool:
    words, times = set(words_of(name)), times_in(name)
    if words & AFTER or any(number and unit not in ("", "v") for unit, number in times):
        return False
    return bool(words & BEFORE or (times and not any(number for _, number in times)))


def is_same_time(name: str, other: str) -> bool:
    return any(
        number == theirs and (unit == their_unit or "" in (unit, their_unit))
        for unit, number in times_in(name)
        for their_unit, theirs in times_in(other)
    )


def stem_of(name: str) -> list[str]:
    """Its words, without those that say when."""
    return [word for word in words_of(WHEN.sub(" ", folded(name))) if word not in {*BEFORE, "at"}]


def is_same(name: str, other: str) -> bool:
    """But for a unit or the spelling of its time: `OS (days)` for `os`, or `pain_bl` for `pain_0`."""
    if squeezed(name) == squeezed(other):
        return True
    if is_baseline(name) or is_baseline(other):
        is_then = is_baseline(name) and is_baseline(other)
    else:
        is_then = is_same_time(name, other) or not (times_in(name) or times_in(other))
    units = set(words_of(unit_in(other, is_time=False))) | TIME_WORDS
    return is_then and stem_of(name) == [word for word in stem_of(other) if word not in units]


def is_alike(name: str, other: str) -> bool:
    if squeezed(name) == squeezed(other):
        return True
    is_unit = squeezed(other) == f"{squeezed(name)}u"
    if is_unit or BESIDE_VALUES.fullmatch(folded(other)) or redcap.STATUS.fullmatch(folded(other)):
        return False
    ours, theirs = stem_of(name), stem_of(other)
    short, long = sorted(("".join(ours), "".join(theirs)[:60]), key=len)
    if not any(map(str.isalpha, short)) or is_like_missing(folded(other)):
        return False
    is_part = set(ours) <= set(theirs) or set(theirs) <= set(ours) or (len(short) > 3 and short in long)
    return is_part or fuzz.ratio(short, long) >= 80
