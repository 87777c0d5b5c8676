"""Second step: a `Table` and a mapping become participants and their values."""
