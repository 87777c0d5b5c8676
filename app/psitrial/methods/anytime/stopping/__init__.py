"""When a trial may stop: one file for each rule, looked up by name and rules version."""
