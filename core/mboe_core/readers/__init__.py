"""Reading users' documents, from their files and from the lists and columns that Python callers pass."""
