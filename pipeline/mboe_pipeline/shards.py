"""Shards: the units of work into which the scan of a dump is cut.

A *shard* reads one byte range of one dump file, and writes a Parquet file for each of its tables to a folder of its
own. That folder appears only when it is complete, so an interrupted build can reuse finished shards. The same code runs
on a thread, in a process or on a Dask worker (see `scanning.py`).

Two arguments recur. `dropped` counts what is left out of the tables, by a reason that is shown to the user. `advance`
is called with the number of input bytes that have been read, for a progress bar.
"""

import json
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mboe_core.saving.files import replacing
from mboe_pipeline.dumps import files, sql_dump, xml_dump, xml_pages
from mboe_pipeline.dumps.files import Advance, Range
from mboe_pipeline.dumps.xml_dump import Header
from mboe_pipeline.site import Site
from mboe_pipeline.templates import MAX_SOURCE_BYTES
from mboe_pipeline.wikitext.scanner import Scanner

DROPPED_FILE = "counts.json"  # a finished shard's `dropped`
# The XML's namespace numbers are read as strings.
ARTICLE_NAMESPACE = "0"
TEMPLATE_NAMESPACE = "10"
TEXT = pa.large_string()
NUMBER = pa.int64()
_RISING_COLUMNS = ("source_id", "start", "stop")  # of the links, whose differences are small
# Each item is the name of a table, and some rows for that table.
Batches = Iterator[tuple[str, pa.Table]]


@dataclass(frozen=True)
class Shard:
    """The work of scanning one range of a file. A subclass for each type of file defines `schemas` and `batches`."""

    folder: Path  # where the output goes
    part: Range  # the input: a file's path, and a range of its bytes

    def schemas(self) -> dict[str, pa.Schema]:
        """Return the schema of each table that this shard writes, by the table's name."""
        raise NotImplementedError

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        """Read the input, and yield the rows of the tables, a batch at a time."""
        raise NotImplementedError

    def dropped(self) -> Counter[str]:
        """Return the counts of what a finished shard has left out, by reason."""
        return Counter(json.loads((self.folder / DROPPED_FILE).read_bytes()))

    def is_done(self) -> bool:
        """Return whether the shard's output is complete, which it may be from an earlier run."""
        return (self.folder / DROPPED_FILE).exists()

    def run(self, advance: Advance = files.ignore) -> None:
        """Scan the input into a temporary folder, and rename that to `self.folder` once it is complete."""
        dropped: Counter[str] = Counter()
        # `draft` is the temporary path. A cluster may run a shard twice, and then the first result stays.
        with replacing(self.folder, keep_existing=True) as draft:
            draft.mkdir()
            with ExitStack() as stack:
                writers = {
                    name: stack.enter_context(_parquet_writer(draft, name, schema))
                    for name, schema in self.schemas().items()
                }
                for name, rows in self.batches(dropped, advance):
                    if len(rows):
                        writers[name].write_table(rows)
            # A unary plus removes a Counter's zeros.
            (draft / DROPPED_FILE).write_text(json.dumps(+dropped))


def _parquet_writer(folder: Path, name: str, schema: pa.Schema) -> pq.ParquetWriter:
    """Open the file of a shard's table `name` for writing."""
    # The files of `texts` go into the build as they are, so they get the stronger compression. The others are only read
    # once more and deleted.
    return pq.ParquetWriter(
        folder / f"{name}.parquet",
        schema,
        compression="zstd" if name == "texts" else "lz4",
        # These columns have few distinct values. `lang` and `site` are in the tables of Wikidata's shards.
        use_dictionary=["context", "lang", "site"],
        column_encoding={field: "DELTA_BINARY_PACKED" for field in schema.names if field in _RISING_COLUMNS},
        write_statistics=[field.name for field in schema if field.name in ("page_id", "source_id", "lang")],
        store_schema=False,  # Leave Arrow's own copy of the schema out of the file.
    )


# At most one scanner, with the settings that it was made for.
_scanner_cache: list[tuple[Site, Scanner]] = []
_scanner_lock = threading.Lock()


