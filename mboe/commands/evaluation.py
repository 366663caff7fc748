"""Measuring the annotators: on parallel documents, and on gold links.

A method is an entry of `mboe_annotate.methods`, which `method_to_annotate` finds by name. `names_with` lists the
methods that have certain traits: one that `chooses_sense` gives a mention one entity and not all its candidates, and
one that `has_places` gives links with offsets in the text. A `Linking` is a method with its options, and an `Engine`
runs it.
"""

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from mboe.commands import flags, inputs
from mboe_annotate.methods import DEFAULT_METHOD, SAMPLE_SIZE, explained, method_to_annotate, names_taking, names_with
from mboe_core.errors import MboeError
from mboe_core.flags import Flag, with_groups, with_reference
from mboe_core.folder import DataFolder, StrPath, user_path
from mboe_core.languages import wiki_code, wiki_codes
from mboe_core.readers.documents import Layout
from mboe_core.results.user_files import writing
from mboe_core.runtime.progress import inform

if TYPE_CHECKING:
    import polars as pl

    from mboe_annotate.engine import Linking


@with_reference
@with_groups
def compare(
    corpus: Annotated[
        StrPath,
        Flag(
            "A folder of JRC-Acquis or of files aligned by line, or a table of `id`, `lang` and `text`.",
            "DIR|FILE",
            reads=inputs.of_corpus,
        ),
    ],
    *,
    hub: Annotated[str, Flag("The language that the others are compared with.", "L")] = "en",
    langs: Annotated[
        Sequence[str], Flag("A language to compare. [default: all of the corpus]", "L", "lang", repeats=True)
    ] = (),
    methods: Annotated[
        Sequence[str],
        Flag(
            f"A method to compare: {explained(names_with('chooses_sense'))}. [default: all]",
            name="method",
            repeats=True,
        ),
    ] = (),
    shared: Annotated[bool, Flag("Keep only entities that a language and the hub both have.")] = False,
    options: flags.LinkerOptions,
    types: flags.Types = (),
    plots: Annotated[StrPath | None, Flag("Draw the figures in this folder.", "DIR", is_written=True)] = None,
    sample: Annotated[
        StrPath | None, Flag("Write a sample of links to a new .csv, for a person to judge.", "FILE", is_written=True)
    ] = None,
    sample_size: Annotated[int, Flag("How many links the sample has for each method and language.")] = SAMPLE_SIZE,
    verdicts: Annotated[StrPath | None, Flag("A sample whose column `verdict` a person has filled in.", "FILE")] = None,
    reading: flags.Reading,
    data: flags.Data = None,
) -> "pl.DataFrame":
    """Compare the linkers across languages, on parallel documents.

    This counts each method's links in each language, and how many of the hub language's links it finds again.

    Returns:
        A polars frame with a row for each method and language.

    Example:
        >>> mboe.compare("parallel.csv", hub="en", methods=["wifi", "esa"])
    """
    import polars as pl

    from mboe_annotate.engine import Engine
    from mboe_annotate.evaluation.corpus import read_corpus
    from mboe_annotate.evaluation.judging import Judging, read_judgements
    from mboe_annotate.evaluation.overlap import aligned_ids, compare_method

    folder = DataFolder.at(data)
    hub = wiki_code(hub)
    method_names = [methods] if isinstance(methods, str) else methods or names_with("chooses_sense")
    linkings = _linkings(method_names, hub, options, types)
    if sample and (user_path(sample).exists() or user_path(sample).suffix.lower() != ".csv"):
        raise MboeError(f"--sample takes a new .csv file, so that no verdicts are lost, and {sample} is not one.")
    if sample_size < 1:
        raise MboeError(f"--sample-size is {sample_size}. Give 1 or more.")
    # `Judging` is shown every link. It draws the sample, and measures precision on the links that have a verdict.
    judging = Judging(sample_size, read_judgements(user_path(verdicts)) if verdicts is not None else {})
    # A table's column `entities` is ignored, since the methods find their own.
    documents = read_corpus(
        user_path(corpus), Layout(text_column=reading.text_column, encoding=reading.encoding, has_entities=False)
    )
    # For each language, the ids of the documents that it shares with the hub.
    ids = aligned_ids(documents, hub, wiki_codes(langs))
    engines = (Engine(folder, linking) for linking in linkings)
    rows = pl.concat(
        compare_method(engine, documents, ids, shared, judging if sample or verdicts else None) for engine in engines
    )
    # Where a method cannot run, its row has no count of links, and a `note` that says why.
    if rows["links"].is_null().all():
        raise MboeError(f"Nothing can be compared: {rows['method'][0]} in '{hub}' is {rows['note'][0]}.")
    if sample:
        _write_sample(judging.sample(), user_path(sample))
    if verdicts:
        rows = judging.with_precision(rows)
    if plots:
        from mboe_annotate.evaluation.plots import write_plots

        write_plots(rows, user_path(plots))
    return rows


