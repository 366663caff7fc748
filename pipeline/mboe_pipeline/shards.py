"""The work on one range of a dump. It is the same under every executor, and leaves its files whole or not at all."""

import json
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mboe_core.saving.files import fingerprint, replacing
from mboe_pipeline.dumps import files, sql_dump, xml_dump, xml_pages
from mboe_pipeline.dumps.files import Advance, Range
from mboe_pipeline.dumps.xml_dump import Header
from mboe_pipeline.site import Site
from mboe_pipeline.templates import MAX_SOURCE_BYTES
from mboe_pipeline.wikitext.scanner import Scanner

COUNTS = "counts.json"
TEMPLATE_NAMESPACE = "10"
TEXT = pa.large_string()
NUMBER = pa.int64()
Batches = Iterator[tuple[str, pa.Table]]


@dataclass(frozen=True)
class Shard:
    """A piece of work, and the folder that holds its Parquet files and its counts once it is done."""

    folder: Path
    part: Range

    def schemas(self) -> dict[str, pa.Schema]:
        raise NotImplementedError

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        raise NotImplementedError

    def dropped(self) -> Counter[str]:
        return Counter(json.loads((self.folder / COUNTS).read_bytes()))

    def is_done(self) -> bool:
        return (self.folder / COUNTS).exists()

    def run(self, advance: Advance = files.ignore) -> None:
        dropped: Counter[str] = Counter()
        # A cluster may run a shard twice. The first result stays.
        with replacing(self.folder, keep_existing=True) as draft:
            draft.mkdir()
            with ExitStack() as stack:
                writers = {
                    name: stack.enter_context(_writer(draft, name, schema)) for name, schema in self.schemas().items()
                }
                for name, table in self.batches(dropped, advance):
                    if len(table):
                        writers[name].write_table(table)
            (draft / COUNTS).write_text(json.dumps(+dropped))


def _writer(folder: Path, name: str, schema: pa.Schema) -> pq.ParquetWriter:
    # Texts are published as they are written here. The rest is read once more and deleted.
    return pq.ParquetWriter(
        folder / f"{name}.parquet",
        schema,
        compression="zstd" if name == "texts" else "snappy",
        use_dictionary=["context", "lang", "site"],
        write_statistics=[field.name for field in schema if field.name in ("page_id", "source_id", "lang")],
        store_schema=False,
    )


_scanners: dict[str, Scanner] = {}
_lock = threading.Lock()


def _scanner(site: Site) -> Scanner:
    """Compiling a wiki's settings takes longer than a small shard, so a process keeps the result."""
    with _lock:
        key = fingerprint(asdict(site))
        if key not in _scanners:
            _scanners.clear()
            _scanners[key] = Scanner(site)
        return _scanners[key]


@dataclass(frozen=True)
class ArticleShard(Shard):
    header: Header
    site: Site
    keeps_templates: bool = False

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
                    "source_id": NUMBER,
                    "anchor": TEXT,
                    "target": TEXT,
                    "context": context,
                    "start": offset,
                    "stop": offset,
                }
            ),
        }

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        scanner = _scanner(self.site)
        schemas = self.schemas()
        for xml in xml_dump.page_batches(self.part, self.header, advance):
            try:
                pages = xml_pages.read_pages(xml)
                if pages["id"].null_count or pages["title"].null_count:
                    raise ValueError("a page has no <id> or no <title>")
                pages = pages.set_column(0, "id", pages["id"].cast(NUMBER))
            except ValueError as error:
                raise files.damaged(self.part.path, error) from error
            if self.keeps_templates:
                is_short = pc.binary_length(pc.field("text")) <= MAX_SOURCE_BYTES
                kept = pages.filter((pc.field("ns") == TEMPLATE_NAMESPACE) & is_short)
                yield "templates", kept.select(schemas["templates"].names).cast(schemas["templates"])
            is_article = self._in_article_namespace(pages)
            dropped["pages in other namespaces"] += int((~is_article).sum())
            pages = pages if is_article.all() else pages.filter(is_article)
            ids = pages["id"].combine_chunks()
            texts = pages["text"].combine_chunks()
            redirects = self._redirects(pages, scanner)
            is_redirect = redirects.is_valid().to_numpy(zero_copy_only=False)

            scanned = scanner.scan(texts, skip=is_redirect)
            dropped += scanned.dropped
            dropped["articles with no prose (no row in texts)"] += int((~scanned.has_prose & ~is_redirect).sum())
            links = scanned.links.set_column(0, "source_id", ids.take(scanned.links["page"]))
            yield (
                "pages",
                pa.table([ids, pages["title"], redirects, scanned.is_disambiguation], schema=schemas["pages"]),
            )
            yield "texts", pa.table([ids, scanned.texts], schema=schemas["texts"]).filter(scanned.has_prose)
            yield "links", links
            pages_of, names = scanned.categories.columns
            yield "categories", pa.table([ids.take(pages_of), names], schema=schemas["categories"])
            infoboxes = pa.table([ids, scanned.infoboxes], schema=schemas["infoboxes"])
            yield "infoboxes", infoboxes.filter(pc.not_equal(scanned.infoboxes, ""))

    def _in_article_namespace(self, pages: pa.Table) -> np.ndarray:
        if not pages["ns"].null_count:
            return np.asarray(pc.equal(pages["ns"], "0"))
        # Before schema 0.6 the namespace is only in the title.
        names = {name for name, number in (self.header.namespaces or self.site.namespaces).items() if number}
        titles: Iterable[str] = pages["title"].to_pylist()
        return np.array([":" not in title or title.partition(":")[0] not in names for title in titles], np.bool_)

    def _redirects(self, pages: pa.Table, scanner: Scanner) -> pa.Array:
        """The title that each redirect names, and null for an article."""
        stated = pages["redirect"].combine_chunks()
        if self.header.marks_redirects and not pc.any(pc.equal(stated, "")).as_py():
            return stated
        from_text = pc.coalesce(scanner.redirects(pages["text"].combine_chunks()), stated)
        return pc.if_else(pc.not_equal(stated, "").fill_null(False), stated, from_text)


@dataclass(frozen=True)
class PagePropsShard(Shard):
    def schemas(self) -> dict[str, pa.Schema]:
        return {"page_props": pa.schema({"page_id": NUMBER, "name": TEXT, "value": TEXT})}

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        wanted = pa.array(["wikibase_item", "disambiguation"], TEXT)
        for rows in sql_dump.read_table(self.part.path, "page_props", sql_dump.COLUMNS["page_props"], dropped, advance):
            rows = rows.filter(pc.is_in(rows["pp_propname"], wanted))
            yield "page_props", sql_dump.typed(self.part.path, rows, self.schemas()["page_props"])


@dataclass(frozen=True)
class LanglinksShard(Shard):
    def schemas(self) -> dict[str, pa.Schema]:
        return {"langlinks": pa.schema({"page_id": NUMBER, "to_lang": TEXT, "to_title": TEXT})}

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        for rows in sql_dump.read_table(self.part.path, "langlinks", sql_dump.COLUMNS["langlinks"], dropped, advance):
            yield "langlinks", sql_dump.typed(self.part.path, rows, self.schemas()["langlinks"])
