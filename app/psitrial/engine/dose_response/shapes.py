"""The dose-response models, and what a design asks of them."""

from typing import Any, Literal, NamedTuple

import numpy as np

from psitrial.engine.compiled import Floats, inner

ModelName = Literal["linear", "emax", "sigmoid-emax", "quadratic", "exponential"]


class Parameter(NamedTuple):
    """A nonlinear parameter, with the bounds of its estimate. They are those of the DoseFinding package."""

    name: str
    low: float
    high: float
    is_dose: bool = True  # it is then a multiple of the highest dose, as its bounds are


class Model(NamedTuple):
    """The mean is an intercept plus a coefficient times each term."""

    title: str
    coefficients: dict[str, int]  # their names, each with the power of the dose by which it is divided
    formulas: tuple[int, ...]  # of its terms
    nonlinear: tuple[Parameter, ...] = ()

    @property
    def size(self) -> int:
        """Its number of parameters, which is also the fewest arms that it can be fitted to."""
        return 1 + len(self.coefficients) + len(self.nonlinear)

    def terms(self, doses: Floats, *nonlinear: Floats | float) -> list[Floats]:
        first, last = (nonlinear[0], nonlinear[-1]) if nonlinear else (0.0, 0.0)
        return [term_at(formula, doses, first, last) for formula in self.formulas]


_LINEAR, _SQUARE, _EMAX, _SIGMOID, _EXPONENTIAL = range(5)


@inner
def term_at(formula: int, dose: Any, first: Any, last: Any) -> Any:
    """Of doses as shares of the highest, and of the first and the last nonlinear parameter."""
    if formula == _SIGMOID:
        odds = (dose / first) ** last
        return odds / (1 + odds)
    if formula == _EMAX:
        return dose / (first + dose)
    if formula == _EXPONENTIAL:
        return np.expm1(dose / first)
    return dose * dose if formula == _SQUARE else dose


_ED50 = Parameter("ed50", 0.001, 1.5)
MODELS: dict[ModelName, Model] = {
    "linear": Model("linear", {"slope": 1}, (_LINEAR,)),
    "emax": Model("Emax", {"emax": 0}, (_EMAX,), (_ED50,)),
    "sigmoid-emax": Model(
        "sigmoid Emax", {"emax": 0}, (_SIGMOID,), (_ED50, Parameter("hill", 0.5, 10, is_dose=False))
    ),
    "quadratic": Model("quadratic", {"b1": 1, "b2": 2}, (_LINEAR, _SQUARE)),
    "exponential": Model("exponential", {"e1": 0}, (_EXPONENTIAL,), (Parameter("delta", 0.1, 2),)),
}


def guesses_of(model: ModelName) -> tuple[Parameter, ...]:
    """What a protocol must state to fix the model's shape. A quadratic's is the dose at which it peaks."""
    return (Parameter("peak", 0.1, 10),) if model == "quadratic" else MODELS[model].nonlinear


class Shape(NamedTuple):
    """A candidate shape: a model, with a guess at each parameter that its contrast depends on."""

    model: ModelName
    guesses: tuple[float, ...]  # in the users' units

    def at(self, doses: Floats) -> Floats:
        """Its mean at each dose, up to a constant and a positive factor."""
        top = doses.max()
        pairs = zip(self.guesses, guesses_of(self.model), strict=True)
        guesses, shares = [guess / top if kind.is_dose else guess for guess, kind in pairs], doses / top
        if self.model == "quadratic":
            return np.asarray(shares - shares * shares / (2 * guesses[0]))
        return MODELS[self.model].terms(shares, *guesses)[0]


class DoseResponse(NamedTuple):
    measure: int
    doses: Floats  # by arm. The control's is the lowest
    shapes: tuple[Shape, ...]
    means: Floats  # [shape, arm]: each shape at the doses
    target: float | None  # the gain over the control whose dose is sought
