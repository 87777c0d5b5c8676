"""The final report in words, tables and figures. It works out no number."""
