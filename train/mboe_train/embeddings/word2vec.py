"""A table of vectors in word2vec's formats, which gensim reads. The keys are QIDs."""

from pathlib import Path

import numpy as np
import polars as pl

from mboe_core.errors import MboeError
from mboe_core.mapped import Array
from mboe_core.progress import progress, say
from mboe_core.user_files import writing
from mboe_dictionaries.vectors import VectorTable

ROWS_AT_ONCE = 4096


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
        for start in range(0, len(table), ROWS_AT_ONCE):
            items = table.items[start : start + ROWS_AT_ONCE]
            file.write(encode([f"Q{item}" for item in items.tolist()], table.read(items).astype(np.dtype("<f4"))))
            advance(len(items))
    say(f"Wrote {len(table):,} vectors to {path}.")
