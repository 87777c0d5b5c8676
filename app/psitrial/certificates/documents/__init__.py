"""A result and a certificate, as they are served, stored and signed. Fields are added, never removed."""
