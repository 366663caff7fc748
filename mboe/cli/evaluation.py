"""The commands that measure annotators."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mboe
from mboe.cli import options as o
from mboe.cli.files import WRITTEN
from mboe.cli.output import chosen_format, emit
from mboe_annotate.methods import SAMPLE_SIZE


def compare(
    corpus: Annotated[
        Path,
        Argument(
            metavar="CORPUS",
            help="A folder of JRC-Acquis or of files aligned by line, or a table with `id`, `lang` and `text`.",
        ),
    ],
    hub: Annotated[str, Option(metavar="L", help="The language that the others are compared with.")] = "en",
    lang: Annotated[list[str] | None, Option(metavar="L", help="Repeat it. [default: all of the corpus]")] = None,
    method: Annotated[list[str] | None, Option(metavar="NAME", help="Repeat it. [default: wifi, nea and esa]")] = None,
    shared: Annotated[bool, Option("--shared", help="Keep to entities that a language and the hub both have.")] = False,
    threshold: o.Threshold = None,
    tagger: o.Tagger = None,
    types: o.Types = None,
    names: o.Names = None,
    device: o.Device = None,
    plots: Annotated[Path | None, Option(metavar="DIR", help="Draw the figures in this folder."), WRITTEN] = None,
    sample: Annotated[
        Path | None, Option(metavar="FILE", help="Write links to a new .csv, to be judged."), WRITTEN
    ] = None,
    sample_size: Annotated[int, Option(metavar="N", help="Links for each method and language.")] = SAMPLE_SIZE,
    verdicts: Annotated[Path | None, Option(metavar="FILE", help="A sample that has been judged.")] = None,
    text_column: o.TextColumn = "text",
    encoding: o.Encoding = "utf-8",
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """Count each method's links in parallel documents, and their overlap with the hub language's."""
    chosen_format(format, output)
    methods: list[Any] = method or []
    rows = mboe.compare(
        corpus,
        data=data,
        hub=hub,
        langs=lang or (),
        methods=methods,
        shared=shared,
        threshold=threshold,
        tagger=o.by_language(tagger),
        plots=plots,
        sample=sample,
        sample_size=sample_size,
        verdicts=verdicts,
        text_column=text_column,
        encoding=encoding,
        types=types or (),
        names=names,
        device=device,
    )
    emit([rows], format, output)


def score(
    gold: Annotated[Path, Argument(metavar="GOLD", help="JSON Lines with `text` and `labels`, as ELEVANT has them.")],
    lang: Annotated[str, Option(metavar="L", help="The language of the texts.")] = "en",
    method: o.Method = "wifi",
    threshold: o.Threshold = None,
    tagger: Annotated[str | None, Option(metavar="NAME", help="For nea: a Hugging Face token classifier.")] = None,
    names: o.Names = None,
    device: o.Device = None,
    encoding: o.Encoding = "utf-8",
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """Give precision, recall and F1 on gold links, beside the most common sense."""
    rows = mboe.score(
        gold,
        data=data,
        lang=lang,
        method=method,
        threshold=threshold,
        tagger=tagger,
        encoding=encoding,
        names=names,
        device=device,
    )
    emit([rows], format, output)


COMMANDS = (compare, score)
