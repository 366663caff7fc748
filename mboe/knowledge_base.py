"""A data folder, as Python users see it."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.runtime.machine import refuse_if_forked

if TYPE_CHECKING:
    import polars as pl

    from mboe_dictionaries.dictionary import Dictionary

NEIGHBOURS = 5
MATCHES = 10


class KnowledgeBase:
    """The languages built in a data folder: `path`, else `MBOE_DATA`, else `./data`. It holds nothing but that path."""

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
        return KnowledgeBase, (str(self.path),)

    @property
    def path(self) -> Path:
        return self._folder.root

    @property
    def languages(self) -> list[str]:
        return self._folder.languages()

    def dictionary(self, lang: str) -> "Dictionary":
        """The current store of a language."""
        from mboe_dictionaries.dictionary import Dictionary
        from mboe_dictionaries.lexicon import open_lexicon

        return Dictionary(open_lexicon(self._folder, wiki_code(lang)))

    def sql(self, query: str) -> "pl.DataFrame":
        """Run DuckDB's SQL, with a view for each table and the function `mention_key(text, lang)`."""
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
        """The entities that a mention, title, page id, page URL or QID stands for, in one language or in all.

        A list or column of keys gives one row for each, in order: its best match, or nulls. `lang` may then have one
        for each key. `hub` adds titles in that language. When there are vectors, an entity comes with its nearest
        `neighbours`; in a list, only if `embeddings` names their table. With `types`, only entities of those match.
        """
        from mboe.entities.lookup import look_up, look_up_each
        from mboe.entities.profile import with_neighbours
        from mboe_annotate.entity_types.saved import chosen_types

        refuse_if_forked()
        folder = self._folder
        chosen = chosen_types(types)
        if isinstance(key, str) or not isinstance(key, Iterable):
            found = look_up(folder, str(key), wiki_code(str(lang)) if lang else None, chosen)
        else:
            found = look_up_each(folder, key, lang, chosen)
            neighbours = neighbours if embeddings else 0
        if hub:
            from mboe_annotate.linking.hub import check_hub, with_hub

            check_hub(folder, wiki_code(hub))
            found = with_hub(folder, found, wiki_code(hub))
        return with_neighbours(folder, found, embeddings, neighbours)

    def search(self, text: str, lang: str | None = None, *, top: int = MATCHES) -> "pl.DataFrame":
        """The entities whose titles have the words of `text`, even unfinished or misspelt, the most linked first."""
        from mboe.entities.searching import search_entities
        from mboe_core.readers.documents import as_text

        refuse_if_forked()
        return search_entities(self._folder, as_text(text), lang and wiki_code(lang), top)

    def info(self, *, verify: bool = False) -> "pl.DataFrame":
        """A row for each language, pair of languages, annotator, set of embeddings and model, told apart by `kind`.

        With `verify`, every file is read, and `files` says whether they are intact.
        """
        from mboe.inventory import inventory

        refuse_if_forked()
        return inventory(self._folder, verify)