def _cached_scanner(site: Site) -> Scanner:
    """Return a wikitext scanner for a wiki's settings. Making one takes longer than a small shard, so it is cached."""
    with _scanner_lock:
        if not _scanner_cache or _scanner_cache[0][0] != site:
            _scanner_cache[:] = [(site, Scanner(site))]
        return _scanner_cache[0][1]


@dataclass(frozen=True)
class ArticleShard(Shard):
    """Scans the pages that begin in one range of an XML dump, for their prose, links, categories and infoboxes."""

    header: Header  # what the start of the XML file says of the wiki and of the file's format
    site: Site  # the wiki's settings, which decide what its wikitext means
    keeps_templates: bool = False  # whether to save the template pages, so that a second scan can expand them

    def schemas(self) -> dict[str, pa.Schema]:
        context = pa.dictionary(pa.int8(), pa.string())
        offset = pa.int32()
        return {
            "pages": pa.schema(
                {"page_id": NUMBER, "title": TEXT, "redirect_title": TEXT, "is_disambiguation": pa.bool_()}
            ),
            "texts": pa.schema({"page_id": NUMBER, "text": TEXT}),
            "categories": pa.schema({"page_id": NUMBER, "category": TEXT}),
            "infoboxes": pa.schema({"page_id": NUMBER, "infobox": TEXT}),
            "templates": pa.schema({"title": TEXT, "text": TEXT, "redirect": TEXT}),
            "links": pa.schema(
                {
                    "source_id": NUMBER,  # the article that has the link
                    "anchor": TEXT,  # the link's text
                    "target": TEXT,  # the title that it names
                    "context": context,  # "prose", "template", "table", "caption" or "ref"
                    "start": offset,  # for prose, the anchor's place in the article's text, in characters
                    "stop": offset,
                }
            ),
        }

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        """Read the range a few megabytes of XML at a time, and yield each batch's rows for every table."""
        scanner = _cached_scanner(self.site)
        template_schema = self.schemas()["templates"]
        for xml in xml_dump.page_batches(self.part, self.header, advance):
            pages = self._parse_pages(xml)
            if self.keeps_templates:
                # A longer template would not be expanded.
                is_short = pc.binary_length(pc.field("text")) <= MAX_SOURCE_BYTES
                templates = pages.filter((pc.field("ns") == TEMPLATE_NAMESPACE) & is_short)
                yield "templates", templates.select(template_schema.names).cast(template_schema)
            is_article = self._in_article_namespace(pages)
            dropped["pages in other namespaces"] += int((~is_article).sum())
            if not is_article.all():
                pages = pages.filter(is_article)
            yield from self._scan_pages(pages, scanner, dropped)

    def _parse_pages(self, xml: bytearray) -> pa.Table:
        """Return a row for each <page> in the XML, with an integer `id`, and `title`, `ns`, `redirect` and `text`.

        `ns` is the number of the page's namespace. A malformed page raises an MboeError that calls the file damaged.
        """
        try:
            pages = xml_pages.read_pages(xml)
            if pages["id"].null_count or pages["title"].null_count:
                raise ValueError("a page has no <id> or no <title>")
            return pages.set_column(0, "id", pages["id"].cast(NUMBER))  # `id` is the first column
        except ValueError as error:
            raise files.damaged(self.part.path, error) from error

    def _scan_pages(self, pages: pa.Table, scanner: Scanner, dropped: Counter[str]) -> Batches:
        """Scan the wikitext of a batch of articles and redirects, and yield their rows for each table."""
        schemas = self.schemas()
        page_ids = pages["id"].combine_chunks()
        wikitexts = pages["text"].combine_chunks()
        redirect_titles = self._redirect_titles(pages, scanner)
        is_redirect = redirect_titles.is_valid().to_numpy(zero_copy_only=False)

        scanned = scanner.scan(wikitexts, skip=is_redirect)
        dropped += scanned.dropped
        dropped["articles with no prose (no row in texts)"] += int((~scanned.has_prose & ~is_redirect).sum())

        page_columns = [page_ids, pages["title"], redirect_titles, scanned.is_disambiguation]
        yield "pages", pa.table(page_columns, schema=schemas["pages"])
        yield "texts", pa.table([page_ids, scanned.texts], schema=schemas["texts"]).filter(scanned.has_prose)
        # The scanner's first column gives a link's or a category's page as a position in the batch. Make it an id.
        yield "links", scanned.links.set_column(0, "source_id", page_ids.take(scanned.links["page"]))
        page_positions, categories = scanned.categories.columns
        yield "categories", pa.table([page_ids.take(page_positions), categories], schema=schemas["categories"])
        # The scanner gives the name of each page's infobox template, or an empty string if the page has none.
        infoboxes = pa.table([page_ids, scanned.infoboxes], schema=schemas["infoboxes"])
        yield "infoboxes", infoboxes.filter(pc.not_equal(scanned.infoboxes, ""))

    def _in_article_namespace(self, pages: pa.Table) -> np.ndarray:
        """Return a mask of the pages in the main namespace, which has the articles and their redirects."""
        if not pages["ns"].null_count:
            return np.asarray(pc.equal(pages["ns"], ARTICLE_NAMESPACE))
        # Before version 0.6 of the XML schema, the namespace is only a prefix of the title, as in "Talk:Japan".
        # The header's table, or else the site's, maps a namespace's name to its number, which is 0 for the main one.
        namespaces = self.header.namespaces or self.site.namespaces
        prefixes = {name for name, number in namespaces.items() if number != 0}
        titles: Iterable[str] = pages["title"].to_pylist()
        return np.array([":" not in title or title.partition(":")[0] not in prefixes for title in titles], np.bool_)

    def _redirect_titles(self, pages: pa.Table, scanner: Scanner) -> pa.Array:
        """Return, for each page, the title that it redirects to, or null if it is not a redirect.

        The title comes from the XML's <redirect> element. Older dumps lack that element, or leave its title empty, and
        then the title is read from the "#REDIRECT [[…]]" in the wikitext.
        """
        from_xml = pages["redirect"].combine_chunks()
        # `marks_redirects` says that the dump's format is new enough for <redirect> to name the title.
        if self.header.marks_redirects and not pc.any(pc.equal(from_xml, "")).as_py():
            return from_xml
        from_wikitext = scanner.redirects(pages["text"].combine_chunks())
        xml_has_title = pc.not_equal(from_xml, "").fill_null(False)
        # If the wikitext names no title either, an empty one from the XML still marks the page as a redirect.
        return pc.if_else(xml_has_title, from_xml, pc.coalesce(from_wikitext, from_xml))


