"""`mboe wikidata`: loading the sitelinks of a Wikidata dump into the data folder.

A *sitelink* gives the title of a Wikidata item's page in one wiki, so sitelinks join an entity's pages across
languages. They are read from the SQL table `wb_items_per_site`, or from the JSON dump. Only the JSON has the `Extras`:
the items' classes, and their labels in some languages.

The file is scanned in *shards*, each of which leaves Parquet files in a folder, so an interrupted run can resume. The
result is a *load*: a folder of tables with a *manifest*, which records its *provenance* (its inputs and settings), an
*identity* that is a hash of those, and its totals. The new load is a *draft* until it is *published*, by switching the
link `current` in the `home` folder, `wikidata/`, to it. Each load replaces the one before. `SITELINKS` names the kind
and format version of a load's manifest.
"""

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
from mboe_core.runtime.progress import inform, progress, warn
from mboe_core.saving.files import link, locked
from mboe_core.tables.catalog import SITELINKS, write_catalog
from mboe_core.tables.database import open_database
from mboe_dictionaries.entities.indexing import INDEX_FOLDER, index_sitelinks
from mboe_pipeline import publishing
from mboe_pipeline.scanning import fetch_and_scan, use_local_file
from mboe_pipeline.shards import Shard
from mboe_pipeline.sources.mirror import DumpFile, Mirror
from mboe_pipeline.summary import COUNT_WIDTH, amount, reason_lines
from mboe_pipeline.wikidata import shards
from mboe_pipeline.wikidata.extras import CLASS_TABLES, NAMES_FOLDER, Extras, TypeLookup, write_extras
from mboe_pipeline.wikidata.partitions import OTHER_PROJECTS, write_partitions
from mboe_pipeline.wikidata.shards import DATABASE, choose_source, local_source

# A load with this many sitelinks is of a real dump, which took long to read. A sample must not replace it by accident.
PROTECTED_SITELINKS = 1_000_000
BUSY = "Another `mboe wikidata` is running in this data folder. Wait for it to end."


def load_sitelinks(
    folder: DataFolder,
    path: Path | None,
    root: str,
    date: str | None,
    extras: Extras,
    type_of: TypeLookup,
    resources: Resources,
    force: bool,
) -> None:
    """Read a dump and publish it as the current load, unless that is up to date, and print a summary.

    The dump is the local file `path`. If that is None, it is the dump of `date`, or else the newest, on the mirror at
    `root`. `type_of` gives items their entity types, for the files of names. `force` lets the new load replace the
    current one even if that would lose extras, or most of the sitelinks.
    """
    mirror = None if path else Mirror(root)
    needs_json = bool(extras)  # true if any classes or labels are wanted
    # Without a mirror, `path` is not None. `Path(str(…))` only tells the type checker so.
    source = choose_source(mirror, date, needs_json) if mirror else local_source(Path(str(path)), needs_json)
    (file,) = source.files  # a dump of Wikidata is a single file
    provenance: dict[str, Any] = {
        "wiki": DATABASE,
        "date": source.date,
        "inputs": [file.manifest_entry()],
        "settings": extras.settings(),
        "mboe": version("mboe"),
    }
    identity = publishing.identity_of(provenance)
    home = folder.wikidata
    # `writing_to` turns a full disk into a clear error. `locked` raises BUSY if another process has the lock.
    with writing_to(folder.root), locked(home, BUSY):
        manifest = publishing.manifest_if_up_to_date(home, SITELINKS, provenance)
        if manifest:
            inform("wikidata: up to date.")
        else:
            _check_extras_are_kept(home, extras, force)
            inform(f"wikidata: reading {file.name} ({file.size / 1e6:,.0f} MB).")
            dump = _download(mirror, file, folder.dumps(DATABASE, source.date or "")) if mirror else Path(file.location)
            finished_shards = _scan(dump, file, publishing.shard_folder(home, identity), extras, resources)
            with publishing.drafting(home) as (draft, scratch):
                manifest = provenance | {"identity": identity} | _write_sitelinks(finished_shards, draft / "tables")
                _check_shrinking(home, manifest["totals"]["sitelinks"], force)
                with open_database("wikidata", resources, scratch) as database:
                    # The index finds an item's title in any language, even one that is not built.
                    index_sitelinks(database, draft / "tables", draft / INDEX_FOLDER)
                    shard_folders = [shard.folder for shard in finished_shards]
                    manifest["totals"] |= write_extras(database, extras, shard_folders, draft, type_of)
                publishing.publish(draft, SITELINKS, manifest)
        _link_current_load(folder)
        publishing.tidy(home)  # Remove the shards, which are no longer needed.
    _summarise(manifest, file, extras, folder)


def _summarise(manifest: dict[str, Any], file: DumpFile, extras: Extras, folder: DataFolder) -> None:
    """Print what a load holds and what it dropped, and how to use its files of names."""
    totals = manifest["totals"]
    of_date = f" of {manifest['date']}" if manifest["date"] else ""
    lines = [
        f"wikidata: {file.name}{of_date}",
        f"{amount(totals['sitelinks'], 'sitelinks', COUNT_WIDTH)}, in {amount(totals['languages'], 'languages')}",
    ]
    # `extras.schemas()` has a key for each optional table, and `extras.langs` has the languages of the labels.
    lines += [amount(totals[table], f"rows of {table}", COUNT_WIDTH) for table in extras.schemas()]
    lines += [
        f"`--names {folder.root / NAMES_FOLDER / lang}.parquet` adds the names that '{lang}' lacks."
        for lang in extras.langs
    ]
    lines += reason_lines("Dropped:", manifest["dropped"])
    inform("\n".join(lines))


