"""Measurements and drills that are too long, or too noisy, to be tests."""
