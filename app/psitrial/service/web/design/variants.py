"""Designs that differ from one in a single thing, and how any two differ, in the form's words."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import NamedTuple

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.translate import method_of, translate
from psitrial.engine.goals.registry import GOALS
from psitrial.errors import Fault, Invalid
from psitrial.methods.staged.interface.checks import control_of, planned_total
from psitrial.methods.staged.interface.platform import equal_stages
from psitrial.methods.staged.schedule import round_size
from psitrial.service.jobs.attached import Study
from psitrial.service.web.design.form import filling
from psitrial.service.web.design.form.inputs import At, Input, fixed
from psitrial.service.web.design.form.review import Review
from psitrial.service.web.design.form.sheet import Sheet
from psitrial.service.web.design.form.steps import STEPS, placed, row_title
from psitrial.service.web.design.form.typed import text_of

Edits = Mapping[str, str]  # text, by cell
_SIZE = ("trial.looks", "trial.max_participants")
_EQUAL = "Equal allocation"
# They time the scenarios, which every design of a study shares.
_PACE = (".planned_per_week", ".delay")
# Their options' labels need no more words.
_SELF_EXPLAINED = ("trial.goal", "trial.stopping")


class Setting(NamedTuple):
    label: str
    text: str  # as a reader is shown it
    is_number: bool


class Offer(NamedTuple):
    label: str
    designs: list[TrialDefinition]


def _sheet(definition: TrialDefinition, like: Sheet | None = None) -> Sheet:
    sheet = deepcopy(like) if like else Sheet()
    filling.fill_trial(sheet, definition)
    return sheet


def _settings(sheet: Sheet) -> dict[str, Setting]:
    """Of the inputs that apply, by cell."""
    found: dict[str, Setting] = {}
    for step in STEPS.values():
        for group, at, one in placed(sheet, step):
            if group.table != "study" and one.path != "name" and one.is_shown(at):
                found |= dict(_cells(row_title(group.table, at), at, one))
    return found


def _cells(row: str, at: At, one: Input) -> Iterator[tuple[str, Setting]]:
    label = fixed(one.label, at).partition(",")[0]
    if at.prefix.startswith(("constraints", "safety_rules")) and at("endpoint") in at.sheet.keys("endpoints"):
        row = at.sheet.name("endpoints", at("endpoint"))
    for name, cell in one.cells(at).items():
        of = ", ".join(filter(None, (row, cell.column)))
        text = "" if one.kind.widget == "kept" else one.said(at, at.sheet.values.get(name, ""))
        is_number = one.kind.widget == "number" or name in _SIZE
        yield name, Setting(f"{label} ({of})" if of else label, text, is_number)


def _equally_allocated(definition: TrialDefinition) -> TrialDefinition:
    changes = method_of(definition).equally_allocated(definition, translate(definition))
    return definition.model_copy(update=changes)


def _is_equal_allocation(first: TrialDefinition, other: TrialDefinition) -> bool:
    """Of a design whose arms have unequal ratios."""
    if all(arm.ratio == 1 for arm in first.arms):
        return False
    equal = _equally_allocated(first)
    return is_resized(equal, other) and equal.looks == other.looks


def differences(first: TrialDefinition, other: TrialDefinition, most: int = 3) -> str:
    """What `other` has in place of what `first` has. Empty if they differ in name alone."""
    if _is_equal_allocation(first, other):
        return f"{_EQUAL}, with looks at {text_of(other.looks)}"
    ours = _sheet(first)
    theirs = _sheet(other, ours)
    before, after, parts = _settings(ours), _settings(theirs), []
    for table in filling.TRIAL_TABLES:
        for word, one, another in (("without", ours, theirs), ("with", theirs, ours)):
            extra = [at for at in At(one, "").rows(table) if at.key not in another.keys(table)]
            parts += [f"{word} {row_title(table, at)}" for at in extra]
    for cell, setting in after.items():
        if first.stopping != other.stopping and not theirs.values.get(cell):
            continue  # a default that comes with the rule
        if before[cell].text != setting.text if cell in before else cell in _SIZE:
            alone = cell in _SELF_EXPLAINED or (cell, other.algorithm) == ("trial.algorithm", "uniform")
            parts.append(setting.text if alone else f"{setting.label}: {setting.text}")
    if not parts and other.model_copy(update={"name": first.name}).plain() != first.plain():
        parts = ["another order of arms" if other.arm_names != first.arm_names else "other details"]
    said = "; ".join(parts[:most]) + (f"; and {len(parts) - most} more" if len(parts) > most else "")
    return said[:1].upper() + said[1:]


def is_resized(first: TrialDefinition, other: TrialDefinition) -> bool:
    """Whether two designs differ only in their sample size."""
    ignored = ("name", "looks", "max_participants")
    one, another = ({k: v for k, v in d.plain().items() if k not in ignored} for d in (first, other))
    return one == another and len(first.looks or ()) == len(other.looks or ())


class Variants:
    def __init__(self, definition: TrialDefinition) -> None:
        self._definition, self._sheet = definition, _sheet(definition)
        self._settings = _settings(self._sheet)

    @property
    def numbers(self) -> dict[str, str]:
        """Any figure that can be changed, by cell."""
        settings = self._settings.items()
        return {
            cell: f"{one.label}, now {one.text}"
            for cell, one in settings
            if one.is_number and not cell.endswith(_PACE)
        }

    def edited(self, edits: Edits) -> TrialDefinition:
        sheet = deepcopy(self._sheet)
        sheet.values |= edits
        review = Review(sheet, lambda definition: None)
        if review.definition is None:
            raise Invalid([Fault(problem.message, "value") for problem in review.problems()])
        return review.definition

    def offers(self, study: Study) -> dict[str, Offer]:
        """The sound designs that the study lacks, by a key for their buttons."""
        found = {}
        for key, label, edits in self._offers():
            with suppress(Invalid):
                if new := [design for design in map(self.edited, edits) if study.place_of(design) is None]:
                    found[key] = Offer(label, new)
        return found

    def _offers(self) -> Iterator[tuple[str, str, list[Edits]]]:
        definition = self._definition
        yield "sizes", "Three other sizes", [self._scaled(factor) for factor in (0.6, 1.4, 2)]
        yield "smaller", "A fifth smaller", [self._scaled(0.8)]
        yield "larger", "A quarter larger", [self._scaled(1.25)]
        if looks := definition.looks:
            if cells := self._cells_of("ratio"):
                equal = _equally_allocated(definition)
                sizes = {"trial.looks": text_of(equal.looks), "trial.max_participants": "", "trial.keep": ""}
                yield "equal", _EQUAL, [dict.fromkeys(cells, "") | sizes]
            # With every arm to the end, and as many participants in all.
            each = planned_total(definition) // sum(arm.ratio for arm in definition.arms)
            each = looks[-1] if definition.max_arms else each
            once = {
                "trial.looks": str(each),
                "trial.spending": "_power",
                "trial.futility": "",
                "trial.keep": "",
            }
            yield "once", "A single look", [once if len(looks) > 1 else {}]
            yield from self._selections(looks, each)
            if definition.futility is None:
                yield "futility", "A futility rule", [{"trial.futility": "0.05"}]
            cap = {"trial.max_participants": str(definition.max_participants)}
            yield "rule", "An adaptive rule", [{"trial.stopping": "concurrent", **cap}]
        else:
            uniform = {"trial.algorithm": "uniform"} | (
                {"trial.stopping": "mixture"} if definition.calibration else {}
            )
            yield "equal", _EQUAL, [uniform]
            each = definition.max_participants // len(definition.arms)
            staged = {"trial.stopping": "staged", "trial.looks": text_of([each // 2, each])}
            yield "rule", "Planned looks", [staged | {"trial.max_participants": ""}]
        for field in ("margin", "tolerance"):
            if cells := self._cells_of(field):
                plural = field + ("s" if len(cells) > 1 else "")
                yield field, f"Wider {plural}, by a quarter", [{c: self._widened(c) for c in cells}]

    def _selections(self, looks: list[int], each: int) -> Iterator[tuple[str, str, list[Edits]]]:
        """Other numbers of arms to keep after the first of two looks, with as many participants in all."""
        definition = self._definition
        if len(looks) != 2 or "keep" not in GOALS[definition.goal].takes:
            return
        if definition.keep:
            yield "keep-all", "Keep every arm", [{"trial.keep": "", "trial.looks": text_of([looks[0], each])}]
        ratios = [arm.ratio for arm in definition.arms]
        later = planned_total(definition) - looks[0] * sum(ratios)
        for most, label in ((1, "Keep the leading arm"), (2, "Keep the two leading arms")):
            last = looks[0] + later // round_size(ratios, control_of(definition), [most], 2)
            yield f"keep-{most}", label, [{"trial.keep": str(most), "trial.looks": text_of([looks[0], last])}]

    def _cells_of(self, field: str) -> list[str]:
        return [c for c in self._settings if c.endswith(f".{field}") and self._sheet.values.get(c)]

    def _scaled(self, factor: float) -> Edits:
        if looks := self._definition.looks:
            scaled = [round(factor * n) for n in looks]
            scaled = equal_stages(scaled) if self._definition.max_arms else scaled
            return {"trial.looks": text_of(scaled), "trial.max_participants": ""}
        return {"trial.max_participants": str(round(factor * self._definition.max_participants))}

    def _widened(self, cell: str) -> str:
        size, is_ratio = float(self._sheet.values[cell]), At(self._sheet, cell.rpartition(".")[0]).family.log
        return f"{size**1.25 if is_ratio else size * 1.25:.3g}"
