"""First step: the bytes of each format become a `FileTable`, whose cells have no meaning yet."""
