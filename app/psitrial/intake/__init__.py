"""Files and EDC formats in, outcome rows out. No storage.

`files` is the way in: `formats` makes a table, and `meaning` reads it through a `mapping` into `rows`.
"""
