"""The pages for accounts, roles and tokens."""
