"""Cleaning raw text for matching, while the offsets in the results stay those of the user's strings.

`steps.py` runs the steps, which are in `layout.py`, `addresses.py` and `mboe_core.readers.markup`. Each step only lists
edits. `edits.py` applies them, and maps spans back through them.
"""
