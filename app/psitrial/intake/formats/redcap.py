"""The names and codes that REDCap uses, in its CSV, its ODM and its API alike."""

import re

EVENT, INSTRUMENT, INSTANCE = "redcap_event_name", "redcap_repeat_instrument", "redcap_repeat_instance"
# The columns that follow the record's id and say where a row is, in a raw export and in a labelled one.
STRUCTURE = frozenset([EVENT, INSTRUMENT, INSTANCE, "event name", "repeat instrument", "repeat instance"])
# One choice of a checkbox field, in a raw export and in a labelled one.
CHECKBOX = re.compile(r"(.+?)___(\w+)|(.+) \(choice=(.*)\)")
# A form's status closes its columns. A labelled export calls them all by one name, so we number them.
STATUS = re.compile(r".+_complete|complete\?( \d+)?")
LABELLED_STATUS = "Complete?"
# The statuses of a form that someone has filled in. One that nobody has opened is blank or 0.
FILLED_IN = ("1", "2", "unverified", "complete")


def checkbox_of(column: str) -> tuple[str, str] | None:
    """The field and the choice, if the column is one box of a checkbox field."""
    match = CHECKBOX.fullmatch(column)
    return match and (match[1] or match[3], match[2] or match[4])


def as_choice(code: str) -> str:
    """A code as it stands in a checkbox's column: -99 gives `field____99`."""
    return re.sub(r"\W", "_", code.lower())


def missing_codes(setting: str) -> list[str]:
    """From a project's setting, such as `UNK, Unknown | -99, Not done`."""
    codes = (entry.partition(",")[0].strip() for entry in re.split(r"\||\n|\\n", setting))
    return [code for code in codes if code]
