"""The versions on which a result's numbers depend, for a certificate or a report to state."""

from importlib.metadata import version

from psitrial import __version__

SOFTWARE = {"psitrial": __version__} | {name: version(name) for name in ("numpy", "scipy", "numba")}
