"""Whether `choose_by` says what to choose by, and within what margin."""

from collections.abc import Iterator

from psitrial.definition.constraints import weight_objections
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.goal import ChooseBy
from psitrial.errors import Fault, Message, unknown

_WHY = "without a margin, two arms that are nearly level may never be told apart"


def choice_faults(definition: TrialDefinition) -> Iterator[Fault]:
    if definition.choose_by is not None:
        for field, message in _objections(definition, definition.choose_by):
            yield Fault(message, field)


def _objections(definition: TrialDefinition, choice: ChooseBy) -> Iterator[tuple[str, str]]:
    names = definition.endpoint_names
    if (choice.endpoint is None) == (choice.weights is None):
        yield "choose_by", Message("give one of endpoint and weights", code="no_measure")
    elif choice.weights is not None:
        for message in weight_objections(definition, choice.weights):
            yield "choose_by.weights", message
        if not choice.margin:
            yield "choose_by.margin", f"required, and above 0: {_WHY}"
    elif choice.endpoint not in names:
        yield "choose_by.endpoint", unknown("endpoint", str(choice.endpoint), names)
    else:
        endpoint = definition.endpoints[names.index(choice.endpoint)]
        if choice.margin is not None:
            yield (
                "choose_by.margin",
                Message("is for {`weights`}; give the endpoint its own {`margin`} instead"),
            )
        elif endpoint.better == "neither":
            yield (
                "choose_by.endpoint",
                Message(
                    "give {name!r} {`better`} 'higher' or 'lower'", code="no_direction", name=endpoint.name
                ),
            )
        elif not endpoint.margin or (family_of(endpoint).log and endpoint.margin == 1):
            yield "choose_by", Message("give {name!r} a {`margin`}: {why}", name=endpoint.name, why=_WHY)
