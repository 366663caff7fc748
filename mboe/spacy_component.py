"""The spaCy pipeline component `mboe`, which links a `Doc`'s mentions to Wikidata entities.

An entry point makes spaCy import this module for every pipeline, even one without the component. So the heavy parts of
mboe are imported on first use.

An `Engine` runs one linking method over the dictionaries and models in the *data folder*. A *QID* is a Wikidata id such
as Q17. *Own names* are names that the user adds to those dictionaries, or blocks.
"""

import os
import pickle
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from multiprocessing.util import Finalize
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import filter_spans, minibatch

from mboe_annotate import methods
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import code_or_auto
from mboe_core.runtime.progress import warn_once
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.migrations import pickles

if TYPE_CHECKING:
    from mboe_annotate.engine import Engine
    from mboe_dictionaries.own_names.reading import OwnNames

COMPONENT = Kind("spaCy component", 3)  # reads and writes the folder of `to_disk`; 3 is the version of its format
NAMES_FILE = "names.jsonl"
UNTYPED_LABEL = "ENTITY"  # the label of a span whose entity has no type
# For the method `detect`: the minimum share of the articles containing a phrase that link it. The usual minimum keeps
# words such as "am". A classifier can learn to ignore those, but here each would become a span.
MIN_LINK_PROBABILITY = 0.3
# A link is widened to whole tokens. That may add a particle or an article, but a token that adds more is a whole
# phrase. So a span may be at most twice as long as its link, plus this many characters.
MAX_EXTRA_CHARACTERS = 3
_COARSE_TOKENS_WARNING = (
    "mboe left out links that are a small part of one token. Use a pipeline whose tokenizer knows the language."
)
# The process that imported this module. Any process with another id is a fork of it.
_IMPORTING_PID = os.getpid()
# A helper process gets the pickled component with every batch. The cache lets it keep the engine that it has loaded.
_cached_unpickle = cache(pickle.loads)


@cache
def _helper_process(_worker_pid: int) -> Any:
    """Return an executor with one fresh process, which links texts on behalf of a forked worker.

    `nlp.pipe(n_process=2)` forks, and polars' threads do not survive a fork, so the worker cannot link them itself.
    The argument is only the cache's key, so that each worker has its own helper.
    """
    from mboe_core.runtime.parallel import process_pool

    executor = process_pool(1, idle_seconds=30)
    # A worker runs no atexit handlers. Without this finaliser, it would wait at its exit for the helper to time out.
    Finalize(None, executor.shutdown, exitpriority=100)
    return executor


def _links_in_helper(pickled_component: bytes, texts: list[str], spans: list[Any] | None) -> Any:
    """Return the result of `EntityLinker._links` for the texts. This runs in the helper process."""
    return _cached_unpickle(pickled_component)._links(texts, spans)


def _entities_of(doc: Doc) -> list[tuple[int, int, str]]:
    """Return the spans that `spans="ents"` links."""
    if len(doc) and not doc.has_annotation("ENT_IOB"):
        warn_once('A document has no entities to link. With spans="ents", add mboe after a component that finds them.')
    return [(ent.start_char, ent.end_char, ent.label_) for ent in doc.ents]


