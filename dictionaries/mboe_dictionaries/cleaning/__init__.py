"""Cleaning raw text for matching, while the offsets in the results stay those of the user's strings.

`steps.py` runs the steps, which are in `mail.py`, `mboe_core.readers.markup`, `layout.py` and `hashtags.py`. Each step
only lists edits. `mboe_core.native.edits` applies them, and `cleaned.py` maps spans back through them.
"""
