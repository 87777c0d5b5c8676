"""How each type of endpoint is summarised, simulated and tested. Its wording is in `definition/families`."""
