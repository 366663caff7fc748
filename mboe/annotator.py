"""The public class `Annotator`: entity linking, and its uses (`reconcile`, `track`, `topics` and `similar`).

The class checks a Python caller's arguments, and hands the work to an `Engine`, which runs one linking method with the
options in a `Linking`. A *QID* is a Wikidata id such as Q17. A *store* is one language's dictionary of mentions, and a
*fit* is the model that `mboe fit` has trained for one language and method. Both are kept in the *data folder*.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from mboe.entities.searching import entities_named
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.linking.linker import Link
from mboe_annotate.methods import DEFAULT_METHOD, SIMILAR, TOPICS, Period, annotating_names
from mboe_annotate.uses import reconciling, similarity, topics, tracking
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder, StrPath, user_path
from mboe_core.languages import AUTO
from mboe_core.readers.columns import as_documents, is_null, listed, numbered_documents, one_each, with_spans
from mboe_core.readers.documents import Document, as_text
from mboe_core.readers.streams import in_batches
from mboe_core.results.rows import with_ids
from mboe_core.runtime.machine import refuse_if_forked
from mboe_dictionaries.own_names.reading import Files


class Annotator:
    """An entity linker: one method, for every language that `mboe.fit` has fitted it in.

    Threads and spawned processes may share an annotator. Each call uses the dictionaries and fits that the data folder
    has when the call begins. In every result, the column `doc` is a text's position from 0, as a string.

    Args:
        kb: The data folder, as a path or a `KnowledgeBase`. The default is `MBOE_DATA`, or else `./data`.
        method: "wifi" (wikification), "nea" (named-entity annotation), "esa" (explicit semantic analysis), or "detect"
            (every candidate of every mention, which needs no fit).
        hub: A language in which to give each entity's title and URL, as the columns `hub_title` and `hub_url`.
        threshold: The minimum confidence of a link, from 0 to 1. The default is the method's own.
        tagger: For "nea", a Hugging Face model that tags names, or a mapping from languages to such models.
        shared: Link only the entities that these languages' wikis have too.
        types: Keep only the entities of these types: "PER", "ORG", "LOC", "MISC" or "none".
        names: A file of your own names to add, fix or block, or a list of such files.
        device: Where the `tagger` runs. The default is CUDA or MPS if there is one, or else the CPU.
        unlinked: Also return the names that have no Wikipedia page, with a type and no QID.
        explain: For "wifi", make `annotate` return every mention, with the reason why it is linked or not.
        fit: For "wifi", the name of a fit on your own gold links.
        alternatives: For "wifi", how many runners-up `annotate`, `link` and `reconcile` list for each link.

    Example:
        >>> annotator = mboe.Annotator("data", "wifi", hub="en")
        >>> annotator.annotate(["Le Japon a battu la France."], "fr")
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
        fit: str | None = None,
        alternatives: int = 0,
    ) -> None:
        # Catch Annotator("wifi"), which would otherwise look for a data folder of that name.
        if kb in annotating_names() and not DataFolder.at(kb).root.exists():
            raise MboeError(f"The first argument is the data folder. Write Annotator(method={kb!r}).")
        linking = Linking.of(
            method,
            hub,
            threshold,
            tagger,
            shared,
            types,
            names,
            device,
            unlinked=unlinked,
            explain=explain,
            fit=fit,
            alternatives=alternatives,
        )
        # An engine that explains also returns the mentions that it did not link. Only `annotate` wants those, so it
        # uses `_annotating`, and the other methods use `_engine`. Pickles store both attributes by name.
        self._engine = Engine(DataFolder.at(kb), replace(linking, explain=False))
        self._annotating = Engine(self._engine.folder, linking) if explain else self._engine

    def __repr__(self) -> str:
        return f"Annotator({str(self._engine.folder.root)!r}, {self._engine.linking.method!r})"

    def annotate(
        self, texts: Iterable[str], lang: str | Iterable[str], *, spans: Iterable[Any] | None = None
    ) -> pl.DataFrame:
        """Link the mentions in each text to entities.

        Args:
            texts: The documents, as a list or a column of strings.
            lang: One language for all the texts, one for each text, or "auto" to identify it.
            spans: For "wifi", a list for each text of the spans to link, in place of those that it would find. A span
                is `(start, stop)`, `(start, stop, type)`, or a dictionary with those keys. Each gets exactly one row,
                in the order given, whose `qid` and `confidence` are null if it has no link.

        Returns:
            A row for each link, in the order of the text, with the columns `doc`, `lang`, `start`, `stop`, `text`,
            `qid`, `title`, `page_id`, `type` and `confidence`. `start` and `stop` are character offsets. With "esa"
            they are null, since a link describes the whole text, and the strongest link comes first. `hub` adds
            `hub_title` and `hub_url`. `explain` adds `is_linked`, `reason`, `threshold` and `candidates`.
            `alternatives` adds a list of that name, whose items have a `qid`, `title`, `type` and `confidence`.

        Example:
            >>> links = annotator.annotate(["Japan beat France.", "日本はフランスに勝った。"], ["en", "ja"])
            >>> links.select("doc", "text", "qid", "confidence")
            >>> annotator.annotate(["Mr Blair met Paris."], "en", spans=[[(0, 8), (13, 18, "PER")]])
        """
        documents = with_spans(self._begin_call(texts, lang), spans)
        # `with_ids` replaces each row's `doc`, a position in its batch, by the document's id.
        if len(documents) == 1:
            # One text is not worth starting the threads that `stream` uses.
            return with_ids(self._annotating.annotate_one(documents[0]), documents)
        return pl.concat(with_ids(rows, batch) for batch, rows in self._annotating.stream(in_batches(documents)))

    def link(
        self, texts: Iterable[str | None], lang: str | Iterable[str], *, spans: Iterable[Any] | None = None
    ) -> list[list[Link]]:
        """Link the mentions in each text, as `annotate` does, and return plain records.

        This is the fastest way to link one short text. With "wifi", and with neither `names` nor `alternatives`, it
        uses no polars, so it also works in forked processes, such as those of `datasets.map(num_proc=2)`.

        Args:
            texts: The documents, as a list or a column of strings. A null text has no links.
            lang: One language for all the texts, one for each text, or "auto" to identify it.
            spans: For "wifi", a list for each text of the spans to link, as `annotate` takes them.

        Returns:
            A list for each text, with a `Link` for each of its rows in `annotate`.

        Example:
            >>> for link in annotator.link(["Japan beat France."], "en")[0]:
            ...     print(link.start, link.stop, link.qid, link.confidence)
        """
        strings = ["" if is_null(text) else text for text in listed(texts, "texts")]
        if not isinstance(lang, str):
            # A row without a text often has no language either, and any other will do for it.
            codes = one_each(lang, "languages", len(strings))
            other = next((code for code in codes if not is_null(code)), AUTO)
            lang = [other if is_null(code) and not text else code for text, code in zip(strings, codes, strict=True)]
        documents = numbered_documents(strings, lang, self._engine.folder)
        self._engine = self._engine.refreshed()
        return self._engine.records(with_spans(documents, spans))

    def reconcile(self, names: Iterable[str | None], lang: str | Iterable[str]) -> pl.DataFrame:
        """Link a column of names, which are each other's context. This needs the method "wifi".

        Args:
            names: The cells, as a list or a column. A null one has no link, and a number is read as text.
            lang: One language for all the names, or one for each.

        Returns:
            A row for each name, in order, with the columns of `annotate` apart from `start` and `stop`. Where a name
            has no link, `qid`, `title` and `confidence` are null. The annotator's `types` limit what it is linked to.

        Example:
            >>> annotator.reconcile(["Apple", "Microsoft Corp.", "Nestle"], "en")
        """
        refuse_if_forked()
        cells = ["" if is_null(name) else as_text(name) for name in listed(names, "names")]
        self._engine = self._engine.refreshed()
        return pl.concat(reconciling.reconcile(self._engine, numbered_documents(cells, lang, folder=None)))

    def track(self, texts: Iterable[str], lang: str | Iterable[str], entities: Iterable[str] = ()) -> pl.DataFrame:
        """Find the texts that mention the given entities.

        Args:
            texts: The documents, as a list or a column of strings.
            lang: One language for all the texts, one for each text, or "auto" to identify it.
            entities: QIDs, titles or URLs. If there are none, every entity of the annotator's `types` is tracked.

        Returns:
            A row for each text and each tracked entity that it mentions. The row is the most confident link, with the
            columns of `annotate`, plus `mentions` (how many the text has) and `excerpt` (the words around the link).

        Example:
            >>> annotator.track(texts, "fr", ["Q17", "Angela Merkel"])
        """
        documents = self._begin_call(texts, lang)
        lang_of_titles = lang if isinstance(lang, str) else None
        # Titles and URLs become ids. A title is sought in `lang_of_titles` or else the hub, and then in English.
        entity_ids = entities_named(self._engine, listed(entities, "entities"), lang_of_titles)
        return pl.concat(tracking.track(self._engine, in_batches(documents), entity_ids))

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
        """Rank the entities of a collection, and measure how much each language's texts cover them.

        Args:
            texts: The documents, as a list or a column of strings.
            lang: One language for all the texts, one for each text, or "auto" to identify it.
            top: The number of entities to return, for each group if `by` is given.
            by: A value for each text, such as its source or its date. Each value is a group, with its own ranking.
            period: Read the values of `by` as dates, and group them by "day", "week", "month" or "year".
            plot: A picture file in which to draw the leading entities.

        Returns:
            A row for each entity, from the highest `score`, with these columns:

            - `group`, if `by` is given.
            - `qid`, `title` and `type`, and with a hub, `hub_title` and `hub_url`.
            - `documents`: the number of texts that link the entity.
            - `score`: the sum, over those texts, of the entity's highest confidence in each.
            - `share`: the share of the texts that link the entity.
            - `coverage`: that share for each language, as a struct. It is null in a language that cannot link the
              entity.

        Example:
            >>> annotator.topics(texts, langs, top=10, by=dates, period="week")
        """
        group_column = None if by is None else topics.GROUP  # the result's column "group"
        plot_path = user_path(plot) if plot else None
        grouping = topics.Grouping(group_column, period, plot_path)
        documents = self._begin_call(texts, lang)
        if by is not None:
            # `Grouping` reads a document's group from `kept`, the values that travel with it from the input.
            groups = one_each(by, "values to group by", len(documents))
            documents = [
                replace(document, kept=(as_text(group),)) for document, group in zip(documents, groups, strict=True)
            ]
        return topics.topics(self._engine, in_batches(documents), top, grouping)

    def similar(
        self, texts: Iterable[str], lang: str | Iterable[str], read: Iterable[int], *, top: int = SIMILAR
    ) -> pl.DataFrame:
        """Rank the texts by their similarity to those that someone has read, across languages.

        Args:
            texts: The documents, both read and unread, as a list or a column of strings.
            lang: One language for all the texts, one for each text, or "auto" to identify it.
            read: The positions, from 0, of the texts that were read.
            top: The number of texts to return.

        Returns:
            A row for each of the nearest unread texts, the nearest first, with the columns `doc`, `lang`, `similarity`
            (the cosine between tf-idf vectors of entities) and `entities` (the titles that add most to it). A text
            that shares no entity with those that were read is not listed.

        Example:
            >>> annotator.similar(texts, langs, read=[0, 4], top=3)
        """
        documents = self._begin_call(texts, lang)
        positions = listed(read, "positions")
        # `isinstance` would count booleans as integers, and so accept a mask in place of positions.
        are_valid = all(type(position) is int and position in range(len(documents)) for position in positions)
        if not positions or not are_valid:
            raise MboeError(f"`read` is {positions[:10]}. Give positions among the {len(documents)} texts, from 0.")
        read_ids = [str(position) for position in positions]
        # `others` is for documents that were read but lie outside the collection.
        return similarity.similar(self._engine, documents, read_ids, others=(), top=top)

    def _begin_call(self, texts: Iterable[str], lang: str | Iterable[str]) -> list[Document]:
        """Return the texts as documents, and replace any engine whose stores or fits have changed on disk."""
        documents = as_documents(texts, lang, self._engine.folder)
        self._engine = self._engine.refreshed()
        self._annotating = self._annotating.refreshed() if self._annotating.linking.explain else self._engine
        return documents
