"""A measurement, compared by its mean."""

from app.design.families.base import EndpointFamily


class Normal(EndpointFamily):
    name = "normal"
