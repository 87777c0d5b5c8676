"""A step that cannot be undone says so first.

Ask within the change itself, even after making it. Unless the form carries the answer to this very question,
the change is rolled back and the question is shown. So what is confirmed is what happens.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from fastapi import Response

from psitrial.definition.stored import digest
from psitrial.service.web.frame.visit import Visit


@dataclass(frozen=True)
class Question:
    title: str
    button: str
    about: str = ""  # such as the trial's name
    facts: Sequence[tuple[str, str]] = ()
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    tick: str = ""  # what must be ticked before the button is pressed
    is_grave: bool = True

    @property
    def answer(self) -> str:
        return digest(asdict(self))

    def is_answered(self, visit: Visit) -> bool:
        return visit.fields.get("confirmed") == self.answer and (not self.tick or "sure" in visit.fields)


class Unconfirmed(Exception):
    def __init__(self, question: Question) -> None:
        self.question = question

    def page(self, visit: Visit) -> Response:
        return self._asked(visit, "confirm.html")

    def _asked(self, visit: Visit, template: str, **more: Any) -> Response:
        fields, question = visit.fields, self.question
        typed = {
            name: text for name, text in fields.items() if name not in ("csrf", "once", "confirmed", "sure")
        }
        is_stale = fields.get("confirmed", question.answer) != question.answer
        return visit.page(template, question=question, typed=typed, is_stale=is_stale, **more)


def confirm(visit: Visit, question: Question) -> None:
    """The page's route needs a `form`, which the way back leads to."""
    if not question.is_answered(visit):
        raise Unconfirmed(question)
