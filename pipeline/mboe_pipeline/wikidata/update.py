"""Giving built languages the Wikidata items that have become known since their build, without scanning the XML again.

A page's *item* (`qid`) comes from the wiki's own `page_props`, from Wikidata's sitelinks, or through a language link to
another built language (see `tables/items.py`). So building one language, or loading Wikidata, may change the items of
the others. A build's *manifest* records in `items_from` which versions of those outside sources it has used.

An update writes a new build, the *draft*, and then publishes it in the place of the *earlier* one. A build is a folder
with Parquet `tables/`, a *store* (the compiled dictionary) and an *index* of entities. The draft shares unchanged files
with the earlier build by hard links. It is made in one of two ways:

- Usually it is *patched*: only the files that hold a changed row are rewritten (`tables/patch.py`).
- If the set of mentions may change, everything after the scan is *derived* again (`tables/derive.py`).
"""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import inform, warn
from mboe_core.saving.files import locked, remove, share
from mboe_core.tables.catalog import BUILD, parquet
from mboe_core.tables.database import Database, open_database
from mboe_dictionaries.entities.indexing import INDEX, INDEX_FOLDER, Indexer
from mboe_pipeline import publishing
from mboe_pipeline.tables import items, pages
from mboe_pipeline.tables.derive import count_rows, derive
from mboe_pipeline.tables.patch import Patch, patch_store

# The fields of a manifest that say what a build was made from. The store has a copy of them.
PROVENANCE = ("lang", "wiki", "date", "inputs", "settings", "mboe")


def update_items(folder: DataFolder, langs: Iterable[str], resources: Resources) -> None:
    """Bring the items of some built languages up to date. One that another process is building is skipped.

    A language that was downloaded with `mboe pull` keeps the items that it came with, since their sources are not here.
    """
    for lang in langs:
        if folder.is_pulled(lang):
            continue
        # With an ExitStack, the `try` covers taking the lock, and not the work that is done under it.
        with ExitStack() as stack:
            try:
                # With a refusal, `locked` raises at once in place of waiting. The text "busy" is never shown.
                stack.enter_context(locked(folder.builds(lang), refusal="busy"))
            except MboeError:
                warn(f"{lang} is being built, so its items were not updated. Run this command again afterwards.")
                continue
            with writing_to(folder.root):  # turns a full disk into a clear error
                _update_language(folder, lang, resources)


def _update_language(folder: DataFolder, lang: str, resources: Resources) -> None:
    """Publish a build with a language's new items, if any has changed. The caller holds the language's lock."""
    earlier = folder.current(lang).resolve()
    sources = items.source_identities(folder, lang)
    manifest = BUILD.read(earlier)
    if manifest["items_from"] == sources:
        return
    # Both folders start empty. On leaving the block, `scratch` is removed, and so is `draft` unless it was published.
    with publishing.drafting(folder.builds(lang)) as (draft, scratch):
        with open_database(lang, resources, scratch) as database:
            if not _find_changed_items(database, folder, lang, earlier / "tables"):
                # Record the new sources, so that the next run need not look again.
                BUILD.update(earlier, {"items_from": sources})
                return
            _share_tables(earlier, draft, "texts", "langlinks", "categories", "infoboxes")
            is_patched = _try_to_patch(database, lang, earlier, draft, scratch, resources.workers)
            counts = {"totals": count_rows(database, draft / "tables")} if is_patched else None
        # If a patch was not possible, derive. That opens its own database, so the one above is closed first.
        if counts is None:
            counts = _derive_again(manifest, earlier, draft, scratch, resources)
        # This writes the manifest and makes the draft current. Files shared with `earlier` keep their checksums.
        publishing.publish(draft, BUILD, manifest | counts | {"items_from": sources}, earlier)
    totals = counts["totals"]
    before = manifest["totals"]["articles_with_qid"]
    after = f"{totals['articles_with_qid']:,} of {totals['articles']:,}"
    inform(f"{lang}: updated the items. {after} articles have a QID, where {before:,} had.")


