"""The spaCy component `mboe`. spaCy imports this module for every pipeline, so the rest is imported on first use."""

import os
import pickle
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from multiprocessing.util import Finalize
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import filter_spans, minibatch

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import code_or_auto
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.old import write

if TYPE_CHECKING:
    from mboe.entities.in_text import Finder
    from mboe_dictionaries.own_names.reading import OwnNames

COMPONENT = Kind("spaCy component", 2)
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
    from loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(1, timeout=30)
    # A worker runs no atexit handlers, and would wait for the helper to time out.
    Finalize(None, executor.shutdown, exitpriority=100)
    return executor


def _links_in_helper(component: bytes, texts: list[str]) -> Any:
    return _unpickled(component)._links(texts)


class EntityLinker:
    """Puts its links in `doc.spans[name]`, and in `doc.ents` wherever they cross no entity that is already there."""

    # An older pickle has none of these.
    _names: Any = None
    _given_names: str | None = None
    _types: Sequence[str] = ()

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
        self._name, self._given, self._lang, self._method, self._threshold = name, data, lang, method, threshold
        self._folder, self._given_names, self._types = DataFolder.at(data), names, types
        # Read on first use, since a saved pipeline brings its own copy and the file may be gone.
        self._names = names
        self._finder: Finder | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_finder": None}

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
        from mboe.entities.in_text import Finder, most_common_senses
        from mboe_core.readers.columns import as_documents

        self._finder = self._finder or Finder(
            self._folder, self._method, MIN_LINK_PROBABILITY, self._own_names(), self._types
        )
        rows = most_common_senses(self._finder.find(as_documents(texts, self._lang, self._folder), self._threshold))
        return rows.select("doc", "start", "stop", "qid", "title", "type", "confidence").rows_by_key("doc")

    def _own_names(self) -> "OwnNames | None":
        from mboe_dictionaries.own_names.reading import OwnNames

        self._names = names = OwnNames.read(self._names)
        return names

    def _annotated(self, doc: Doc, links: list[Any]) -> Doc:
        spans, scores = [], []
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
        write(COMPONENT, Path(path), {"given": self._given, "data": str(self._folder.root), "names": self._given_names})
        if names := self._own_names():
            names.save(Path(path, NAMES_FILE))

    def from_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> Self:
        saved = COMPONENT.read(Path(path))
        if saved["given"] == self._given and Path(saved["data"]).exists():
            self._folder, self._finder = DataFolder.at(saved["data"]), None
        if saved.get("names") and saved["names"] == self._given_names:
            self._names, self._finder = Path(path, NAMES_FILE), None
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
    if method == "esa":
        raise MboeError("esa gives concepts that have no place in the text, so no spans. Use detect, wifi or nea.")
    if not lang and nlp.lang == "xx":
        raise MboeError('This pipeline has no language of its own. Give one, as in config={"lang": "fr"}, or "auto".')
    return EntityLinker(name, data, code_or_auto(lang or str(nlp.lang)), method, threshold, names, types)