class EntityLinker:
    """The pipeline component. `make_component` builds it, and its docstring describes the arguments.

    It puts every link in `doc.spans[name]`, and adds to `doc.ents` those that overlap no entity already there.
    """

    def __init__(
        self,
        name: str,
        data: str | None,
        lang: str,
        method: str,
        threshold: float | None,
        names: str | None,
        types: list[str],
        spans: str | None,
        fit: str | None,
    ) -> None:
        # Pickles store these attributes by name.
        self._name = name
        self._given = data  # the data folder as the config gave it, which may be relative or None
        self._lang = lang
        self._method = method
        self._threshold = threshold
        self._folder = DataFolder.at(data)
        self._given_names = names  # the path of the own names, as the config gave it
        self._types = types
        self._spans = spans
        self._fit = fit
        # A path, until `_own_names` replaces it with the file's contents. The file is not read here, because a saved
        # pipeline brings its own copy, and the original may be gone.
        self._names: Any = names
        self._engine: Engine | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave the engine out of a pickle. It is made again on first use."""
        return self.__dict__ | {"_engine": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickle, with defaults for any attributes that were added after its release."""
        self.__dict__ = pickles.spacy_component(state)

    def __call__(self, doc: Doc) -> Doc:
        """Add the links to one document, and return it."""
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 1000) -> Iterator[Doc]:
        """Add the links to each document, and yield it. The documents are linked `batch_size` at a time."""
        for batch in minibatch(docs, batch_size):
            texts = [doc.text for doc in batch]
            spans = list(map(_entities_of, batch)) if self._spans else None
            is_forked = os.getpid() != _IMPORTING_PID
            if is_forked:
                helper = _helper_process(os.getpid())
                links = helper.submit(_links_in_helper, pickle.dumps(self), texts, spans).result()
            else:
                links = self._links(texts, spans)
            for position, doc in enumerate(batch):
                yield self._add_links(doc, links.get(position, []))

    def _links(self, texts: list[str], spans: list[Any] | None) -> dict[int, list[Any]]:
        """Link the texts, and return the links of each text that has any, by the text's position.

        A link is a tuple (start, stop, qid, title, type, confidence), with offsets in characters. With `spans`, a list
        for each text, only those are linked.
        """
        from mboe_annotate.detection import most_common_senses
        from mboe_annotate.engine import Engine, Linking
        from mboe_core.readers.columns import as_documents, with_spans

        if not self._engine:
            linking = Linking.of(
                self._method, threshold=self._threshold, types=self._types, names=self._own_names(), fit=self._fit
            )
            self._engine = Engine(self._folder, replace(linking, min_link_probability=MIN_LINK_PROBABILITY))
        # Pick up any dictionary or model that has been replaced on disk since the last batch.
        self._engine = self._engine.refreshed()
        documents = as_documents(texts, self._lang, self._folder)  # identifies each text's language, if that is "auto"
        rows = self._engine.links(with_spans(documents, spans))
        # The method `detect` gives every candidate of a mention, and a span can have only one.
        rows = most_common_senses(rows.drop_nulls("confidence"))
        return rows.select("doc", "start", "stop", "qid", "title", "type", "confidence").rows_by_key("doc")

    def _own_names(self) -> "OwnNames | None":
        """Return the user's own names, or None if there are none. The first call reads their file."""
        from mboe_dictionaries.own_names.reading import OwnNames

        names = OwnNames.read(self._names)  # Names that are already read are returned as they are.
        self._names = names
        return names

    def _add_links(self, doc: Doc, links: list[Any]) -> Doc:
        """Write a text's links, from `_links`, to `doc.spans` and `doc.ents`, and return the document."""
        spans = []
        scores = []
        for start, stop, qid, title, entity_type, confidence in links:
            label = entity_type or UNTYPED_LABEL
            span = doc.char_span(start, stop, label, kb_id=qid or "", alignment_mode="expand", span_id=title or "")
            max_characters = 2 * (stop - start) + MAX_EXTRA_CHARACTERS
            if span and len(span.text) <= max_characters:
                spans.append(span)
                scores.append(confidence)
        if len(spans) < len(links):
            warnings.warn(_COARSE_TOKENS_WARNING, stacklevel=1)
        doc.spans[self._name] = spans
        doc.spans[self._name].attrs["scores"] = scores

        # An earlier component's entities are kept. One with no id gains the QID of a link that has the same span.
        # spaCy holds strings as hashes, and 0 is the empty string.
        linked = {(span.start, span.end): span for span in spans}
        earlier_ents = []
        for ent in doc.ents:
            link = linked.get((ent.start, ent.end), ent)
            title = ent.id or (link.id if self._spans else 0)
            earlier_ents.append(Span(doc, ent.start, ent.end, ent.label, kb_id=ent.kb_id or link.kb_id, span_id=title))
        new_ents = filter_spans(span for span in spans if not any(token.ent_type for token in span))
        doc.set_ents(earlier_ents + new_ents, default="unmodified")
        return doc

    def to_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> None:
        """Save the own names and the data folder's absolute path, so that it is found from any working directory.

        The data folder's contents are not saved. `exclude` is part of spaCy's protocol, and is ignored.
        """
        # The draft is a temporary folder, which replaces `path` at the end. `finish` writes its JSON manifest.
        with COMPONENT.writing(Path(path)) as draft:
            if names := self._own_names():
                names.save(draft.path / NAMES_FILE)
            # "given" and "names" are the config's values, by which `from_disk` tells whether they were overridden.
            draft.finish({"given": self._given, "data": str(self._folder.root), "names": self._given_names})

    def from_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> Self:
        """Restore what `to_disk` saved, except where the config has been overridden since. `exclude` is ignored."""
        # The sentence is the advice that an error gives if the folder is damaged.
        artifact = COMPONENT.open(Path(path), "Copy or save the pipeline again.")
        saved = artifact.manifest
        if saved["given"] == self._given and Path(saved["data"]).exists():
            self._folder = DataFolder.at(saved["data"])
            self._engine = None
        if saved["names"] and saved["names"] == self._given_names:
            self._names = artifact.path / NAMES_FILE
            self._engine = None
            # Read the saved copy at once, so that the component no longer needs the pipeline's folder.
            self._own_names()
        return self


