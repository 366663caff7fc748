"""Own names: those that a user adds, fixes or blocks with `--names`. They apply on top of any dictionary.

`reading.py` reads the user's files, `indexing.py` builds a matcher from them for one language, and `matching.py` finds
them in text. `hashed.py` holds them without their text, for an exported model.
"""
