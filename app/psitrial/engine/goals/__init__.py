"""What a trial sets out to show: one file for each goal."""
