"""The commands that fit annotators and run them.

An *engine* runs one linking method. `reading.layout` says how to read the input, and its `keep` is the columns to copy
into the rows. A `Stream` is a result that is written as its frames come. The methods are wifi (wikification), nea
(named-entity annotation, whose tagger is fitted as ner), esa (explicit semantic analysis) and detect.
"""

import os
import stat
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from mboe.commands import flags, inputs
from mboe.commands.jobs import Annotating, Job, absolute_paths
from mboe.commands.output import Stream
from mboe_annotate.methods import SIMILAR, TOPICS, Algorithm, FitOptions, Period, explained, fitting_names
from mboe_core.flags import Flag, with_groups, with_reference
from mboe_core.folder import DataFolder, StrPath, user_path
from mboe_core.languages import split_language, wiki_code
from mboe_core.readers.documents import Document
from mboe_core.readers.sources import read_documents
from mboe_core.readers.streams import batches_of, in_batches, is_feed
from mboe_core.runtime.machine import Resources

if TYPE_CHECKING:
    import polars as pl

Shared = Annotated[Sequence[str], Flag("Keep only the entities that this language has too.", "L", repeats=True)]
Unlinked = Annotated[bool, Flag("Add the names that have no page, with a type and no QID.")]


@with_reference
def fit(
    method: Annotated[str, Flag(f"What to fit: {explained(fitting_names())}.", "METHOD")],
    *files: Annotated[
        StrPath,
        Flag("For wifi: gold links, as `score` takes. For ner: CoNLL files. [default: the wiki's links]", "FILE"),
    ],
    lang: Annotated[str, Flag("The built language to fit it for.", "L")],
    name: Annotated[
        str | None, Flag("For wifi: the name of a fit on gold links, by which --fit finds it.", "NAME")
    ] = None,
    pool: Annotated[
        Sequence[str],
        Flag(
            "For wifi: borrow this language's names and links. `none` stops that. "
            "[default: your earlier choice, else English if it is there and larger]",
            "L",
            repeats=True,
        ),
    ] = (),
    test: Annotated[StrPath | None, Flag("For ner: a CoNLL file to score the tagger on.", "FILE")] = None,
    algorithm: Annotated[
        Algorithm | None, Flag("For ner: the kind of tagger. [default: the earlier tagger's, else crf]")
    ] = None,
    force: Annotated[bool, Flag("Fit again even if the fit is up to date, or replace one on your own data.")] = False,
    workers: flags.Workers = None,
    memory: flags.Memory = None,
    encoding: flags.Encoding = "utf-8",
    data: flags.Data = None,
) -> "pl.DataFrame":
    """Learn an entity linker, a tagger or types for a language.

    The language's own Wikipedia is the training data. Most users need only wifi, which fits the types too. With
    a file of your own gold links and a name, wifi is adapted to those, and the default fit is left alone.

    Returns:
        A polars frame. It has the scores on held-out data if there are any, and otherwise the size of the fit.

    Example:
        >>> mboe.fit("wifi", lang="ja")
        >>> mboe.fit("wifi", "gold.jsonl", lang="en", name="desk")
        >>> mboe.fit("ner", "train.conll", lang="fr", test="test.conll")
    """
    import polars as pl

    from mboe_annotate.fits import fitting

    options = FitOptions(
        files=list(map(user_path, files)),
        name=name,
        pool=pool,
        test=user_path(test) if test else None,
        algorithm=algorithm,
        force=force,
        encoding=encoding,
        resources=Resources.of(workers, memory),
    )
    return pl.DataFrame(fitting.fit(DataFolder.at(data), method, wiki_code(lang), options))


@with_groups
def annotate(
    input: flags.Input = None,
    *,
    lang: flags.Lang = None,
    linker: flags.Linker,
    shared: Shared = (),
    unlinked: Unlinked = False,
    spans: Annotated[
        str | None,
        Flag(
            "For wifi: link the spans in this column, each [start, stop] or [start, stop, type], and no others.",
            "COLUMN",
        ),
    ] = None,
    alternatives: flags.Alternatives = 0,
    explain: Annotated[bool, Flag("Give every mention, with its candidates and why it is linked or not.")] = False,
    keep: flags.Keep = (),
    reading: flags.Reading,
) -> Job:
    """Link the names in text to Wikidata.

    Each mention gets one entity and a confidence. The method must have been fitted with `mboe fit`.
    """
    return Annotating(
        input=inputs.input_path(input),
        layout=reading.layout(lang, keep, spans),
        folder=DataFolder.at(linker.data),
        names=absolute_paths(linker.names),
        linker=linker.with_absolute_taggers(),
        shared=shared,
        options={"unlinked": unlinked, "explain": explain, "alternatives": alternatives},
    )


