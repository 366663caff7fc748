"""Data sets, read in their own layouts."""
