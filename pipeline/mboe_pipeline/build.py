"""`mboe build`: one language's build, from choosing a dump to publishing its tables and its compiled dictionary.

1. Choose a *run*: the dump files of one wiki and one date, from a mirror of dumps.wikimedia.org or from local files.
2. Scan them. A *shard* scans one byte range of a file, and leaves Parquet files in a folder of its own.
3. Load the shards' pages into DuckDB, and give each its Wikidata *item*, whose id is a *QID* such as Q17.
4. Derive the other tables and the dictionary (`tables/derive.py`).
5. *Publish* the new folder, a *draft* until then, by switching the link `current` to it.

A build's *manifest* records its *provenance* (the inputs and settings), an *identity* that is a hash of those, and its
totals. Two DuckDB tables are made here:

    page            page_id, title, redirect_title (null for an article), is_disambiguation
    interlanguage   qid, title, source: each title that has an item
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.languages import database_name
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import inform, warn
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
from mboe_pipeline.tables import items, pages, repeats
from mboe_pipeline.tables.derive import derive
from mboe_pipeline.templates import load_templates


@dataclass(frozen=True)
class Source:
    """Where a build's input comes from, as the flags of `mboe build` give it."""

    mirror: str | Path  # a URL or a folder
    date: str | None = None  # as YYYYMMDD. The default is the newest complete run
    exports: bool = False  # whether to read Wikimedia's Content File Exports in place of the ordinary XML dump
    dumps: Sequence[Path] = ()  # local files. If there are any, the mirror is not used
    templates: Path | None = None  # the user's file of templates to expand


def build_language(folder: DataFolder, lang: str, source: Source, resources: Resources, force: bool) -> None:
    """Build and publish a language, unless its current build is up to date, and print a summary.

    `force` lets the new build replace one with over twice the articles, texts or QIDs (see `check_losses`).
    """
    # The wiki's templates that the scan expands into text: those that mboe ships, and the user's own.
    templates = load_templates(lang, source.templates)
    mirror = None if source.dumps else Mirror(source.mirror)
    run = choose_run(mirror, lang, source.date, source.exports) if mirror else local_run(source.dumps, lang, folder)
    provenance: dict[str, Any] = {
        "lang": lang,
        "wiki": database_name(lang),
        "date": run.date or source.date,
        "inputs": [file.manifest_entry() for file in run.files],
        # The versions of the rules for reading a dump and for normalising mentions. A new one forces a new build.
        "settings": {"rules": RULES_VERSION, "key_version": KEY_VERSION, "templates": templates},
        "mboe": version("mboe"),
    }
    home = folder.builds(lang)
    busy = f"Another build of '{lang}' is running in this data folder. Wait for it to end, or use another --data."
    # `writing_to` turns a full disk into a clear error. `locked` raises `busy` if another process has the lock.
    with writing_to(folder.root), locked(home, busy):
        files = RunFiles(folder, lang, run, mirror)  # fetches and scans the run's files on demand
        manifest = publishing.manifest_if_up_to_date(home, BUILD, provenance)
        if not manifest and not files.load_siteinfo():
            # The optional siteinfo file, with the wiki's settings, is missing or damaged, so it is not listed as an
            # input. If it is intact the next time, the provenance will differ, and so a new build will be made.
            provenance["inputs"] = [file.manifest_entry() for file in files.files_to_scan]
            manifest = publishing.manifest_if_up_to_date(home, BUILD, provenance)
        if manifest:
            files.verify_local_mirror()  # A damaged file is reported even though nothing is built.
            inform(f"{lang}: up to date.")
        else:
            of_date = f" of {run.date}" if run.date else ""
            inform(f"{lang}: building {database_name(lang)}{of_date}.")
            identity = publishing.identity_of(provenance)
            # The wiki's settings that mboe ships, such as its namespaces. The scan adds those that the dump gives.
            site = replace(Site.bundled(lang), templates=templates)
            shards = files.scan(site, identity, resources)
            with publishing.drafting(home) as (draft, scratch):
                # `items_from` tells a later run whether the items need updating (see `wikidata/update.py`).
                manifest = provenance | {"identity": identity, "items_from": items.source_identities(folder, lang)}
                with open_database(lang, resources, scratch) as database:
                    link_files, dropped = _load_shards(database, folder, lang, shards, draft / "tables", scratch)
                    check_losses(database, folder, lang, draft / "tables", force)
                    totals, unused = derive(database, link_files, draft, scratch, provenance, resources.workers)
                # `dropped` counts what the tables leave out, and `unused` the links and redirects that the dictionary
                # leaves out, both by reason. A unary plus removes a Counter's zeros.
                manifest |= {"totals": totals, "dropped": +dropped, "unused": +unused}
                publishing.publish(draft, BUILD, manifest)
        publishing.link_current_build(folder, lang)  # Make the symbolic links in `tables/` and `stores/`.
        publishing.tidy(home)  # Remove the shards, which are no longer needed.
    summarise(manifest, folder)


def _shard_files(shards: list[Shard], table: str) -> list[Path]:
    """Return the Parquet file of `table` from each shard that writes that table."""
    return [shard.folder / f"{table}.parquet" for shard in shards if table in shard.schemas()]


