"""Write a seeded wiki with a real one's shape, as a mirror. It needs lbzip2, and the language's sample, built.

python -m benchmarks.rehearsal.generate ja SAMPLE_DATA MIRROR [--scale 0.1]
"""

import argparse
import hashlib
import json
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from isal import igzip

import mboe
from benchmarks.rehearsal.articles import Shape, Writer, escaped
from benchmarks.rehearsal.titles import make_pages, zipf
from mboe_core.languages import language_prefixes

SHAPES = {
    "ja": Shape(articles=1_500_000, redirects=900_000, links=55, references=0.47, langlinks=8),
    "en": Shape(articles=7_000_000, redirects=12_000_000, links=13, references=0.1, langlinks=5),
}
DATE = "20261201"
PARTS = 10
LINKS_AT_ONCE = 500_000
ROWS_AT_ONCE = 200_000
LARGEST_WIKIS = ("en", "fr", "de", "es", "it", "ru", "ja", "zh", "pt", "pl")
PAGE = """\
  <page>
    <title>{}</title>
    <ns>0</ns>
    <id>{}</id>{}
    <revision>
      <id>{}</id>
      <timestamp>2026-11-01T00:00:00Z</timestamp>
      <contributor deleted="deleted" />
      <model>wikitext</model>
      <format>text/x-wiki</format>
      <text xml:space="preserve">{}</text>
    </revision>
  </page>
"""


def as_bytes(lines: pl.Series) -> memoryview:
    _, offsets, data = lines.to_arrow().buffers()
    return memoryview(data)[: np.frombuffer(offsets, np.int64)[len(lines)]]


def xml_of(pages: pl.DataFrame, writer: Writer, random: np.random.Generator) -> memoryview:
    is_article = pl.col("leads_to").is_null()
    articles = pages.filter(is_article)
    texts = articles.select("page_id", text=writer.articles(random, articles["rank"].to_numpy()))
    page = pl.format(
        PAGE,
        escaped(pl.col("title")),
        "page_id",
        pl.format('\n    <redirect title="{}" />', "leads_to").fill_null(""),
        pl.col("page_id") * 7,
        pl.coalesce("text", pl.format("#REDIRECT [[{}]]", "leads_to")),
    )
    return as_bytes(pages.join(texts, "page_id", "left", maintain_order="left").select(page).to_series())


def write_part(path: Path, lang: str, chunks: Iterable[memoryview]) -> int:
    """Return the bytes of XML."""
    with path.open("wb") as file, subprocess.Popen(["lbzip2"], stdin=subprocess.PIPE, stdout=file) as compressor:
        header = f'<mediawiki version="0.11">\n<siteinfo><dbname>{lang}wiki</dbname></siteinfo>\n'
        size = compressor.stdin.write(header.encode()) + sum(map(compressor.stdin.write, chunks))
        return size + compressor.stdin.write(b"</mediawiki>\n")


def write_table(path: Path, table: str, chunks: Iterable[pl.Series]) -> None:
    with igzip.IGzipFile(path, "wb", mtime=0) as file:
        for rows in chunks:
            file.write(f"INSERT INTO `{table}` VALUES\n".encode() + bytes(as_bytes(rows + ",\n"))[:-2] + b";\n")


def page_props(pages: pl.DataFrame) -> Iterator[pl.Series]:
    item = pl.format("({},'wikibase_item','{}',NULL)", "page_id", "qid")
    mark = pl.when("is_disambiguation").then(pl.format("({},'disambiguation','',NULL)", "page_id"))
    for chunk in pages.iter_slices(ROWS_AT_ONCE):
        yield chunk.select(pl.concat_list(item, mark).explode().drop_nulls()).to_series()


def langlinks(pages: pl.DataFrame, lang: str, shape: Shape, random: np.random.Generator) -> Iterator[pl.Series]:
    """A well-linked page is in most wikis, and most pages are in a few. Titles are the same in all of them."""
    others = pl.Series([code for code in dict.fromkeys([*LARGEST_WIKIS, *sorted(language_prefixes())]) if code != lang])
    quoted = pl.col("title").str.replace_all(r"['\\]", r"\$0")
    for chunk in pages.filter(pl.col("leads_to").is_null()).drop_nulls("qid").iter_slices(ROWS_AT_ONCE):
        share = (chunk["rank"].to_numpy() + 1) / shape.articles
        counts = random.poisson(shape.langlinks / 2 / np.sqrt(share)).clip(max=1000)
        rows = chunk.select("page_id", "title")[np.repeat(np.arange(len(chunk)), counts)]
        rows = rows.with_columns(lang=others.gather(zipf(random, len(rows), len(others))))
        rows = rows.unique(["page_id", "lang"], maintain_order=True)
        yield rows.select(pl.format("({},'{}','{}')", "page_id", "lang", quoted)).to_series()


def write_status(folder: Path) -> None:
    jobs = {}
    for job, pattern in (("articlesdump", "*.bz2"), ("pagepropstable", "*props*"), ("langlinkstable", "*langlinks*")):
        files = {}
        for path in sorted(folder.glob(pattern)):
            with path.open("rb") as file:
                files[path.name] = {"size": path.stat().st_size, "sha1": hashlib.file_digest(file, "sha1").hexdigest()}
        jobs[job] = {"status": "done", "files": files}
    (folder / "dumpstatus.json").write_text(json.dumps({"jobs": jobs}))


def generate(lang: str, sample: Path, mirror: Path, scale: float, seed: int) -> None:
    kb = mboe.KnowledgeBase(sample)
    shape = SHAPES[lang]
    folder = mirror / f"{lang}wiki" / DATE
    shape = replace(shape, articles=round(shape.articles * scale), redirects=round(shape.redirects * scale))
    folder.mkdir(parents=True, exist_ok=True)
    pages = make_pages(kb, lang, shape.articles, shape.redirects, seed)
    random = np.random.default_rng([seed, 1])
    titles = pages.select(escaped(pl.col("title")))["title"]
    count = shape.articles + shape.redirects
    writer = Writer(kb, lang, titles, shape)
    pages = pages.with_columns(rank=pl.int_range(pl.len()), leads_to=titles.gather(pages["target"]))
    # As in a real wiki, deleted pages and other namespaces leave gaps among the ids.
    pages = pages[random.permutation(count)].with_columns(page_id=random.integers(1, 7, count).cumsum())

    prefix = f"{lang}wiki-{DATE}"
    size = 0
    write_table(folder / f"{prefix}-page_props.sql.gz", "page_props", page_props(pages))
    write_table(folder / f"{prefix}-langlinks.sql.gz", "langlinks", langlinks(pages, lang, shape, random))
    at_once = round(LINKS_AT_ONCE / shape.links * count / shape.articles)
    for number, part in enumerate(pages.iter_slices(-(-count // PARTS)), 1):
        chunks = (xml_of(chunk, writer, random) for chunk in part.iter_slices(at_once))
        size += write_part(folder / f"{prefix}-pages-articles{number}.xml.bz2", lang, chunks)
        print(f"{lang}: part {number} of {PARTS}, {size / 1e9:.2f} GB of XML", flush=True)
    write_status(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lang", choices=SHAPES)
    parser.add_argument("sample", type=Path, help="a data folder in which the sample is built")
    parser.add_argument("mirror", type=Path)
    parser.add_argument("--scale", type=float, default=1, help="the share of the pages to generate")
    parser.add_argument("--seed", type=int, default=0)
    generate(**vars(parser.parse_args()))
