"""The command that makes entity vectors."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mboe
from mboe.cli import options as o
from mboe.cli.files import WRITTEN
from mboe.cli.output import emit
from mboe.commands.embedding import METHODS
from mboe_core.folder import DataFolder


def _defaults(setting: str) -> str:
    shown = (f"{values[setting]} for {method}" for method, values in METHODS.items() if setting in values)
    return f"[default: {', '.join(shown)}]"


def embed(
    langs: Annotated[
        list[str] | None, Argument(metavar="LANG...", help="The built languages to read. `complex` needs none.")
    ] = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="wikipedia2vec, encoder, complex or random. [default: encoder]")
    ] = None,
    import_file: Annotated[
        Path | None, Option("--import", metavar="FILE", help="Vectors in Wikipedia2Vec's or word2vec's text format.")
    ] = None,
    triples: Annotated[Path | None, Option(metavar="FILE", help="For `complex`: lines of QID, PID and QID.")] = None,
    encoder: Annotated[str | None, Option(metavar="NAME", help=_defaults("encoder"))] = None,
    min_links: Annotated[
        int | None, Option(metavar="N", help=f"Leave out rarer entities. {_defaults('min_links')}")
    ] = None,
    width: Annotated[int | None, Option(metavar="N", help=f"The dimensions. {_defaults('width')}")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help=_defaults("epochs"))] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="[default: the method's, or the imported file's]")
    ] = None,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="Write them in word2vec's format: text, or binary for .bin."), WRITTEN
    ] = None,
    workers: o.Workers = None,
    device: o.Device = None,
    format: o.OutputFormat = None,
    data: o.Data = None,
) -> None:
    """Train, import or export entity vectors."""
    import polars as pl

    from mboe_dictionaries.vectors import VectorTable

    name = mboe.embed(
        *langs or (),
        data=data,
        method=method,
        import_file=import_file,
        triples=triples,
        encoder=encoder,
        min_links=min_links,
        width=width,
        epochs=epochs,
        name=name,
        workers=workers,
        device=device,
        export=export,
    )
    table = VectorTable(DataFolder.at(data).embeddings(name))
    totals = {key: value for key, value in table.manifest.get("totals", {}).items() if key != "dropped"}
    row = {"name": name, "method": table.manifest["settings"]["method"], "entities": len(table), "width": table.width}
    emit([pl.DataFrame([row | totals])], format, None)


COMMANDS = (embed,)
