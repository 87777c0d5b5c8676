"""A definition's `dose_response`: its checks, its default shapes, its translation and its words."""

from collections.abc import Iterator

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.goal import CandidateShape
from psitrial.definition.phrases import listed, number
from psitrial.definition.scales import scale_of
from psitrial.definition.visits import headings
from psitrial.definition.wording import quantities
from psitrial.engine.compiled import Floats
from psitrial.engine.dose_response.contrasts import varies
from psitrial.engine.dose_response.shapes import MODELS, DoseResponse, ModelName, Shape, guesses_of
from psitrial.errors import Fault, Message, unknown

# The guesses of the default shapes. A dose is a share of the highest.
_DEFAULT_GUESSES: dict[ModelName, tuple[float, ...]] = {
    "linear": (),
    "emax": (0.1,),
    "sigmoid-emax": (0.5, 3),
    "quadratic": (0.7,),
    "exponential": (0.5,),
}
# A guess may lie so many times beyond the bounds of its estimate. Further out, a shape is a step or a line.
_BEYOND = 4
# Two doses closer than this share of the highest are the same, as far as a fit can tell.
_SAME_DOSE = 1e-6
_GUESSES = [field for field in CandidateShape.model_fields if field != "model"]


def default_shapes(doses: list[float]) -> list[CandidateShape]:
    """One of each model that there are enough doses for."""
    return [
        CandidateShape.model_validate(
            {"model": model}
            | {
                kind.name: float(f"{guess * (max(doses) if kind.is_dose else 1):.12g}")
                for kind, guess in zip(guesses_of(model), guesses, strict=True)
            }
        )
        for model, guesses in _DEFAULT_GUESSES.items()
        if MODELS[model].size <= len(doses)
    ]


def doses_of(definition: TrialDefinition) -> list[float]:
    return [arm.dose or 0.0 for arm in definition.arms]


def shapes_of(definition: TrialDefinition) -> list[CandidateShape]:
    given = definition.dose_response
    return [] if given is None else given.shapes or default_shapes(doses_of(definition))


def with_shapes(definition: TrialDefinition) -> TrialDefinition:
    if (given := definition.dose_response) is None or given.shapes:
        return definition
    spelt_out = given.model_copy(update={"shapes": shapes_of(definition)})
    return definition.model_copy(update={"dose_response": spelt_out})


def dose_response_of(definition: TrialDefinition) -> DoseResponse | None:
    if (given := definition.dose_response) is None:
        return None
    measure, doses = (
        definition.endpoint_names.index(given.endpoint),
        np.array(doses_of(definition), np.float64),
    )
    shapes = tuple(map(_engine_shape, shapes_of(definition)))
    target = None if given.target is None else scale_of(definition.endpoints[measure]).size(given.target)
    return DoseResponse(measure, doses, shapes, np.array([shape.at(doses) for shape in shapes]), target)


def _engine_shape(shape: CandidateShape) -> Shape:
    return Shape(shape.model, tuple(getattr(shape, kind.name) for kind in guesses_of(shape.model)))


def shape_text(shape: CandidateShape) -> str:
    """Such as "sigmoid Emax (ed50 20, hill 3)"."""
    guesses = [f"{kind.name} {number(getattr(shape, kind.name), 6)}" for kind in guesses_of(shape.model)]
    return MODELS[shape.model].title + (f" ({', '.join(guesses)})" if guesses else "")


def trend_text(definition: TrialDefinition) -> str:
    """The claim that the test for trend makes."""
    assert definition.dose_response is not None
    return f"{headings(definition, [definition.dose_response.endpoint])[0]} depends on the dose"


def target_text(definition: TrialDefinition) -> str:
    """What the target dose does, such as "raises fev1 by 0.3 against the control". It may be empty."""
    if (given := definition.dose_response) is None or given.target is None:
        return ""
    measure = definition.endpoint_names.index(given.endpoint)
    quantity = quantities(definition)[measure]
    moves = "lowers" if definition.endpoints[measure].better == "lower" else "raises"
    return f"{moves} {quantity.label} by {quantity.size(given.target, 6)} against the control"


