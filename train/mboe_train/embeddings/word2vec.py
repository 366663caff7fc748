"""A table of vectors in word2vec's formats, which gensim reads. The keys are QIDs.

Vectors from Wikipedia2Vec's and word2vec's text formats, with their titles resolved to items.
"""

import bz2
import gzip
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.qids import is_qid, item_of
from mboe_core.results.user_files import writing
from mboe_core.runtime.progress import progress, say
from mboe_core.tables.catalog import connect, parquet
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.vectors import VectorTable
from mboe_train.embeddings.tables import ROWS_AT_ONCE, Made, titled_items

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
PREFIX = "ENTITY/"
MAX_LINE_CHARACTERS = 1 << 20
KEYS = pa.schema({"row": pa.int64(), "is_title": pa.bool_(), "item": pa.int64(), "is_redirect": pa.bool_()})
_FORMATS = "Give the text that `wikipedia2vec save-text` writes, or word2vec's text format; a .pkl or .bin is not read."


def _entries(file: IO[str], path: Path, skipped: Counter[str]) -> Iterator[tuple[str, Array]]:
    """The key and vector of each entity. A key ends at a tab if the line has one, else at the first space."""
    width = promised = None
    seen = 0
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS:
            raise MboeError(f"{path}, line {number} is over {MAX_LINE_CHARACTERS:,} characters. {_FORMATS}")
        if not line.strip():
            continue
        if not seen and promised is None and (header := re.fullmatch(r"(\d+)\s+(\d+)\s*", line)):
            promised = int(header[1])
            width = int(header[2])
            continue
        seen += 1
        key, _, values = line.rstrip().partition("\t" if "\t" in line.rstrip() else " ")
        if not (key.startswith(PREFIX) or is_qid(key)):
            skipped["words"] += 1
            continue
        try:
            vector = np.array(values.split(), np.float32)
        except ValueError as error:
            raise MboeError(f"{path}, line {number}: {error}. {_FORMATS}") from None
        width = width or len(vector)
        if len(vector) != width or not width:
            raise MboeError(
                f"{path}, line {number} has {len(vector)} numbers, where {width or 'some'} are needed. "
                "If the file is cut off, copy it again."
            )
        yield key, vector
    if promised not in (None, seen):
        raise MboeError(f"{path} has {seen:,} vectors, and its header says {promised:,}. Copy it again, or fix line 1.")


def _stage(index: EntityIndex, path: Path, work: Path, skipped: Counter[str]) -> tuple[int, int]:
    """Write the entities' keys and vectors to `work`. Return their number and width."""
    count = width = 0
    with (
        OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file,
        (work / "vectors").open("wb") as out,
        pq.ParquetWriter(work / "keys.parquet", KEYS) as keys,
        progress("reading vectors", None, "entities") as advance,
    ):
        entries = _entries(file, path, skipped)
        while batch := list(islice(entries, 4096)):
            names = [key for key, _ in batch]
            is_title = np.array([key.startswith(PREFIX) for key in names])
            items, is_redirect = titled_items(index, [key.removeprefix(PREFIX) for key in names])
            items[~is_title] = [item_of(key) for key in names if not key.startswith(PREFIX)]
            rows = np.arange(count, count + len(batch))
            keys.write_table(pa.table([rows, is_title, items, is_redirect & is_title], schema=KEYS))
            out.write(np.stack([vector for _, vector in batch]).tobytes())
            count = count + len(batch)
            width = len(batch[0][1])
            advance(len(batch))
    return count, width


def import_vectors(folder: DataFolder, lang: str, path: Path, work: Path) -> Made:
    skipped: Counter[str] = Counter()
    try:
        count, width = _stage(open_index(folder, lang), path, work, skipped)
    except UnicodeError as error:
        raise MboeError(f"{path} is not UTF-8 text ({error}). {_FORMATS}") from error
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        if getattr(error, "errno", None):
            raise
        raise MboeError(f"{path} is cut off, or is not what its name says: {error}. Copy it again.") from error
    if not count:
        raise MboeError(f"{path} has no entities: no key starts with {PREFIX} or is a QID. {_FORMATS}")
    keys = parquet(work, "keys.parquet")
    with connect(folder) as connection:
        # Beside titles, a key such as Q3 is a word.
        ((titles, qids),) = connection.sql(
            f"select count(*) filter (is_title), count(*) filter (not is_title) from {keys}"
        ).fetchall()
        words = qids if titles else 0
        # Where a page and its redirects each have a vector, the page's own is kept.
        found = connection.sql(f"""
            select item, first(row order by is_redirect, row) as row, count(*) as keys
            from {keys} where item > 0 and (is_title or {words} = 0)
            group by item order by row
        """).fetchnumpy()
    if not len(found["item"]):
        raise MboeError(
            f"None of the {count:,} titles in {path} is a page with a QID in '{lang}'. "
            f"Name the language that the vectors were trained in, and check {folder.command('info')}."
        )
    skipped[f"titles that lead to no QID in '{lang}'"] = count - words - int(found["keys"].sum())
    skipped["words"] += words
    skipped["further titles of an entity"] = int(found["keys"].sum()) - len(found["item"])
    say(f"Left out: {', '.join(f'{number:,} {what}' for what, number in (+skipped).items()) or 'nothing'}.")
    vectors = np.memmap(work / "vectors", np.float32, "r", shape=(count, width))
    batches = (
        (found["item"][start : start + ROWS_AT_ONCE], vectors[found["row"][start : start + ROWS_AT_ONCE]])
        for start in range(0, len(found["item"]), ROWS_AT_ONCE)
    )
    return Made(width, batches, {"dropped": +skipped})


EXPORTED_ROWS_AT_ONCE = 4096


def _as_text(keys: list[str], vectors: Array) -> bytes:
    return (
        pl.DataFrame(vectors)
        .insert_column(0, pl.Series("key", keys))
        .write_csv(separator=" ", include_header=False)
        .encode()
    )


def _as_binary(keys: list[str], vectors: Array) -> bytes:
    return b"".join(f"{key} ".encode() + vector.tobytes() + b"\n" for key, vector in zip(keys, vectors, strict=True))


def write_word2vec(table: VectorTable, path: Path) -> None:
    """The binary format if the name ends in .bin, and else text."""
    if path.is_dir() or path.suffix.lower() in (".gz", ".bz2", ".xz"):
        raise MboeError(f"--export {path} is a folder or an archive. Name a file such as vectors.txt or vectors.bin.")
    encode = _as_binary if path.suffix.lower() == ".bin" else _as_text
    with writing(path) as file, progress("writing vectors", len(table), "entities") as advance:
        file.write(f"{len(table)} {table.width}\n".encode())
        for start in range(0, len(table), EXPORTED_ROWS_AT_ONCE):
            items = table.items[start : start + EXPORTED_ROWS_AT_ONCE]
            file.write(encode([f"Q{item}" for item in items.tolist()], table.read(items).astype(np.dtype("<f4"))))
            advance(len(items))
    say(f"Wrote {len(table):,} vectors to {path}.")
