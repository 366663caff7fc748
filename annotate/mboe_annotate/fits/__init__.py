"""Fitting a method to a wiki, in stages that can be resumed, and opening the saved fit."""
