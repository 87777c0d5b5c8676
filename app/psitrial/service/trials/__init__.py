"""The life of a trial: define, allocate, record, look, close."""
