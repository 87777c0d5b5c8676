"""psitrial: adaptive clinical trials with several endpoints."""

__version__ = "0.3.0"
