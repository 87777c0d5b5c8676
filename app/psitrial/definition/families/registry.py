"""Every family of endpoints, by the `type` that a definition gives."""

from psitrial.definition.definition import Endpoint
from psitrial.definition.families.base import EndpointFamily
from psitrial.definition.families.binary import Binary
from psitrial.definition.families.lognormal import Lognormal
from psitrial.definition.families.normal import Normal
from psitrial.definition.families.ordinal import Ordinal
from psitrial.definition.families.time_to_event import TimeToEvent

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
