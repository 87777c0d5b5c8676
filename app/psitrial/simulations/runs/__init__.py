"""One design on one scenario: a run, a batch of them, and their summary."""
