"""Plots. Only `canvas` imports Matplotlib, and not until it is first needed."""
