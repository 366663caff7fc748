"""The commands that fit annotators and run them."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import mboe
from mboe.cli import options as o
from mboe.cli.output import chosen_format, emit
from mboe_annotate.methods import SIMILAR, TOPICS, Algorithm, Fittable, Period
from mboe_core.folder import DataFolder, user_path
from mboe_core.languages import named_language, split_language
from mboe_core.progress import say
from mboe_core.readers.batches import as_they_come, in_batches
from mboe_core.readers.documents import Document, Layout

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
) -> "Engine":
    from mboe_annotate.engine import Engine, Linking

    linking = Linking.of(method, hub, threshold, o.by_language(tagger), shared or (), types or (), names)
    engine = Engine(DataFolder.at(data), linking)
    if code := named_language(lang):
        # A method that is not fitted is reported before any input is waited for.
        engine.linker(code)
    return engine


def _batches(engine: "Engine", source: Path | None, layout: Layout) -> Iterator[list[Document]]:
    return (in_batches if source else as_they_come)(o.documents(engine.folder, source, layout))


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
        list[str] | None, Option(metavar="L", help="For wifi: borrow this built language's link graph. Repeat it.")
    ] = None,
    test: Annotated[Path | None, Option(metavar="FILE", help="For ner: tagged sentences to score on.")] = None,
    algorithm: Annotated[Algorithm, Option(help="For ner.")] = "crf",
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

    engine = _engine(data, lang, method, hub, threshold, tagger, shared, types, names)
    layout = o.layout(lang, text_column, encoding, keep)
    batches = _batches(engine, o.source(input, output, names), layout)

    def frames() -> "Iterator[pl.DataFrame]":
        links = 0
        for batch, rows in engine.stream(batches):
            links += len(rows)
            yield with_ids(rows, batch)
        if not links and method == "wifi" and threshold != 0 and not types:
            say("No link was confident enough. --threshold 0 shows the doubtful ones.")

    emit(frames(), format, output, kept=layout.keep)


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
        _engine(data, lang, method, hub, threshold, tagger, None, types, names),
        o.source(input, output, names),
    )
    wanted, layout = entities_named(engine, entity or (), lang), o.layout(lang, text_column, encoding, keep)
    rows = tracking.track(engine, _batches(engine, source, layout), wanted)
    # A table is drawn at the end, which a feed never reaches.
    emit(rows, format or (None if source or output else "jsonl"), output, is_feed=source is None, kept=layout.keep)


def topics(
    input: o.Input = None,
    lang: o.Lang = None,
    top: o.Top = TOPICS,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Give the topics for each of its values.")] = None,
    period: Annotated[Period | None, Option(help="Group the dates in that column.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the topics, as .png, .svg or .pdf.")] = None,
    method: o.Method = "wifi",
    hub: o.Hub = None,
    threshold: o.Threshold = None,
    tagger: o.Tagger = None,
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
    engine = _engine(data, lang, method, hub, threshold, tagger, shared, types, names)
    grouping, layout = (
        topics.Grouping(by, period, plot),
        o.layout(lang, text_column, encoding, [by] if by and by != topics.LANG else ()),
    )
    documents = o.documents(engine.folder, o.source(input, output, names), layout)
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
    engine = _engine(data, lang, method, hub, threshold, tagger, shared, types, names)
    files = [(code or lang, user_path(name)) for code, name in map(split_language, read_from or ())]
    o.keep_inputs(output, *(path for _, path in files))
    others = [
        row for code, path in files for row in o.documents(engine.folder, path, o.layout(code, text_column, encoding))
    ]
    layout = o.layout(lang, text_column, encoding, keep)
    documents = o.documents(engine.folder, o.source(input, output, names), layout)
    emit([similarity.similar(engine, documents, read or (), others, top)], format, output, kept=layout.keep)


COMMANDS = (fit, annotate, track, topics, similar)
