"""Every family of endpoints, by the `type` that a definition gives."""

from app.design.definition import Endpoint
from app.design.families.base import EndpointFamily
from app.design.families.binary import Binary
from app.design.families.lognormal import Lognormal
from app.design.families.normal import Normal
from app.design.families.ordinal import Ordinal
from app.design.families.time_to_event import TimeToEvent

FAMILIES: dict[str, EndpointFamily] = {
    family.name: family
    for family in (
        Normal(),
        Lognormal(),
        Binary(),
        Ordinal(),
        TimeToEvent(),
    )
}
# A weighted sum of endpoints is a plain number, whatever they are.
SUM = FAMILIES["normal"]


def family_of(endpoint: Endpoint) -> EndpointFamily:
    return FAMILIES[endpoint.type].of(endpoint)
