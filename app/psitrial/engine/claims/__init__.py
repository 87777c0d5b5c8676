"""From data to claims, and from claims to how near each arm is to a status."""
