"""The first half of a build: fetching a wiki's dump files, checking that they are that wiki's, and scanning them.

- A *run* is the set of files that Wikimedia dumped for one wiki on one date: the articles as XML, and optionally the
  SQL tables `page_props` and `langlinks`, and a *siteinfo* file (JSON with the wiki's namespaces and other settings).
- A *mirror* is a copy of dumps.wikimedia.org, on the web or in a folder.
- A *shard* is the work of scanning one byte range of one file. It leaves Parquet files in a folder of its own.
- A `Site` holds the settings that decide what a wiki's wikitext means, including the templates that mboe can expand.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgspec
import pyarrow.parquet as pq

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import database_name
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import inform, warn
from mboe_pipeline import publishing
from mboe_pipeline.dumps import kinds, xml_dump
from mboe_pipeline.dumps.files import Advance, Range, damaged, head, ignore
from mboe_pipeline.scanning import fetch_and_scan, scan_again, use_local_file
from mboe_pipeline.shards import ArticleShard, LanglinksShard, PagePropsShard, Shard
from mboe_pipeline.site import Site, is_bundled
from mboe_pipeline.sources.mirror import DumpFile, Mirror
from mboe_pipeline.sources.runs import Run, wrong_wiki_error
from mboe_pipeline.summary import amount
from mboe_pipeline.templates import learn_templates

# The disk space that the shards, DuckDB's temporary files and the result need together, as a multiple of the size of
# the compressed XML. A trial at the size of English peaked at 5.7.
WORKING_SPACE_FACTOR = 6
# The templates that a dump defines are known only once all of it has been read, so expanding them takes a second scan.
# That is done only if the XML files have at most this size.
MAX_BYTES_SCANNED_TWICE = 1_000_000_000
MAX_SITEINFO_BYTES = 16 << 20
# The class of shard that reads each SQL table.
TABLE_SHARDS = {"page_props": PagePropsShard, "langlinks": LanglinksShard}


def _read_siteinfo(path: Path) -> dict[str, Any]:
    """Return the `query` object of a siteinfo file, which holds the settings. Raise MboeError if it is unusable."""
    try:
        # `head` decompresses only the start of a file, so a huge file cannot fill the memory.
        query: dict[str, Any] = json.loads(head(path, MAX_SITEINFO_BYTES))["query"]
        # Validate the settings by applying them to a blank site, and checking the types of its fields.
        trial_site = Site("").with_siteinfo(query)
        msgspec.convert(asdict(trial_site), Site)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, msgspec.ValidationError) as error:
        raise damaged(path, f"it is an error page, or not a whole siteinfo file ({error})") from error
    return query


def _template_pages(shards: Sequence[ArticleShard]) -> Iterator[tuple[str, str, str | None]]:
    """Yield the title, the wikitext and the redirect's target of each template page that finished shards have kept."""
    for shard in shards:
        columns = pq.ParquetFile(shard.folder / "templates.parquet").read().to_pydict()
        yield from zip(columns["title"], columns["text"], columns["redirect"], strict=True)


