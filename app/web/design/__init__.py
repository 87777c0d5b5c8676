"""Designing a trial: the form, and a simulation's report."""
