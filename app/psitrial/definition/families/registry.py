"""Every family of endpoints, by the `type` that a definition gives."""

from psitrial.definition.families.base import EndpointFamily
from psitrial.definition.families.binary import Binary
from psitrial.definition.families.count import Count
from psitrial.definition.families.lognormal import Lognormal
from psitrial.definition.families.normal import Normal
from psitrial.definition.families.ordinal import Ordinal
from psitrial.definition.families.risk_ratio import RiskRatio
from psitrial.definition.families.time_to_event import TimeToEvent
from psitrial.definition.parts.endpoint import Endpoint

FAMILIES: dict[str, EndpointFamily] = {
    family.name: family
    for family in (
        Binary(),
        Normal(),
        Lognormal(),
        Ordinal(),
        TimeToEvent(),
        Count(),
    )
}
# What a weighted sum of endpoints is, whatever they are.
PLAIN_NUMBER = FAMILIES["normal"]
# What the rate of an event is, where a constraint finds one in an endpoint's values.
RATE, RATE_RATIO = FAMILIES["binary"], RiskRatio()


def family_of(endpoint: Endpoint) -> EndpointFamily:
    return FAMILIES[endpoint.type].of(endpoint)
