"""How many of editors' links detection finds, in articles that the dictionary has not seen.

    python -m benchmarks.names MIRROR WORK ru kk ka en ja

Each wiki is built whole, for the prose and the links to find, and again with every fifth article's text taken out.
Half of those articles are for development. A link is found if a mention has its span, and its page as a candidate.
"""

import argparse
import bz2
import re
from pathlib import Path

import polars as pl

import mboe
from mboe_core.languages import database_name

SPLITS = {"dev": 1, "test": 6}  # the last digit of the page id
PAGE = re.compile(r"<page>.*?<id>(\d+)</id>.*?</page>", re.DOTALL)
TEXT = re.compile(r"<text[^>]*[^/]>.*</text>|<text>.*</text>", re.DOTALL)


def held_out_dump(mirror: Path, lang: str, folder: Path) -> list[Path]:
    def emptied(page: re.Match[str]) -> str:
        is_held = int(page[1]) % 10 in SPLITS.values() and "<redirect" not in page[0]
        return TEXT.sub("<text />", page[0]) if is_held else page[0]

    run = max((mirror / database_name(lang)).iterdir())
    files = []
    folder.mkdir(parents=True, exist_ok=True)
    for path in sorted(run.glob("*pages-articles*.xml*.bz2")):
        files.append(folder / path.stem)
        if not files[-1].exists():
            files[-1].write_text(PAGE.sub(emptied, bz2.decompress(path.read_bytes()).decode()), "utf-8")
    return [*files, *run.glob("*page_props*"), *run.glob("*siteinfo*")]


def detected(dictionary: mboe.Dictionary, texts: pl.DataFrame, **options: bool) -> pl.DataFrame:
    rows = dictionary.detect(texts["text"], **options)
    return rows.with_columns(source_id=texts["page_id"].gather(rows["doc"].cast(pl.Int64)))


def print_new_matches(rows: pl.DataFrame, exact: pl.DataFrame, texts: pl.DataFrame, count: int) -> None:
    """A random choice of the spans that only word forms find, each with its most common candidate."""
    span = ["source_id", "start", "stop"]
    new = rows.unique(span, keep="first", maintain_order=True).join(exact, span, "anti", maintain_order="left")
    prose = dict(texts.rows())
    print(f"  {len(new):,} new matches")
    for row in new.sample(min(count, len(new)), seed=1).iter_rows(named=True):
        text = prose[row["source_id"]]
        start = row["start"]
        stop = row["stop"]
        context = f"{text[max(start - 25, 0) : start]}[{row['text']}]{text[stop : stop + 20]}".replace("\n", " ")
        print(f"    {context} → {row['title']} ({row['link_probability']:.3f})")


def report(arguments: argparse.Namespace, lang: str) -> None:
    work = arguments.work.resolve()
    whole = mboe.build(lang, data=work / "whole", mirror=arguments.mirror)
    held = f"lang = '{lang}' and % 10 = {SPLITS[arguments.split]}"
    texts = whole.sql(f"select page_id, text from texts where {held.replace('%', 'page_id %')} order by page_id")
    links = whole.sql(f"""
        select source_id, start::bigint as start, stop::bigint as stop, target_id as page_id from links
        where {held.replace("%", "source_id %")} and start < stop and target_id is not null
    """)
    files = held_out_dump(arguments.mirror.resolve(), lang, work / "dumps")
    dictionary = mboe.build(lang, data=work / "held-out", dumps=files).dictionary(lang)
    rows = detected(dictionary, texts)
    exact = detected(dictionary, texts, word_forms=False)
    found, found_exactly = (len(links.join(spans, links.columns, "semi")) / len(links) for spans in (rows, exact))
    print(f"{lang}: {len(links):,} links; found {found:.1%}, and {found_exactly:.1%} without word forms")
    print_new_matches(rows, exact, texts, arguments.examples)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mirror", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("langs", nargs="+")
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--examples", type=int, default=0, help="how many new matches to print")
    given = parser.parse_args()
    for code in given.langs:
        report(given, code)
