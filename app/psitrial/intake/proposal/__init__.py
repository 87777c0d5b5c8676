"""A first mapping for a file, from its own columns, visits and codes, and what any mapping reads."""
