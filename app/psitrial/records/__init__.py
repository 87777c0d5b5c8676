"""What is recorded of participants, and what an upload would change in that. No storage."""
