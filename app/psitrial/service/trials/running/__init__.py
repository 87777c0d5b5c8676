"""What changes a trial: define, allocate, record, look, close and certify."""
