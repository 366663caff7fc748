"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from mboe_annotate import methods
from mboe_core.errors import MboeError
from mboe_core.languages import split_language

Format = Literal["table", "jsonl", "csv"]

Data = Annotated[
    Path | None, Option("--data", metavar="DIR", help="The data folder. [default: MBOE_DATA, else ./data]")
]
Langs = Annotated[list[str], Argument(metavar="LANG...", help="Wikipedia codes, such as en or ja.")]
Lang = Annotated[str | None, Option("--lang", metavar="L", help="The language, unless the input has a `lang` column.")]
Input = Annotated[
    Path | None,
    Argument(
        metavar="[INPUT]",
        help="A text file (a document a line), a folder (a document a file), or CSV, TSV, JSON Lines or Parquet "
        "with a `text` column. [default: standard input]",
    ),
]
TextColumn = Annotated[str, Option("--text-column", metavar="NAME", help="The column that holds the text.")]
Encoding = Annotated[str, Option("--encoding", metavar="NAME", help="The encoding of the input.")]
OutputFormat = Annotated[Format | None, Option("--format", help="[default: table on a terminal, else jsonl]")]
Output = Annotated[Path | None, Option("--output", metavar="FILE", help="Write a .parquet, .csv or .jsonl file.")]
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
    Option("--tagger", metavar="[L=]NAME", help="For nea: a Hugging Face token classifier. [default: the fitted CRF]"),
]


def by_language(values: list[str] | None) -> dict[Any, str]:
    """The values of a repeated `[L=]VALUE`. The key None has the one for all other languages."""
    return dict(map(split_language, values or ()))


def keep_inputs(output: Path | None, *inputs: Path | None) -> None:
    if output and output.exists() and any(path and path.exists() and path.samefile(output) for path in inputs):
        raise MboeError(f"--output {output} is also the input, which it would replace. Choose another name.")


def source(path: Path | None, output: Path | None) -> Path | None:
    """The path of INPUT, or None for standard input."""
    keep_inputs(output, path)
    return None if path == Path("-") else path
