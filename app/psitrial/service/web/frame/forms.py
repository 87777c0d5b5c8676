"""A form's text and faults, for the macros of `forms.html`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from psitrial.errors import Fault, PsitrialError
from psitrial.service.web.frame.messages import placed, plain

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
