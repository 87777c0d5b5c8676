"""Files and EDC formats in, outcome rows out. No storage."""
