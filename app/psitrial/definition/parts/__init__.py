"""The parts of a definition that have fields of their own."""