def dose_response_faults(definition: TrialDefinition) -> Iterator[Fault]:
    if definition.dose_response is None or definition.goal != "dose-response":
        return
    yield from _endpoint_faults(definition)
    if not definition.constraints:
        shares = [
            f"arms[{index}].error_share" for index, arm in enumerate(definition.arms) if arm.error_share
        ]
        for field in shares + ["shortlist_size"] * bool(definition.shortlist_size):
            yield Fault(Message("is about meeting the {constraints}; give one, or remove it"), field)
    if dose_faults := list(_dose_faults(definition)):
        yield from dose_faults
        return
    shapes, doses = definition.dose_response.shapes or [], np.array(doses_of(definition), np.float64)
    for index, shape in enumerate(shapes):
        where = f"dose_response.shapes[{index}]"
        if shape in shapes[:index]:
            yield Fault(Message("repeats the shape {shape}; remove it", shape=shape.model), where)
        for field, message in _shape_objections(shape, doses):
            yield Fault(message, where + field)


def _endpoint_faults(definition: TrialDefinition) -> Iterator[Fault]:
    assert definition.dose_response is not None
    name, target, names = (
        definition.dose_response.endpoint,
        definition.dose_response.target,
        definition.endpoint_names,
    )
    if name not in names:
        yield Fault(unknown("endpoint", name, names), "dose_response.endpoint")
        return
    family = family_of(endpoint := definition.endpoints[names.index(name)])
    if endpoint.better == "neither":
        message = Message("give {name!r} {`better`} 'higher' or 'lower'", code="no_direction", name=name)
        yield Fault(message, "dose_response.endpoint")
    if target is not None and target <= family.log:
        size = "a ratio above 1" if family.log else "above 0"
        yield Fault(
            f"must be {size}: it is the size of a benefit, whichever way is better", "dose_response.target"
        )
    elif target is not None and (objection := family.margin_objection(target)):
        yield Fault(objection, "dose_response.target")


def _dose_faults(definition: TrialDefinition) -> Iterator[Fault]:
    arms, doses = definition.arms, doses_of(definition)
    if not any(arm.control for arm in arms):
        yield Fault(Message("needs an arm with `control: true`", code="needs_control"), "goal")
    for index, arm in enumerate(arms):
        where, earlier = f"arms[{index}].dose", [other for other in arms[:index] if other.dose is not None]
        twins = [
            other for other in earlier if abs((other.dose or 0) - doses[index]) <= _SAME_DOSE * max(doses)
        ]
        if arm.dose is None:
            yield Fault("required: give every arm its dose, in one unit, and 0 for a placebo", where)
        elif twins:
            yield Fault(
                Message("is also the dose of {name!r}; each arm needs its own", name=twins[0].name), where
            )
        elif arm.control and any(other.dose is not None and other.dose < arm.dose for other in arms):
            yield Fault("must be the lowest, since this is the control; a placebo's is 0", where)
        elif definition.dose_order and not arm.control and any((o.dose or 0) > arm.dose for o in earlier):
            yield Fault(Message("must be above the doses before it, as {`dose_order`} says"), where)


def _shape_objections(shape: CandidateShape, doses: Floats) -> Iterator[tuple[str, str]]:
    kinds, model = {kind.name: kind for kind in guesses_of(shape.model)}, MODELS[shape.model]
    objections = []
    for field in _GUESSES:
        guess, kind = getattr(shape, field), kinds.get(field)
        if kind is None:
            takes = f"only {listed(list(kinds))}" if kinds else "no guess"
            objections += [(f".{field}", f"the {model.title} shape takes {takes}; remove {field}")] * (
                guess is not None
            )
            continue
        unit = float(doses.max()) if kind.is_dose else 1.0
        low, high = kind.low * unit / _BEYOND, kind.high * unit * _BEYOND
        if guess is None or not low <= guess <= high:
            span = f"from {number(low)} to {number(high)}"
            objections.append((f".{field}", f"the {model.title} shape needs a guess at {field}, {span}"))
    yield from objections
    if model.size > len(doses):
        lack = f"needs {model.size} arms with the control, and there are {len(doses)}"
        yield "", f"the {model.title} shape {lack}; add a dose, or remove the shape"
    elif not objections and not varies(_engine_shape(shape).at(doses)[None])[0]:
        yield "", f"the {model.title} shape is level over these doses; change its guesses"