def _check_extras_are_kept(home: Path, extras: Extras, force: bool) -> None:
    """Raise MboeError if the current load has classes or labels that the new one would lack, unless `force` is set."""
    manifest = publishing.current_manifest(home, SITELINKS)
    old_settings = manifest["settings"] if manifest else {}
    lost = [f"--labels for '{lang}'" for lang in old_settings.get("labels", ()) if lang not in extras.langs]
    if old_settings.get("classes") and not extras.classes:
        lost.append("--classes")
    if lost and not force:
        raise MboeError(f"The load that this would replace has {' and '.join(lost)}. Give that again, or add --force.")


def _check_shrinking(home: Path, count: int, force: bool) -> None:
    """Warn if the new load's `count` of sitelinks is under half of the current load's.

    If the current load is large, raise MboeError instead, unless `force` is set.
    """
    manifest = publishing.current_manifest(home, SITELINKS)
    before = manifest["totals"]["sitelinks"] if manifest else 0
    if count < before / 2:
        change = f"This file has {amount(count, 'sitelinks')}, and takes the place of the {before:,} loaded before."
        if before >= PROTECTED_SITELINKS and not force:
            raise MboeError(f"{change} Nothing was changed. Use another --data, or add --force.")
        warn(change)


def _download(mirror: Mirror, file: DumpFile, downloads: Path) -> Path:
    """Fetch and verify the dump, and return its path. A remote file is saved in the folder `downloads`."""
    mirror.check_space([file], downloads, working_bytes=0)
    with progress("wikidata: fetching and verifying", file.size, "B") as advance:
        return mirror.fetch(file, downloads, advance)


def _scan(path: Path, file: DumpFile, shard_folder: Path, extras: Extras, resources: Resources) -> list[Shard]:
    """Scan the dump at `path` into `shard_folder`, and return the finished shards."""
    planned = shards.plan(path, file.kind, shard_folder, extras)
    if not planned:
        # The file is one gzip stream, which can only be read from its start.
        # `reusing_buffers` lets the scan recycle its large scratch arrays.
        with reusing_buffers(), progress("wikidata: scanning", file.size, "B") as advance:
            return shards.read_in_pieces(path, shard_folder, extras, advance)
    return fetch_and_scan(
        "wikidata",
        [file],
        fetch=lambda _file, advance: use_local_file(path, advance),
        plan=lambda _file, _path: planned,
        resources=replace(resources, workers=min(resources.workers, len(planned))),
        holds_gil=True,  # Decoding JSON holds Python's GIL, so the shards run in processes.
    )


def _write_sitelinks(finished_shards: list[Shard], tables: Path) -> dict[str, Any]:
    """Write the shards' sitelinks to `tables`, split by language. Return the manifest's `totals` and `dropped`.

    Raise MboeError if no sitelink leads to a Wikipedia.
    """
    scanned_files = sorted(shard.folder / "sitelinks.parquet" for shard in finished_shards)
    row_count = sum(pq.read_metadata(path).num_rows for path in scanned_files)
    with progress("wikidata: writing", row_count, "sitelinks") as advance:
        counts_by_lang = write_partitions(scanned_files, tables, advance)
    dropped = sum((shard.dropped() for shard in finished_shards), Counter[str]())
    # Sitelinks to sites that are not Wikipedias, such as Commons, are counted but not written.
    other_project_count = counts_by_lang.pop(OTHER_PROJECTS, 0)
    if not counts_by_lang:
        raise MboeError(
            f"{finished_shards[0].part.path} has no sitelinks to any Wikipedia, so nothing was changed. "
            "Give a dump of Wikidata's items."
        )
    dropped["sitelinks to other projects"] += other_project_count
    totals = {"sitelinks": counts_by_lang.total(), "languages": len(counts_by_lang)}
    # A unary plus removes a Counter's zeros.
    return {"totals": totals, "dropped": +dropped}


def _link_current_load(folder: DataFolder) -> None:
    """Link the current load's tables and names into the data folder's `tables/` and `names/`, and update the catalog.

    A language that is built keeps its own `interlanguage` (its titles' items), which takes in the sitelinks already.
    """
    load = folder.wikidata / publishing.CURRENT
    tables = load / "tables"
    built_langs = folder.languages()
    for partition in tables.glob("*/lang=*"):
        table = partition.parent.name
        lang = partition.name.removeprefix("lang=")
        if table != "interlanguage" or lang not in built_langs:
            link(folder.table(table, lang), target=partition)
    # The classes (`instance_of`, `subclass_of`) and the names have no folder per language, so each file is linked.
    class_folders = [tables / table for table in CLASS_TABLES]
    for source_folder in (*class_folders, load / NAMES_FOLDER):
        for path in source_folder.glob("*.parquet"):
            link(folder.root / path.relative_to(load), target=path)
    # Some links may lead to files that only the earlier load had.
    publishing.remove_broken_links(folder, "tables/*/*", f"{NAMES_FOLDER}/*")
    write_catalog(folder)  # the DuckDB file that has a view of each table
