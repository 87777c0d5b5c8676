"""What a file leaves open, and the answers that settle it."""

from collections.abc import Mapping

from pydantic import BaseModel, Field

from psitrial.errors import Invalid, quoted, some_of, unknown

SHOWN_PARTICIPANTS, MOST_OPTIONS = 5, 200
NONE = "none"
# What an option would read, by participant.
Values = dict[str, str]


class Option(BaseModel):
    answer: str = Field(description="To choose it, ask again with `answer=KEY=ANSWER`.")
    participants: int = Field(description="How many it reads a value for.")
    values: Values = Field(description="A few participants' cells, first those on which the options differ.")


class Question(BaseModel):
    key: str
    text: str
    options: list[Option]


class Unanswered(Exception):
    """Whatever depends on the answer must wait for it."""


class Interview:
    def __init__(self, answers: Mapping[str, str]) -> None:
        self.answers, self.unused = answers, set(answers)
        self.questions, self.guesses = list[Question](), list[str]()

    def choose(
        self, key: str, text: str, options: dict[str, Values], *, sure: bool = True, or_none: bool = False
    ) -> str | None:
        """The answer, or else what every option agrees on. Unless it is `sure`, even one option is asked."""
        key = key.replace("=", " ")
        offered: dict[str, Values] = options | ({NONE: {}} if or_none else {})
        if (answer := self.answers.get(key)) is not None:
            self.unused.discard(key)
            if answer not in offered:
                raise Invalid(f"{quoted(key)} has an {unknown('answer', answer, list(offered))}")
            return answer if answer in options else None
        if not options:
            return None
        first, *others = options
        # Columns that are still empty may yet differ.
        if sure and all(options[other] and options[other] == options[first] for other in others):
            if others:
                self.guesses.append(f"{quoted(first)} is read, and {some_of(others)} would give the same")
            return first
        everyone = dict.fromkeys(who for values in options.values() for who in values)
        shown = sorted(everyone, key=lambda who: len({each.get(who) for each in options.values()}) == 1)
        listed = [
            Option(
                answer=answer,
                participants=len(values),
                values={who: values.get(who, "") for who in shown[:SHOWN_PARTICIPANTS] if values},
            )
            for answer, values in offered.items()
        ]
        self.questions.append(Question(key=key, text=text, options=listed[:MOST_OPTIONS]))
        raise Unanswered
