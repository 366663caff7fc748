"""The work behind the routes `/api/annotate` and `/api/classify` of the explorer, the web server of `mboe serve`.

An `Engine` runs one annotation method, with the options in a `Linking`. The method `detect` (*detection*) gives a row
for every candidate entity of a mention, whose confidence is its *commonness*, p(entity | mention). The other methods
*choose a sense*: they give one row for each mention. A mention's *phrase* is its text after cleaning, so the phrase of
`#NewZealand` is "New Zealand". *Own names* are names that the user adds to the dictionaries, or blocks.

A request's warnings are collected in a list for its response, instead of being printed.
"""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from mboe.explorer.schemas import AnnotateRequest, ClassifyRequest, Explanation, Mention, Texts
from mboe.explorer.state import ServerState
from mboe_annotate.detection import most_common_senses
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.linking.linker import ALTERNATIVE, EXPLANATIONS
from mboe_annotate.methods import DETECT, method_to_annotate
from mboe_core.errors import MboeError
from mboe_core.readers.columns import as_documents, with_spans
from mboe_core.readers.documents import Document
from mboe_core.readers.identifying import other_language
from mboe_core.runtime.progress import collected_warnings, warn

ATTENDED_ENTITIES = 10  # how many of a text's entities are listed, by the classifier's attention
_PHRASE_COLUMNS = ["lang", "phrase"]
# Turns one of detection's rows into a `schemas.Candidate`. Aggregating it gives the list `candidates`.
_CANDIDATE = pl.struct("qid", "title", "type", commonness="confidence").alias("candidates")


def _documents(state: ServerState, request: Texts) -> list[Document]:
    """Return a request's texts as documents. Warn if one language was given for all of them, and it looks wrong.

    The warnings of `as_documents` are passed on only when one language was given, and without their advice on flags,
    which is for the command line. With `auto`, they would list the languages that cannot be identified in every
    response, although `/api/info` already has that list.
    """
    with collected_warnings() as command_line_warnings:
        documents = as_documents(request.texts, request.lang, state.folder)
    # `is_identified` means that the language was found by `auto`, and not given.
    if documents and isinstance(request.lang, str) and not documents[0].is_identified:
        # `other_language` gives a likelier language, or None. The first text is checked however short it is.
        if likelier_lang := other_language(documents[0].text, documents[0].lang):
            warn(f"The text looks like '{likelier_lang}', and is read as '{documents[0].lang}'.")
        for warning in command_line_warnings:
            warn(warning.partition(" Check --lang")[0])
    return documents


def _candidates_of_phrases(detector: Engine, links: pl.DataFrame, min_commonness: float | None = None) -> pl.DataFrame:
    """Return detection's row for each candidate of each distinct phrase in `links`, with the column `phrase`.

    Each phrase is detected as a document of its own. The mention's original text, such as `#NewZealand`, would not
    find the same candidates. A `min_commonness` of None is detection's default.
    """
    phrases = links.drop_nulls("phrase").select(_PHRASE_COLUMNS).unique(maintain_order=True)
    found = detector.links([Document(id="", text=phrase, lang=lang) for lang, phrase in phrases.rows()], min_commonness)
    # `doc` is the phrase's position. Detection may also find shorter mentions inside a phrase, which are dropped.
    is_whole_phrase = found["text"] == phrases["phrase"].gather(found["doc"])
    return found.filter(is_whole_phrase).rename({"text": "phrase"})


def _linking(state: ServerState, request: AnnotateRequest) -> Linking:
    """Return a request's linking options. They make each link keep its `phrase`, by which its candidates are found."""
    method = method_to_annotate(request.method)
    # If the method cannot use own names, the server's are ignored. A request's own names are still passed on, so that
    # `Linking` refuses them with an error.
    # `request.names` is CSV text, and `state.own_names` merges it with the server's names.
    names = state.own_names(request.names) if method.reads_own_names or request.names.strip() else None
    linking = Linking.of(method.name, threshold=request.threshold, types=request.types, names=names, fit=request.fit)
    return replace(linking, explain=request.explain, alternatives=request.alternatives, keeps_phrases=True)


