"""The definition as users write it, and its translation to and from the engine's arrays."""
