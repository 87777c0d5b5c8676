"""Arrays in, arrays out. A live trial, a simulation and `psitrial verify` all run this code."""