def _mentions_with_candidates(state: ServerState, linking: Linking, links: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each mention in `links`, with its list of `candidates`, and the count `rarer_candidates`.

    The rarer candidates are those that are not listed, because they are under the threshold of commonness.
    """
    method = method_to_annotate(linking.method)
    # A method that chooses a sense considers candidates of every type, so all of those are listed.
    types = () if method.chooses_sense else linking.types
    # The phrases are known mentions, so no link probability is required. `reads_phrases` says that they are clean.
    detection = Linking(DETECT, types=types, names=linking.names, min_link_probability=0, reads_phrases=True)
    detector = Engine(state.folder, detection)
    if method.chooses_sense:
        candidates = _candidates_of_phrases(detector, links).group_by(_PHRASE_COLUMNS).agg(_CANDIDATE)
        mentions = links.join(candidates, on=_PHRASE_COLUMNS, how="left", maintain_order="left")
    else:
        # The links are already the candidates, and the most common one stands for its mention.
        candidates = links.group_by("doc", "start").agg(_CANDIDATE)
        mentions = most_common_senses(links).join(candidates, on=["doc", "start"], maintain_order="left")

    # The same detector counts all the candidates, so that blocked names and types apply as they do to the list.
    all_candidates = _candidates_of_phrases(detector, mentions, min_commonness=0)
    counts = all_candidates.group_by(_PHRASE_COLUMNS).agg(senses=pl.len().cast(pl.Int64))
    mentions = mentions.join(counts, on=_PHRASE_COLUMNS, how="left", maintain_order="left")
    mentions = mentions.with_columns(pl.col("candidates").fill_null([]))
    unlisted = pl.col("senses").fill_null(0) - pl.col("candidates").list.len()
    return mentions.with_columns(rarer_candidates=unlisted.clip(lower_bound=0))


def _reason_to_skip(engine: Engine, lang: str) -> str | None:
    """Return why the engine's method cannot read a language, with the fix, or None if it can."""
    try:
        engine.linker(lang)  # loads the language's dictionary and model
    except MboeError as error:
        return str(error)
    return None


def _json_lists(rows: pl.DataFrame, fields: list[str], doc_count: int) -> list[msgspec.Raw]:
    """Return each document's rows as a JSON array of objects.

    A request may give 100,000 candidates, which polars encodes ten times as fast as pydantic's models would.
    """
    objects = rows.select("doc", json=pl.struct(fields).struct.json_encode())
    joined = dict(objects.group_by("doc").agg(pl.col("json").str.join(",")).iter_rows())
    return [msgspec.Raw(f"[{joined.get(doc, '')}]") for doc in range(doc_count)]


def annotate(state: ServerState, request: AnnotateRequest) -> bytes:
    """Annotate a request's texts, and return the JSON of a `schemas.AnnotateResponse`."""
    with collected_warnings() as warnings:
        documents = with_spans(_documents(state, request), request.spans)
        linking = _linking(state, request)
        engine = Engine(state.folder, linking)
        found = engine.links(documents)
        reasons = {lang: _reason_to_skip(engine, lang) for lang in {document.lang for document in documents}}
        if request.explain:
            # The engine has returned every mention, linked or not, with extra columns that explain it.
            links = found.filter("is_linked").drop(EXPLANATIONS.names())
            explanations = found
        else:
            links = found
            explanations = found.clear()
        if not request.alternatives:
            links = links.with_columns(alternatives=pl.lit([], pl.List(ALTERNATIVE)))
        mentions = _mentions_with_candidates(state, linking, links)

    mention_lists = _json_lists(mentions, list(Mention.model_fields), len(documents))
    explanation_lists: list[list[dict[str, Any]]] = [[] for _ in documents]
    # `doc` is a text's position in the request.
    for row in explanations.iter_rows(named=True):
        explanation_lists[row["doc"]].append(Explanation.model_validate(row).model_dump())
    results = [
        {"lang": document.lang, "reason": reasons[document.lang], "mentions": listed, "explanations": explained}
        for document, listed, explained in zip(documents, mention_lists, explanation_lists, strict=True)
    ]
    return msgspec.json.encode({"documents": results, "warnings": warnings})


def classify(state: ServerState, request: ClassifyRequest) -> dict[str, Any]:
    """Classify a request's texts with a saved model, and return the fields of `schemas.ClassifyResponse`."""
    with collected_warnings() as warnings:
        documents = _documents(state, request)
        predictor = state.model(request.model)
        # `keep_rows` keeps each entity's title and mention, which the response shows.
        outcome = predictor.classify(documents, keep_rows=True)
        # A row has the predicted label or labels, the scores, and the entities with the most attention.
        rows = predictor.rows(documents, outcome, ATTENDED_ENTITIES, request.min_confidence).to_dicts()
    for row, document, bag in zip(rows, documents, outcome.bags, strict=True):
        if row["reason"]:  # the model abstains
            labels: list[Any] = []
        elif predictor.labels.multi_label:
            labels = row["labels"]
        else:
            labels = [row["label"]]
        row["labels"] = list(map(str, labels))
        row["entity_count"] = len(np.unique(bag.items))  # A bag lists an entity once for each of its mentions.
        # An adapter is an n-gram model for one language, whose logits are added to the classifier's.
        row["is_adapted"] = document.lang in predictor.adapters
        row["part_read"] = predictor.reader.part_read(document)  # the share of the text that the encoder read
    # These warn of texts that the model reads poorly, as in a language with no dictionary. A loaded model gives each
    # warning only once, so they are fetched again for every response.
    warnings += predictor.reader.warnings(documents)
    return {"documents": rows, "warnings": list(dict.fromkeys(warnings))}
