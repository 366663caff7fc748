"""Describe an entity in a line of text, "Title: the start of its lead", from which an encoder makes its vector.

An entity is identified by its item, the number of its Wikidata QID (17 for Q17). Descriptions normally come from the
indexes of the wikis in the data folder. An exported model has no wikis, so its table of vectors may carry them instead,
in the subfolder FOLDER. There they are sorted by item and compressed in blocks, as three arrays:

    block          uint8, the blocks end to end; each is a zlib-compressed JSON list of [item, description] pairs
    block_offsets  [blocks + 1], where each block starts in `block`, and where the last one ends
    first_item     [blocks], the lowest item in each block
"""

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
DESCRIPTIONS = Kind("descriptions", 1)
FOLDER = "descriptions"
# Blocks are small, so that reading one description decompresses few others.
ITEMS_PER_BLOCK = 64
BLOCKS_AT_ONCE = 128


def describe_from_wikis(folder: DataFolder, items: Array) -> dict[int, str]:
    """Return each item's description, from its English page, or else its page in the largest built wiki that has one.

    An item with no page in any built wiki is left out.
    """

    def english_then_largest(lang: str) -> tuple[bool, int, str]:
        """Return a sort key. A wiki's size is taken to be that of its store, the file of its compiled dictionary."""
        return lang != "en", -folder.store(lang).stat().st_size, lang

    descriptions: dict[int, str] = {}
    remaining = items
    for lang in sorted(folder.languages(), key=english_then_largest):
        if not len(remaining):
            break
        index = open_index(folder, lang)
        rows = index.by_item(remaining)  # -1 for an item that has no page in this wiki
        has_page = rows >= 0
        described = remaining[has_page]
        remaining = remaining[~has_page]
        rows = rows[has_page]
        for item, title, lead in zip(described.tolist(), index.titles(rows), index.leads(rows), strict=True):
            descriptions[item] = f"{title}: {' '.join(lead[:LEAD_CHARACTERS].split())}" if lead else title
    return descriptions


def _from_export(saved: Artifact, items: Array) -> dict[int, str]:
    """Return the descriptions that an export has for these items, decompressing only the blocks that may hold them."""
    # An item belongs to the last block whose first item is not above it. -1 means that there is no such block.
    blocks = np.searchsorted(saved["first_item"], items, "right") - 1
    offsets = saved["block_offsets"]
    descriptions: dict[int, str] = {}
    for block in np.unique(blocks[blocks >= 0]):
        compressed = saved["block"][offsets[block] : offsets[block + 1]]
        descriptions |= dict(json.loads(isal_zlib.decompress(compressed.tobytes())))
    return {item: descriptions[item] for item in items.tolist() if item in descriptions}


def describe(folder: DataFolder, table: Path, items: Array) -> dict[int, str]:
    """Return the items' descriptions: from the table of vectors at `table` if it has any, and else from the wikis."""
    path = table / FOLDER
    if not path.exists():
        return describe_from_wikis(folder, items)
    # Open the folder once, and reuse it in later calls until its manifest changes.
    saved = kept_open(lambda: DESCRIPTIONS.open(path, fix="Copy the model again."), path / MANIFEST)
    return _from_export(saved, items)


def write_descriptions(folder: DataFolder, items: Array, table: Path) -> None:
    """Save the wikis' descriptions of `items`, which must be sorted, in the exported table of vectors at `table`."""
    draft = DESCRIPTIONS.draft(table / FOLDER)
    bytes_written = 0
    draft.start("first_item", np.int64)
    draft.start("block", np.uint8)
    draft.add({"block_offsets": np.zeros(1, np.int64)})  # the first block starts at 0; each block appends its end
    batch_size = ITEMS_PER_BLOCK * BLOCKS_AT_ONCE
    with progress("describing", len(items), "entities") as advance:
        for start in range(0, len(items), batch_size):
            batch = items[start : start + batch_size]
            pairs = sorted(describe_from_wikis(folder, batch).items())  # (item, description)
            blocks = [pairs[first : first + ITEMS_PER_BLOCK] for first in range(0, len(pairs), ITEMS_PER_BLOCK)]
            compressed = [isal_zlib.compress(json.dumps(block, ensure_ascii=False).encode()) for block in blocks]
            sizes = [len(block) for block in compressed]
            draft.append("first_item", [block[0][0] for block in blocks])  # the item of each block's first pair
            draft.append("block", np.frombuffer(b"".join(compressed), np.uint8))
            draft.append("block_offsets", bytes_written + np.cumsum(sizes))
            bytes_written += sum(sizes)
            advance(len(batch))
    draft.finish()
