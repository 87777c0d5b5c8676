"""All that differs between types of endpoint, as users meet it: one file for each."""
