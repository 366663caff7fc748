"""The arguments and flags that several commands share."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from mboe.cli.files import WRITTEN
from mboe_annotate import methods
from mboe_core.folder import DataFolder
from mboe_core.languages import split_language
from mboe_core.readers.documents import Document, Layout, read_documents
from mboe_core.readers.identifying import identified

Format = Literal["table", "jsonl", "csv"]

Data = Annotated[
    Path | None, Option("--data", metavar="DIR", help="The data folder. [default: MBOE_DATA, else ./data]")
]
Langs = Annotated[list[str], Argument(metavar="LANG...", help="Wikipedia codes, such as en or ja.")]
Lang = Annotated[
    str | None, Option("--lang", metavar="L|auto", help="The language, unless the input has a `lang` column.")
]
Names = Annotated[
    list[Path] | None, Option("--names", metavar="FILE", help="A table of names to add, fix or block. Repeat it.")
]
Types = Annotated[
    list[str] | None, Option("--type", metavar="TYPE", help="Keep to PER, ORG, LOC, MISC or none. Repeat it.")
]
Keep = Annotated[
    list[str] | None, Option("--keep", metavar="COLUMN", help="Copy a column of the input into the rows. Repeat it.")
]
Input = Annotated[
    Path | None,
    Argument(
        metavar="[INPUT]",
        help="A text file (a document a line), a table with a `text` column (CSV, TSV, JSON Lines or Parquet), or a "
        "folder of tables and of files that are each a document. [default: standard input]",
    ),
]
TextColumn = Annotated[str, Option("--text-column", metavar="NAME", help="The column that holds the text.")]
Encoding = Annotated[str, Option("--encoding", metavar="NAME", help="The encoding of the input.")]
OutputFormat = Annotated[Format | None, Option("--format", help="[default: table on a terminal, else jsonl]")]
Output = Annotated[
    Path | None, Option("--output", metavar="FILE", help="Write a .parquet, .csv or .jsonl file."), WRITTEN
]
Workers = Annotated[int | None, Option("--workers", metavar="N", help="[default: every core]")]
Memory = Annotated[
    str | None, Option("--memory", metavar="SIZE", help="The most memory to use, such as 8GB. [default: 1GB a worker]")
]
Mirror = Annotated[
    str | None, Option("--mirror", metavar="URL|DIR", help="[default: MBOE_MIRROR, else https://dumps.wikimedia.org]")
]
Date = Annotated[str | None, Option("--date", metavar="YYYYMMDD", help="[default: the newest complete run]")]
Device = Annotated[
    str | None, Option("--device", metavar="NAME", help="[default: cuda or mps if there is one, else cpu]")
]
Hub = Annotated[str | None, Option(metavar="L", help="Add each entity's title and URL in this language.")]
Top = Annotated[int, Option(metavar="N", help="How many rows to give.")]
Method = Annotated[methods.Method, Option("--method", help="The wikifier, named entities, or concepts.")]
Threshold = Annotated[
    float | None,
    Option(
        "--threshold", metavar="X", help="The least confidence of a link. [default: for wifi the tuned one, else 0]"
    ),
]
Tagger = Annotated[
    list[str] | None,
    Option("--tagger", metavar="[L=]NAME", help="For nea: a Hugging Face token classifier. [default: the fitted one]"),
]


def by_language(values: list[str] | None) -> dict[Any, str]:
    """The values of a repeated `[L=]VALUE`. The key None has the one for all other languages."""
    return dict(map(split_language, values or ()))


def source(path: Path | None) -> Path | None:
    """The path of INPUT, or None for standard input."""
    return None if path == Path("-") else path


def layout(lang: str | None, text_column: str, encoding: str, keep: Sequence[str] | None = None) -> Layout:
    """For a command that finds the entities itself."""
    kept = tuple(dict.fromkeys(keep or ()))
    return Layout(lang, text_column, encoding=encoding, keep=kept, has_entities=False, may_be_auto=True)


def documents(folder: DataFolder, path: Path | None, layout: Layout) -> Iterator[Document]:
    return identified(read_documents(path, layout), folder, layout.lang)
