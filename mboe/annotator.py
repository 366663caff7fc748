"""Linking text to Wikipedia, and what the links are for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from mboe.entities.searching import entities_named
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.methods import DEFAULT_METHOD, SIMILAR, TOPICS, Period, annotating_names
from mboe_annotate.uses import similarity, topics, tracking
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder, StrPath, user_path
from mboe_core.readers.columns import as_documents, listed, one_each
from mboe_core.readers.documents import Document, as_text
from mboe_core.readers.streams import in_batches
from mboe_core.results.rows import with_ids
from mboe_dictionaries.own_names.reading import Files


class Annotator:
    """One method of linking, for every language that it is fitted in. Threads and spawned processes may share it.

    `hub` adds each entity's title and URL in that language. `tagger` is a Hugging Face model for `nea`, or one for
    each language, and `device` is where it runs. `shared` keeps to the entities that those languages have too, and
    `types` to those of these types. `names` is a file of your own names, or a list of such files. `unlinked` adds the
    names that have no page. With `explain`, `annotate` has a row for every mention, with the reason for its outcome.

    Each call uses the stores and fits that the data folder has when it begins.
    In every call, `lang` is one language, one for each text or "auto", and `doc` in the rows is a text's position.
    """

    def __init__(
        self,
        kb: StrPath | None = None,
        method: str = DEFAULT_METHOD,
        *,
        hub: str | None = None,
        threshold: float | None = None,
        tagger: str | Mapping[str, str] | None = None,
        shared: Sequence[str] = (),
        types: Sequence[str] = (),
        names: Files = None,
        device: str | None = None,
        unlinked: bool = False,
        explain: bool = False,
    ) -> None:
        if kb in annotating_names() and not DataFolder.at(kb).root.exists():
            raise MboeError(f"The first argument is the data folder. Write Annotator(method={kb!r}).")
        linking = Linking.of(
            method, hub, threshold, tagger, shared, types, names, device, unlinked=unlinked, explain=explain
        )
        self._engine = Engine(DataFolder.at(kb), replace(linking, explain=False))
        self._annotating = Engine(self._engine.folder, linking) if explain else self._engine

    def __repr__(self) -> str:
        return f"Annotator({str(self._engine.folder.root)!r}, {self._engine.linking.method!r})"

    def annotate(self, texts: Iterable[str], lang: str | Iterable[str]) -> pl.DataFrame:
        """A row for each link, in the order of the text. Those of `esa` have no place, and the strongest is first."""
        documents = self._begin_call(texts, lang)
        if len(documents) == 1:
            return with_ids(self._annotating.annotate_one(documents[0]), documents)
        return pl.concat(with_ids(rows, batch) for batch, rows in self._annotating.stream(in_batches(documents)))

    def track(self, texts: Iterable[str], lang: str | Iterable[str], entities: Iterable[str] = ()) -> pl.DataFrame:
        """A row for each text and each of the `entities` (QIDs, titles or URLs) that it mentions.

        With no entities, those of the annotator's `types` are tracked.
        """
        documents = self._begin_call(texts, lang)
        wanted = entities_named(self._engine, listed(entities, "entities"), lang if isinstance(lang, str) else None)
        return pl.concat(tracking.track(self._engine, in_batches(documents), wanted))

    def topics(
        self,
        texts: Iterable[str],
        lang: str | Iterable[str],
        *,
        top: int = TOPICS,
        by: Iterable[Any] | None = None,
        period: Period | None = None,
        plot: StrPath | None = None,
    ) -> pl.DataFrame:
        """The leading entities, each with the share of every language's texts that link it.

        That share is null in a language that cannot link the entity.
        `by` has a value for each text, such as its source or its date. Each `group` then has its own leading entities.
        """
        grouping = topics.Grouping(None if by is None else topics.GROUP, period, user_path(plot) if plot else None)
        documents = self._begin_call(texts, lang)
        if by is not None:
            values = one_each(by, "values to group by", len(documents))
            documents = [replace(document, kept=(as_text(values[at]),)) for at, document in enumerate(documents)]
        return topics.topics(self._engine, in_batches(documents), top, grouping)

    def similar(
        self, texts: Iterable[str], lang: str | Iterable[str], read: Iterable[int], *, top: int = SIMILAR
    ) -> pl.DataFrame:
        """The texts that are nearest to those at the positions `read`."""
        documents = self._begin_call(texts, lang)
        positions = listed(read, "positions")
        if not positions or any(type(at) is not int or at not in range(len(documents)) for at in positions):
            raise MboeError(f"`read` is {positions[:10]}. Give positions among the {len(documents)} texts, from 0.")
        return similarity.similar(self._engine, documents, [str(at) for at in positions], (), top)

    def _begin_call(self, texts: Iterable[str], lang: str | Iterable[str]) -> list[Document]:
        """Catch up with any rebuild, refit or pull, and return the call's texts as documents."""
        documents = as_documents(texts, lang, self._engine.folder)
        self._engine = self._engine.refreshed()
        self._annotating = self._annotating.refreshed() if self._annotating.linking.explain else self._engine
        return documents
