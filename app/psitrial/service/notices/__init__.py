"""Notices by mail and by webhook: who is told what, the outbox, and its delivery."""
