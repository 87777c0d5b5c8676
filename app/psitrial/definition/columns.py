"""One cell of a value: a column of a file or an export, and an input on a page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from psitrial import limits
from psitrial.errors import Message

YES_OR_NO = dict.fromkeys(("yes", "y", "true", "t", "checked"), 1.0)
YES_OR_NO |= dict.fromkeys(("no", "n", "false", "f", "unchecked"), 0.0)
DAYS_IN = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}


def number_within(possible: Sequence[float | None] | None, value: Any) -> float:
    """`possible` has the lowest and the highest value, or None for none. Raises ValueError."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(Message("must be a number, or null if it is missing for good", code="not_a_number"))
    if not abs(value) <= limits.MAGNITUDE:
        raise ValueError(
            Message(
                "must be a finite number within ±{magnitude:g}; leave it out if pending",
                code="not_finite",
                magnitude=limits.MAGNITUDE,
            )
        )
    lowest, highest = possible or (None, None)
    if lowest is not None and value < lowest:
        raise ValueError(
            f"{value:.15g} is outside its range, which starts at {lowest:.15g}; check its source"
        )
    if highest is not None and value > highest:
        raise ValueError(f"{value:.15g} is outside its range, which ends at {highest:.15g}; check its source")
    return float(value)


def range_objections(possible: Sequence[float | None] | None) -> Iterator[tuple[str, str]]:
    lowest, highest = possible or (None, None)
    if lowest is not None and highest is not None and lowest >= highest:
        yield "range", "give the lowest possible value, then the highest, such as [0, 100]"


@dataclass(frozen=True)
class Column:
    """The defaults are those of a plain number."""

    accepted: Callable[[Any], Any]  # gives a cell as it is stored, or raises ValueError with what would work
    key: str = ""  # of its part of a value that has several, in JSON and in a mapping's `columns`
    # Its heading in a file with no mapping. A family writes `{}` for the endpoint's name.
    name: str = "{}"
    noun: str = "the outcome"  # what it holds, within a sentence

    # In a file
    mapped_as: str = ""  # the field of a mapping that names it, if it has one of its own
    is_optional: bool = False  # a file may lack it altogether
    is_total: bool = False  # a second row may hold more of it, so even an equal one is no mere repeat
    expected: str = "a number"  # what a cell should hold
    words: Mapping[str, float | str] = field(default_factory=dict)  # in lower case: what else it may hold
    levels: tuple[str, ...] = ()
    is_category: bool = False  # its cells are names, even where they look like numbers
    is_flag: bool = False  # 1 for an event. A file may give its opposite, as a censoring flag
    log: bool = False  # it is compared by its logarithm, and may be written as a titre
    time_unit: str = ""  # if it is a time since enrolment
    # By sign, an assay's limits; or else what to do with a result such as "<10".
    assay_limits: Mapping[str, float | None] = field(default_factory=dict)
    without_limits: str = ""

    # To tell a slip, or a code for missing, from a value
    is_measured: bool = False  # a number that lies far from the others is doubted
    sd: float | None = None  # as declared
    horizon: float | None = None  # any number up to this is possible

    # On a page
    label: str = ""  # of its input, unless it is the first, which has the endpoint's name
    hint: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)  # their words, by the text that a form sends

    def stored(self, cell: Any) -> float | str | None:
        """Any column may be missing for good."""
        stored: float | str | None = None if cell is None else self.accepted(cell)
        return stored