def _linkings(
    method_names: Sequence[str], hub: str, options: flags.LinkerOptions, types: Sequence[str]
) -> "list[Linking]":
    """Return the settings of each method to compare. A method is given only the options that it takes.

    `options.taggers` names Hugging Face models that find names, and `options.device` is where they run. `options.names`
    has the user's own tables of names. `types` keeps only the entities of those types, such as PER.
    """
    from mboe_annotate.engine import Linking

    chosen = dict.fromkeys(map(method_to_annotate, method_names))  # in order, without repeats
    tagger = options.taggers
    if (tagger or options.device) and not any("tagger" in method.options for method in chosen):
        flag = "--tagger" if tagger else "--device"
        needed = names_taking("tagger")[0]
        raise MboeError(f"{flag} goes with the method {needed}, which is not being compared. Add --method {needed}.")
    return [
        Linking.of(
            method.name,
            hub,
            options.threshold,
            tagger=tagger if "tagger" in method.options else None,
            types=types,
            names=options.names if method.reads_own_names else None,
            device=options.device if "tagger" in method.options else None,
            fit=options.fit if "fit" in method.options else None,
        )
        for method in chosen
    ]


def _write_sample(rows: "pl.DataFrame", path: Path) -> None:
    """Write links as a CSV file for a person to judge in a spreadsheet."""
    from mboe_core.results.spreadsheets import as_csv

    with writing(path) as file:
        # Without a byte order mark, Excel does not read the file as UTF-8.
        file.write(codecs.BOM_UTF8)
        file.write(as_csv(rows, has_header=True))
    inform(f"Wrote {len(rows):,} links to {path}. Put yes or no in its column `verdict`, then give it as --verdicts.")


@with_reference
@with_groups
def score(
    gold: Annotated[StrPath, Flag("Gold links: JSON Lines with `text` and `labels`, as ELEVANT has them.", "FILE")],
    *,
    lang: Annotated[str, Flag("The language of the texts.", "L")] = "en",
    links: Annotated[StrPath | None, Flag("Score another linker's rows of doc, start, stop and qid.", "FILE")] = None,
    given_spans: Annotated[
        bool, Flag("For wifi: give it the gold spans, and score only its choice of entities.")
    ] = False,
    method: flags.Method = DEFAULT_METHOD,
    options: flags.LinkerOptions,
    encoding: flags.Encoding = "utf-8",
    data: flags.Data = None,
) -> "pl.DataFrame":
    """Score a linker on gold links.

    Precision, recall and F1 are in percent. The baseline beside them links each mention to its most common sense.
    With given spans, the score is accuracy.

    Returns:
        A polars frame of the scores.

    Example:
        >>> mboe.score("news-fair.jsonl", lang="en")
    """
    scorable = names_with("has_places", "chooses_sense")
    if method_to_annotate(method).name not in scorable:
        raise MboeError(
            f"Gold links cannot score {method}, which does not give one link for each place in the text. "
            f"Use {' or '.join(scorable)}."
        )
    from mboe_annotate.evaluation.gold import read_gold, read_links
    from mboe_annotate.evaluation.scoring import score_given_spans, score_method, score_systems
    from mboe_dictionaries.lexicon import open_lexicon

    folder = DataFolder.at(data)
    code = wiki_code(lang)
    if links is None:
        # `Linker` is all of a linker's flags. With `lang=None`, its engine loads no language's model until it is used.
        engine = flags.Linker(**vars(options), method=method, data=data).engine(lang=None)
        return (score_given_spans if given_spans else score_method)(engine, code, read_gold(user_path(gold), encoding))
    # Refuse any option that was given. The threshold has a test of its own, because `any` would miss a threshold of 0.
    if given_spans or method != DEFAULT_METHOD or options.threshold is not None or any(vars(options).values()):
        raise MboeError(
            "--links scores a file's links as they are, so a method and its settings cannot apply. Leave them out."
        )
    documents = read_gold(user_path(gold), encoding)
    # The file's links, by the name of the linker that made them. A file may have those of several.
    systems = read_links(user_path(links), encoding, user_path(gold), documents)
    # If the language is built, the links are also scored on the entities that its dictionary holds.
    known_items = open_lexicon(folder, code).items if folder.store(code).exists() else None
    return score_systems(documents, systems, known_items)
