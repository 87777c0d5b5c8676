"""Guesses at what a column's codes stand for."""

import re
from collections.abc import Iterator, Mapping

from psitrial.definition.covariates import Covariate
from psitrial.definition.definition import Endpoint
from psitrial.definition.families.base import Value
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import folded
from psitrial.intake.formats.table import text_of
from psitrial.intake.mapping import EndpointSource, OutcomeMapping
from psitrial.intake.meaning.baseline import BaselineReader, as_endpoint
from psitrial.intake.meaning.cells import PENDING, ArmReader
from psitrial.intake.meaning.values import ValueReader
from psitrial.intake.plausibility import USUAL_CODES
from psitrial.intake.proposal.names import words_of

NOT_RANDOMISED = re.compile(r"scre?e?n.?fail\w*|not.?(assigned|assgn|randomi[sz]ed|eligible)|ineligible")
# With REDCap's standard codes, which are HL7's.
MISSING_WORDS = re.compile(
    r"nd|ne|ni|nk|nask|asku|navu?|msk|inv|oth|qns|null|nan|missing|unknown|refused|withdrawn|lost|ltfu|-+|\?"
    r"|not (done|known|available|applicable|evaluable|collected|assessed)|#n/a"
)
SYNONYMS = {"present": "yes", "positive": "yes", "absent": "no", "negative": "no", "none": "no"}


def arm_labels(codes: list[str], decodes: Mapping[str, str], arms: list[str]) -> dict[str, str | None]:
    """For each code that is not an arm's name: the one arm that its words point to, or None."""
    read, labels = ArmReader(arms, {}), dict[str, str | None]()
    arm_words = {arm: set(words_of(arm)) for arm in arms}
    for code in codes:
        try:
            read(code)
        except ValueError:
            words = set(words_of(decodes.get(code, code)))
            same = [arm for arm in arms if arm_words[arm] == words]
            # A bare number is as likely a code as a dose.
            near = [
                arm for arm, own in arm_words.items() if own <= words or (words <= own and not code.isdigit())
            ]
            labels[code] = found[0] if len(found := same or near) == 1 and words else None
    return labels


def meanings(
    endpoint: Endpoint,
    source: EndpointSource,
    mapping: OutcomeMapping,
    codes: list[str],
    decodes: Mapping[str, str],
) -> Iterator[tuple[str, Value]]:
    """For codes that would be refused or misread as they stand, where the file or common use gives a clue."""
    read, words = ValueReader(endpoint, source, mapping, []), dict(family_of(endpoint).words)
    words |= {word: words[same] for word, same in SYNONYMS.items() if same in words}
    for code in codes:
        if read.is_labelled(code):
            continue
        word = folded(decodes.get(code, code))
        meaning = words.get(word, None if MISSING_WORDS.fullmatch(word) else PENDING)
        try:
            value = read(code)
        except ValueError:
            value = PENDING
            if (
                meaning is PENDING
                and re.fullmatch(r"-?\d{1,10}(\.\d+)?", code)
                and float(code) in (9, *USUAL_CODES)
            ):
                meaning = None
        if meaning is None and value is not None:
            yield text_of(code), None
        elif isinstance(meaning, float | str) and meaning != value:
            yield text_of(code), meaning


def baseline_meanings(
    covariate: Covariate, mapping: OutcomeMapping, codes: list[str], decodes: Mapping[str, str]
) -> Iterator[tuple[str, Value]]:
    """A level is found by a code list's words, and never by its place."""
    if not covariate.is_category:
        yield from meanings(as_endpoint(covariate), EndpointSource(), mapping, codes, decodes)
        return
    read = BaselineReader(covariate, EndpointSource(), mapping, [])
    levels = {folded(level): level for level in covariate.levels or ()}
    for code in codes:
        try:
            read(code)
        except ValueError:
            if (word := folded(decodes.get(code, code))) in levels or MISSING_WORDS.fullmatch(word):
                yield text_of(code), levels.get(word)
