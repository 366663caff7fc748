"""The commands that query the dictionaries and the tables.

A *key* is a name or id to look up, and a *QID* is a Wikidata id such as Q17. A `Stream` is a result that is written as
its frames come. `reading.layout` says how to read the input, and its `keep` is the columns to copy into the rows.

A `Flag` gives an argument's help and its placeholder in the usage. Its `reads` lists the files that the argument leads
to, so that no output replaces them. `with_groups` turns each field of a dataclass argument into a flag of its own.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from mboe.commands import flags, inputs
from mboe.commands.jobs import Detecting, Job, absolute_paths
from mboe.commands.output import Output, Stream
from mboe.knowledge_base import MATCHES, NEIGHBOURS, KnowledgeBase
from mboe_core.errors import MboeError
from mboe_core.flags import Flag, with_groups
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.readers.documents import Layout
from mboe_core.readers.sources import Key, keys_in
from mboe_core.runtime.progress import inform
from mboe_dictionaries.thresholds import Detection

if TYPE_CHECKING:
    import polars as pl

Lang = Annotated[str | None, Flag("The language to look in. [default: every built language]", "L")]
KEYS_AT_ONCE = 100_000


def sql(
    query: Annotated[
        str, Flag("The query, such as \"from mention_entity where mention = 'apple'\".", "QUERY", reads=inputs.in_query)
    ],
    *,
    data: flags.Data = None,
) -> Stream:
    """Query the tables with DuckDB's SQL."""
    from mboe.sql import run_query

    return Stream(run_query(DataFolder.at(data), query))


@with_groups
def detect(
    input: flags.Input = None,
    *,
    lang: flags.Lang = None,
    detection: Detection,
    names: flags.Names = None,
    keep: flags.Keep = (),
    reading: flags.Reading,
    data: flags.Data = None,
) -> Job:
    """Find every known name in text, with all its candidates.

    No model chooses among the candidates, so this needs only a build. For one entity for each mention, use `annotate`.
    """
    return Detecting(
        input=inputs.input_path(input),
        layout=reading.layout(lang, keep),
        folder=DataFolder.at(data),
        names=absolute_paths(names),
        detection=detection,
    )


def lookup(
    *keys: Annotated[str, Flag("Mentions, titles, page ids, page URLs or QIDs. [default: standard input]", "KEY")],
    lang: Lang = None,
    input: Annotated[
        str | None, Flag("A file with a key on each line, or a table.", "FILE", reads=inputs.of_input)
    ] = None,
    text_column: Annotated[str, Flag("The table's column of keys.")] = "key",
    hub: flags.Hub = None,
    types: flags.Types = (),
    neighbours: Annotated[int, Flag("How many of the nearest entities to show.")] = NEIGHBOURS,
    embeddings: Annotated[
        str | None, Flag("The entity vectors that --neighbours compares. [default: the newest that were made]")
    ] = None,
    encoding: flags.Encoding = "utf-8",
    data: flags.Data = None,
) -> Stream:
    """Show the entities that a name, a title or a QID stands for.

    One key gives all its entities. Many keys give a row each, with the best entity.
    """
    kb = KnowledgeBase(data)
    look_up = partial(kb.lookup, lang=lang, neighbours=neighbours, embeddings=embeddings, hub=hub, types=types)
    if keys and input:
        raise MboeError("--input takes the place of keys on the command line. Give one or the other.")
    if not keys and not input and os.isatty(0):  # nothing is piped to standard input
        raise MboeError("Name what to look up, as in `mboe lookup Q17`, or give a file of keys with --input.")
    if len(keys) == 1:
        entities = look_up(keys[0])
        if entities.is_empty():
            _raise_if_only_other_types(look_up, keys[0], types)
            raise _not_found(kb, keys[0], lang)
        return Stream([entities])
    if keys:
        return Stream(_look_up_many(look_up, ((key, lang) for key in keys)))
    layout = Layout(lang, text_column, encoding=encoding)
    # The keys come from standard input if no file is named. A table's column `lang` overrides --lang for its row.
    return Stream(_look_up_many(look_up, keys_in(inputs.input_path(input), layout)))


