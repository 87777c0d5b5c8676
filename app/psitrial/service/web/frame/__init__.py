"""What every page stands on: access, sign-in, forms and templates."""
