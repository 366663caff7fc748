"""Splitting Wikidata's sitelinks into a Parquet file for each language, in one pass.

A *sitelink* is a row of `qid`, `site` and `title`: an item, a wiki such as "jawiki", and the item's page in that wiki.
A *partition* is the folder `<table>/lang=<code>/`. DuckDB's `partition_by` does the same job, but far more slowly.
"""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mboe_pipeline.dumps.files import Advance

ROWS_AT_ONCE = 1 << 20
OTHER_PROJECTS = ""  # stands for the language of a site that is not a Wikipedia


def language_of(site: str) -> str:
    """Return the language of a Wikipedia's site, such as "zh-yue" for "zh_yuewiki", or else OTHER_PROJECTS.

    Other projects that end in "wiki", such as commonswiki, have names that are too long for a language code.
    """
    match = re.fullmatch(r"([a-z]{2,3}(?:_[a-z]+)*|simple)wiki", site)
    if not match:
        return OTHER_PROJECTS
    # The be-tarask wiki still has its former code in its site's name.
    return match[1].replace("_", "-").replace("be-x-old", "be-tarask")


class _PartitionWriter:
    """Writes one Parquet file without keeping it open, since partitions outnumber the open files that are allowed.

    The Parquet writer writes to a buffer, which is appended to the file after each call.
    """

    def __init__(self, folder: Path, schema: pa.Schema) -> None:
        folder.mkdir(parents=True)
        self._path = folder / "part-0.parquet"
        self._buffer = io.BytesIO()
        self._writer = pq.ParquetWriter(
            self._buffer,
            schema,
            compression="zstd",
            use_dictionary=["source"],  # Only this column, where a table has it, repeats its values.
            write_statistics=False,
            store_schema=False,  # Without Arrow's schema in the file, `source` is read back as plain strings.
        )

    def write(self, rows: pa.Table) -> None:
        self._writer.write_table(rows)
        self._flush()

    def close(self) -> None:
        """Write the file's footer."""
        self._writer.close()
        self._flush()

    def _flush(self) -> None:
        """Append the buffer to the file, and empty it."""
        with self._path.open("ab") as file:
            file.write(self._buffer.getvalue())
        self._buffer.seek(0)
        self._buffer.truncate()


def _large_batches(paths: Iterable[Path]) -> Iterator[pa.Table]:
    """Yield the files' rows in tables of about ROWS_AT_ONCE. Each is contiguous, and `site` is dictionary-encoded."""
    batches = []
    row_count = 0
    for path in paths:
        for batch in pq.ParquetFile(path, read_dictionary=["site"]).iter_batches(use_threads=False):
            batches.append(batch)
            row_count += len(batch)
            if row_count >= ROWS_AT_ONCE:
                yield pa.Table.from_batches(batches).combine_chunks()
                batches = []
                row_count = 0
    if batches:
        yield pa.Table.from_batches(batches).combine_chunks()


def _by_language(sitelinks: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    """Yield each language in a table from `_large_batches`, with the `qid` and `title` of its rows, in their order."""
    # The table has only one chunk. `dictionary` has its distinct sites, and `indices` each row's position among them.
    sites = sitelinks["site"].chunk(0)
    site_langs = [language_of(site) for site in sites.dictionary.to_pylist()]
    langs, lang_of_site = np.unique(site_langs, return_inverse=True)
    # For integers of up to 16 bits, numpy's stable sort is a radix sort.
    lang_of_site = lang_of_site.astype(np.min_scalar_type(len(langs)))
    lang_of_row = lang_of_site[sites.indices.to_numpy()]  # as a position in `langs`
    rows = sitelinks.select(["qid", "title"]).take(np.argsort(lang_of_row, kind="stable"))
    sizes = np.bincount(lang_of_row, minlength=len(langs))
    for lang, size, stop in zip(langs.tolist(), sizes.tolist(), sizes.cumsum().tolist(), strict=True):
        yield lang, rows[stop - size : stop]


def write_partitions(scanned: Iterable[Path], tables: Path, advance: Advance) -> Counter[str]:
    """Write the sitelinks in the Parquet files `scanned` to two tables under `tables`, each partitioned by language.

    `sitelinks` has `qid` and `title`. `interlanguage`, the table of each title's item, gets the same rows with a
    constant `source`. They serve for the languages that are not built. `advance` is given the number of rows in each
    batch, for a progress bar.

    Return the number of sitelinks of each language. Those under OTHER_PROJECTS are counted, but not written.
    """
    counts: Counter[str] = Counter()
    writers: dict[tuple[str, str], _PartitionWriter] = {}  # by table and language
    for sitelinks in _large_batches(scanned):
        for lang, rows in _by_language(sitelinks):
            counts[lang] += len(rows)
            if len(rows) == 0 or lang == OTHER_PROJECTS:
                continue
            # A column with "sitelinks" in every row.
            source = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int8), ["sitelinks"])
            for table, table_rows in (("sitelinks", rows), ("interlanguage", rows.append_column("source", source))):
                if (table, lang) not in writers:
                    writers[table, lang] = _PartitionWriter(tables / table / f"lang={lang}", table_rows.schema)
                writers[table, lang].write(table_rows)
        advance(len(sitelinks))
    for writer in writers.values():
        writer.close()
    # A unary plus removes a Counter's zeros.
    return +counts
