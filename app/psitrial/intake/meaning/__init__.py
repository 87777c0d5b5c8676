"""Second step: a `FileTable` and a mapping become participants and their values."""
