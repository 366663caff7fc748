"""Truecasing: restoring the usual case of words in text that is in lower case, in capitals or in Title Case.

A build learns a model from the wiki's prose (`learning.py`), and keeps it in the store as hash tables
(`case_tables.py`). `restoring.py` applies it to a user's text before matching.
"""
