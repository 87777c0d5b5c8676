"""Log e-values, one file per family of endpoints."""
