"""Explain, sign and verify. Plain data in, no storage."""
