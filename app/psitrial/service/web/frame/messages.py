"""The pages' own words for the API's messages: by a message's code, and for the terms in its template."""

from psitrial.errors import Fault, worded
from psitrial.reports.presenting import sentence

# What the API takes in its query is a checkbox on a page.
CHECKBOXES = {
    "in_enrolment_order": "Its rows are in enrolment order",
    "new_ids": "Its new ids are new people, even if they look like known ones",
    "absent": "Those with no row for an endpoint have dropped out, so it is missing",
    "censored": "Follow-up has ended for those with no event",
}
_TICK = {name: f"tick “{label}”" for name, label in CHECKBOXES.items()}
FILL_IN = "fill this in"
TERMS = {
    "pass in_enrolment_order=true": _TICK["in_enrolment_order"],
    "pass new_ids=true": _TICK["new_ids"],
    "pass absent=missing": _TICK["absent"],
    "not the `previous` that was given": "which is not what you were shown; check it, and try again",
    "send a new or corrected value with the outcomes": "enter or correct the value on their own page",
    "name its charset (such as windows-1252 or utf-16)": "choose its “Text encoding”",
    'with "labels" or "missing" in the mapping': "in the mapping",
    'with "labels" in the mapping': "in the mapping",
    'add it to "missing" in the mapping': "say in the mapping that it means “missing”",
    'a "where" in the mapping': "a condition on the rows, in the mapping",
    'an "event"': "an “Event”",
    'its "participant"': "its column of ids",
}
BY_CODE = {
    # Pydantic's codes.
    "missing": FILL_IN,
    "string_too_short": FILL_IN,
    "string_too_long": "it may have at most {max_length:,} characters",
    "too_short": "there must be at least {min_length:,}",
    "too_long": "there may be at most {max_length:,}",
    "int_type": "write whole numbers",
    "float_type": "it must be a number",
    "literal_error": "it must be {expected}",
    "greater_than_equal": "it must be at least {ge:,.15g}",
    "less_than_equal": "it must be at most {le:,.15g}",
    "greater_than": "it must be above {gt:,.15g}",
    "less_than": "it must be below {lt:,.15g}",
    # Ours.
    "retry": "try again",
    "not_json": "the file is not valid JSON: {cause}",
    "not_a_number": "must be a number",
    "not_finite": "must be a finite number within ±{magnitude:g}",
    "not_a_level": "must be the name of a level",
    "end_follow_up": _TICK["censored"],
    "sas_not_decoded": (
        "the file does not decode as a SAS transport (XPORT) file in {charset}: {cause}; if its text has "
        "another encoding, choose that"
    ),
    "ambiguous_number": (
        "{text!r} is ambiguous: it could be {small:g} or {large:g}; choose the mapping's “Decimal mark”"
    ),
    "unknown_arm": (
        "{cause}. A mapping can say which arm a code means, and its condition on the rows can leave out "
        "those who were never randomised"
    ),
    "label_as_itself": "that it means {value:.15g}",
    "ticked_missing_code": (
        "only {heading!r} is ticked, and its {value!r} looks like a code for missing; say in the mapping "
        "that it means “missing” or, if it is an answer, that it and 0 mean 0, and that 1 means 1"
    ),
    "no_form_status": (
        "{cause}, and the file does not show whether this one was; export the form's status too, and give "
        "the endpoint the condition that “FORM_complete” is 2 in the mapping"
    ),
    "form_not_filled_in": (
        "{cause}, and {heading!r} does not show this one as filled in; to leave it pending until then, give "
        "the endpoint the condition that “{heading}” is {done} in the mapping"
    ),
    "no_participant": (
        "names no participant; if this record was never randomised, leave it out with the condition that "
        "“{heading}” is not blank in the mapping"
    ),
    "shared_id": (
        "line {line}: {first!r} and {second!r} share an id; if these are two people, join “{heading}” with "
        "“SubjectKey” as the column of ids in the mapping"
    ),
}


def plain(message: str) -> str:
    """A message of the API's, as a sentence that speaks of the page's own inputs."""
    return sentence(worded(message, BY_CODE, TERMS))


def placed(fault: Fault) -> str:
    """With its row and column, and without a path into JSON that the reader never wrote."""
    return str(Fault(fault.message, None, fault.row, fault.column))
