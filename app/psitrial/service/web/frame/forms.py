"""A form's text and faults, for the macros of `forms.html`; and the API's messages in a page's words."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from psitrial.errors import Fault, PsitrialError
from psitrial.reports.presenting import sentence

# What the API takes in its query is a checkbox on a page.
CHECKBOXES = {
    "in_enrolment_order": "Its rows are in enrolment order",
    "new_ids": "Its new ids are new people, even if they look like known ones",
    "absent": "Those with no row for an endpoint have dropped out, so it is missing",
    "censored": "Follow-up has ended for those with no event",
}
CHARSETS = {
    "windows-1252": "Western European",
    "windows-1250": "Central European",
    "windows-1251": "Cyrillic",
    "windows-1253": "Greek",
    "windows-1254": "Turkish",
    "cp932": "Japanese",
    "cp949": "Korean",
    "gb18030": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "utf-16": "UTF-16, or Excel's Unicode Text",
}
_QUERY = re.compile(r"(?:(?:pass|send|add|use|set|give) )?`?\??\b([a-z_]+)=[a-z]+`?")
_REWORDED = {
    ", with the same Idempotency-Key": "",
    " with the same Idempotency-Key": "",
    "not the `previous` that was given": "which is not what you were shown; check it, and try again",
    ", or null if it is missing for good": "",
    "; leave it out if pending": "",
    "send a new or corrected value with the outcomes": "enter or correct the value on their own page",
    'send "final": true, ': "",
    'send "final": true or ': "",
    'In the mapping, "labels" says which arm a code is, and a "where" leaves': (
        "A mapping can say which arm a code means, and its condition on the rows can leave"
    ),
    'with "labels" or "missing" in the mapping': "in the mapping",
    'with "labels" in the mapping': "in the mapping",
    'with a "where" in the mapping': "with a condition on the rows, in the mapping",
    'add it to "missing" in the mapping': "say in the mapping that it means “missing”",
    'set "decimal" in the mapping to "." or ","': "choose the mapping's “Decimal mark”",
    'an "event" in the mapping': "an “Event” in the mapping",
    'to its "participant"': "to its column of ids",
    "String should have at least 1 character": "fill this in",
    "name its charset (such as windows-1252 or utf-16)": "choose its “Text encoding”",
    "if its text is in another charset, name that": "if its text has another encoding, choose that",
    "Field required": "fill this in",
    "String should have": "it may have",
}
# A part of a mapping, as the mapping's page has it.
_AS_CONTROLS = {
    r'"where": \{"(.*?)": "(\w+)"\}': r"the condition that “\1” is \2",
    r'"where": \{"(.*?)": \{"not": ""\}\}': r"the condition that “\1” is not blank",
    r'"where": \{"(.*?)": \{"not": "(\w+)"\}\}': r"the condition that “\1” is not \2",
    r'give the endpoint "labels": \{"(\S+)": (\S+)\}': r"that it means \2",
    r'give the endpoint "labels": \{".*?": 0, "0": 0, "1": 1\}': "that it and 0 mean 0, and that 1 means 1",
    r'set "participant": \["(\w+)", "(\w+)"\]': r"join “\1” with “\2” as the column of ids",
}


def plain(message: str) -> str:
    """A message of the API's, as a sentence that speaks of the page's own inputs."""
    for theirs, ours in _REWORDED.items():
        message = message.replace(theirs, ours)
    for pattern, ours in _AS_CONTROLS.items():
        message = re.sub(pattern, ours, message)
    return sentence(
        _QUERY.sub(lambda m: f"tick “{CHECKBOXES[m[1]]}”" if m[1] in CHECKBOXES else m[0], message)
    )


@dataclass
class Form:
    """One form of a page. If it is the one that has just come back, it has what was typed, and any error."""

    action: str
    values: Mapping[str, str] = field(default_factory=dict)
    error: PsitrialError | None = None
    _placed: set[Fault] = field(default_factory=set)

    def id(self, name: str) -> str:
        """An input's HTML id. It has two steps of the address, since a page has `close` and `arms/close`."""
        return re.sub(r"[^\w.-]", "_", "-".join([*self.action.split("/")[-2:], name]))

    def value(self, name: str, default: str = "") -> str:
        return self.values.get(name, "") if self.values else default

    def faults(self, name: str) -> list[str]:
        """The faults of one input. Asking for them takes them out of `unplaced`."""
        found = [fault for fault in self.error.faults if fault.field == name] if self.error else []
        self._placed.update(found)
        return [plain(fault.message) for fault in found]

    @property
    def unplaced(self) -> list[str]:
        """What is wrong, and stands beside no input."""
        if self.error is None:
            return []
        if not self.error.faults:
            return [plain(self.error.detail)]
        return [plain(placed(fault)) for fault in self.error.faults if fault not in self._placed]


def placed(fault: Fault) -> str:
    """With its row and column, and without a path into JSON that the reader never wrote."""
    return str(Fault(fault.message, None, fault.row, fault.column))
