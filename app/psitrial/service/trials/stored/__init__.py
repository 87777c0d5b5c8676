"""A trial as it is stored: opening it under its lock, its participants, and the check of it all."""
