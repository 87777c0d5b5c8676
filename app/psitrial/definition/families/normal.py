"""A measurement, compared by its mean."""

from psitrial.definition.families.base import EndpointFamily
from psitrial.engine.baseline.fits import ANCOVA


class Normal(EndpointFamily):
    name = "normal"
    title = "Measurement"
    fit = ANCOVA
