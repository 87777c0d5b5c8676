"""Which arm comes next: one file for each algorithm."""
