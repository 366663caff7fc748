"""Grids of recipes and seeds, and the baselines beside them."""
