"""psitrial without a server: the functions that `import psitrial` gives, and what they return."""
