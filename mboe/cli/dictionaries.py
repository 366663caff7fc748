"""The commands that build and read dictionaries."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mboe
from mboe.cli import options as o
from mboe.cli.output import chosen_format, emit
from mboe.explorer import HOST, PORT
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_dictionaries.thresholds import MIN_COMMONNESS, MIN_LINK_PROBABILITY, Detection, Overlap


def build(
    langs: o.Langs,
    mirror: o.Mirror = None,
    date: o.Date = None,
    dump: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="A local file in place of a mirror: XML, page_props, langlinks or siteinfo. Repeat it."
        ),
    ] = None,
    exports: Annotated[bool, Option("--exports", help="Take the articles from the Content File Exports.")] = False,
    templates: Annotated[Path | None, Option(metavar="FILE", help="More templates to expand, as TOML.")] = None,
    workers: o.Workers = None,
    memory: o.Memory = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Scan on this Dask cluster.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a build by one that has much less.")] = False,
    data: o.Data = None,
) -> None:
    """Turn Wikipedia dumps into tables and stores."""
    mboe.build(
        *langs,
        data=data,
        mirror=mirror,
        date=date,
        dumps=dump or (),
        exports=exports,
        templates=templates,
        workers=workers,
        memory=memory,
        scheduler=scheduler,
        force=force,
    )


def wikidata(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="The JSON dump or wb_items_per_site. [default: fetch one]")
    ] = None,
    mirror: o.Mirror = None,
    date: o.Date = None,
    workers: o.Workers = None,
    memory: o.Memory = None,
    classes: Annotated[
        bool, Option("--classes", help="Also load instance-of and subclass-of, which give types.")
    ] = False,
    labels: Annotated[
        list[str] | None, Option(metavar="L", help="Also load labels, aliases and descriptions. Repeat it.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace a load by one that has much less.")] = False,
    data: o.Data = None,
) -> None:
    """Load Wikidata's sitelinks, and give their items to the pages that lack one."""
    mboe.wikidata(
        file,
        data=data,
        mirror=mirror,
        date=date,
        workers=workers,
        memory=memory,
        force=force,
        classes=classes,
        labels=labels or (),
    )


def sql(
    query: Annotated[str, Argument(metavar="QUERY", help="Such as \"from mention_entity where mention = 'apple'\".")],
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """Query the tables with DuckDB's SQL."""
    from mboe.commands.sql import run_query

    emit(run_query(DataFolder.at(data), query), format, output)


def detect(
    input: o.Input = None,
    lang: o.Lang = None,
    overlap: Annotated[Overlap, Option(help="Keep the longest of overlapping mentions, or all.")] = "longest",
    min_commonness: Annotated[float, Option(metavar="X", help="Leave out rarer candidates.")] = MIN_COMMONNESS,
    min_link_probability: Annotated[
        float, Option(metavar="X", help="Leave out phrases that are linked less often.")
    ] = MIN_LINK_PROBABILITY,
    word_forms: Annotated[bool, Option(help="Find names with prefixes and endings that no link gives them.")] = True,
    names: o.Names = None,
    keep: o.Keep = None,
    text_column: o.TextColumn = "text",
    encoding: o.Encoding = "utf-8",
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """Find mentions in text, with every candidate entity."""
    from mboe.commands.detection import detect_documents
    from mboe_dictionaries.own_names.reading import OwnNames

    folder, layout = DataFolder.at(data), o.layout(lang, text_column, encoding, keep)
    documents = o.documents(folder, o.source(input), layout)
    settings = {"overlap": overlap, "min_commonness": min_commonness, "min_link_probability": min_link_probability}
    rows = detect_documents(folder, documents, lang, Detection(**settings, word_forms=word_forms), OwnNames.read(names))
    emit(rows, format, output, kept=layout.keep)


def info(
    refresh: Annotated[bool, Option("--refresh", help="Rewrite catalog.duckdb, after the folder has moved.")] = False,
    verify: Annotated[bool, Option("--verify", help="Read every file, and compare it with its checksum.")] = False,
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """List the languages, language links, annotators, embeddings and models in the data folder."""
    from mboe_core.catalog import write_catalog

    if refresh and any(DataFolder.at(data).root.glob("tables/*")):
        write_catalog(DataFolder.at(data))
    rows = mboe.KnowledgeBase(data).info(verify=verify)
    if output or chosen_format(format, output) == "csv":
        emit([rows], format, output)
    else:
        _emit_by_kind(rows, format)
    if verify and (damaged := len(rows.filter(files="damaged"))):
        raise MboeError(f"Damaged: {damaged} of the {len(rows)} that are listed. The warnings above name their files.")


def _emit_by_kind(rows: Any, format: str | None) -> None:
    for number, part in enumerate(rows.partition_by("kind")):
        part = part.select(column for column in part if column.null_count() < len(part))
        if chosen_format(format, None) == "table":
            part = part.drop("kind").rename({"name": part["kind"][0]})
            print(end="\n" if number else "", flush=True)
        emit([part], format, None)


def serve(
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = HOST,
    port: Annotated[int, Option(metavar="N", help="0 takes a free one.")] = PORT,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that browsers may use for this machine. Repeat it.")
    ] = None,
    names: o.Names = None,
    data: o.Data = None,
) -> None:
    """Explore the dictionaries, annotators and models in a browser, or through a JSON API."""
    mboe.serve(data, host=host, port=port, allow_hosts=allow_host or (), names=names)


COMMANDS = (build, wikidata, sql, detect, info, serve)
