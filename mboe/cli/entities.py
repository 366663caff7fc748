"""The commands that ask about entities."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import mboe
from mboe.cli import options as o
from mboe.cli.output import emit
from mboe.knowledge_base import MATCHES, NEIGHBOURS
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.progress import say
from mboe_core.readers.documents import Layout
from mboe_core.readers.keys import Key, keys_in

if TYPE_CHECKING:
    import polars as pl

Lang = Annotated[str | None, Option(metavar="L", help="[default: every built language]")]
KEYS_AT_ONCE = 100_000


def lookup(
    keys: Annotated[
        list[str] | None,
        Argument(metavar="[KEY]...", help="Mentions, titles, page ids, page URLs or QIDs. [default: standard input]"),
    ] = None,
    lang: Lang = None,
    input: Annotated[
        Path | None, Option("--input", metavar="FILE", help="A file with a key on each line, or a table.")
    ] = None,
    text_column: Annotated[str, Option(metavar="NAME", help="The table's column of keys.")] = "key",
    hub: o.Hub = None,
    types: o.Types = None,
    neighbours: Annotated[int, Option(metavar="N", help="How many of the nearest entities to show.")] = NEIGHBOURS,
    embeddings: Annotated[
        str | None, Option(metavar="NAME", help="The vectors for that. [default: the newest that `mboe embed` made]")
    ] = None,
    encoding: o.Encoding = "utf-8",
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """Show the entities that a name stands for, or map many keys to one entity each."""
    kb = mboe.KnowledgeBase(data)
    look_up = partial(kb.lookup, lang=lang, neighbours=neighbours, embeddings=embeddings, hub=hub, types=types or ())
    if keys and input:
        raise MboeError("--input takes the place of keys on the command line. Give one or the other.")
    if not keys and not input and os.isatty(0):
        raise MboeError("Name what to look up, as in `mboe lookup Q17`, or give a file of keys with --input.")
    if keys and len(keys) == 1:
        found = look_up(keys[0])
        if found.is_empty() and types and len(others := look_up(keys[0], types=())):
            has = ", ".join(others["type"].fill_null("none").unique(maintain_order=True))
            raise MboeError(f"{keys[0]!r} stands for nothing of that type, only of {has}. Choose another --type.")
        if found.is_empty():
            raise _not_found(kb, keys[0], lang)
        emit([found], format, output)
        return

    def frames(left: Iterator[Key]) -> "Iterator[pl.DataFrame]":
        yield look_up([])
        count = unknown = 0
        while batch := list(islice(left, KEYS_AT_ONCE)):
            names, langs = zip(*batch, strict=True)
            yield (found := look_up(names, lang=langs))
            count, unknown = count + len(found), unknown + found["match"].null_count()
        if unknown:
            say(f"Nothing matches {unknown:,} of the {count:,} keys. Their rows are empty.")

    layout = Layout(lang, text_column, encoding=encoding)
    given = ((key, lang) for key in keys) if keys else keys_in(o.source(input), layout)
    emit(frames(given), format, output)


def _not_found(kb: "mboe.KnowledgeBase", key: str, lang: str | None) -> MboeError:
    from mboe.entities.searching import suggestions

    if os.path.isfile(key):  # noqa: PTH113 (Path's would fail on a very long key)
        fix = f" To look up the keys in that file, write --input {key}."
    else:
        fix = suggestions(DataFolder.at(kb), key, lang and wiki_code(lang))
    return MboeError(
        f"No mention, title, page id or QID in {lang or ', '.join(kb.languages)} is {key!r}."
        + (fix or " To find mentions inside a longer text, use `mboe detect`.")
    )


def search(
    words: Annotated[list[str], Argument(metavar="TEXT...", help="A name, which may be partial or misspelt.")],
    lang: Lang = None,
    top: o.Top = MATCHES,
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """Find entities by a partial or misspelt name, the most linked first."""
    text = " ".join(words)
    found = mboe.KnowledgeBase(data).search(text, lang, top=top)
    if found.is_empty():
        say(f"No title has the words of {text!r}, or nearly those. Try fewer.")
    emit([found], format, output)


COMMANDS = (lookup, search)
