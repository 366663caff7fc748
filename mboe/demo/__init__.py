"""A miniature wiki in three languages, and a tour of mboe on it."""
