"""The ways to give an entity a vector. Each fills a `VectorTable`, which maps Wikidata items to vectors.

- `on_demand.py`: how a model reads a table, and the methods that add an entity's vector when it is first met.
- `descriptions.py` and `static.py`: the default method, which encodes an entity's title and lead from token embeddings.
- `tables.py`: publishing a table that is made whole, before any classifier is trained.
- `wikipedia2vec/` and `word2vec.py`: training such a table, or importing and exporting one.
"""
