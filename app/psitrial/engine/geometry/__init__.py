"""Means taken as known: Pareto sets, gaps, alternatives, optimal designs and lower bounds."""