def _optional_table(shards: list[Shard], table: str, empty_columns: str) -> str:
    """Return an SQL source for a table that the run may lack.

    If no shard has written it, the source has no rows, and its columns are given by the SQL list `empty_columns`.
    """
    files = _shard_files(shards, table)
    return parquet_files(files) if files else f"(select {empty_columns} where false)"


def _load_shards(
    database: Database, folder: DataFolder, lang: str, shards: list[Shard], tables: Path, scratch: Path
) -> tuple[list[Path], Counter[str]]:
    """Make `page` and `interlanguage` in the database, and write four Parquet tables to the folder `tables`.

    The four are `texts`, `categories`, `infoboxes` and `langlinks`. Return the shards' Parquet files of links, and the
    counts of what was dropped, by reason.
    """
    dropped = sum((shard.dropped() for shard in shards), Counter[str]())

    # A dump may have a page twice. Keep one copy in the tables `pages`, `texts` and `links`.
    shard_files = {table: _shard_files(shards, table) for table in repeats.PAGE_ID_COLUMNS}
    deduplicated, copy_count = repeats.without_repeats(database, shard_files, scratch)
    dropped["copies of pages"] = copy_count
    # Texts need no more work, so each file is hard-linked into the build, under the name of its shard's folder.
    for original, texts in zip(shard_files["texts"], deduplicated["texts"], strict=True):
        share(texts, tables / "texts" / f"part-{original.parent.name}.parquet")

    for table in ("categories", "infoboxes"):
        # A page may name a category twice, and a dump may have a page twice.
        scanned = parquet_files(_shard_files(shards, table))
        database.write(tables, table, f"select distinct * from {scanned} order by all")

    # The wiki's own properties of each page, which give its item and mark disambiguation pages.
    page_props = _optional_table(shards, "page_props", "0::bigint as page_id, '' as name, '' as value")
    # The scanner tells a disambiguation page by a few templates that it knows. The wiki's own marks are better.
    if any(isinstance(shard, PagePropsShard) for shard in shards):
        is_disambiguation = f"page_id in (select page_id from {page_props} where name = 'disambiguation')"
    else:
        is_disambiguation = "is_disambiguation"  # the scanner's column
    columns = f"page_id, title, redirect_title, {is_disambiguation} as is_disambiguation"
    pages.load_pages(database, f"select {columns} from {parquet_files(deduplicated['pages'])}")

    langlinks = _optional_table(shards, "langlinks", "0::bigint as page_id, '' as to_lang, '' as to_title")
    left_out_count = items.write_langlinks(database, tables, langlinks)  # the links whose page is not in `page`
    dropped["language links of pages that are not articles"] += left_out_count

    # The item that the wiki itself states for each title. Of two pages with one title, the higher page id wins.
    stated_items = f"""
        select distinct on (title) value as qid, title from {page_props} join page using (page_id)
        where name = 'wikibase_item' order by title, page_id desc
    """
    # Make `interlanguage` from those items, then from Wikidata's sitelinks, then from language links.
    items.assign_items(database, folder, lang, stated_items, parquet(tables / "langlinks"))
    return deduplicated["links"], dropped


class _LossWording(NamedTuple):
    """How a message speaks of a total that has fallen."""

    name: str
    advice: str


_GIVE_ALL_ARTICLES = "Give every part of a whole pages-articles dump"
# The totals that `check_losses` compares, in the order of its query's columns.
_GUARDED_TOTALS = {
    "articles": _LossWording("articles", _GIVE_ALL_ARTICLES),
    "texts": _LossWording("articles with text", _GIVE_ALL_ARTICLES),
    "articles_with_qid": _LossWording(
        "articles with a QID",
        "Give the wiki's page_props and langlinks files too, each as another --dump, or run {wikidata} first",
    ),
}


def check_losses(database: Database, folder: DataFolder, lang: str, tables: Path, force: bool) -> None:
    """Refuse a new build that has under half the articles, texts or QIDs of the current one. With `force`, only warn.

    This keeps a sample or an incomplete dump from replacing a whole wiki by accident. The new build's counts come from
    `page` and `interlanguage` in the database, and from the texts in `tables`.
    """
    manifest = current_manifest(folder.builds(lang), BUILD)
    if not manifest:
        return
    before = manifest["totals"]
    counts = database.row(
        f"""
        select count(*), (select count(*) from {parquet(tables / "texts")}), count(qid)
        from page left join interlanguage using (title) where redirect_title is null
        """
    )
    after = dict(zip(_GUARDED_TOTALS, counts, strict=True))
    halved = [total for total in _GUARDED_TOTALS if after[total] < before[total] / 2]
    if not halved:
        return
    changes = "; ".join(f"{_GUARDED_TOTALS[total].name} from {before[total]:,} to {after[total]:,}" for total in halved)
    if not force:
        cause = "" if after["articles"] else "The dump has no articles. "
        advice = _GUARDED_TOTALS[halved[0]].advice.format(wikidata=folder.command("wikidata"))
        raise MboeError(
            f"{cause}This would lose most of what the build of '{lang}' has ({changes}), so that build stays. "
            f"{advice}. To replace it all the same, add --force. The dump will not be scanned again."
        )
    warn(f"{lang}: this build loses most of what the earlier one had ({changes}).")
