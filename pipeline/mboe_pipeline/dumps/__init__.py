"""Readers for the formats that Wikimedia publishes."""