@with_groups
def reconcile(
    input: flags.Input = None,
    *,
    lang: Annotated[str | None, Flag("The language of the names, unless the input has a `lang` column.", "L")] = None,
    types: Annotated[
        Sequence[str],
        Flag("Link only to entities of this type: PER, ORG, LOC, MISC or none.", "TYPE", name="type", repeats=True),
    ] = (),
    alternatives: Annotated[int, Flag("List this many runners-up for each name, with their confidences.", "N")] = 0,
    threshold: Annotated[float | None, Flag("The least confidence of a link. [default: 0.5]")] = None,
    names: flags.Names = None,
    fit: flags.NamedFit = None,
    hub: flags.Hub = None,
    keep: flags.Keep = (),
    reading: flags.Reading,
    data: flags.Data = None,
) -> Stream:
    """Link a column of names to Wikidata.

    Each row gets one row, with its entity or none. The names are each other's context, so Apple among companies is
    the company. This needs `mboe fit wifi`.
    """
    from mboe_annotate.uses import reconciling

    linker = flags.Linker(threshold=threshold, names=names, fit=fit, hub=hub, types=types, data=data)
    engine = linker.engine(lang, alternatives=alternatives)
    # Names are too short to tell their language by.
    layout = replace(reading.layout(lang, keep), may_be_auto=False, keeps_blank_cells=True)
    return Stream(reconciling.reconcile(engine, read_documents(inputs.input_path(input), layout)), layout.keep)


@with_groups
def track(
    input: flags.Input = None,
    *,
    entity: Annotated[
        Sequence[str], Flag("An entity to look for. [default: every entity of a --type]", "QID|TITLE|URL", repeats=True)
    ] = (),
    lang: flags.Lang = None,
    linker: flags.Linker,
    unlinked: Unlinked = False,
    keep: flags.Keep = (),
    reading: flags.Reading,
) -> Stream:
    """List the documents that mention given entities.

    The documents may be in any language. From a pipe, each is answered as it arrives.
    """
    from mboe.entities.searching import entities_named
    from mboe_annotate.uses import tracking

    engine = linker.engine(lang, unlinked=unlinked)
    layout = reading.layout(lang, keep)
    wanted_ids = entities_named(engine, entity, lang)  # usually QIDs, with titles looked up in `lang` first
    path = inputs.input_path(input)  # None for standard input
    batches, afterwards = batches_of(path, layout, engine.folder)
    is_redirected_file = path is None and stat.S_ISREG(os.fstat(0).st_mode)  # as in `mboe track < news.jsonl`
    # A live input may never end, so its rows are written out at once. `is_feed` is true of any standard input.
    is_live = is_feed(path) and not is_redirected_file
    return Stream(tracking.track(engine, batches, wanted_ids), layout.keep, is_feed=is_live, afterwards=afterwards)


@with_groups
def topics(
    input: flags.Input = None,
    *,
    lang: flags.Lang = None,
    top: flags.Top = TOPICS,
    by: Annotated[str | None, Flag("Give the topics for each value of this column.", "COLUMN")] = None,
    period: Annotated[Period | None, Flag("Group the dates in the --by column by this period.")] = None,
    plot: Annotated[str | None, Flag("Draw the topics, as .png, .svg or .pdf.", "FILE", is_written=True)] = None,
    linker: flags.Linker,
    shared: Shared = (),
    reading: flags.Reading,
) -> "pl.DataFrame":
    """List the leading topics of a collection, by language.

    A topic is an entity that many of the documents mention.
    """
    from mboe_annotate.uses import topics

    engine = linker.engine(lang, shared)
    grouping = topics.Grouping(by, period, user_path(plot) if plot else None)
    # Every document has its language already, so only another column needs to be kept.
    kept_columns = [by] if by and by != topics.LANG else []
    layout = reading.layout(lang, kept_columns)
    return topics.topics(engine, in_batches(flags.documents(engine.folder, input, layout)), top, grouping)


@with_groups
def similar(
    input: flags.Input = None,
    *,
    read: Annotated[
        Sequence[str], Flag("The id of a document in INPUT that the reader has read.", "[L=]ID", repeats=True)
    ] = (),
    read_from: Annotated[
        Sequence[str],
        Flag(
            "A file of other documents that the reader has read, in any format that INPUT takes.",
            "[L=]FILE",
            repeats=True,
            reads=inputs.after_language,
        ),
    ] = (),
    lang: flags.Lang = None,
    top: flags.Top = SIMILAR,
    linker: flags.Linker,
    shared: Shared = (),
    keep: flags.Keep = (),
    reading: flags.Reading,
) -> Stream:
    """Rank documents by their likeness to those already read.

    Documents are compared by their entities, so they may be in different languages.
    """
    from mboe_annotate.uses import similarity

    engine = linker.engine(lang, shared)
    layout = reading.layout(lang, keep)
    others: list[Document] = []  # the documents that were read, and are not in INPUT
    for code, path in map(split_language, read_from):  # "ja=read.csv" gives ("ja", "read.csv")
        others += flags.documents(engine.folder, path, reading.layout(code or lang))
    documents = flags.documents(engine.folder, input, layout)
    return Stream([similarity.similar(engine, documents, read, others, top)], layout.keep)
