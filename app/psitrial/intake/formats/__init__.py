"""First step: the bytes of each format become a `Table`, whose cells have no meaning yet."""
