"""Fetching the files of one run, checking that they are the wiki's, and scanning them into shards."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgspec
import pyarrow.parquet as pq

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import database_name
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import say, warn
from mboe_pipeline import publishing
from mboe_pipeline.dumps import kinds, xml_dump
from mboe_pipeline.dumps.files import Advance, Range, damaged, head, ignore
from mboe_pipeline.executors import at_hand, fetch_and_scan, scan_again
from mboe_pipeline.shards import ArticleShard, LanglinksShard, PagePropsShard, Shard
from mboe_pipeline.site import Site, is_bundled
from mboe_pipeline.sources.mirror import DumpFile, Mirror
from mboe_pipeline.sources.runs import Run, of_another_wiki
from mboe_pipeline.summary import amount
from mboe_pipeline.templates import learn_templates

# Shards, DuckDB's spill and the result together, as a multiple of the compressed XML. The rehearsal of
# English peaked at 5.7.
WORKING_SPACE = 6
# A dump's own templates are known only once all of it has been read, and using them takes a second scan. So they are
# used up to this size of file.
MAX_BYTES_SCANNED_TWICE = 1_000_000_000
MAX_SITEINFO_BYTES = 16 << 20
TABLE_SHARDS = {"page_props": PagePropsShard, "langlinks": LanglinksShard}


def _read_siteinfo(path: Path) -> dict[str, Any]:
    """The file's `query`, once it has been shown to give settings."""
    try:
        query: dict[str, Any] = json.loads(head(path, MAX_SITEINFO_BYTES))["query"]
        msgspec.convert(asdict(Site("").with_siteinfo(query)), Site)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, msgspec.ValidationError) as error:
        raise damaged(path, f"it is an error page, or not a whole siteinfo file ({error})") from error
    return query


class RunFiles:
    """The files of a run, on their way to becoming shards."""

    def __init__(self, folder: DataFolder, lang: str, run: Run, mirror: Mirror | None) -> None:
        self._folder = folder
        self._lang = lang
        self._run = run
        self._mirror = mirror
        self._downloads = folder.dumps(database_name(lang), run.date or "")
        self._siteinfo: dict[str, Any] | None = None
        self.scanned = [file for file in run.files if file.kind != kinds.SITEINFO]

    def _fetch(self, file: DumpFile, advance: Advance) -> Path:
        if self._mirror is None:
            return at_hand(Path(file.location), advance)
        path = self._mirror.fetch(file, self._downloads, advance)
        if (kind := kinds.kind_of(path)) != file.kind:
            raise MboeError(f"The mirror lists {file.name} as {file.kind}, but it holds {kind}. Use another --mirror.")
        return path

    def verify_local(self) -> None:
        for file in self.scanned if self._mirror and not self._mirror.is_remote else ():
            self._fetch(file, ignore)

    def load_siteinfo(self) -> bool:
        """Return whether the run has a sound siteinfo file. A build can do without."""
        for file in (file for file in self._run.files if file.kind == kinds.SITEINFO):
            try:
                path = self._fetch(file, ignore)
                self._siteinfo = _read_siteinfo(path)
            except MboeError as error:
                warn(f"{self._lang}: going on without the siteinfo file. {error}")
            else:
                self._check_wiki(path, self._siteinfo["general"].get("wikiid"))
        return self._siteinfo is not None

    def _check_wiki(self, path: Path, database: str | None) -> None:
        if database not in (None, database_name(self._lang)):
            raise of_another_wiki(path, str(database), self._lang, self._folder)

    def scan(self, site: Site, identity: str, resources: Resources) -> list[Shard]:
        shards = publishing.shard_folder(self._folder.builds(self._lang), identity)
        wanted = self.scanned
        siteinfo = self._siteinfo
        size = sum(file.size for file in wanted if file.kind == kinds.ARTICLES)
        if self._mirror:
            working = WORKING_SPACE * size
            done = sum(path.stat().st_size for path in shards.glob("*/*"))
            self._mirror.check_space(wanted, self._downloads, max(working - done, 0))
        if not siteinfo and not is_bundled(self._lang):
            warn(f"{self._lang}: without a siteinfo file, this wiki's namespace aliases and link trail may be missed.")

        def plan(file: DumpFile, path: Path) -> Iterator[Shard]:
            name = f"{wanted.index(file):03}"
            if file.kind != kinds.ARTICLES:
                yield TABLE_SHARDS[file.kind](shards / name, Range.whole(path))
                return
            header = xml_dump.read_header(path)
            self._check_wiki(path, header.database)
            wiki = site.with_namespaces(header.namespaces, header.case)
            wiki = wiki.with_siteinfo(siteinfo) if siteinfo else wiki
            for number, part in enumerate(xml_dump.plan(path, header)):
                yield ArticleShard(shards / f"{name}-{number:05}", part, header, wiki, size <= MAX_BYTES_SCANNED_TWICE)

        try:
            scanned = fetch_and_scan(self._lang, wanted, self._fetch, plan, resources)
        finally:
            if self._mirror:
                self._mirror.stop()
        return self._with_dump_templates(scanned, resources)

    def _with_dump_templates(self, scanned: list[Shard], resources: Resources) -> list[Shard]:
        """Scan the articles again, if the dump defines templates that mboe can expand."""
        articles = [shard for shard in scanned if isinstance(shard, ArticleShard)]
        tables = (pq.ParquetFile(shard.folder / "templates.parquet").read().to_pydict() for shard in articles)
        pages = (page for table in tables for page in zip(*table.values(), strict=True))
        if not (learned := learn_templates(pages, articles[0].site)):
            return scanned
        say(f"{self._lang}: scanning again, with {amount(len(learned), 'templates')} that the dump defines.")
        again = [
            replace(
                shard,
                folder=shard.folder.with_name(f"{shard.folder.name}-again"),
                site=replace(shard.site, templates=learned | shard.site.templates),
                keeps_templates=False,
            )
            for shard in articles
        ]
        others = [shard for shard in scanned if not isinstance(shard, ArticleShard)]
        return others + scan_again(self._lang, again, resources)
