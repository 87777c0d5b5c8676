"""Allocation that does not depend on outcomes: equal shares, permuted blocks and strata."""