@Language.factory(
    "mboe",
    assigns=["doc.spans", "doc.ents", "token.ent_kb_id"],
    default_config={
        "data": None,
        "lang": None,
        "method": "wifi",
        "threshold": None,
        "names": None,
        "types": [],
        "spans": None,
        "fit": None,
    },
)
def make_component(
    nlp: Language,
    name: str,
    data: str | None,
    lang: str | None,
    method: str,
    threshold: float | None,
    names: str | None,
    types: list[str],
    spans: str | None,
    fit: str | None,
) -> EntityLinker:
    """Build the component, for `nlp.add_pipe("mboe")`. Every argument after `name` is a key of its `config`.

    Args:
        nlp: The pipeline, which spaCy passes.
        name: The component's name in the pipeline, which is also its key in `doc.spans`.
        data: The data folder. The default is `MBOE_DATA`, or else `./data`.
        lang: The language of the texts, or "auto" to identify it. The default is the pipeline's.
        method: "wifi" (wikification), "nea" (named-entity annotation), or "detect", which needs no fitting and links
            each phrase to its most common sense.
        threshold: The minimum confidence of a link. The default is the method's own.
        names: A file of your own names, which is saved with the pipeline.
        types: The types to keep, such as ["PER"]. An empty list keeps all.
        spans: With "ents", link the entities that an earlier component has put in `doc.ents`, and find no others.
            Their labels are evidence, and stay as they are.
        fit: The name of a fit on your own gold links.

    Returns:
        A component that puts each link in `doc.spans[name]`, and in `doc.ents` if it overlaps no entity there. A span's
        `kb_id_` is the QID, its `id_` is the title, and its label is the entity's type. The confidences are in
        `doc.spans[name].attrs["scores"]`.

    Example:
        >>> nlp = spacy.blank("fr")
        >>> nlp.add_pipe("mboe", config={"data": "data", "method": "wifi"})
        >>> [(span.text, span.kb_id_) for span in nlp("Le Japon a battu la France.").ents]
    """
    # `has_places` says whether a method's links have offsets in the text.
    if not methods.method_to_annotate(method).has_places:
        others = ", ".join(methods.names_with("has_places"))
        raise MboeError(f"{method} gives links that have no place in the text, so no spans. Use {others}.")
    if spans not in (None, "ents"):
        raise MboeError(f'`spans` is {spans!r}. Give "ents" to link the entities in doc.ents, or leave it out.')
    if spans and method not in methods.names_taking("spans"):
        raise MboeError(f'spans="ents" goes with the method wifi, and the method is {method}.')
    if not lang and nlp.lang == "xx":  # spaCy's code for a multilingual pipeline
        raise MboeError('This pipeline has no language of its own. Give one, as in config={"lang": "fr"}, or "auto".')
    wiki_code_or_auto = code_or_auto(lang or str(nlp.lang))
    return EntityLinker(name, data, wiki_code_or_auto, method, threshold, names, types, spans, fit)
