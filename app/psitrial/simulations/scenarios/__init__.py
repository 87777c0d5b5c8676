"""What might be true: scenarios, the participants that they give, and the hardest ones."""
