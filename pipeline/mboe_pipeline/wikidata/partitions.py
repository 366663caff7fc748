"""Sorting scanned sitelinks into a file for each language, in one pass. DuckDB's `partition_by` is far slower at it."""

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
OTHER_PROJECTS = ""


def language_of(site: str) -> str:
    """A Wikipedia's site is its language code and "wiki". Other projects, such as commonswiki, have longer names."""
    match = re.fullmatch(r"([a-z]{2,3}(?:_[a-z]+)*|simple)wiki", site)
    return match[1].replace("_", "-").replace("be-x-old", "be-tarask") if match else OTHER_PROJECTS


class _Partition:
    """A Parquet file that is open only while it is written to, since there are more than a process may hold open."""

    def __init__(self, folder: Path, schema: pa.Schema) -> None:
        folder.mkdir(parents=True)
        self._path = folder / "part-0.parquet"
        self._pending = io.BytesIO()
        self._writer = pq.ParquetWriter(
            self._pending,
            schema,
            compression="zstd",
            use_dictionary=["source"],
            write_statistics=False,
            store_schema=False,
        )

    def write(self, rows: pa.Table) -> None:
        self._writer.write_table(rows)
        self._flush()

    def close(self) -> None:
        self._writer.close()
        self._flush()

    def _flush(self) -> None:
        with self._path.open("ab") as file:
            file.write(self._pending.getvalue())
        self._pending.seek(0)
        self._pending.truncate()


def _batches(paths: Iterable[Path]) -> Iterator[pa.Table]:
    batches = []
    rows = 0
    for path in paths:
        for batch in pq.ParquetFile(path, read_dictionary=["site"]).iter_batches(use_threads=False):
            batches.append(batch)
            if (rows := rows + len(batch)) >= ROWS_AT_ONCE:
                yield pa.Table.from_batches(batches).combine_chunks()
                batches = []
                rows = 0
    if batches:
        yield pa.Table.from_batches(batches).combine_chunks()


def write_partitions(scanned: Iterable[Path], tables: Path, advance: Advance) -> Counter[str]:
    """Write `sitelinks` and `interlanguage`. Return the rows of each language, and of OTHER_PROJECTS."""
    counts: Counter[str] = Counter()
    partitions: dict[tuple[str, str], _Partition] = {}
    for sitelinks in _batches(scanned):
        sites = sitelinks["site"].chunk(0)
        langs, numbers = np.unique([language_of(site) for site in sites.dictionary.to_pylist()], return_inverse=True)
        numbers = numbers.astype(np.min_scalar_type(len(langs)))[sites.indices.to_numpy()]
        rows = sitelinks.select(["qid", "title"]).take(np.argsort(numbers, kind="stable"))
        sizes = np.bincount(numbers)
        source = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int8), ["sitelinks"])
        both = {"sitelinks": rows, "interlanguage": rows.append_column("source", source)}
        for lang, size, stop in zip(langs.tolist(), sizes.tolist(), sizes.cumsum().tolist(), strict=False):
            counts[lang] += size
            for name, table in both.items() if size and lang != OTHER_PROJECTS else ():
                if (name, lang) not in partitions:
                    partitions[name, lang] = _Partition(tables / name / f"lang={lang}", table.schema)
                partitions[name, lang].write(table[stop - size : stop])
        advance(len(sitelinks))
    for partition in partitions.values():
        partition.close()
    return +counts
