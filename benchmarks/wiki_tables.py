"""Read the lists of links from which the general model learns to reconcile columns: a wiki's tables and enumerations.

In a table, "London" is often short for its diocese or its team. In an enumeration it is mostly the city, as it is in
a user's column.
"""

import bz2
import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from xml.etree.ElementTree import iterparse

import polars as pl

import mboe

FEWEST_CELLS = 6
FEWEST_ENUMERATED = 3
MOST_CELLS = 20
LONGEST_GAP = len(", and the ")
TABLE = re.compile(r"^\{\|[^\n]*\n(.*?)^\|\}", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\[\[([^\[\]|#:]+)(?:#[^\[\]|]*)?(?:\|([^\[\]]*))?\]\]")
# Templates, tags, quotes for bold and italics, pictures, and a cell's attributes.
MARKUP = re.compile(r"\{\{[^{}]*\}\}|<[^>]*>|'{2,}|\[\[\w+:[^\[\]]*\]\]|^[^\[\]{}|]*\|")


def linked_cell(cell: str) -> tuple[str, str] | None:
    """Return the text and the target of a cell that has one link."""
    cell = MARKUP.sub("", cell)
    links = LINK.findall(cell)
    text = " ".join(LINK.sub(lambda link: link[2] or link[1], cell).replace("&nbsp;", " ").split())
    if len(links) != 1 or len(text) > 80 or not re.search(r"[^\W\d]{2}", text) or re.search(r"[\[\]{}|]|\d{4}", text):
        return None
    target = links[0][0].replace("_", " ").strip()
    return text, target[:1].upper() + target[1:]


def columns_of(wikitext: str) -> Iterator[list[tuple[str, str]]]:
    """Yield the distinct linked cells of each column that has enough. Only rows of the table's usual width are read."""
    for table in TABLE.findall(wikitext):
        rows = [re.split(r"\|\||!!|\n[|!]", "\n" + row.strip())[1:] for row in re.split(r"(?m)^\|-.*$", table)]
        widths = list(map(len, rows))
        for column in zip_longest(*(row for row in rows if len(row) == max(widths, key=widths.count))):
            cells = dict(filter(None, map(linked_cell, column)))
            if len(cells) >= FEWEST_CELLS:
                yield list(cells.items())[:MOST_CELLS]


def table_columns(dump: Path) -> pl.DataFrame:
    """Return a row of column, page_id, name and title for each cell, from the folder of one wiki's dump."""
    columns = []
    for path in sorted(dump.glob("*pages-articles*.xml*.bz2")):
        with bz2.open(path) as file:
            for page in (element for _, element in iterparse(file) if element.tag.endswith("}page")):
                page_id = int(page.findtext("{*}id"))
                columns += [(page_id, cells) for cells in columns_of(page.findtext("{*}revision/{*}text"))]
                page.clear()
    rows = [(number, page_id, *cell) for number, (page_id, cells) in enumerate(columns) for cell in cells]
    return pl.DataFrame(rows, ["column", "page_id", "name", "title"], orient="row")


def enumerations(kb: mboe.KnowledgeBase, lang: str) -> pl.DataFrame:
    """Return rows as `table_columns` does, for the runs of links in prose that only commas and "and" keep apart."""
    links = kb.sql(f"""
        with prose as materialized (
            select source_id as page_id, anchor as name, target as title, start,
                lag(stop) over (partition by source_id order by start) as previous_stop
            from links where lang = '{lang}' and context = 'prose'
        )
        select page_id, name, title,
            case when start - previous_stop <= {LONGEST_GAP} then text[previous_stop + 1 : start] end as gap
        from prose join (from texts where lang = '{lang}') using (page_id)
        order by page_id, start
    """)
    goes_on = pl.col("gap").str.contains(r"^(,|,? and) (the )?$").fill_null(False)
    links = links.with_columns(column=(~goes_on).cum_sum().cast(pl.Int64))
    # An address, such as "Austin, Texas, United States", has no "and".
    is_list = pl.col("gap").slice(1).str.contains("and").any() & pl.len().is_between(FEWEST_ENUMERATED, MOST_CELLS)
    return links.filter(is_list.over("column")).select("column", "page_id", "name", "title")
