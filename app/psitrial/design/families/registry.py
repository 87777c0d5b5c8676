"""Every family of endpoints, by the `type` that a definition gives."""

from psitrial.design.definition import Endpoint
from psitrial.design.families.base import EndpointFamily
from psitrial.design.families.binary import Binary
from psitrial.design.families.lognormal import Lognormal
from psitrial.design.families.normal import Normal
from psitrial.design.families.ordinal import Ordinal
from psitrial.design.families.time_to_event import TimeToEvent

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
