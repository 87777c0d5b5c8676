"""The link that pulls a file of records from a REDCap project."""
