"""These rules in the users' terms: checks, warnings and words. Only this part reads a definition."""
