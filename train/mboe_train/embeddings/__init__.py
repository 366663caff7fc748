"""The ways to give an entity a vector. Each fills a `VectorTable`, which maps Wikidata items to vectors.

- `on_demand.py`: how a model reads a table, and the methods that add an entity's vector when it is first met.
- `link_contexts.py` and `context_vectors.py`: the default method, from the prose around the links to an entity.
- `descriptions.py`: the method `encoder`, from an entity's title and lead.
- `static.py`: the token embeddings by which both of those turn text into vectors.
- `tables.py`: publishing a table that is made whole, before any classifier is trained.
- `wikipedia2vec/` and `word2vec.py`: training such a table, or importing and exporting one.
"""

CONTEXTS = "contexts"  # the default method
FROM_TOKENS = (CONTEXTS, "encoder")  # the methods that make vectors from an encoder's token embeddings
