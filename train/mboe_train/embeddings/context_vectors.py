"""Make entity vectors from how Wikipedia links each entity. This is the method `contexts`, which is the default.

`link_contexts.py` has counted the terms around the links to each page, in each wiki. A term's vector is the mean of its
tokens' embeddings in a multilingual encoder, less the mean term of its wiki, so all the wikis share one space. With
unit() for scaling to length 1, and n for the number of contexts that a wiki has for the entity:

    topic  = unit(sum over terms of count * idf * the term's vector)
    vector = unit(sum over wikis of sqrt(n) * topic + the title's vector)

So the title decides for an entity with no links, and counts for little beside many. An entity is identified by its
item, the number of its Wikidata QID (17 for Q17).
"""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from mboe_core.arrays import Array, expand_ranges
from mboe_core.folder import DataFolder
from mboe_core.native import strings
from mboe_core.native.string_views import taken_views
from mboe_dictionaries.entities.arrays import string_column
from mboe_dictionaries.entities.opening import open_index
from mboe_train.embeddings.link_contexts import open_link_contexts
from mboe_train.embeddings.static import StaticEncoder, unit_length, weighted_sums
from mboe_train.wiki_statistics import Arrays, WikiStatistics

FOLDER = "terms"  # the subfolder of a table of entity vectors that has each wiki's term vectors


class ContextEncoder:
    """Computes the module's formula for the table of vectors in the folder `table`, whose wikis are `langs`."""

    def __init__(self, folder: DataFolder, table: Path, tokens: StaticEncoder, langs: Sequence[str]) -> None:
        self._folder = folder
        self._tokens = tokens
        self._langs = langs
        # The cache's key covers the vocabulary, since a build's contexts may be counted again with another.
        self._terms = WikiStatistics(folder, table / FOLDER, self._embed_terms, self._vocabulary_checksum)

    def _vocabulary_checksum(self, lang: str) -> int:
        return zlib.crc32(open_link_contexts(self._folder, lang)["term"].data)

    def _embed_terms(self, lang: str) -> Arrays:
        """Return the `vectors` [terms, width] of a wiki's terms, and the `centre` [width] that was taken from them."""
        contexts = open_link_contexts(self._folder, lang)
        vectors = self._tokens.encode(strings.to_arrow(string_column(contexts, "term")).to_pylist())
        # A term's weight in the wiki's prose is its IDF times its document frequency, which is exp(-idf).
        weights = contexts["idf"] * np.exp(-contexts["idf"])
        centre = weights @ vectors / max(weights.sum(), 1e-9)
        return {"vectors": unit_length(vectors - centre).astype(np.float16), "centre": centre}

    def prepare(self) -> None:
        """Count the contexts of every built wiki that has none yet. After that, `encode` needs no DuckDB or polars."""
        for lang in self._folder.languages():
            self._terms.of(lang)

    def _add_wiki(self, lang: str, items: Array, sums: Array, is_wanted: Array) -> Array:
        """Add one wiki's part of the formula to `sums` [items, width], and return a mask of the items that it has.

        Only the items that `is_wanted` marks are looked up.
        """
        index = open_index(self._folder, lang)
        pages = np.where(is_wanted, index.by_item(items), -1)
        has_page = pages >= 0
        if not has_page.any():
            return has_page
        pages = pages[has_page]
        contexts = open_link_contexts(self._folder, lang)
        terms = self._terms.of(lang)

        owners, entries = expand_ranges(contexts["starts"][pages], contexts["starts"][pages + 1])
        columns = contexts["entries"][entries]
        tf_idf = contexts["counts"][entries] * contexts["idf"][columns]
        weights = sparse.csr_array((tf_idf, (owners, columns)), (len(pages), len(contexts["idf"])))
        topics = unit_length(weighted_sums(weights, terms["vectors"]))  # [pages, width]
        title_texts = taken_views(string_column(index.arrays, "title"), pages).to_pylist()
        titles = unit_length(self._tokens.encode(title_texts) - terms["centre"])
        sums[has_page] += np.sqrt(contexts["contexts"][pages, None], dtype=np.float32) * topics + titles
        return has_page

    def encode(self, items: Array) -> tuple[Array, Array]:
        """Return the items that have a page in a built wiki, and their vectors, [those items, width].

        A wiki that was built after the table is read only for the items that the table's own wikis lack. So building
        a language changes no vector that a model may have been trained with.
        """
        built = self._folder.languages()
        own_langs = [lang for lang in built if lang in self._langs]
        later_langs = [lang for lang in built if lang not in self._langs]
        sums = np.zeros((len(items), self._tokens.matrix.shape[1]), np.float32)
        has_page = np.zeros(len(items), bool)
        for langs in (own_langs, later_langs):
            is_wanted = ~has_page
            for lang in langs:
                has_page |= self._add_wiki(lang, items, sums, is_wanted)
        return items[has_page], unit_length(sums[has_page])