def _look_up_many(look_up: "Callable[..., pl.DataFrame]", keys: Iterator[Key]) -> "Iterator[pl.DataFrame]":
    """Yield a row for each (key, language), a batch at a time, and then say how many keys matched nothing."""
    # The empty frame gives the output its columns, even if there is no key.
    yield look_up([])
    count = 0
    unmatched = 0
    while batch := list(islice(keys, KEYS_AT_ONCE)):
        batch_keys, langs = zip(*batch, strict=True)
        rows = look_up(batch_keys, lang=langs)
        yield rows
        count += len(rows)
        unmatched += rows["match"].null_count()  # `match` says how a key was found
    if unmatched:
        inform(f"Nothing matches {unmatched:,} of the {count:,} keys. Their rows are empty.")


def _raise_if_only_other_types(look_up: "Callable[..., pl.DataFrame]", key: str, types: Sequence[str]) -> None:
    """For a key that matched nothing, raise an error that blames `--type` if the key has entities of other types."""
    if not types:
        return
    of_any_type = look_up(key, types=())
    if len(of_any_type):
        other_types = ", ".join(of_any_type["type"].fill_null("none").unique(maintain_order=True))
        raise MboeError(f"{key!r} stands for nothing of that type, only of {other_types}. Choose another --type.")


def _not_found(kb: KnowledgeBase, key: str, lang: str | None) -> MboeError:
    """Return the error for a key that matches nothing, with a hint at what may have been meant."""
    from mboe.entities.searching import suggestions

    if os.path.isfile(key):  # noqa: PTH113 (Path's would fail on a very long key)
        fix = f" To look up the keys in that file, write --input {key}."
    else:
        folder = DataFolder.at(kb)  # A knowledge base can stand for the path of its data folder.
        fix = suggestions(folder, key, lang and wiki_code(lang))  # " Did you mean ...?", or ""
    return MboeError(
        f"No mention, title, page id or QID in {lang or ', '.join(kb.languages)} is {key!r}."
        + (fix or " To find mentions inside a longer text, use `mboe detect`.")
    )


def search(
    *words: Annotated[str, Flag("A name, which may be partial or misspelt.", "TEXT")],
    lang: Lang = None,
    top: flags.Top = MATCHES,
    data: flags.Data = None,
) -> "pl.DataFrame":
    """Find entities by a partial or misspelt name.

    The most linked entities come first.
    """
    if not words:
        raise MboeError("Name what to search for, such as Barak Obama.")
    text = " ".join(words)
    found = KnowledgeBase(data).search(text, lang, top=top)
    if found.is_empty():
        inform(f"No title has the words of {text!r}, or nearly those. Try fewer.")
    return found


def info(
    *,
    refresh: Annotated[bool, Flag("Rewrite catalog.duckdb, after the folder has moved.")] = False,
    verify: Annotated[bool, Flag("Read every file, and compare it with its checksum.")] = False,
    data: flags.Data = None,
) -> "pl.DataFrame":
    """List what the data folder holds.

    That is its languages, language links, annotators, entity vectors and models.
    """
    from mboe_core.tables.catalog import write_catalog

    folder = DataFolder.at(data)
    # The catalog is a DuckDB file with a view of each table, so a folder with no tables needs none.
    if refresh and any(folder.root.glob("tables/*")):
        write_catalog(folder)
    return KnowledgeBase(data).info(verify=verify)


@dataclass(frozen=True, kw_only=True)
class InventoryOutput(Output):
    """The output of `info`: a table for each kind of thing, with only its own columns. A file or CSV gets one table."""

    def write(self, result: Any) -> None:
        """Write the inventory's rows, and then raise an error if `--verify` found any damage."""
        if self.output or self.format == "csv":
            super().write(result)
        else:
            for number, part in enumerate(result.partition_by("kind")):
                # Drop the columns that this kind leaves empty.
                part = part.select(column for column in part if column.null_count() < len(part))
                if self.chosen_format() == "table":
                    # The kind becomes the header of the column of names.
                    part = part.drop("kind").rename({"name": part["kind"][0]})
                    if number:
                        print(flush=True)  # a blank line between tables
                super().write(part)
        # Only --verify adds the column `files`.
        damaged = len(result.filter(files="damaged")) if "files" in result.columns else 0
        if damaged:
            raise MboeError(
                f"Damaged: {damaged} of the {len(result)} that are listed. The warnings above name their files."
            )