@dataclass(frozen=True)
class PagePropsShard(Shard):
    """Reads the SQL dump of MediaWiki's `page_props`, for each page's Wikidata item and its mark of disambiguation."""

    def schemas(self) -> dict[str, pa.Schema]:
        return {"page_props": pa.schema({"page_id": NUMBER, "name": TEXT, "value": TEXT})}

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        wanted_properties = pa.array(["wikibase_item", "disambiguation"], TEXT)
        for rows in sql_dump.read_table(self.part.path, "page_props", sql_dump.COLUMNS["page_props"], dropped, advance):
            rows = rows.filter(pc.is_in(rows["pp_propname"], wanted_properties))
            # The columns pp_page, pp_propname and pp_value take the schema's names and types, in that order.
            yield "page_props", sql_dump.cast_rows(self.part.path, rows, self.schemas()["page_props"])


@dataclass(frozen=True)
class LanglinksShard(Shard):
    """Reads the SQL dump of MediaWiki's `langlinks`, which gives each page's title in other languages."""

    def schemas(self) -> dict[str, pa.Schema]:
        return {"langlinks": pa.schema({"page_id": NUMBER, "to_lang": TEXT, "to_title": TEXT})}

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        for rows in sql_dump.read_table(self.part.path, "langlinks", sql_dump.COLUMNS["langlinks"], dropped, advance):
            # The columns ll_from, ll_lang and ll_title take the schema's names and types, in that order.
            yield "langlinks", sql_dump.cast_rows(self.part.path, rows, self.schemas()["langlinks"])
