"""The names that a user adds, fixes or blocks, which apply on top of any store."""
