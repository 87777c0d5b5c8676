"""Guesses at what a column's codes stand for."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from psitrial.definition.columns import Column
from psitrial.definition.covariates import Covariate
from psitrial.definition.families.base import Value
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.values import columns_of
from psitrial.errors import Invalid, quoted
from psitrial.intake.formats import redcap
from psitrial.intake.formats.table import text_of
from psitrial.intake.meaning import checkboxes
from psitrial.intake.meaning.cells import PENDING, ArmReader
from psitrial.intake.meaning.outcomes import outcomes_of
from psitrial.intake.meaning.values import ValueReader
from psitrial.intake.plausibility import USUAL_CODES, far_codes
from psitrial.intake.proposal.draft import MOST_CODES, Document, Draft, checked
from psitrial.intake.proposal.names import words_of
from psitrial.intake.proposal.sample import distinct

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


def _meanings(draft: Draft, column: Column, source: Document) -> Iterator[tuple[str, Value]]:
    """For codes that would be refused or misread as they stand, where the file or common use gives a clue."""
    read, words = ValueReader(column, checked(source), draft.mapping), dict(column.words)
    words |= {word: words[same] for word, same in SYNONYMS.items() if same in words}
    if column.is_category:
        words = {folded(level): level for level in column.levels}
    for code, word in _worth_a_look(draft, source):
        # Beside an assay's limit, ND is as likely "not detected" as "not done".
        if read.is_labelled(code) or (word == "nd" and column.assay_limits.get("<")):
            continue
        meaning = words.get(word, None if MISSING_WORDS.fullmatch(word) else PENDING)
        try:
            value = read(code)
            if column.is_category:
                continue
        except ValueError:
            value = PENDING
            is_number = not column.is_category and re.fullmatch(r"-?\d{1,10}(\.\d+)?", code)
            if meaning is PENDING and is_number and float(code) in (9, *USUAL_CODES):
                meaning = None
        if meaning is None and value is not None:
            yield text_of(code), None
        elif isinstance(meaning, float | str) and meaning != value:
            yield text_of(code), meaning


def of_endpoint(draft: Draft, endpoint: Endpoint, source: Document) -> None:
    table, column, (first, *others) = draft.table, folded(source["column"]), columns_of(endpoint)
    if redcap.checkbox_of(column) and (status := checkboxes.status_of(table, column)):
        done = "2" if status.endswith("_complete") else "Complete"
        source.setdefault("where", {}).setdefault(table.heading(status), done)
    for code in checkboxes.doubtful_choices(table, column, draft.mapping, checked(source)).values():
        _give(draft, endpoint.name, source, code, None)
    if others:
        return
    meanings = dict(_meanings(draft, first, source))
    # CDISC's flags are Y or blank.
    is_flag = column.endswith("fl") and set(distinct(table, column, draft.places(source))) == {"Y", ""}
    if is_flag and "y" in first.words and "" not in source.get("labels", {}):
        meanings[""] = 0.0
    if any(value is not None for value in meanings.values()) and not first.levels:
        # Once one number is recoded, the others need a label too.
        meanings = {c: float(c) for c in ("0", "1") if c in table.decodes.get(column, {})} | meanings
    for code, value in meanings.items():
        _give(draft, endpoint.name, source, code, value)


def of_covariate(draft: Draft, covariate: Covariate, source: Document) -> None:
    """A level is found by a code list's words, and never by its place."""
    for code, value in list(_meanings(draft, columns_of(covariate)[0], source)):
        _give(draft, covariate.name, source, code, value)


def far_from_the_rest(draft: Draft) -> None:
    """Numbers such as -99, which can be told from values only once all are read."""
    definition = draft.definition
    with suppress(Invalid):
        rows = outcomes_of(draft.table, definition, draft.mapping, with_arms=False).rows
        for part, measured in (("endpoints", definition.endpoints), ("baseline", definition.baseline)):
            for each in measured:
                for code in far_codes(each, rows):
                    source = draft.document.setdefault(part, {}).setdefault(each.name, {})
                    _give(draft, each.name, source, f"{code:.15g}", None)


def _worth_a_look(draft: Draft, source: Document) -> list[tuple[str, str]]:
    """Codes, each with what a code list says of it. In a column of many numbers, only the words."""
    found = draft.codes(source["column"], draft.places(source))
    wordy = found if len(found) <= MOST_CODES else [c for c in found if not c[-1:].isdigit()][:MOST_CODES]
    decodes = draft.table.decodes.get(folded(source["column"]), {})
    return [(code, folded(decodes.get(code, code))) for code in wordy]


def _give(draft: Draft, name: str, source: Document, code: str, value: Value) -> None:
    if value is None:
        source.setdefault("missing", []).append(code)
    else:
        source.setdefault("labels", {})[code] = value
    shown = "missing" if value is None else quoted(value) if isinstance(value, str) else f"{value:g}"
    draft.guesses.append(f"in {quoted(name)}, {quoted(code) if code else 'a blank'} is taken for {shown}")
