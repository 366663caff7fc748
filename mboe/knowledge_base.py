"""The public class `KnowledgeBase`: a data folder, as Python users see it.

The *data folder* holds all that mboe makes: each language's tables and dictionary, annotators, entity vectors and
classifiers. A *QID* is a Wikidata id such as Q17. Each method imports what it needs, so that making a `KnowledgeBase`
loads neither polars nor DuckDB. `refuse_if_forked` raises an error in a forked process in which polars would hang.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.runtime.machine import refuse_if_forked

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

    from mboe_dictionaries.dictionary import Dictionary

NEIGHBOURS = 5  # the default number of nearest entities in `lookup`
MATCHES = 10  # the default number of results of `search`


class KnowledgeBase:
    """A data folder, with methods to query the Wikipedias that are built in it.

    The object holds nothing but the folder's path, so it is cheap to make and to pickle, and always sees the current
    data. It can be passed wherever mboe takes a data folder.

    Args:
        path: The data folder. The default is the environment variable `MBOE_DATA`, or else `./data`.

    Example:
        >>> kb = mboe.KnowledgeBase("data")
        >>> kb.lookup("apple", "en")
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._folder = DataFolder.at(path)

    def __repr__(self) -> str:
        return f"KnowledgeBase({str(self.path)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KnowledgeBase) and other.path == self.path

    def __hash__(self) -> int:
        return hash(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """Pickle only the path."""
        return KnowledgeBase, (str(self.path),)

    @property
    def path(self) -> Path:
        """The absolute path of the data folder.

        Example:
            >>> kb.path / "models"
        """
        return self._folder.root

    @property
    def languages(self) -> list[str]:
        """The codes of the languages that are built or pulled, in alphabetical order.

        Example:
            >>> kb.languages
            ['en', 'ja']
        """
        return self._folder.languages()

    def dictionary(self, lang: str) -> "Dictionary":
        """Open a language's current dictionary of mentions, for detection.

        Args:
            lang: A Wikipedia's language code, such as "ja".

        Returns:
            A `Dictionary`, whose `detect` lists every candidate entity of every mention in a text.

        Example:
            >>> kb.dictionary("en").detect(["Japan beat France."])
        """
        from mboe_dictionaries.dictionary import Dictionary
        from mboe_dictionaries.lexicon import open_lexicon

        return Dictionary(open_lexicon(self._folder, wiki_code(lang)))

    def sql(self, query: str) -> "pl.DataFrame":
        """Run a query over the tables, which docs/tables.md describes.

        Args:
            query: DuckDB's SQL. Each table is a view, and the function `mention_key(text, lang)` normalises a phrase
                as the tables' mentions are normalised.

        Returns:
            The result, as a polars frame. A repeated column name gets its position as a suffix. The frame is empty
            for a statement that has no result.

        Example:
            >>> kb.sql("select lang, count(*) as pages from pages group by lang")
        """
        import polars as pl

        from mboe.sql import run_query

        return pl.concat(run_query(self._folder, query))

    def lookup(
        self,
        key: str | int | Iterable[str | int],
        lang: str | Iterable[str | None] | None = None,
        *,
        neighbours: int = NEIGHBOURS,
        embeddings: str | None = None,
        hub: str | None = None,
        types: Sequence[str] = (),
    ) -> "pl.DataFrame":
        """Find the entities that an exact name or id stands for.

        Args:
            key: A mention, title, page id, Wikipedia or Wikidata URL, or QID. Or a list or column of them, in which
                a number is a page id.
            lang: The language to look in. The default is every built language. For a list of keys, it may be a list
                with a language, or None, for each key.
            neighbours: How many of each entity's nearest entities to list, if there are entity vectors.
            embeddings: The name of the vectors to take neighbours from. For one key, a table is chosen by default.
                A list of keys gets neighbours only if this is given.
            hub: A language in which to give each entity's title and URL.
            types: Match only the entities of these types: "PER", "ORG", "LOC", "MISC" or "none".

        Returns:
            For one key, a row for every page that it may stand for. For a list, one row for each key, in order, with
            its best match or else nulls. The columns are:

            - `key`, for a list only.
            - `lang`, `page_id`, `title` and `qid`: the page.
            - `match`: how the key was read, which is "qid", "title", "page_id" or "mention". For a disambiguation
              page it is "disambiguation".
            - `commonness` and `links`: if the key is a mention of the page, p(page | mention) and the number of links.
            - `lead`: the article's first sentence.
            - `type` and `type_source`: the entity's type, and where that came from.
            - `hub_title` and `hub_url`, with `hub`.
            - `neighbours`, if there are any to list: structs with `qid`, `title` and `cosine`.

        Example:
            >>> kb.lookup("apple", "en")
            >>> kb.lookup(["Red fox", "Q17"], "en", hub="ja")
        """
        from mboe.entities.lookup import look_up, look_up_each
        from mboe.entities.vectors import with_neighbours
        from mboe_annotate.entity_types.saved import parse_types

        refuse_if_forked()
        folder = self._folder
        wanted_types = parse_types(types)
        if isinstance(key, str) or not isinstance(key, Iterable):
            found = look_up(folder, str(key), wiki_code(str(lang)) if lang else None, wanted_types)
        else:
            found = look_up_each(folder, key, lang, wanted_types)
            # A list of keys gets neighbours only if the vectors are named.
            neighbours = neighbours if embeddings else 0
        if hub:
            from mboe_annotate.linking.hub import check_hub, with_hub

            check_hub(folder, wiki_code(hub))
            found = with_hub(folder, found, wiki_code(hub))
        return with_neighbours(folder, found, embeddings, neighbours)

    def search(self, text: str, lang: str | None = None, *, top: int = MATCHES) -> "pl.DataFrame":
        """Find entities by a partial or misspelt name.

        Args:
            text: The words that a title must have, in any order. The last may be unfinished.
            lang: The language to search. The default is every built language.
            top: The maximum number of entities to return.

        Returns:
            A row for each entity, the most linked first, with fuzzy matches after the rest. The columns are `lang`,
            `page_id`, `title`, `qid`, `name` (the title or redirect that matched), `links` (the number of links to the
            article) and `lead` (its first sentence).

        Example:
            >>> kb.search("Angela Merk", "en", top=5)
        """
        from mboe.entities.searching import search_entities
        from mboe_core.readers.documents import as_text

        refuse_if_forked()
        return search_entities(self._folder, as_text(text), wiki_code(lang) if lang else None, top)

    def vectors(self, qids: Iterable[str], lang: str | None = None, *, embeddings: str = "contexts") -> "np.ndarray":
        """Return entities' vectors, which all languages share. These are the ones that the classifier uses.

        The first call in a data folder makes the vectors of the most linked entities. Any other entity's vector is
        made when it is first asked for, and kept.

        Args:
            qids: Wikidata ids, such as "Q17". A null counts as an entity with no page.
            lang: The wiki to fall back on for an entity that has no vector yet. It must be built. Every other built
                wiki is read too, so an entity has one vector, whatever the language.
            embeddings: The entity vectors: "contexts", or another choice of `mboe train --embeddings`. Building a
                further language changes "contexts". To keep to one table, give its name, which `info` lists.

        Returns:
            An array of float32, with a row for each QID. The row is zero, with a warning, for an entity that has no
            page in any built wiki.

        Example:
            >>> kb.vectors(["Q17", "Q142"], "en").shape
            (2, 384)
        """
        from mboe.entities.vectors import entity_vectors

        if lang is not None and wiki_code(lang) not in self.languages:
            raise self._folder.not_built(wiki_code(lang), missing="build")
        return entity_vectors(self._folder, qids, embeddings)

    def info(self, *, verify: bool = False) -> "pl.DataFrame":
        """List what the data folder holds.

        Args:
            verify: Read every file, and compare it with its checksum.

        Returns:
            A row for each thing in the folder, with its `kind` and `name`, and for most its size in `megabytes`.
            Some have a `note`. With `verify`, `files` is "intact", "damaged" or "no checksums". The other columns
            depend on the kind:

            - "language": `wiki`, `date`, `articles`, `articles_with_qid`, `redirects`, `links` and `mentions`.
            - "store", a dictionary that was copied without its build: none.
            - "wikidata": `date`, and counts such as `sitelinks`.
            - "language links", for a pair of languages: the counts `forward`, `backward` and `merged`.
            - "annotator": `method`, `pool` and `date`.
            - "embeddings": `method` and `encoder`.
            - "model": `recipe`, `encoder` and `embeddings`.

        Example:
            >>> kb.info().select("kind", "name", "megabytes")
        """
        from mboe.inventory import inventory

        refuse_if_forked()
        return inventory(self._folder, verify)
