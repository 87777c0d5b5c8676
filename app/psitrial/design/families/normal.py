"""A measurement, compared by its mean."""

from psitrial.design.families.base import EndpointFamily
from psitrial.engine.baseline.fits import ANCOVA


class Normal(EndpointFamily):
    name = "normal"
    fit = ANCOVA
