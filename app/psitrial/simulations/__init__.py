"""Operating characteristics of a design, from the engine that runs the live trial."""
