"""One language's build, from choosing a dump to publishing its tables and store.

Keeping a build from being replaced, by accident, with one that has far less.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.languages import database_name
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import say, warn
from mboe_core.saving.files import locked, share
from mboe_core.tables.catalog import BUILD, RULES_VERSION, parquet, parquet_files
from mboe_core.tables.database import Database, open_database
from mboe_dictionaries.keys import KEY_VERSION
from mboe_pipeline import publishing
from mboe_pipeline.publishing import current_manifest
from mboe_pipeline.run_files import RunFiles
from mboe_pipeline.shards import PagePropsShard, Shard
from mboe_pipeline.site import Site
from mboe_pipeline.sources.mirror import Mirror
from mboe_pipeline.sources.runs import choose_run, local_run
from mboe_pipeline.summary import summarise
from mboe_pipeline.tables import items, mentions, pages
from mboe_pipeline.tables.derive import derive
from mboe_pipeline.templates import load_templates

_ALL_ARTICLES = "Give every part of a whole pages-articles dump"
# For each of a build's totals: its name in a message, and what keeps it.
_GUARDED = {
    "articles": ("articles", _ALL_ARTICLES),
    "texts": ("articles with text", _ALL_ARTICLES),
    "articles_with_qid": (
        "articles with a QID",
        "Give the wiki's page_props and langlinks files too, each as another --dump, or run {wikidata} first",
    ),
}


def check_losses(database: Database, folder: DataFolder, lang: str, tables: Path, force: bool) -> None:
    """Compare the current build with `page` and `interlanguage` in the database, and the texts in `tables`."""
    if not (manifest := current_manifest(folder.builds(lang), BUILD)):
        return
    before = manifest["totals"]
    counts = database.row(
        f"""
        select count(*), (select count(*) from {parquet(tables / "texts")}), count(qid)
        from page left join interlanguage using (title) where redirect_title is null
        """
    )
    after = dict(zip(_GUARDED, counts, strict=True))
    if not (lost := [total for total in _GUARDED if after[total] < before[total] / 2]):
        return
    changes = "; ".join(f"{_GUARDED[total][0]} from {before[total]:,} to {after[total]:,}" for total in lost)
    if not force:
        cause = "" if after["articles"] else "The dump has no articles. "
        fix = _GUARDED[lost[0]][1].format(wikidata=folder.command("wikidata"))
        raise MboeError(
            f"{cause}This would lose most of what the build of '{lang}' has ({changes}), so that build stays. "
            f"{fix}. To replace it all the same, add --force. The dump will not be scanned again."
        )
    warn(f"{lang}: this build loses most of what the earlier one had ({changes}).")


@dataclass(frozen=True)
class Source:
    mirror: str | Path
    date: str | None = None
    exports: bool = False
    dumps: Sequence[Path] = ()
    templates: Path | None = None


def build_language(folder: DataFolder, lang: str, source: Source, resources: Resources, force: bool) -> None:
    templates = load_templates(lang, source.templates)
    mirror = None if source.dumps else Mirror(source.mirror)
    run = choose_run(mirror, lang, source.date, source.exports) if mirror else local_run(source.dumps, lang, folder)
    provenance: dict[str, Any] = {
        "lang": lang,
        "wiki": database_name(lang),
        "date": run.date or source.date,
        "inputs": [file.record() for file in run.files],
        "settings": {"rules": RULES_VERSION, "key_version": KEY_VERSION, "templates": templates},
        "mboe": version("mboe"),
    }
    home = folder.builds(lang)
    busy = f"Another build of '{lang}' is running in this data folder. Wait for it to end, or use another --data."
    with writing_to(folder.root), locked(home, busy):
        files = RunFiles(folder, lang, run, mirror)
        manifest = publishing.current_if_same(home, BUILD, provenance)
        if not manifest and not files.load_siteinfo():
            # A file that was not used is no input, so a sound copy of it later makes a new build.
            provenance["inputs"] = [file.record() for file in files.scanned]
            manifest = publishing.current_if_same(home, BUILD, provenance)
        if manifest:
            files.verify_local()
            say(f"{lang}: up to date.")
        else:
            say(f"{lang}: building {database_name(lang)}{f' of {run.date}' if run.date else ''}.")
            identity = publishing.identity_of(provenance)
            shards = files.scan(replace(Site.bundled(lang), templates=templates), identity, resources)
            with publishing.drafting(home) as (draft, scratch):
                manifest = provenance | {"identity": identity, "items_from": items.sources(folder, lang)}
                with open_database(lang, resources.for_wiki(_count_pages(shards)), scratch) as database:
                    mentions.define_functions(database, lang)
                    links, dropped = _load(database, folder, lang, shards, draft / "tables", scratch)
                    check_losses(database, folder, lang, draft / "tables", force)
                    totals, unused = derive(database, links, draft, scratch, provenance, resources.workers)
                manifest |= {"totals": totals, "dropped": +dropped, "unused": +unused}
                publishing.publish(draft, BUILD, manifest)
        publishing.expose(folder, lang)
        publishing.tidy(home)
    summarise(manifest, folder)


def _count_pages(shards: list[Shard]) -> int:
    files = (shard.folder / "pages.parquet" for shard in shards if "pages" in shard.schemas())
    return sum(pq.read_metadata(path).num_rows for path in files)


def _load(
    database: Database, folder: DataFolder, lang: str, shards: list[Shard], tables: Path, scratch: Path
) -> tuple[list[Path], Counter[str]]:
    """Put the shards' pages and items in the database and their texts and categories in `tables`.

    Return their files of links.
    """
    dropped = sum((shard.dropped() for shard in shards), Counter[str]())

    def files_of(table: str) -> list[Path]:
        return [shard.folder / f"{table}.parquet" for shard in shards if table in shard.schemas()]

    def scanned(table: str, empty: str) -> str:
        return parquet_files(files_of(table)) if files_of(table) else f"(select {empty} where false)"

    articles = {table: files_of(table) for table in pages.PAGE_COLUMN}
    articles, dropped["copies of pages"] = pages.without_repeats(database, articles, scratch)
    for shard, texts in zip(files_of("texts"), articles["texts"], strict=True):
        share(texts, tables / "texts" / f"part-{shard.parent.name}.parquet")

    for table in ("categories", "infoboxes"):
        # A page may name a category twice, and a dump may have a page twice.
        database.write(tables, table, f"select distinct * from {parquet_files(files_of(table))} order by all")

    props = scanned("page_props", "0::bigint as page_id, '' as name, '' as value")
    # The wiki's own word on what is a disambiguation page beats the few templates that the scanner knows.
    has_props = any(isinstance(shard, PagePropsShard) for shard in shards)
    marked = (
        f"page_id in (select page_id from {props} where name = 'disambiguation')" if has_props else "is_disambiguation"
    )
    columns = f"page_id, title, redirect_title, {marked} as is_disambiguation"
    pages.load_pages(database, f"select {columns} from {parquet_files(articles['pages'])}")
    langlinks = scanned("langlinks", "0::bigint as page_id, '' as to_lang, '' as to_title")
    dropped["language links of pages that are not articles"] += items.write_langlinks(database, tables, langlinks)
    stated_items = f"""
        select distinct on (title) value as qid, title from {props} join page using (page_id)
        where name = 'wikibase_item' order by title, page_id desc
    """
    items.assign_items(database, folder, lang, stated_items, parquet(tables / "langlinks"))
    return articles["links"], dropped
