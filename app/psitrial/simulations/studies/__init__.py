"""A whole study: its request, sizing, calibration, the search for a design, and lower bounds."""
