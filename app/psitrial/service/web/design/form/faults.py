"""The API's messages in the form's words."""

from functools import cache
from itertools import chain

from psitrial.errors import worded
from psitrial.reports.presenting import sentence
from psitrial.service.web.design.form import options
from psitrial.service.web.design.form.inputs import At
from psitrial.service.web.design.form.sheet import Sheet
from psitrial.service.web.design.form.steps import INPUTS
from psitrial.service.web.frame import messages

TERMS = {
    "constraint": "requirement",
    "constraints": "requirements",
    "a binary endpoint": "a yes-or-no endpoint",
    "a lognormal endpoint": "a titre or concentration",
    "a window": "its days of follow-up",
    "`covariates`": "the baseline values",
    "`effects`": "effects by level",
    "max_open_cohorts": "the number of cohorts that may be open at once",
}
BY_CODE = messages.BY_CODE | {
    "study_too_large": (
        "this study is too large: {what} comes to {size:,} and may be {limit:,}; use at most {runs:,} runs, "
        "or fewer scenarios"
    ),
    "needs_control": "needs an arm that is ticked as the control",
    "compared_with_control": "{why}; tick an arm as the control, under Arms",
    "levels_need_control": (
        "levels have no mean to limit; tick an arm as the control, under Arms, and measure against it, or "
        "give {`from_level`}"
    ),
    "needs_looks": "needs {'staged'}, under Size and looks; choose it, or remove this",
    "family_needs_looks": "needs planned looks; choose them under Size and looks",
    "use_looks": "choose {'staged'} under Size and looks, at {first}, {last}",
    "spending": "must be a power from 0.1 to 10 or, for a list, a share from 0 to 1 for each look",
    "nothing_to_search": "only a design with planned looks can be searched; use Find the size instead",
    "no_levels": "list a category's levels, or make it a number",
    "nothing_compared": "at least one endpoint must be better when higher, or when lower",
    "no_direction": "give {name!r} a direction that is better, higher or lower",
    "no_measure": "give at least one weight",
    "no_means": "fill in what is true of each arm",
}
# A message may follow a field's name. Beside an input, it needs a subject.
_VERBS = (
    "must ",
    "is ",
    "was ",
    "has ",
    "needs ",
    "applies ",
    "takes ",
    "holds ",
    "lacks ",
    "limits ",
    "comes ",
)


@cache
def terms() -> dict[str, str]:
    """The form's label for each field, and for each value that can be chosen."""
    at = At(Sheet(), "trial")
    # The last with a name wins: `margin` is an endpoint's, before it is a part of `choose_by`.
    inputs = sorted(chain(*reversed(INPUTS.values())), key=lambda one: "." not in one.path)
    fields = {one.path.rpartition(".")[2]: one.label for one in inputs if isinstance(one.label, str)}
    chosen = {**options.goals(at), **options.RULES, **options.types(at), **options.procedures(at)}
    labels = {f"`{name}`": label for name, label in fields.items()}
    labels |= {name: label for name, label in fields.items() if "_" in name}
    labels |= {repr(value): said if isinstance(said, str) else said.label for value, said in chosen.items()}
    return {term: f"“{label}”" for term, label in labels.items()} | TERMS


def reworded(message: str) -> str:
    text = worded(message, BY_CODE, terms())
    return sentence(f"it {text}" if text.startswith(_VERBS) else text)
