"""The index of entities, which answers questions about pages without reading a Parquet table.

`indexing.py` writes it, `opening.py` opens it, and `index.py` queries it. `search.py` finds pages by partial titles,
and `translations.py` finds an entity's titles in other languages.
"""
