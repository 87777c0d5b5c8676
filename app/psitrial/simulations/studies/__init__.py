"""A whole study: its request, sizing, calibration and lower bounds."""
