"""The title and lead that stand for an item, for an encoder to read."""

import json
from pathlib import Path

import numpy as np
from isal import isal_zlib

from mboe_core.arrays import Array
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.runtime.progress import progress
from mboe_core.saving.artifacts import Artifact, Kind
from mboe_core.saving.open_files import kept_open
from mboe_dictionaries.entities.opening import open_index

LEAD_CHARACTERS = 400
# In an exported table of vectors, they take the place of the wikis' indexes.
DESCRIPTIONS = Kind("descriptions", 1)
FOLDER = "descriptions"
# They are compressed this many at a time, so that reading one unpacks little else.
BLOCK = 64
BLOCKS_AT_ONCE = 128


def from_wikis(folder: DataFolder, items: Array) -> dict[int, str]:
    """Each item's English page, else its page in the largest built wiki that has one. Items with none are absent."""
    found: dict[int, str] = {}
    for lang in sorted(folder.languages(), key=lambda lang: (lang != "en", -folder.store(lang).stat().st_size, lang)):
        if not len(items):
            break
        index = open_index(folder, lang)
        rows = index.by_item(items)
        described = items[rows >= 0]
        items = items[rows < 0]
        rows = rows[rows >= 0]
        for item, title, lead in zip(described.tolist(), index.titles(rows), index.leads(rows), strict=True):
            found[item] = f"{title}: {' '.join(lead[:LEAD_CHARACTERS].split())}" if lead else title
    return found


def _from_export(saved: Artifact, items: Array) -> dict[int, str]:
    blocks = np.searchsorted(saved["first_item"], items, "right") - 1
    offsets = saved["block_offsets"]
    found: dict[int, str] = {}
    for block in np.unique(blocks[blocks >= 0]):
        packed = saved["block"][offsets[block] : offsets[block + 1]]
        found |= dict(json.loads(isal_zlib.decompress(packed.tobytes())))
    return {item: found[item] for item in items.tolist() if item in found}


def describe(folder: DataFolder, table: Path, items: Array) -> dict[int, str]:
    if not (path := table / FOLDER).exists():
        return from_wikis(folder, items)
    return _from_export(kept_open(lambda: DESCRIPTIONS.open(path, "Copy the model again."), path / MANIFEST), items)


def write_descriptions(folder: DataFolder, items: Array, table: Path) -> None:
    """`items` are sorted."""
    draft = DESCRIPTIONS.draft(table / FOLDER)
    written = 0
    draft.start("first_item", np.int64)
    draft.start("block", np.uint8)
    draft.add({"block_offsets": np.zeros(1, np.int64)})
    with progress("describing", len(items), "entities") as advance:
        for start in range(0, len(items), BLOCK * BLOCKS_AT_ONCE):
            batch = items[start : start + BLOCK * BLOCKS_AT_ONCE]
            found = sorted(from_wikis(folder, batch).items())
            blocks = [found[first : first + BLOCK] for first in range(0, len(found), BLOCK)]
            packed = [isal_zlib.compress(json.dumps(block, ensure_ascii=False).encode()) for block in blocks]
            draft.append("first_item", [block[0][0] for block in blocks])
            draft.append("block", np.frombuffer(b"".join(packed), np.uint8))
            draft.append("block_offsets", written + np.cumsum(list(map(len, packed))))
            written += sum(map(len, packed))
            advance(len(batch))
    draft.finish()
