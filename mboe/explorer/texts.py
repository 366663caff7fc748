"""The answers about texts: their mentions, and their classes."""

from typing import Any

import numpy as np
import polars as pl

from mboe.entities.in_text import DETECT, Finder, most_common_senses
from mboe.explorer.holdings import Holdings
from mboe.explorer.schemas import AnnotateRequest, ClassifyRequest, Texts
from mboe_core.folder import DataFolder
from mboe_core.readers.columns import as_documents
from mboe_core.readers.documents import Document
from mboe_core.readers.identifying import other_language
from mboe_core.wording import worded
from mboe_dictionaries.dictionary import open_dictionary
from mboe_dictionaries.lexicon import Lexicon

ATTENDED = 10
_CANDIDATE = pl.struct("qid", "title", "type", commonness="confidence").alias("candidates")


def _doubts(request: Texts, documents: list[Document]) -> list[str]:
    given = documents[:1] if isinstance(request.lang, str) and request.lang != "auto" else []
    others = ((other_language(document.text, document.lang), document.lang) for document in given)
    return [f"The text looks like '{other}', and is read as '{lang}'." for other, lang in others if other]


def _with_candidates(finder: Finder, rows: pl.DataFrame) -> pl.DataFrame:
    """For a linker's rows: what detection gives each of their phrases."""
    phrases = rows.drop_nulls("text").select("lang", "text").unique(maintain_order=True)
    found = finder.find([Document("", text, lang) for lang, text in phrases.rows()])
    whole = found.filter(found["text"] == phrases["text"].gather(found["doc"]))
    candidates = whole.group_by("lang", "text").agg(_CANDIDATE)
    return rows.join(candidates, ["lang", "text"], "left", maintain_order="left")


def _sense_counts(folder: DataFolder, rows: pl.DataFrame) -> pl.Series:
    counts = np.zeros(len(rows), np.int64)
    for lang in rows["lang"].unique():
        own = (rows["lang"] == lang).to_numpy()
        counts[own] = Lexicon(open_dictionary(folder, lang)).sense_counts(rows["text"].filter(own).fill_null(""))
    return pl.Series(counts)


def annotate(holdings: Holdings, request: AnnotateRequest) -> dict[str, Any]:
    folder, names = holdings.folder, holdings.names(request.names)
    # esa reads no names, so the server's do not apply to it.
    names = None if request.method == "esa" and not request.names.strip() else names
    finder = Finder(folder, request.method, names=names, types=request.types)
    given = as_documents(request.texts, request.lang, folder)
    rows = finder.find(given, request.threshold)
    if request.method == DETECT:
        rows = most_common_senses(rows).join(
            rows.group_by("doc", "start").agg(_CANDIDATE), ["doc", "start"], maintain_order="left"
        )
    else:
        rows = _with_candidates(Finder(folder, DETECT, 0, names), rows)
    rows = rows.with_columns(pl.col("candidates").fill_null([]))
    rarer = _sense_counts(folder, rows) - rows["candidates"].list.len()
    # An own name has one candidate, which is certain.
    is_settled = pl.col("candidates").list.first().struct.field("commonness") == 1
    rows = rows.with_columns(rarer_candidates=pl.when(is_settled).then(0).otherwise(rarer.clip(0)))
    documents: list[dict[str, Any]] = [{"lang": document.lang, "mentions": []} for document in given]
    for row in rows.iter_rows(named=True):
        documents[row["doc"]]["mentions"].append(row)
    return {"documents": documents, "warnings": [*_doubts(request, given), *map(str, finder.refusals)]}


def classify(holdings: Holdings, request: ClassifyRequest) -> dict[str, Any]:
    documents, predictor = as_documents(request.texts, request.lang, holdings.folder), holdings.model(request.model)
    outcome = predictor.classify(documents, keep_rows=True)
    rows = predictor.rows(documents, outcome, ATTENDED).to_dicts()
    for row, document, bag in zip(rows, documents, outcome.bags, strict=True):
        row["labels"] = list(map(str, row["labels"] if predictor.labels.multi_label else [row["label"]]))
        row["entity_count"], row["is_adapted"] = len(np.unique(bag.items)), document.lang in predictor.adapters
        row["part_read"] = predictor.reader.part_read(document)
    warnings = [*_doubts(request, documents), *map(worded, predictor.reader.warnings(documents))]
    return {"documents": rows, "warnings": warnings}
