"""What a build makes for one language, and the code that reads it to find names in text.

A *dictionary* maps each *mention key* (a normalised phrase, see `keys.py`) to the entities that it may refer to.
`compiler.py` writes one to an LMDB file (`store.py`), `lexicon.py` reads that file, and `finding.py` takes a text
through `cleaning/`, `truecasing/`, `matcher/` and `own_names/`. `dictionary.py` has the public class.

`entities/` is the index for looking up and searching pages, and `vectors.py` is the table of entity vectors.
"""
