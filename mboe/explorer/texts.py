"""The answers about texts: their mentions, and their classes."""

from typing import Any

import polars as pl

from mboe.entities.in_text import DETECT, Finder, most_common_senses
from mboe.explorer.holdings import Holdings
from mboe.explorer.schemas import AnnotateRequest, ClassifyRequest
from mboe_core.readers.columns import as_documents
from mboe_dictionaries.dictionary import open_dictionary
from mboe_dictionaries.lexicon import Lexicon

CANDIDATES, ATTENDED = 8, 10


def _candidates(lexicon: Lexicon, phrases: pl.Series) -> dict[str, list[dict[str, Any]]]:
    rows = lexicon.senses(phrases).filter(pl.int_range(pl.len()).over("text") < CANDIDATES)
    return rows.select("text", "qid", "title", "commonness").rows_by_key("text", named=True)


def annotate(holdings: Holdings, request: AnnotateRequest) -> dict[str, Any]:
    finder, given = Finder(holdings.folder, request.method), as_documents(request.texts, request.lang)
    rows, langs = finder.find(given, request.threshold), [document.lang for document in given]
    if request.method == DETECT:
        rows = most_common_senses(rows)
    rows = rows.with_columns(lang=pl.Series(langs, dtype=pl.String).gather(rows["doc"]))
    candidates = {
        lang: _candidates(Lexicon(open_dictionary(holdings.folder, lang)), part["text"].unique())
        for (lang,), part in rows.drop_nulls("text").group_by("lang")
    }
    documents: list[dict[str, Any]] = [{"mentions": []} for _ in langs]
    for row in rows.iter_rows(named=True):
        own = candidates.get(row["lang"], {}).get(row["text"], [])
        documents[row["doc"]]["mentions"].append(row | {"candidates": own})
    return {"documents": documents}


def classify(holdings: Holdings, request: ClassifyRequest) -> dict[str, Any]:
    documents = as_documents(request.texts, request.lang)
    with holdings.model_lock:
        predictor = holdings.model(request.model)
        rows, warnings = predictor.predict(documents, ATTENDED), predictor.reader.warnings(documents)
    labels = pl.col("labels") if predictor.labels.multi_label else pl.concat_list("label")
    return {"documents": rows.with_columns(labels=labels.cast(pl.List(pl.String))).to_dicts(), "warnings": warnings}
