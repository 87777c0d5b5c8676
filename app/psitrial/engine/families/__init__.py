"""How each family of endpoints is summed up, drawn and tested. Their words are in `design/families`."""
