"""The answers about texts: their mentions, and their classes."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from mboe.explorer.schemas import AnnotateRequest, ClassifyRequest, Texts
from mboe.explorer.state import ServerState
from mboe_annotate.detection import most_common_senses
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.methods import DETECT, to_annotate
from mboe_annotate.reasons import EXPLANATIONS
from mboe_core.notices import collected
from mboe_core.readers.columns import as_documents
from mboe_core.readers.documents import Document
from mboe_core.readers.identifying import other_language

ATTENDED = 10
_PHRASE = ["lang", "text"]
_CANDIDATE = pl.struct("qid", "title", "type", commonness="confidence").alias("candidates")


def _warnings(request: Texts, documents: list[Document], given: list[str]) -> list[str]:
    """The first text is checked however short it is, and that warning replaces the one that advises on flags."""
    first = documents[:1] if isinstance(request.lang, str) and request.lang != "auto" else []
    others = ((other_language(document.text, document.lang), document.lang) for document in first)
    mismatches = tuple(f"The text looks like '{other}', and is read as '{lang}'." for other, lang in others if other)
    return [*mismatches, *(warning for warning in dict.fromkeys(given) if not warning.startswith(mismatches))]


def _senses(detector: Engine, rows: pl.DataFrame, threshold: float | None = None) -> pl.DataFrame:
    """What detection gives each of the rows' phrases as a whole."""
    phrases = rows.drop_nulls("text").select(_PHRASE).unique(maintain_order=True)
    found = detector.links([Document("", text, lang) for lang, text in phrases.rows()], threshold)
    return found.filter(found["text"] == phrases["text"].gather(found["doc"]))


def _linking(state: ServerState, request: AnnotateRequest) -> Linking:
    method = to_annotate(request.method)
    # The server's names do not apply to a method that reads none.
    names = state.names(request.names) if method.reads_own_names or request.names.strip() else None
    linking = Linking.of(method.name, threshold=request.threshold, types=request.types, names=names)
    return replace(linking, explain=request.explain)


def _mentions(state: ServerState, linking: Linking, rows: pl.DataFrame) -> pl.DataFrame:
    method, names = to_annotate(linking.method), linking.names
    # A linker chooses among candidates of every type.
    types = () if method.chooses_sense else linking.types
    detector = Engine(state.folder, Linking(DETECT, types=types, names=names, min_link_probability=0))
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


def annotate(state: ServerState, request: AnnotateRequest) -> dict[str, Any]:
    with collected() as warnings:
        given = as_documents(request.texts, request.lang, state.folder)
        linking = _linking(state, request)
        found = Engine(state.folder, linking).links(given)
        links = found.filter("is_linked").drop(EXPLANATIONS.names()) if request.explain else found
        parts = {"mentions": _mentions(state, linking, links), "explanations": found if request.explain else found[:0]}
    documents: list[dict[str, Any]] = [
        {"lang": document.lang, "mentions": [], "explanations": []} for document in given
    ]
    for part, rows in parts.items():
        for row in rows.iter_rows(named=True):
            documents[row["doc"]][part].append(row)
    return {"documents": documents, "warnings": _warnings(request, given, warnings)}


def classify(state: ServerState, request: ClassifyRequest) -> dict[str, Any]:
    with collected() as warnings:
        documents = as_documents(request.texts, request.lang, state.folder)
        predictor = state.model(request.model)
        outcome = predictor.classify(documents, keep_rows=True)
        rows = predictor.rows(documents, outcome, ATTENDED, request.min_confidence).to_dicts()
    for row, document, bag in zip(rows, documents, outcome.bags, strict=True):
        given = [] if row["reason"] else row["labels"] if predictor.labels.multi_label else [row["label"]]
        row["labels"] = list(map(str, given))
        row["entity_count"], row["is_adapted"] = len(np.unique(bag.items)), document.lang in predictor.adapters
        row["part_read"] = predictor.reader.part_read(document)
    # A model gives each of these only once by itself.
    warnings += predictor.reader.warnings(documents)
    return {"documents": rows, "warnings": _warnings(request, documents, warnings)}
