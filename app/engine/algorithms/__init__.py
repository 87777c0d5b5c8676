"""One file per algorithm, and the registry that lists them."""
