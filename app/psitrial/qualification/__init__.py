"""`psitrial qualify`: checks of this installation, and their report for a quality manager."""
