"""A measurement, compared by its mean."""

from app.design.families.base import EndpointFamily
from app.engine.baseline.fits import ANCOVA


class Normal(EndpointFamily):
    name = "normal"
    fit = ANCOVA
