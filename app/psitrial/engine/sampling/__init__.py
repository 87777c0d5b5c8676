"""Allocation that does not depend on outcomes: equal shares, simple draws, permuted blocks and strata."""
