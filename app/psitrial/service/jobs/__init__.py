"""Studies as stored jobs of the service."""
