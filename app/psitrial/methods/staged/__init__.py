"""Planned looks with error spending. docs/staged.md has the proofs."""
