"""The answers about texts: their mentions, and their classes."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from mboe.explorer.schemas import AnnotateRequest, ClassifyRequest, Texts
from mboe.explorer.state import ServerState
from mboe_annotate.detection import most_common_senses
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.linking.linker import EXPLANATIONS
from mboe_annotate.methods import DETECT, to_annotate
from mboe_core.errors import MboeError
from mboe_core.readers.columns import as_documents
from mboe_core.readers.documents import Document
from mboe_core.readers.identifying import other_language
from mboe_core.runtime.progress import collected, warn

ATTENDED = 10
_PHRASE = ["lang", "phrase"]
_CANDIDATE = pl.struct("qid", "title", "type", commonness="confidence").alias("candidates")


def _documents(state: ServerState, request: Texts) -> list[Document]:
    """Give each text its language, and warn if one that was given for all of them looks wrong.

    The readers' own warnings are written for the command line. One lists the languages that `auto` cannot recognise,
    whatever the text. `/api/info` has that list.
    """
    with collected() as for_commands:
        documents = as_documents(request.texts, request.lang, state.folder)
    if documents and isinstance(request.lang, str) and not documents[0].is_identified:
        # The first text is checked however short it is.
        if other := other_language(documents[0].text, documents[0].lang):
            warn(f"The text looks like '{other}', and is read as '{documents[0].lang}'.")
        for warning in for_commands:
            warn(warning.partition(" Check --lang")[0])
    return documents


def _senses(detector: Engine, rows: pl.DataFrame, threshold: float | None = None) -> pl.DataFrame:
    """Return what detection gives each of the rows' phrases as a whole.

    A phrase is a mention as cleaning left it. That of `#NewZealand` is "New Zealand", which its text would not find.
    """
    phrases = rows.drop_nulls("phrase").select(_PHRASE).unique(maintain_order=True)
    found = detector.links([Document("", phrase, lang) for lang, phrase in phrases.rows()], threshold)
    return found.filter(found["text"] == phrases["phrase"].gather(found["doc"])).rename({"text": "phrase"})


def _linking(state: ServerState, request: AnnotateRequest) -> Linking:
    method = to_annotate(request.method)
    # The server's names do not apply to a method that reads none.
    names = state.names(request.names) if method.reads_own_names or request.names.strip() else None
    linking = Linking.of(method.name, threshold=request.threshold, types=request.types, names=names)
    return replace(linking, explain=request.explain, keeps_phrases=True)


def _mentions(state: ServerState, linking: Linking, rows: pl.DataFrame) -> pl.DataFrame:
    method = to_annotate(linking.method)
    names = linking.names
    # A linker chooses among candidates of every type.
    types = () if method.chooses_sense else linking.types
    detector = Engine(
        state.folder, Linking(DETECT, types=types, names=names, min_link_probability=0, reads_phrases=True)
    )
    if not method.chooses_sense:
        candidates = rows.group_by("doc", "start").agg(_CANDIDATE)
        rows = most_common_senses(rows).join(candidates, ["doc", "start"], maintain_order="left")
    else:
        candidates = _senses(detector, rows).group_by(_PHRASE).agg(_CANDIDATE)
        rows = rows.join(candidates, _PHRASE, "left", maintain_order="left")
    # Blocks and types apply to the count as they do to the list.
    counts = _senses(detector, rows, 0).group_by(_PHRASE).agg(senses=pl.len().cast(pl.Int64))
    rows = rows.join(counts, _PHRASE, "left", maintain_order="left").with_columns(pl.col("candidates").fill_null([]))
    return rows.with_columns(rarer_candidates=(pl.col("senses").fill_null(0) - pl.col("candidates").list.len()).clip(0))


def _reason_to_skip(engine: Engine, lang: str) -> str | None:
    """Return why the method cannot read a language, with the fix, or None if it can."""
    try:
        engine.linker(lang)
    except MboeError as error:
        return str(error)
    return None


def annotate(state: ServerState, request: AnnotateRequest) -> dict[str, Any]:
    with collected() as warnings:
        given = _documents(state, request)
        linking = _linking(state, request)
        engine = Engine(state.folder, linking)
        found = engine.links(given)
        reasons = {lang: _reason_to_skip(engine, lang) for lang in {document.lang for document in given}}
        links = found.filter("is_linked").drop(EXPLANATIONS.names()) if request.explain else found
        parts = {"mentions": _mentions(state, linking, links), "explanations": found if request.explain else found[:0]}
    documents: list[dict[str, Any]] = [
        {"lang": document.lang, "reason": reasons[document.lang], "mentions": [], "explanations": []}
        for document in given
    ]
    for part, rows in parts.items():
        for row in rows.iter_rows(named=True):
            documents[row["doc"]][part].append(row)
    return {"documents": documents, "warnings": warnings}


def classify(state: ServerState, request: ClassifyRequest) -> dict[str, Any]:
    with collected() as warnings:
        documents = _documents(state, request)
        predictor = state.model(request.model)
        outcome = predictor.classify(documents, keep_rows=True)
        rows = predictor.rows(documents, outcome, ATTENDED, request.min_confidence).to_dicts()
    for row, document, bag in zip(rows, documents, outcome.bags, strict=True):
        given = [] if row["reason"] else row["labels"] if predictor.labels.multi_label else [row["label"]]
        row["labels"] = list(map(str, given))
        row["entity_count"] = len(np.unique(bag.items))
        row["is_adapted"] = document.lang in predictor.adapters
        row["part_read"] = predictor.reader.part_read(document)
    # A model gives each of these only once by itself.
    warnings += predictor.reader.warnings(documents)
    return {"documents": rows, "warnings": list(dict.fromkeys(warnings))}
