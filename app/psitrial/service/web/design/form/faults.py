"""The API's messages in the form's words."""

import re
from collections.abc import Collection
from functools import cache
from itertools import chain

from psitrial.service.web.design.form import options
from psitrial.service.web.design.form.filling import FILL_IN
from psitrial.service.web.design.form.inputs import At
from psitrial.service.web.design.form.sheet import Sheet
from psitrial.service.web.design.form.steps import INPUTS
from psitrial.service.web.frame.forms import plain

_REWORDED = {
    "Field required": FILL_IN,
    "required: ": "",
    "runs × arms × max_participants, over": "this study is too large: runs × arms × participants, over",
    "an arm with `control: true`": "an arm that is ticked as the control",
    "give an arm `control: true`": "tick an arm as the control, under Arms",
    "set it to 'control'": "measure it against a control",
    "set stopping 'staged' and `looks`": "choose them under Size and looks",
    "give `type` 'number'": "make it a number",
    ", 'obrien-fleming', 'pocock', or a share from 0 to 1 for each look": (
        " or, for a list, a share from 0 to 1 for each look"
    ),
    "must have `better` 'higher' or 'lower'": "must be better when higher, or when lower",
    "`better` 'higher' or 'lower'": "a direction that is better, higher or lower",
    "give one of endpoint and weights": "give at least one weight",
    "give one of means and data": "fill in what is true of each arm",
    "Input should be a valid integer": "write whole numbers",
    "Input should be greater than or equal to": "it must be at least",
    "Input should be less than or equal to": "it must be at most",
    "Input should be greater than": "it must be above",
    "Input should be less than": "it must be below",
    "Input should be": "it must be",
    "List should have": "there must be",
    " after validation": "",
    "a binary endpoint": "a yes-or-no endpoint",
    "needs stopping 'staged', with its `looks`; set that": "needs 'staged', under Size; choose it",
    "a lognormal endpoint": "a titre or concentration",
    "give the endpoint a window": "give the endpoint its days of follow-up",
    "constraint": "requirement",
    "; remove it": "; leave it blank",
}
# The API's messages follow a field's name.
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
_OFFER_OF_LOOKS = re.compile(r'set "stopping": "staged" and "looks": \[(.*?)\].*?\.')
# A quoted value, or a field's name: in backticks, or with an underscore.
_TERM = re.compile(r"(?<!\w)'([^']*)'|`(\w+)`|\b([a-z]+(?:_[a-z]+)+)\b")


@cache
def _labels() -> tuple[dict[str, str], dict[str, str]]:
    """Of the fields, and of the values that are chosen."""
    at = At(Sheet(), "trial")
    # The last with a name wins: `margin` is an endpoint's, before it is a part of `choose_by`.
    inputs = sorted(chain(*reversed(INPUTS.values())), key=lambda one: "." not in one.path)
    fields = {one.path.rpartition(".")[2]: one.label for one in inputs if isinstance(one.label, str)}
    chosen = {**options.goals(at), **options.RULES, **options.types(at)}
    return fields, {value: said if isinstance(said, str) else said.label for value, said in chosen.items()}


def reworded(message: str, names: Collection[str]) -> str:
    """`names` are the user's own, which stay as they are."""
    fields, values = _labels()

    def term(match: re.Match[str]) -> str:
        word = match[1] or match[2] or match[3] or ""
        if word in names:
            return match[0]
        label = values.get(word, word) if match[1] is not None else fields.get(word, match[2])
        return f"“{label}”" if label else match[0]

    message = _OFFER_OF_LOOKS.sub(r"choose “Planned looks” under Size and looks, at \1.", message)
    for theirs, ours in _REWORDED.items():
        if not any(theirs in name for name in names):
            message = message.replace(theirs, ours)
    if message.startswith(_VERBS):
        message = f"it {message}"
    return plain(_TERM.sub(term, message))
