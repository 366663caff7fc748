"""Ways to give an entity a vector."""