def _find_changed_items(database: Database, folder: DataFolder, lang: str, tables: Path) -> bool:
    """Assign a language's items afresh, and return whether they differ from those in its earlier build's `tables`.

    This leaves three things in the database: the view `page`, the new `interlanguage` (qid, title, source), and
    `changed_title`, which has each title whose row there was added, removed or altered.
    """
    old_items = parquet(tables / "interlanguage")
    database.connection.execute(f"create view page as from {parquet(tables / 'pages')}")
    # The items from the wiki's own page_props never change, so they are copied, and are left out of the comparison.
    stated_items = f"from {old_items} where source = 'page_props'"
    items.assign_items(database, folder, lang, stated_items, parquet(tables / "langlinks"))
    before = f"from {old_items} where source != 'page_props'"
    after = "from interlanguage where source != 'page_props'"
    differences = f"({after} except {before}) union all ({before} except {after})"
    database.connection.execute(f"create table changed_title as select distinct title from ({differences})")
    return bool(database.row("from changed_title limit 1"))


def _share_tables(earlier: Path, draft: Path, *tables: str) -> None:
    """Hard-link the files of some tables from the earlier build into the draft."""
    for name in tables:
        for file in (earlier / "tables" / name).glob("*"):
            share(file, draft / "tables" / name / file.name)


def _try_to_patch(database: Database, lang: str, earlier: Path, draft: Path, scratch: Path, workers: int) -> bool:
    """Complete the draft by patching the earlier build, after `_find_changed_items`, and return True.

    If the set of mentions (the store's keys) may change, return False, having written only the new `interlanguage`.
    """
    database.write(draft / "tables", "interlanguage", "from interlanguage order by qid, title")
    patch = Patch(database, lang, earlier / "tables", draft / "tables", scratch)
    if not patch.keeps_the_keys:
        return False
    _share_tables(earlier, draft, "mentions", "affixes")
    patch.write_tables(workers)  # writes `pages`, `links` and `mention_entity`
    patch_store(database, earlier, draft, scratch)  # writes the earlier store with new entities and candidates
    indexer = Indexer(database, lang, draft / "tables", draft / INDEX_FOLDER)
    # An intact earlier index is reused where it has not changed. A damaged one is written afresh.
    if INDEX.is_whole(earlier / INDEX_FOLDER):
        earlier_index = INDEX.open(earlier / INDEX_FOLDER, "Run this command again.")
        # Links move when they count for another page than before, as when a redirect gains an item.
        indexer.update(earlier_index, patch.have_links_moved)
    else:
        indexer.write(workers)
    return True


def _derive_again(
    manifest: dict[str, Any], earlier: Path, draft: Path, scratch: Path, resources: Resources
) -> dict[str, Any]:
    """Complete the draft as a full build would, from the earlier pages and links and the draft's `interlanguage`.

    `manifest` is that of the earlier build. Return the new values of its fields `totals` and `unused`. The second
    counts the links and redirects that the dictionary leaves out, by reason.
    """
    lang = manifest["lang"]
    old_tables = earlier / "tables"
    with open_database(lang, resources, scratch) as database:
        pages.load_pages(
            database, f"select page_id, title, redirect_title, is_disambiguation from {parquet(old_tables / 'pages')}"
        )
        # `derive` takes the items from the database, and writes their Parquet table itself.
        database.connection.execute(f"create table interlanguage as from {parquet(draft / 'tables/interlanguage')}")
        remove(draft / "tables/interlanguage")
        link_files = sorted((old_tables / "links").iterdir())
        provenance = {key: manifest[key] for key in PROVENANCE}
        totals, unused = derive(database, link_files, draft, scratch, provenance, resources.workers)
    # A unary plus removes a Counter's zeros.
    return {"totals": totals, "unused": +unused}
