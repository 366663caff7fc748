"""Mention keys, the matcher, the LMDB store and the table of entity vectors."""
