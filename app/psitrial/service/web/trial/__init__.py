"""Running a trial."""
