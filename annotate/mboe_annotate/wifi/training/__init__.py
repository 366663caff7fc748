"""Fitting the wikifier. `learning.py` counts a wiki, builds its link graph, trains on its articles, and validates."""
