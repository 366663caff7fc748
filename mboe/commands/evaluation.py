"""Measuring the annotators: on parallel documents, and on gold links."""

import codecs
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from mboe_annotate.engine import Engine, Linking
from mboe_annotate.evaluation.corpus import read_corpus
from mboe_annotate.evaluation.judging import Judging, read_verdicts
from mboe_annotate.evaluation.overlap import aligned_ids, compare_method
from mboe_annotate.methods import METHODS, SAMPLE_SIZE, Method
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder, StrPath, user_path
from mboe_core.languages import wiki_code, wiki_codes
from mboe_core.progress import say
from mboe_core.readers.documents import Layout
from mboe_core.spreadsheets import write_csv
from mboe_core.user_files import writing
from mboe_dictionaries.own_names.reading import Files


def compare(
    corpus: StrPath,
    *,
    data: StrPath | None = None,
    hub: str = "en",
    langs: Sequence[str] = (),
    methods: Sequence[Method] = (),
    shared: bool = False,
    threshold: float | None = None,
    tagger: str | Mapping[str, str] | None = None,
    plots: StrPath | None = None,
    sample: StrPath | None = None,
    sample_size: int = SAMPLE_SIZE,
    verdicts: StrPath | None = None,
    text_column: str = "text",
    encoding: str = "utf-8",
    types: Sequence[str] = (),
    names: Files = None,
    device: str | None = None,
) -> pl.DataFrame:
    """For each method and language, the links in a document and their overlap with those of the hub language.

    `corpus` is a path. The other arguments are the flags of `mboe compare`.
    """
    folder, hub = DataFolder.at(data), wiki_code(hub)
    chosen = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods or METHODS))
    if (tagger or device) and "nea" not in chosen:
        flag = "--tagger" if tagger else "--device"
        raise MboeError(f"{flag} goes with the method nea, which is not being compared. Add --method nea.")
    linkings = [
        Linking.of(method, hub, threshold, tagger, (), types, names, device)
        if method == "nea"
        else Linking.of(method, hub, threshold, None, (), types, None if method == "esa" else names)
        for method in chosen
    ]
    if sample and (user_path(sample).exists() or user_path(sample).suffix.lower() != ".csv"):
        raise MboeError(f"--sample takes a new .csv file, so that no verdicts are lost, and {sample} is not one.")
    if sample_size < 1:
        raise MboeError(f"--sample-size is {sample_size}. Give 1 or more.")
    judging = Judging(sample_size, read_verdicts(user_path(verdicts)) if verdicts is not None else {})
    documents = read_corpus(user_path(corpus), Layout(text_column=text_column, encoding=encoding, has_entities=False))
    ids = aligned_ids(documents, hub, wiki_codes(langs))
    engines = (Engine(folder, linking) for linking in linkings)
    rows = pl.concat(
        compare_method(engine, documents, ids, shared, judging if sample or verdicts else None) for engine in engines
    )
    if rows["links"].is_null().all():
        raise MboeError(f"Nothing can be compared: {rows['method'][0]} in '{hub}' is {rows['note'][0]}.")
    if sample:
        _write_sample(judging.sample(), user_path(sample))
    if verdicts:
        rows = judging.with_verdicts(rows)
    if plots:
        from mboe_annotate.evaluation.plots import write_plots

        write_plots(rows, user_path(plots))
    return rows


def _write_sample(rows: pl.DataFrame, path: Path) -> None:
    with writing(path) as file:
        # Without this mark, Excel does not read the file as UTF-8.
        file.write(codecs.BOM_UTF8)
        write_csv(iter([rows]), file)
    say(f"Wrote {len(rows):,} links to {path}. Put yes or no in its column `verdict`, then give it as --verdicts.")


def score(
    gold: StrPath,
    *,
    data: StrPath | None = None,
    lang: str = "en",
    method: Method = "wifi",
    threshold: float | None = None,
    tagger: str | None = None,
    encoding: str = "utf-8",
    names: Files = None,
    device: str | None = None,
) -> pl.DataFrame:
    """Precision, recall and F1 in percent on a file in ELEVANT's format, beside those of the most common sense."""
    if method == "esa":
        raise MboeError("Gold links cannot score esa, whose concepts have no place in the text. Use wifi or nea.")
    from mboe_annotate.evaluation.gold import read_gold
    from mboe_annotate.evaluation.scoring import score_links

    engine = Engine(DataFolder.at(data), Linking.of(method, None, threshold, tagger, names=names, device=device))
    return score_links(engine, wiki_code(lang), read_gold(user_path(gold), encoding))
