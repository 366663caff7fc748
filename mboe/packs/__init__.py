"""Packs: one built and fitted language, in a form that others can download in place of building it themselves.

`packing.py` writes a pack and `pulling.py` installs one. `layout.py` describes the format. A pack that is read may come
from anyone, so it is untrusted input, and is validated before any of it is used.
"""
