"""Import entity vectors from Wikipedia2Vec's or word2vec's text format, and export a table in word2vec's formats.

The text format has an optional header, "COUNT WIDTH", and then a line for each key and its vector. A key is
"ENTITY/Title", a QID, or a word, which is skipped. Titles are resolved to items through one wiki's index. An item is
the number of a Wikidata QID (17 for Q17). Exported files have QIDs as their keys, and gensim reads them.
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
from mboe_core.runtime.progress import inform, progress
from mboe_core.tables.catalog import connect, parquet
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.vectors import VectorTable
from mboe_train.embeddings.tables import ROWS_AT_ONCE, TableContents, items_of_titles

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
TITLE_PREFIX = "ENTITY/"
MAX_LINE_CHARACTERS = 1 << 20
ENTRIES_AT_ONCE = 4096
EXPORTED_ROWS_AT_ONCE = 4096
# What is kept of each key: the row of its vector, whether it is a title (and not a QID), its item or 0 for none, and
# whether a redirect led to that item.
KEYS = pa.schema({"row": pa.int64(), "is_title": pa.bool_(), "item": pa.int64(), "is_redirect": pa.bool_()})
_FORMAT_ADVICE = (
    "Give the text that `wikipedia2vec save-text` writes, or word2vec's text format; a .pkl or .bin is not read."
)


def _read_entities(file: IO[str], path: Path, skipped: Counter[str]) -> Iterator[tuple[str, Array]]:
    """Yield the key and vector of each entity in the file, and count the words in `skipped`.

    A key ends at a tab if the line has one, and else at the first space. `path` is for error messages.
    """
    width = None  # from the header, or else from the first entity's vector
    header_count = None
    vector_count = 0  # of words as well as entities
    # The limit on a line keeps a binary file from being read into memory whole.
    lines = iter(lambda: file.readline(MAX_LINE_CHARACTERS), "")
    for number, line in enumerate(lines, 1):
        if len(line) == MAX_LINE_CHARACTERS:
            raise MboeError(f"{path}, line {number} is over {MAX_LINE_CHARACTERS:,} characters. {_FORMAT_ADVICE}")
        if not line.strip():
            continue
        is_first_line = not vector_count and header_count is None
        header = re.fullmatch(r"(\d+)\s+(\d+)\s*", line) if is_first_line else None
        if header:
            header_count = int(header[1])
            width = int(header[2])
            continue
        vector_count += 1
        line = line.rstrip()
        key, _, values = line.partition("\t" if "\t" in line else " ")
        if not (key.startswith(TITLE_PREFIX) or is_qid(key)):
            skipped["words"] += 1
            continue
        try:
            vector = np.array(values.split(), np.float32)
        except ValueError as error:
            raise MboeError(f"{path}, line {number}: {error}. {_FORMAT_ADVICE}") from None
        width = width or len(vector)
        if len(vector) != width or not width:
            raise MboeError(
                f"{path}, line {number} has {len(vector)} numbers, where {width or 'some'} are needed. "
                "If the file is cut off, copy it again."
            )
        yield key, vector
    if header_count not in (None, vector_count):
        raise MboeError(
            f"{path} has {vector_count:,} vectors, and its header says {header_count:,}. Copy it again, or fix line 1."
        )


def _copy_to_work_folder(index: EntityIndex, path: Path, work: Path, skipped: Counter[str]) -> tuple[int, int]:
    """Stream the file's entities into the folder `work`, and return their number and their vectors' width.

    The file `vectors` gets the vectors as raw float32, and `keys.parquet` gets a row of KEYS for each.
    """
    count = 0
    width = 0
    open_file = OPENERS.get(path.suffix.lower(), open)
    with (
        open_file(path, "rt", encoding="utf-8-sig") as file,
        (work / "vectors").open("wb") as vectors_file,
        pq.ParquetWriter(work / "keys.parquet", KEYS) as keys_file,
        progress("reading vectors", None, "entities") as advance,
    ):
        entries = _read_entities(file, path, skipped)
        while batch := list(islice(entries, ENTRIES_AT_ONCE)):
            keys = [key for key, _ in batch]
            vectors = [vector for _, vector in batch]
            # Look every key up as a title, which gives the item 0 if there is none. Then overwrite the results for the
            # keys that are QIDs.
            is_title = np.array([key.startswith(TITLE_PREFIX) for key in keys])
            items, is_redirect = items_of_titles(index, [key.removeprefix(TITLE_PREFIX) for key in keys])
            items[~is_title] = [item_of(key) for key in keys if not key.startswith(TITLE_PREFIX)]
            rows = np.arange(count, count + len(batch))
            keys_file.write_table(pa.table([rows, is_title, items, is_redirect & is_title], schema=KEYS))
            vectors_file.write(np.stack(vectors).tobytes())
            count += len(batch)
            width = len(vectors[0])
            advance(len(batch))
    return count, width


def _choose_rows(folder: DataFolder, work: Path) -> tuple[dict[str, Any], int]:
    """Choose one vector for each item in `work/keys.parquet`.

    Return a dict of three arrays: each `item`, the `row` of its vector, and the number of `keys` that lead to it. Also
    return the number of keys that look like QIDs but are taken for words.
    """
    keys = parquet(work, "keys.parquet")  # an SQL expression that reads the file
    with connect(folder) as connection:
        ((title_count, qid_count),) = connection.sql(
            f"select count(*) filter (is_title), count(*) filter (not is_title) from {keys}"
        ).fetchall()
        # In a file that has titles, a key such as Q3 is a word. The next query keeps the keys that look like QIDs only
        # if none of them is a word.
        qid_like_words = qid_count if title_count else 0
        # Where a page and its redirects each have a vector, the page's own is kept.
        chosen = connection.sql(f"""
            select item, first(row order by is_redirect, row) as row, count(*) as keys
            from {keys} where item > 0 and (is_title or {qid_like_words} = 0)
            group by item order by row
        """).fetchnumpy()
    return chosen, qid_like_words


def import_vectors(folder: DataFolder, lang: str, path: Path, work: Path) -> TableContents:
    """Read the entity vectors in the text file `path`, whose titles are in `lang`, and report what was left out.

    The result reads its vectors from a file in the folder `work`, so they need not fit in memory.
    """
    skipped: Counter[str] = Counter()  # by the reason, as the user will read it
    try:
        count, width = _copy_to_work_folder(open_index(folder, lang), path, work, skipped)
    except UnicodeError as error:
        raise MboeError(f"{path} is not UTF-8 text ({error}). {_FORMAT_ADVICE}") from error
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        # An error with a number comes from the operating system. The others come from decompressing.
        if getattr(error, "errno", None):
            raise
        raise MboeError(f"{path} is cut off, or is not what its name says: {error}. Copy it again.") from error
    if not count:
        raise MboeError(f"{path} has no entities: no key starts with {TITLE_PREFIX} or is a QID. {_FORMAT_ADVICE}")

    chosen, qid_like_words = _choose_rows(folder, work)
    items = chosen["item"]
    rows = chosen["row"]
    if not len(items):
        raise MboeError(
            f"None of the {count:,} titles in {path} is a page with a QID in '{lang}'. "
            f"Name the language that the vectors were trained in, and check {folder.command('info')}."
        )
    resolved_keys = int(chosen["keys"].sum())
    skipped[f"titles that lead to no QID in '{lang}'"] = count - qid_like_words - resolved_keys
    skipped["words"] += qid_like_words
    skipped["further titles of an entity"] = resolved_keys - len(items)
    dropped = +skipped  # without the counts that are 0
    summary = ", ".join(f"{number:,} {reason}" for reason, number in dropped.items())
    inform(f"Left out: {summary or 'nothing'}.")

    vectors = np.memmap(work / "vectors", np.float32, "r", shape=(count, width))
    batches = (
        (items[start : start + ROWS_AT_ONCE], vectors[rows[start : start + ROWS_AT_ONCE]])
        for start in range(0, len(items), ROWS_AT_ONCE)
    )
    return TableContents(width, batches, totals={"dropped": dropped})  # `totals` go into the table's manifest


def _as_text(keys: list[str], vectors: Array) -> bytes:
    """Return lines of word2vec's text format: each key and its vector's numbers, separated by spaces."""
    rows = pl.DataFrame(vectors).insert_column(0, pl.Series("key", keys))
    return rows.write_csv(separator=" ", include_header=False).encode()


def _as_binary(keys: list[str], vectors: Array) -> bytes:
    """Return records of word2vec's binary format: each key, a space, its vector's raw float32, and a newline."""
    return b"".join(f"{key} ".encode() + vector.tobytes() + b"\n" for key, vector in zip(keys, vectors, strict=True))


def write_word2vec(table: VectorTable, path: Path) -> None:
    """Write the table with QIDs as keys: in word2vec's binary format if `path` ends in .bin, and else as text."""
    if path.is_dir() or path.suffix.lower() in (".gz", ".bz2", ".xz"):
        raise MboeError(f"--export {path} is a folder or an archive. Name a file such as vectors.txt or vectors.bin.")
    encode = _as_binary if path.suffix.lower() == ".bin" else _as_text
    with writing(path) as file, progress("writing vectors", len(table), "entities") as advance:
        file.write(f"{len(table)} {table.width}\n".encode())
        for start in range(0, len(table), EXPORTED_ROWS_AT_ONCE):
            items = table.items[start : start + EXPORTED_ROWS_AT_ONCE]
            qids = [f"Q{item}" for item in items.tolist()]
            file.write(encode(qids, table.read(items).astype(np.dtype("<f4"))))  # little-endian float32
            advance(len(items))
    inform(f"Wrote {len(table):,} vectors to {path}.")
