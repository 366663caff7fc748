"""Counting the interlanguage links between each pair of built languages, for `mboe info`.

A count scans both languages' `langlinks` tables, so it is recorded in a JSON file. Its key there is the identities of
the two builds, so a pair is counted again only after a rebuild.
"""

import json
import tempfile
from itertools import combinations
from pathlib import Path
from typing import Any

from mboe_core.folder import DataFolder, user_cache
from mboe_core.runtime.machine import Resources
from mboe_core.saving.files import fingerprint, is_writable, replacing
from mboe_core.tables.catalog import BUILD, literal, parquet
from mboe_core.tables.database import Database, open_database

RECORD = "language_links.json"


def _count(database: Database, folder: DataFolder, first: str, second: str) -> dict[str, int]:
    """Count the links from the first language to the second (forward), and from the second to the first (backward).

    `merged` is the number of distinct pairs of titles that are linked in either direction.
    """
    forward, backward, merged = database.row(f"""
        select count(*) filter (is_forward), count(*) filter (not is_forward), count(distinct (title, to_title))
        from (
            select title, to_title, true as is_forward
            from {parquet(folder.current(first) / "tables/langlinks")} where to_lang = {literal(second)}
            union all select to_title, title, false
            from {parquet(folder.current(second) / "tables/langlinks")} where to_lang = {literal(first)}
        )
    """)
    return {"forward": forward, "backward": backward, "merged": merged}


def language_links(folder: DataFolder) -> list[dict[str, Any]]:
    """Return a row of name (the two codes), forward, backward and merged for each pair of languages that has links.

    Pairs that are not yet recorded are counted. The record is saved in the data folder, or in the user's cache if that
    folder is read-only.
    """
    # A build's `identity` is a fingerprint in its manifest.
    identities = {lang: BUILD.read(folder.current(lang))["identity"] for lang in folder.languages()}
    pairs = {
        f"{identities[first]} {identities[second]}": (first, second) for first, second in combinations(identities, 2)
    }
    in_folder = folder.root / "builds" / RECORD
    cached = user_cache() / f"{fingerprint(str(folder.root))}-{RECORD}"
    known: dict[str, dict[str, int]] = {}
    for path in filter(Path.exists, (in_folder, cached)):
        known |= json.loads(path.read_bytes())
    if missing := pairs.keys() - known.keys():
        with (
            tempfile.TemporaryDirectory() as scratch,
            open_database("language links", Resources.of(workers=None, memory=None), Path(scratch)) as database,
        ):
            known |= {key: _count(database, folder, *pairs[key]) for key in missing}
        # Only the current pairs are saved, so the counts of replaced builds are dropped.
        with replacing(in_folder if is_writable(in_folder.parent) else cached) as draft:
            draft.write_text(json.dumps({key: known[key] for key in pairs}))
    return [{"name": " ".join(pair), **known[key]} for key, pair in pairs.items() if known[key]["merged"]]