class RunFiles:
    """Fetches and scans the files of one run. `mirror` is None if the user has named local files with `--dump`."""

    def __init__(self, folder: DataFolder, lang: str, run: Run, mirror: Mirror | None) -> None:
        self._folder = folder
        self._lang = lang
        self._run = run
        self._mirror = mirror
        # The folder in which a remote mirror's files are saved.
        self._downloads = folder.dumps(database_name(lang), run.date or "")
        self._siteinfo: dict[str, Any] | None = None  # set by `load_siteinfo`
        self.files_to_scan = [file for file in run.files if file.kind != kinds.SITEINFO]

    def _fetch(self, file: DumpFile, advance: Advance) -> Path:
        """Return a file's path on this machine. A mirror's file must match its checksum and its listed kind."""
        if self._mirror is None:
            return use_local_file(Path(file.location), advance)  # only moves the progress bar, and returns the path
        path = self._mirror.fetch(file, self._downloads, advance)
        kind = kinds.kind_of(path)
        if kind != file.kind:
            raise MboeError(f"The mirror lists {file.name} as {file.kind}, but it holds {kind}. Use another --mirror.")
        return path

    def verify_local_mirror(self) -> None:
        """If the mirror is a folder, raise MboeError for any file that is missing from it or damaged."""
        if self._mirror and not self._mirror.is_remote:
            for file in self.files_to_scan:
                self._fetch(file, advance=ignore)  # with no progress bar

    def load_siteinfo(self) -> bool:
        """Read the run's siteinfo file for `scan` to use, and return whether the run has a usable one.

        A build can do without that file, so a damaged one gives only a warning.
        """
        siteinfo_files = [file for file in self._run.files if file.kind == kinds.SITEINFO]
        for file in siteinfo_files:
            try:
                path = self._fetch(file, advance=ignore)  # with no progress bar
                self._siteinfo = _read_siteinfo(path)
            except MboeError as error:
                warn(f"{self._lang}: going on without the siteinfo file. {error}")
            else:
                self._check_wiki(path, self._siteinfo["general"].get("wikiid"))
        return self._siteinfo is not None

    def _check_wiki(self, path: Path, database: str | None) -> None:
        """Refuse a file that says it is from another wiki. `database` is the name it gives ("jawiki"), if any."""
        if database not in (None, database_name(self._lang)):
            raise wrong_wiki_error(path, str(database), self._lang, self._folder)

    def scan(self, site: Site, identity: str, resources: Resources) -> list[Shard]:
        """Fetch and scan all the run's files, and return the finished shards.

        `site` has the settings that mboe ships for the wiki. The XML's header and the siteinfo file add to them.
        `identity` is a hash of the build's inputs and settings. An interrupted build with the same one is resumed.
        """
        shard_folder = publishing.shard_folder(self._folder.builds(self._lang), identity)
        files = self.files_to_scan
        siteinfo = self._siteinfo
        xml_bytes = sum(file.size for file in files if file.kind == kinds.ARTICLES)
        keeps_templates = xml_bytes <= MAX_BYTES_SCANNED_TWICE
        if self._mirror:
            working_bytes = WORKING_SPACE_FACTOR * xml_bytes
            # Shards that an interrupted build has left need no more space.
            written_bytes = sum(path.stat().st_size for path in shard_folder.glob("*/*"))
            self._mirror.check_space(files, self._downloads, max(working_bytes - written_bytes, 0))
        # mboe ships these settings for some wikis. The link trail is the letters after `]]` that join a link's text.
        if not siteinfo and not is_bundled(self._lang):
            warn(f"{self._lang}: without a siteinfo file, this wiki's namespace aliases and link trail may be missed.")

        def plan(file: DumpFile, path: Path) -> Iterator[Shard]:
            """Yield the shards of a fetched file: one for an SQL table, or one for each range of an XML file."""
            file_number = f"{files.index(file):03}"
            if file.kind != kinds.ARTICLES:
                yield TABLE_SHARDS[file.kind](shard_folder / file_number, Range.whole(path))
                return
            header = xml_dump.read_header(path)
            self._check_wiki(path, header.database)
            # `header.case` says whether the wiki capitalises the first letter of every title.
            full_site = site.with_namespaces(header.namespaces, header.case)
            if siteinfo:
                full_site = full_site.with_siteinfo(siteinfo)
            for range_number, part in enumerate(xml_dump.plan_ranges(path, header)):
                output = shard_folder / f"{file_number}-{range_number:05}"
                yield ArticleShard(output, part, header, full_site, keeps_templates)

        try:
            # As each file arrives, `plan` cuts it into shards, and those are run in parallel.
            shards = fetch_and_scan(self._lang, files, self._fetch, plan, resources)
        finally:
            if self._mirror:
                self._mirror.stop()  # After a failure, other threads may still be downloading.
        return self._rescan_with_dump_templates(shards, resources)

    def _rescan_with_dump_templates(self, shards: list[Shard], resources: Resources) -> list[Shard]:
        """Scan the articles a second time, if the dump defines templates that mboe can expand.

        Return the shards that the build should use: `shards`, with those of the articles replaced if they were redone.
        """
        article_shards = [shard for shard in shards if isinstance(shard, ArticleShard)]
        # Find a pattern for each simple template that the site lacks, by name. All shards are of the same wiki.
        # The first scan has saved template pages only if the dump is within MAX_BYTES_SCANNED_TWICE.
        learned = learn_templates(_template_pages(article_shards), article_shards[0].site)
        if not learned:
            return shards
        inform(f"{self._lang}: scanning again, with {amount(len(learned), 'templates')} that the dump defines.")
        second_pass = [
            replace(
                shard,
                folder=shard.folder.with_name(f"{shard.folder.name}-again"),
                # A template that the site already has wins over a learned one.
                site=replace(shard.site, templates=learned | shard.site.templates),
                keeps_templates=False,
            )
            for shard in article_shards
        ]
        table_shards = [shard for shard in shards if not isinstance(shard, ArticleShard)]
        return table_shards + scan_again(self._lang, second_pass, resources)
