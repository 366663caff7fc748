"""From a Wikidata dump to the published sitelinks."""

from collections import Counter
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from mboe_core.arrays import reusing_buffers
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import progress, say, warn
from mboe_core.saving.files import link, locked
from mboe_core.tables.catalog import SITELINKS, write_catalog
from mboe_core.tables.database import open_database
from mboe_dictionaries.entities.indexing import INDEX_FOLDER, index_sitelinks
from mboe_pipeline import publishing
from mboe_pipeline.executors import at_hand, fetch_and_scan
from mboe_pipeline.shards import Shard
from mboe_pipeline.sources.mirror import DumpFile, Mirror
from mboe_pipeline.summary import COLUMN, amount, counted
from mboe_pipeline.wikidata import shards
from mboe_pipeline.wikidata.extras import CLASS_TABLES, NAMES_FOLDER, Extras, Typing, write_extras
from mboe_pipeline.wikidata.partitions import OTHER_PROJECTS, write_partitions
from mboe_pipeline.wikidata.shards import DATABASE, choose_source, local_source

# A load of this size is of a real dump, which took long to read, so a sample does not replace it by accident.
PROTECTED_SITELINKS = 1_000_000
BUSY = "Another `mboe wikidata` is running in this data folder. Wait for it to end."


def load_sitelinks(
    folder: DataFolder,
    path: Path | None,
    root: str,
    date: str | None,
    extras: Extras,
    type_of: Typing,
    resources: Resources,
    force: bool,
) -> None:
    mirror = None if path else Mirror(root)
    run = choose_source(mirror, date, bool(extras)) if mirror else local_source(Path(str(path)), bool(extras))
    (file,) = run.files
    provenance: dict[str, Any] = {
        "wiki": DATABASE,
        "date": run.date,
        "inputs": [file.record()],
        "settings": extras.settings(),
        "mboe": version("mboe"),
    }
    identity = publishing.identity_of(provenance)
    home = folder.wikidata
    with writing_to(folder.root), locked(home, BUSY):
        manifest = publishing.current_if_same(home, SITELINKS, provenance)
        if manifest:
            say("wikidata: up to date.")
        else:
            _check_nothing_is_lost(home, extras, force)
            say(f"wikidata: reading {file.name} ({file.size / 1e6:,.0f} MB).")
            local = _download(mirror, file, folder.dumps(DATABASE, run.date or "")) if mirror else Path(file.location)
            done = _scan(local, file, publishing.shard_folder(home, identity), extras, resources)
            with publishing.drafting(home) as (draft, scratch):
                manifest = provenance | {"identity": identity} | _write(done, draft / "tables")
                _check_shrinking(home, manifest["totals"]["sitelinks"], force)
                with open_database("wikidata", resources, scratch) as database:
                    index_sitelinks(database, draft / "tables", draft / INDEX_FOLDER)
                    manifest["totals"] |= write_extras(
                        database, extras, [shard.folder for shard in done], draft, type_of
                    )
                publishing.publish(draft, SITELINKS, manifest)
        _expose(folder)
        publishing.tidy(home)
    totals = manifest["totals"]
    dated = f" of {manifest['date']}" if manifest["date"] else ""
    lines = [
        f"wikidata: {file.name}{dated}",
        f"{amount(totals['sitelinks'], 'sitelinks', COLUMN)}, in {amount(totals['languages'], 'languages')}",
    ]
    lines += [amount(totals[table], f"rows of {table}", COLUMN) for table in extras.schemas()]
    lines += [
        f"`--names {folder.root / NAMES_FOLDER / lang}.parquet` adds the names that '{lang}' lacks."
        for lang in extras.langs
    ]
    say("\n".join([*lines, *counted("Dropped:", manifest["dropped"])]))


def _check_nothing_is_lost(home: Path, extras: Extras, force: bool) -> None:
    manifest = publishing.current_manifest(home, SITELINKS)
    before = manifest["settings"] if manifest else {}
    lost = [f"--labels for '{lang}'" for lang in before.get("labels", ()) if lang not in extras.langs]
    lost += ["--classes"] if before.get("classes") and not extras.classes else []
    if lost and not force:
        raise MboeError(f"The load that this would replace has {' and '.join(lost)}. Give that again, or add --force.")


def _check_shrinking(home: Path, count: int, force: bool) -> None:
    manifest = publishing.current_manifest(home, SITELINKS)
    before = manifest["totals"]["sitelinks"] if manifest else 0
    if count < before / 2:
        change = f"This file has {amount(count, 'sitelinks')}, and takes the place of the {before:,} loaded before."
        if before >= PROTECTED_SITELINKS and not force:
            raise MboeError(f"{change} Nothing was changed. Use another --data, or add --force.")
        warn(change)


def _download(mirror: Mirror, file: DumpFile, downloads: Path) -> Path:
    mirror.check_space([file], downloads, 0)
    with progress("wikidata: fetching and verifying", file.size, "B") as advance:
        return mirror.fetch(file, downloads, advance)


def _scan(path: Path, file: DumpFile, folder: Path, extras: Extras, resources: Resources) -> list[Shard]:
    if planned := shards.plan(path, file.kind, folder, extras):
        resources = replace(resources, workers=min(resources.workers, len(planned)))
        return fetch_and_scan(
            "wikidata", [file], lambda _, advance: at_hand(path, advance), lambda *_: planned, resources, holds_gil=True
        )
    with reusing_buffers(), progress("wikidata: scanning", file.size, "B") as advance:
        return shards.read_in_pieces(path, folder, extras, advance)


def _write(done: list[Shard], tables: Path) -> dict[str, Any]:
    scanned = sorted(shard.folder / "sitelinks.parquet" for shard in done)
    total = sum(pq.read_metadata(path).num_rows for path in scanned)
    with progress("wikidata: writing", total, "sitelinks") as advance:
        kept = write_partitions(scanned, tables, advance)
    dropped = sum((shard.dropped() for shard in done), Counter[str]())
    elsewhere = kept.pop(OTHER_PROJECTS, 0)
    if not kept:
        raise MboeError(
            f"{done[0].part.path} has no sitelinks to any Wikipedia, so nothing was changed. "
            "Give a dump of Wikidata's items."
        )
    dropped["sitelinks to other projects"] += elsewhere
    return {"totals": {"sitelinks": kept.total(), "languages": len(kept)}, "dropped": +dropped}


def _expose(folder: DataFolder) -> None:
    """A language that is built keeps its own `interlanguage`, which takes in the sitelinks."""
    tables = folder.wikidata / publishing.CURRENT / "tables"
    built = folder.languages()
    for partition in tables.glob("*/lang=*"):
        table = partition.parent.name
        lang = partition.name.removeprefix("lang=")
        if table != "interlanguage" or lang not in built:
            link(folder.table(table, lang), partition)
    for path in (*(tables / table for table in CLASS_TABLES), tables.parent / NAMES_FOLDER):
        for target in path.glob("*.parquet"):
            link(folder.root / target.relative_to(tables.parent), target)
    # These led to the earlier load.
    publishing.remove_broken_links(folder, "tables/*/*", f"{NAMES_FOLDER}/*")
    write_catalog(folder)
