"""The one check of a sheet. The faults that it shows are those that any button would meet."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from psitrial.definition.checks import parse_definition
from psitrial.definition.definition import TrialDefinition
from psitrial.errors import Fault, Invalid, TooLarge
from psitrial.service.web.design.form.faults import reworded
from psitrial.service.web.design.form.filling import Reading
from psitrial.service.web.design.form.inputs import At, Document, fixed
from psitrial.service.web.design.form.sheet import Sheet
from psitrial.service.web.design.form.steps import STEPS, placed, row_title
from psitrial.service.web.frame.messages import FILL_IN
from psitrial.simulations.scenarios.offered import Offered, nothing_works, offered_scenarios
from psitrial.simulations.scenarios.scenario import Scenario
from psitrial.simulations.studies.request import SimulationRequest, parse_request

_TO_FILL = reworded(FILL_IN)
# By its button, the field of a request that asks for a search.
_SEARCHES = {"size": "sizing", "search": "search"}
_NO_SCENARIO = "add a scenario of your own, with what you expect of each arm"


class FormFault(NamedTuple):
    place: str  # a cell, an input, a row or a table
    step: str
    where: str  # in words
    message: str

    @property
    def is_blank(self) -> bool:
        """Not yet filled in, rather than wrong."""
        return self.message == _TO_FILL


def ticked(sheet: Sheet, offered: Iterable[Offered]) -> list[Scenario]:
    return [one.scenario for one in offered if At(sheet, "study")("null" if one.is_null else "edges")]


class Review:
    def __init__(self, sheet: Sheet, vouch: Callable[[TrialDefinition], None]) -> None:
        """`vouch` makes the checks that need the database."""
        self.sheet, self._reading = sheet, Reading(sheet)
        self._faults = dict(self._reading.faults)
        self.definition: TrialDefinition | None = None
        with self._placing("trial"):
            definition = parse_definition(self._reading.trial)
            vouch(definition)
            if not self._unread(lambda table: table not in ("scenarios", "study")):
                self.definition = definition

    @cached_property
    def own(self) -> SimulationRequest | None:
        """The design on its author's scenarios, if all that is sound."""
        if self.definition is None:
            return None
        if not self._reading.scenarios:
            self._faults["scenarios"] = _NO_SCENARIO
            return None
        request = self._checked(self._document(self._reading.scenarios))
        return None if self._unread(lambda table: table == "scenarios") else request

    @cached_property
    def offered(self) -> list[Offered]:
        return offered_scenarios(self.own.trial, self.own.scenarios) if self.own else []

    def document(self) -> Document:
        """The whole study as JSON, with the offered scenarios that are ticked."""
        more = [
            one.model_dump(mode="json", exclude_defaults=True) for one in ticked(self.sheet, self.offered)
        ]
        return self._document([*self._reading.scenarios, *more])

    def request(self, search: str = "") -> SimulationRequest | None:
        """None if it has faults, which are then among `problems`."""
        if self.own is None or self._unread(lambda table: table == "study"):
            return None
        document = self.document()
        if field := _SEARCHES.get(search):
            pairs = zip(At(self.sheet, "").rows("scenarios"), self.own.scenarios, strict=True)
            names = [one.name for at, one in pairs if at("sized") and not nothing_works(self.own.trial, one)]
            if not names:
                self._place([Fault("first tick a scenario, in which an arm works, to size for", field)], "")
                return None
            document[field] = self._reading.study.get(field, {}) | {"scenarios": names}
        return self._checked(document | {"calibrate": search == "calibrate"})

    def problems(self) -> list[FormFault]:
        """Every fault, in the order of the form."""
        self.request()
        faults, found = dict(self._faults), []
        for place, step, where in self._places():
            if place in faults:
                found.append(FormFault(place, step, where, reworded(faults.pop(place))))
        return found + [FormFault("", "simulate", "", reworded(text)) for text in faults.values()]

    def _places(self) -> Iterator[tuple[str, str, str]]:
        for slug, step in STEPS.items():
            for group, at, one in placed(self.sheet, step):
                title = row_title(group.table, at)
                if group.edits:
                    yield at.prefix, slug, title
                if one.is_shown(at):
                    label = fixed(one.label, at)
                    yield one.cell(at), slug, ", ".join(filter(None, (title, label)))
                    for name, cell in one.cells(at).items():
                        yield name, slug, ", ".join(filter(None, (title or label, cell.row, cell.column)))
            yield from (
                (group.table, slug, group.title or step.title) for group in step.groups if group.edits
            )

    def _document(self, scenarios: list[Document]) -> Document:
        settings = {
            name: value for name, value in self._reading.study.items() if name not in _SEARCHES.values()
        }
        return {"trial": self._reading.trial, "scenarios": scenarios, **settings}

    def _checked(self, document: Document) -> SimulationRequest | None:
        with self._placing(""):
            return parse_request(document)
        return None

    def _unread(self, is_among: Callable[[str], bool]) -> bool:
        return any(is_among(cell.partition(".")[0]) for cell in self._reading.faults)

    @contextmanager
    def _placing(self, within: str) -> Iterator[None]:
        try:
            yield
        except (Invalid, TooLarge) as error:
            self._place(error.faults or [Fault(error.detail, "" if within else "runs")], within)

    def _place(self, faults: Iterable[Fault], within: str) -> None:
        """Put each fault beside the nearest input that its path leads to."""
        cells = self._reading.cells
        for fault in faults:
            path = f"{within}.{fault.field or ''}".strip(".")
            while path and path not in cells:
                inner = next((known for known in cells if known.startswith(f"{path}.")), None)
                is_section = inner is not None and path != within
                path = inner if inner and is_section else path[: max(path.rfind("."), path.rfind("["), 0)]
            place = cells.get(path, "")
            # What could not be read was left out, which the checks would only report again.
            row = ".".join(place.split(".")[: 1 if place.startswith("trial") else 2])
            is_echo = any(cell.startswith(f"{row}.") for cell in self._reading.faults)
            if not (is_echo or (not place and self._reading.faults)):
                self._faults.setdefault(place, fault.message)
