"""The title and lead that stand for an item, for an encoder to read."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from isal import isal_zlib

from mboe_core.folder import DataFolder
from mboe_core.mapped import Array
from mboe_core.progress import progress
from mboe_core.saving.artifacts import Artifact, Kind
from mboe_dictionaries.entities.arrays import append_columns, start_columns, string_column
from mboe_dictionaries.entities.opening import open_index

LEAD_CHARACTERS = 400
# In an exported table of vectors, they take the place of the wikis' indexes. The first release wrote a Parquet file.
DESCRIPTIONS, FOLDER, PARQUET_FILE = Kind("descriptions", 1), "descriptions", "descriptions.parquet"
# They are compressed this many at a time, so that reading one unpacks little else.
BLOCK, BLOCKS_AT_ONCE = 64, 128


def from_wikis(folder: DataFolder, items: Array) -> dict[int, str]:
    """Each item's English page, else its page in the largest built wiki that has one. Items with none are absent."""
    found: dict[int, str] = {}
    for lang in sorted(folder.languages(), key=lambda lang: (lang != "en", -folder.store(lang).stat().st_size, lang)):
        if not len(items):
            break
        index = open_index(folder, lang)
        rows = index.by_item(items)
        rows, own, items = rows[rows >= 0], items[rows >= 0], items[rows < 0]
        for item, title, lead in zip(own.tolist(), index.titles(rows), index.leads(rows), strict=True):
            found[item] = f"{title}: {' '.join(lead[:LEAD_CHARACTERS].split())}" if lead else title
    return found


def _from_export(saved: Artifact, items: Array) -> dict[int, str]:
    blocks, (data, offsets) = np.searchsorted(saved["first_item"], items, "right") - 1, string_column(saved, "block")
    found: dict[int, str] = {}
    for block in np.unique(blocks[blocks >= 0]):
        found |= dict(json.loads(isal_zlib.decompress(data[offsets[block] : offsets[block + 1]].tobytes())))
    return {item: found[item] for item in items.tolist() if item in found}


def describe(folder: DataFolder, table: Path, items: Array) -> dict[int, str]:
    if (table / FOLDER).exists():
        return _from_export(DESCRIPTIONS.open(table / FOLDER, "Copy the export again."), items)
    if (table / PARQUET_FILE).exists():
        rows = pq.read_table(table / PARQUET_FILE, filters=[("item", "in", items.tolist())])
        return dict(zip(*rows.to_pydict().values(), strict=True))
    return from_wikis(folder, items)


def write_descriptions(folder: DataFolder, items: Array, table: Path) -> None:
    """`items` are sorted."""
    out = DESCRIPTIONS.draft(table / FOLDER)
    start_columns(out, first_item=np.int64, block=str)
    with progress("describing", len(items), "entities") as advance:
        for start in range(0, len(items), BLOCK * BLOCKS_AT_ONCE):
            batch = items[start : start + BLOCK * BLOCKS_AT_ONCE]
            found = sorted(from_wikis(folder, batch).items())
            blocks = [found[first : first + BLOCK] for first in range(0, len(found), BLOCK)]
            packed = [isal_zlib.compress(json.dumps(block, ensure_ascii=False).encode()) for block in blocks]
            append_columns(
                out,
                first_item=[block[0][0] for block in blocks],
                block=pa.array(packed, pa.large_binary()).view(pa.large_string()),
            )
            advance(len(batch))
    out.finish()
