"""The web service: what stores trials, and the doors to it. The library imports nothing from here."""
