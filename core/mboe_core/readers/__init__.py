"""Users' documents, from their files and from Python's columns."""
