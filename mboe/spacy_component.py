"""The spaCy component `mboe`. spaCy imports this module for every pipeline, so the rest is imported on first use."""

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
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.migrations import pickles

if TYPE_CHECKING:
    from mboe_annotate.engine import Engine
    from mboe_dictionaries.own_names.reading import OwnNames

COMPONENT = Kind("spaCy component", 3)
NAMES_FILE = "names.jsonl"
LABEL = "ENTITY"
# For `detect`. Its own default keeps words such as "am", which a classifier can learn to ignore and a span cannot.
MIN_LINK_PROBABILITY = 0.3
_COARSE = "mboe left out links that are a small part of one token. Use a pipeline whose tokenizer knows the language."
_IMPORTED_IN = os.getpid()
_unpickled = cache(pickle.loads)


@cache
def _helper(_: int) -> Any:
    """`nlp.pipe(n_process=2)` forks, and polars' threads do not survive that. So each worker starts a fresh process."""
    from mboe_core.runtime.parallel import process_pool

    executor = process_pool(1, idle_seconds=30)
    # A worker runs no atexit handlers, and would wait for the helper to time out.
    Finalize(None, executor.shutdown, exitpriority=100)
    return executor


def _links_in_helper(component: bytes, texts: list[str]) -> Any:
    return _unpickled(component)._links(texts)


class EntityLinker:
    """Puts its links in `doc.spans[name]`, and in `doc.ents` wherever they cross no entity that is already there."""

    def __init__(
        self,
        name: str,
        data: str | None,
        lang: str,
        method: str,
        threshold: float | None,
        names: str | None,
        types: list[str],
    ) -> None:
        self._name = name
        self._given = data
        self._lang = lang
        self._method = method
        self._threshold = threshold
        self._folder = DataFolder.at(data)
        self._given_names = names
        self._types = types
        # Read on first use, since a saved pipeline brings its own copy and the file may be gone.
        self._names: Any = names
        self._engine: Engine | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_engine": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = pickles.spacy_component(state)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 1000) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            texts = [doc.text for doc in batch]
            if os.getpid() == _IMPORTED_IN:
                links = self._links(texts)
            else:
                links = _helper(os.getpid()).submit(_links_in_helper, pickle.dumps(self), texts).result()
            yield from (self._annotated(doc, links.get(at, [])) for at, doc in enumerate(batch))

    def _links(self, texts: list[str]) -> dict[int, list[Any]]:
        from mboe_annotate.detection import most_common_senses
        from mboe_annotate.engine import Engine, Linking
        from mboe_core.readers.columns import as_documents

        if not self._engine:
            linking = Linking.of(self._method, threshold=self._threshold, types=self._types, names=self._own_names())
            self._engine = Engine(self._folder, replace(linking, min_link_probability=MIN_LINK_PROBABILITY))
        self._engine = self._engine.refreshed()
        rows = most_common_senses(self._engine.links(as_documents(texts, self._lang, self._folder)))
        return rows.select("doc", "start", "stop", "qid", "title", "type", "confidence").rows_by_key("doc")

    def _own_names(self) -> "OwnNames | None":
        from mboe_dictionaries.own_names.reading import OwnNames

        self._names = names = OwnNames.read(self._names)
        return names

    def _annotated(self, doc: Doc, links: list[Any]) -> Doc:
        spans = []
        scores = []
        for start, stop, qid, title, kind, confidence in links:
            span = doc.char_span(start, stop, kind or LABEL, qid or "", alignment_mode="expand", span_id=title or "")
            # A token may add a particle or an article to a name. One that adds more is a whole phrase.
            if span and len(span.text) <= 2 * (stop - start) + 3:
                spans.append(span)
                scores.append(confidence)
        if len(spans) < len(links):
            warnings.warn(_COARSE, stacklevel=1)
        doc.spans[self._name] = spans
        doc.spans[self._name].attrs["scores"] = scores
        qids = {(span.start, span.end): span.kb_id for span in spans}
        earlier = [
            Span(
                doc, ent.start, ent.end, ent.label, kb_id=ent.kb_id or qids.get((ent.start, ent.end), 0), span_id=ent.id
            )
            for ent in doc.ents
        ]
        free = filter_spans(span for span in spans if not any(token.ent_type for token in span))
        doc.set_ents(earlier + free, default="unmodified")
        return doc

    def to_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> None:
        """The own names are saved, and where the data folder was, so that it is found from any working directory."""
        with COMPONENT.writing(Path(path)) as draft:
            if names := self._own_names():
                names.save(draft.path / NAMES_FILE)
            draft.finish({"given": self._given, "data": str(self._folder.root), "names": self._given_names})

    def from_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> Self:
        artifact = COMPONENT.open(Path(path), "Copy or save the pipeline again.")
        saved = artifact.manifest
        if saved["given"] == self._given and Path(saved["data"]).exists():
            self._folder = DataFolder.at(saved["data"])
            self._engine = None
        if saved["names"] and saved["names"] == self._given_names:
            self._names = artifact.path / NAMES_FILE
            self._engine = None
            self._own_names()
        return self


@Language.factory(
    "mboe",
    assigns=["doc.spans", "doc.ents", "token.ent_kb_id"],
    default_config={"data": None, "lang": None, "method": "wifi", "threshold": None, "names": None, "types": []},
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
) -> EntityLinker:
    if not methods.to_annotate(method).has_places:
        others = ", ".join(methods.names_with("has_places"))
        raise MboeError(f"{method} gives links that have no place in the text, so no spans. Use {others}.")
    if not lang and nlp.lang == "xx":
        raise MboeError('This pipeline has no language of its own. Give one, as in config={"lang": "fr"}, or "auto".')
    return EntityLinker(name, data, code_or_auto(lang or str(nlp.lang)), method, threshold, names, types)
