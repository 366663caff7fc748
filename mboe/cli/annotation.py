"""The commands that fit annotators and run them."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import mboe
from mboe.cli import options as o
from mboe.cli.files import WRITTEN
from mboe.cli.output import chosen_format, emit
from mboe_annotate.methods import SIMILAR, TOPICS, Algorithm, Fittable, Period
from mboe_core.folder import DataFolder, user_path
from mboe_core.languages import named_language, split_language
from mboe_core.progress import say
from mboe_core.readers.batches import as_they_come, in_batches
from mboe_core.readers.documents import Document, Layout
from mboe_core.readers.feed import Feed
from mboe_core.readers.identifying import identified

if TYPE_CHECKING:
    import polars as pl

    from mboe_annotate.engine import Engine

Shared = Annotated[
    list[str] | None, Option(metavar="L", help="Keep to the entities that this language has too. Repeat it.")
]


def _engine(
    data: Path | None,
    lang: str | None,
    method: str,
    hub: str | None,
    threshold: float | None,
    tagger: list[str] | None,
    shared: list[str] | None,
    types: list[str] | None,
    names: list[Path] | None,
    device: str | None,
) -> "Engine":
    from mboe_annotate.engine import Engine, Linking

    linking = Linking.of(method, hub, threshold, o.by_language(tagger), shared or (), types or (), names, device)
    engine = Engine(DataFolder.at(data), linking)
    if code := named_language(lang):
        # A method that is not fitted is reported before any input is waited for.
        engine.linker(code)
    return engine


@contextmanager
def _batches(engine: "Engine", source: Path | None, layout: Layout) -> Iterator[Iterator[list[Document]]]:
    """Standard input goes on past a bad row, and the command then fails once its results are written."""
    if source:
        yield in_batches(o.documents(engine.folder, source, layout))
        return
    feed = Feed(layout)
    yield as_they_come(identified(feed, engine.folder, layout.lang))
    feed.fail_if_any_was_bad()


def fit(
    method: Annotated[
        Fittable,
        Argument(metavar="wifi|esa|ner|types", help="The wikifier, the concept index, a tagger, or the types."),
    ],
    lang: Annotated[str, Option(metavar="L", help="The language.")],
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="[FILE]...", help="For ner: a token and its tag on each line. [default: the wiki's own links]"
        ),
    ] = None,
    pool: Annotated[
        list[str] | None,
        Option(
            metavar="L",
            help="For wifi: borrow this language's link graph, or none. Repeat it. [default: the earlier fit's]",
        ),
    ] = None,
    test: Annotated[Path | None, Option(metavar="FILE", help="For ner: tagged sentences to score on.")] = None,
    algorithm: Annotated[Algorithm | None, Option(help="For ner. [default: the earlier tagger's, else crf]")] = None,
    force: Annotated[bool, Option("--force", help="Fit again, or replace a tagger.")] = False,
    workers: o.Workers = None,
    memory: o.Memory = None,
    encoding: o.Encoding = "utf-8",
    format: o.OutputFormat = None,
    data: o.Data = None,
) -> None:
    """Make an entity linker for a language."""
    rows = mboe.fit(
        method,
        *files or (),
        lang=lang,
        data=data,
        pool=pool or (),
        test=test,
        force=force,
        workers=workers,
        memory=memory,
        encoding=encoding,
        algorithm=algorithm,
    )
    emit([rows], format, None)


def annotate(
    input: o.Input = None,
    lang: o.Lang = None,
    method: o.Method = "wifi",
    hub: o.Hub = None,
    threshold: o.Threshold = None,
    tagger: o.Tagger = None,
    device: o.Device = None,
    types: o.Types = None,
    names: o.Names = None,
    shared: Shared = None,
    keep: o.Keep = None,
    text_column: o.TextColumn = "text",
    encoding: o.Encoding = "utf-8",
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """Link text to Wikipedia: one entity for each mention, with a confidence."""
    from mboe_core.rows import with_ids

    engine = _engine(data, lang, method, hub, threshold, tagger, shared, types, names, device)
    layout = o.layout(lang, text_column, encoding, keep)

    def frames(batches: Iterator[list[Document]]) -> "Iterator[pl.DataFrame]":
        links = 0
        for batch, rows in engine.stream(batches):
            links += len(rows)
            yield with_ids(rows, batch)
        if not links and method == "wifi" and threshold != 0 and not types:
            say("No link was confident enough. --threshold 0 shows the doubtful ones.")

    with _batches(engine, o.source(input), layout) as batches:
        emit(frames(batches), format, output, kept=layout.keep)


def track(
    entity: Annotated[
        list[str] | None,
        Option(metavar="QID|TITLE|URL", help="What to look for. Repeat it. [default: all of a --type]"),
    ] = None,
    input: o.Input = None,
    lang: o.Lang = None,
    method: o.Method = "wifi",
    hub: o.Hub = None,
    threshold: o.Threshold = None,
    tagger: o.Tagger = None,
    device: o.Device = None,
    types: o.Types = None,
    names: o.Names = None,
    keep: o.Keep = None,
    text_column: o.TextColumn = "text",
    encoding: o.Encoding = "utf-8",
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """List the documents that mention given entities, in any language, as they arrive."""
    from mboe.entities.to_track import entities_named
    from mboe_annotate.uses import tracking

    engine, source = (
        _engine(data, lang, method, hub, threshold, tagger, None, types, names, device),
        o.source(input),
    )
    wanted, layout = entities_named(engine, entity or (), lang), o.layout(lang, text_column, encoding, keep)
    is_feed = source is None and not stat.S_ISREG(os.fstat(0).st_mode)
    # A table is drawn at the end, which a feed never reaches.
    format = format or ("jsonl" if is_feed and not output else None)
    with _batches(engine, source, layout) as batches:
        emit(tracking.track(engine, batches, wanted), format, output, is_feed, layout.keep)


def topics(
    input: o.Input = None,
    lang: o.Lang = None,
    top: o.Top = TOPICS,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Give the topics for each of its values.")] = None,
    period: Annotated[Period | None, Option(help="Group the dates in that column.")] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the topics, as .png, .svg or .pdf."), WRITTEN
    ] = None,
    method: o.Method = "wifi",
    hub: o.Hub = None,
    threshold: o.Threshold = None,
    tagger: o.Tagger = None,
    device: o.Device = None,
    types: o.Types = None,
    names: o.Names = None,
    shared: Shared = None,
    text_column: o.TextColumn = "text",
    encoding: o.Encoding = "utf-8",
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """List the leading topics of a collection, and their coverage in each language."""
    from mboe_annotate.uses import topics

    chosen_format(format, output)
    engine = _engine(data, lang, method, hub, threshold, tagger, shared, types, names, device)
    grouping, layout = (
        topics.Grouping(by, period, plot),
        o.layout(lang, text_column, encoding, [by] if by and by != topics.LANG else ()),
    )
    documents = o.documents(engine.folder, o.source(input), layout)
    emit([topics.topics(engine, in_batches(documents), top, grouping)], format, output)


def similar(
    input: o.Input = None,
    read: Annotated[
        list[str] | None, Option(metavar="[L=]ID", help="A document of INPUT that was read. Repeat it.")
    ] = None,
    read_from: Annotated[
        list[str] | None, Option(metavar="[L=]FILE", help="Other documents that were read, in any form of INPUT.")
    ] = None,
    lang: o.Lang = None,
    top: o.Top = SIMILAR,
    method: o.Method = "wifi",
    hub: o.Hub = None,
    threshold: o.Threshold = None,
    tagger: o.Tagger = None,
    device: o.Device = None,
    types: o.Types = None,
    names: o.Names = None,
    shared: Shared = None,
    keep: o.Keep = None,
    text_column: o.TextColumn = "text",
    encoding: o.Encoding = "utf-8",
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """Rank documents in any language by how near they are to those that someone has read."""
    from mboe_annotate.uses import similarity

    chosen_format(format, output)
    engine = _engine(data, lang, method, hub, threshold, tagger, shared, types, names, device)
    files = [(code or lang, user_path(name)) for code, name in map(split_language, read_from or ())]
    others = [
        row for code, path in files for row in o.documents(engine.folder, path, o.layout(code, text_column, encoding))
    ]
    layout = o.layout(lang, text_column, encoding, keep)
    documents = o.documents(engine.folder, o.source(input), layout)
    emit([similarity.similar(engine, documents, read or (), others, top)], format, output, kept=layout.keep)


COMMANDS = (fit, annotate, track, topics, similar)
