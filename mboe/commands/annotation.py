"""The commands that fit annotators and run them."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from mboe.commands import flags, inputs
from mboe.commands.output import Stream
from mboe_annotate.methods import SIMILAR, TOPICS, Algorithm, FitOptions, Period, fitting_names
from mboe_core.flags import Flag, with_groups
from mboe_core.folder import DataFolder, StrPath, user_path
from mboe_core.languages import split_language, wiki_code
from mboe_core.readers.documents import Document, Layout
from mboe_core.readers.identifying import identified
from mboe_core.readers.streams import Feed, as_they_come, in_batches, is_feed
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import say

if TYPE_CHECKING:
    import polars as pl

Shared = Annotated[Sequence[str], Flag("Keep to the entities that this language has too.", "L", repeats=True)]
Unlinked = Annotated[bool, Flag("Add the names that have no page, with a type and no QID.")]


def fit(
    method: Annotated[str, Flag(f"One of {', '.join(fitting_names())}.", "METHOD")],
    *files: Annotated[StrPath, Flag("For ner: a token and its tag on each line. [default: the wiki's links]", "FILE")],
    lang: Annotated[str, Flag("The language.", "L")],
    pool: Annotated[
        Sequence[str],
        Flag("For wifi: borrow this language's link graph, or none. [default: the earlier fit's]", "L", repeats=True),
    ] = (),
    test: Annotated[StrPath | None, Flag("For ner: tagged sentences to score on.", "FILE")] = None,
    algorithm: Annotated[Algorithm | None, Flag("For ner. [default: the earlier tagger's, else crf]")] = None,
    force: Annotated[bool, Flag("Fit again, or replace a tagger.")] = False,
    workers: flags.Workers = None,
    memory: flags.Memory = None,
    encoding: flags.Encoding = "utf-8",
    data: flags.Data = None,
) -> "pl.DataFrame":
    """Make an entity linker for a language.

    Return its scores, or else its size.
    """
    import polars as pl

    from mboe_annotate.fits import fitting

    options = FitOptions(
        files=list(map(user_path, files)),
        pool=pool,
        test=user_path(test) if test else None,
        algorithm=algorithm,
        force=force,
        encoding=encoding,
        resources=Resources.of(workers, memory),
    )
    return pl.DataFrame(fitting.fit(DataFolder.at(data), method, wiki_code(lang), options))


def _batches(
    folder: DataFolder, input: str | None, layout: Layout
) -> tuple[Iterator[list[Document]], Callable[[], None]]:
    """With them comes what to call when the rows are written, since a feed goes on past a bad row."""
    if not is_feed(path := inputs.input_path(input)):
        return in_batches(flags.documents(folder, input, layout)), lambda: None
    feed = Feed(layout, path)
    return as_they_come(identified(feed, folder, layout.lang)), feed.fail_if_any_was_bad


@with_groups
def annotate(
    input: flags.Input = None,
    *,
    lang: flags.Lang = None,
    linker: flags.Linker,
    shared: Shared = (),
    unlinked: Unlinked = False,
    explain: Annotated[bool, Flag("Give every mention, with its candidates and why it is linked or not.")] = False,
    keep: flags.Keep = (),
    reading: flags.Reading,
) -> Stream:
    """Link text to Wikipedia: one entity for each mention, with a confidence."""
    from mboe_core.results.rows import with_ids

    engine = linker.engine(lang, shared, unlinked=unlinked, explain=explain)
    layout = reading.layout(lang, keep)
    batches, afterwards = _batches(engine.folder, input, layout)

    def frames() -> "Iterator[pl.DataFrame]":
        links = 0
        for batch, rows in engine.stream(batches):
            links += len(rows)
            yield with_ids(rows, batch)
        if not links and engine.method.tunes_threshold and linker.threshold != 0 and not (linker.types or explain):
            say("No link was confident enough. --explain says why, and --threshold 0 shows the doubtful ones.")

    return Stream(frames(), layout.keep, afterwards=afterwards)


@with_groups
def track(
    input: flags.Input = None,
    *,
    entity: Annotated[
        Sequence[str], Flag("What to look for. [default: all of a --type]", "QID|TITLE|URL", repeats=True)
    ] = (),
    lang: flags.Lang = None,
    linker: flags.Linker,
    unlinked: Unlinked = False,
    keep: flags.Keep = (),
    reading: flags.Reading,
) -> Stream:
    """List the documents that mention given entities, in any language, as they arrive."""
    from mboe.entities.searching import entities_named
    from mboe_annotate.uses import tracking

    engine = linker.engine(lang, unlinked=unlinked)
    layout = reading.layout(lang, keep)
    wanted = entities_named(engine, entity, lang)
    batches, afterwards = _batches(engine.folder, input, layout)
    path = inputs.input_path(input)
    is_live = is_feed(path) and (path is not None or not stat.S_ISREG(os.fstat(0).st_mode))
    return Stream(tracking.track(engine, batches, wanted), layout.keep, is_live, afterwards)


@with_groups
def topics(
    input: flags.Input = None,
    *,
    lang: flags.Lang = None,
    top: flags.Top = TOPICS,
    by: Annotated[str | None, Flag("Give the topics for each of its values.", "COLUMN")] = None,
    period: Annotated[Period | None, Flag("Group the dates in that column.")] = None,
    plot: Annotated[str | None, Flag("Draw the topics, as .png, .svg or .pdf.", "FILE", is_written=True)] = None,
    linker: flags.Linker,
    shared: Shared = (),
    reading: flags.Reading,
) -> "pl.DataFrame":
    """List the leading topics of a collection, and their coverage in each language."""
    from mboe_annotate.uses import topics

    engine = linker.engine(lang, shared)
    grouping = topics.Grouping(by, period, user_path(plot) if plot else None)
    layout = reading.layout(lang, [by] if by and by != topics.LANG else ())
    return topics.topics(engine, in_batches(flags.documents(engine.folder, input, layout)), top, grouping)


@with_groups
def similar(
    input: flags.Input = None,
    *,
    read: Annotated[Sequence[str], Flag("A document of INPUT that was read.", "[L=]ID", repeats=True)] = (),
    read_from: Annotated[
        Sequence[str],
        Flag(
            "Other documents that were read, in any form of INPUT.",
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
    """Rank documents in any language by how near they are to those that someone has read."""
    from mboe_annotate.uses import similarity

    engine = linker.engine(lang, shared)
    layout = reading.layout(lang, keep)
    others: list[Document] = []
    for code, path in map(split_language, read_from):
        others += flags.documents(engine.folder, path, reading.layout(code or lang))
    documents = flags.documents(engine.folder, input, layout)
    return Stream([similarity.similar(engine, documents, read, others, top)], layout.keep)
