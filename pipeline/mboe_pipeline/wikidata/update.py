"""Giving built languages the items that have become known since, without scanning their XML again."""

from collections.abc import Iterable
from contextlib import ExitStack
from itertools import filterfalse
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import say, warn
from mboe_core.saving.files import locked, remove, share
from mboe_core.tables.catalog import BUILD, parquet
from mboe_core.tables.database import Database, open_database
from mboe_dictionaries.entities.indexing import INDEX, INDEX_FOLDER, Indexer
from mboe_pipeline import publishing
from mboe_pipeline.tables import items, mentions, pages
from mboe_pipeline.tables.derive import count_rows, derive
from mboe_pipeline.tables.patch import Patch, patch_store

PROVENANCE = ("lang", "wiki", "date", "inputs", "settings", "mboe")


def update_items(folder: DataFolder, langs: Iterable[str], resources: Resources) -> None:
    """A pulled language keeps the items that it came with, since what gave them is not here."""
    for lang in filterfalse(folder.is_pulled, langs):
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(folder.builds(lang), "busy"))
            except MboeError:
                warn(f"{lang} is being built, so its items were not updated. Run this command again afterwards.")
                continue
            with writing_to(folder.root):
                _update(folder, lang, resources)


def _find_items(database: Database, folder: DataFolder, lang: str, tables: Path) -> bool:
    """Make `interlanguage` and `retitled`, and return whether anything has changed. A wiki's own items never do."""
    old = parquet(tables / "interlanguage")
    database.connection.execute(f"create view page as from {parquet(tables / 'pages')}")
    items.assign_items(database, folder, lang, f"from {old} where source = 'page_props'", parquet(tables / "langlinks"))
    before, after = (f"from {table} where source != 'page_props'" for table in (old, "interlanguage"))
    differences = f"({after} except {before}) union all ({before} except {after})"
    database.connection.execute(f"create table retitled as select distinct title from ({differences})")
    return bool(database.row("from retitled limit 1"))


def _share_tables(earlier: Path, draft: Path, *tables: str) -> None:
    for name in tables:
        for file in (earlier / "tables" / name).glob("*"):
            share(file, draft / "tables" / name / file.name)


def _patched(database: Database, lang: str, earlier: Path, draft: Path, scratch: Path, workers: int) -> bool:
    """Fill the draft with what has changed, and share the rest. False if the change needs everything counted again."""
    database.write(draft / "tables", "interlanguage", "from interlanguage order by qid, title")
    patch = Patch(database, lang, earlier / "tables", draft / "tables")
    if not patch.keeps_the_keys:
        return False
    _share_tables(earlier, draft, "mentions", "affixes")
    patch.write_tables(scratch, workers)
    patch_store(database, earlier, draft, scratch)
    indexer = Indexer(database, lang, draft / "tables", draft / INDEX_FOLDER)
    if INDEX.is_whole(earlier / INDEX_FOLDER):
        indexer.update(INDEX.open(earlier / INDEX_FOLDER, "Run this command again."), patch.have_links_moved)
    else:
        indexer.write(workers)
    return True


def _derived_again(
    manifest: dict[str, Any], earlier: Path, draft: Path, scratch: Path, resources: Resources
) -> dict[str, Any]:
    lang = manifest["lang"]
    tables = earlier / "tables"
    with open_database(lang, resources, scratch) as database:
        mentions.define_functions(database, lang)
        pages.load_pages(
            database, f"select page_id, title, redirect_title, is_disambiguation from {parquet(tables / 'pages')}"
        )
        database.connection.execute(f"create table interlanguage as from {parquet(draft / 'tables/interlanguage')}")
        remove(draft / "tables/interlanguage")
        links = sorted((tables / "links").iterdir())
        provenance = {key: manifest[key] for key in PROVENANCE}
        totals, unused = derive(database, links, draft, scratch, provenance, resources.workers)
    return {"totals": totals, "unused": +unused}


def _update(folder: DataFolder, lang: str, resources: Resources) -> None:
    earlier = folder.current(lang).resolve()
    sources = items.sources(folder, lang)
    manifest = BUILD.read(earlier)
    if manifest["items_from"] == sources:
        return
    resources = resources.for_wiki(manifest["totals"]["pages"])
    with publishing.drafting(folder.builds(lang)) as (draft, scratch):
        with open_database(lang, resources, scratch) as database:
            if not _find_items(database, folder, lang, earlier / "tables"):
                BUILD.update(earlier, {"items_from": sources})
                return
            mentions.define_functions(database, lang)
            _share_tables(earlier, draft, "texts", "langlinks", "categories", "infoboxes")
            is_patched = _patched(database, lang, earlier, draft, scratch, resources.workers)
            counts = {"totals": count_rows(database, draft / "tables")} if is_patched else None
        counts = counts or _derived_again(manifest, earlier, draft, scratch, resources)
        publishing.publish(draft, BUILD, manifest | counts | {"items_from": sources}, earlier)
    totals = counts["totals"]
    before = manifest["totals"]["articles_with_qid"]
    share = f"{totals['articles_with_qid']:,} of {totals['articles']:,}"
    say(f"{lang}: updated the items. {share} articles have a QID, where {before:,} had.")
