"""The wikitext of generated articles, already escaped for XML."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

import mboe
from benchmarks.rehearsal.titles import draw, zipf

# The shares of the links. The rest name an article by its title, and show that.
TO_REDIRECT = 0.1
TO_MISSING = 0.05
BY_ONE_WORD = 0.12
BY_PHRASE = 0.08
# Links that stay within a subject, which gives the link graph something for relatedness to find.
NEARBY = 0.25
NEARBY_RANKS = 200
LINKS_PER_INFOBOX_ROW = 6
LINKS_PER_PARAGRAPH = 6
LENGTH_SPREAD = 1.1  # of the logarithm, which leaves seven articles in ten shorter than the mean


@dataclass(frozen=True)
class Shape:
    articles: int
    redirects: int
    links: float  # in an article's prose, on average
    references: float  # for each of those links
    langlinks: float  # of an article, on average


def escaped(text: pl.Expr) -> pl.Expr:
    return text.str.replace_many(["&", "<", ">", '"'], ["&amp;", "&lt;", "&gt;", "&quot;"])


def _joined(pieces: pl.Series, counts: np.ndarray) -> pl.Series:
    """Each run of `counts` pieces as one string."""
    flat = pieces.to_arrow()
    _, offsets, data = flat.buffers()
    edges = np.frombuffer(offsets, np.int64)[np.concatenate([[0], counts.cumsum()])]
    return pl.Series(pa.LargeStringArray.from_buffers(len(counts), pa.py_buffer(edges), data))


class Writer:
    """`titles` are those of `make_pages`, escaped."""

    def __init__(self, sample: mboe.KnowledgeBase, lang: str, titles: pl.Series, shape: Shape) -> None:
        self._titles = titles
        self._shape = shape
        self._gap = "" if lang == "ja" else " "
        texts = sample.sql(f"select text from texts where lang = '{lang}' order by page_id")["text"]
        clauses = texts.str.extract_all(r"[^.,。、\n]{8,120}[.,。、] ?").explode().drop_nulls().to_frame()
        plain = clauses.filter(~pl.col("text").str.contains(r"[\[\]{}|=]|''"))
        self._clauses = plain.select(escaped(pl.col("text")))["text"]
        anchors = sample.sql(f"""
            select anchor from links where lang = '{lang}' and anchor != target and length(anchor) between 2 and 40
            and not regexp_matches(anchor, '[][{{}}|]') group by anchor order by count(*) desc, anchor
        """)
        self._phrases = anchors.select(escaped(pl.col("anchor")))["anchor"]

    def _clause(self, random: np.random.Generator, count: int) -> pl.Series:
        return self._clauses.gather(random.integers(len(self._clauses), size=count))

    def _links(self, random: np.random.Generator, sources: np.ndarray) -> pl.Series:
        count = len(sources)
        articles = self._shape.articles
        redirects = self._shape.redirects
        nearby = (sources + random.integers(-NEARBY_RANKS, NEARBY_RANKS, count)) % articles
        kind = random.random(count)
        ranks = np.where(random.random(count) < NEARBY, nearby, zipf(random, count, articles))
        rows = np.select(
            [kind < TO_REDIRECT, kind < TO_REDIRECT + TO_MISSING],
            [
                articles + zipf(random, count, redirects, 100),
                articles + redirects + zipf(random, count, articles // 2, 1000),
            ],
            ranks,
        )
        title = pl.col("title")
        is_short = kind > 1 - BY_ONE_WORD
        name = title.str.split(" (").list.first()
        last_word = name.str.split(" ").list.last() if self._gap else name.str.extract(r"([^&;]{1,3})$")
        # A target keeps to a few phrases, while a common phrase has thousands of targets.
        phrase = draw(np.random.default_rng(0), self._phrases, 1 << 16).gather(
            (rows * 31 + zipf(random, count, 3)) % (1 << 16)
        )
        anchor = (
            pl.when(pl.Series(is_short))
            .then(last_word)
            .when(pl.Series(kind > 1 - BY_ONE_WORD - BY_PHRASE))
            .then(phrase)
            .when(name != title)
            .then(name)
        )
        link = pl.concat_str(pl.lit("[["), title, "|" + anchor, pl.lit("]]"), ignore_nulls=True)
        return self._titles.gather(rows).to_frame("title").select(link=link)["link"]

    def _prose(self, random: np.random.Generator, sources: np.ndarray) -> pl.Series:
        count = len(sources)
        is_cited = random.random(count) < self._shape.references
        cited = int(is_cited.sum())
        references = pl.select(
            text=pl.format(
                "&lt;ref&gt;{{{{cite web |url=https://example.org/news/{} |title={} |website=Example "
                "|access-date=2020-01-{} |url-status=live}}}}&lt;/ref&gt;",
                pl.Series(random.integers(1 << 24, size=cited)),
                self._clause(random, cited),
                pl.Series(random.integers(10, 29, cited)),
            )
        )["text"]
        reference = references.gather(pl.Series(is_cited.cumsum() - 1).set(pl.Series(~is_cited), None))
        paragraph = pl.when(pl.Series(random.random(count) < 1 / LINKS_PER_PARAGRAPH)).then(pl.lit("\n\n"))
        pieces = (self._links(random, sources), pl.lit(self._gap), self._clause(random, count), reference, paragraph)
        return pl.select(text=pl.concat_str(pieces, ignore_nulls=True))["text"]

    def articles(self, random: np.random.Generator, ranks: np.ndarray) -> pl.Series:
        """An infobox, a lead, paragraphs with links and references, and categories."""
        count = len(ranks)
        links = 1 + (self._shape.links * random.lognormal(-(LENGTH_SPREAD**2) / 2, LENGTH_SPREAD, count)).astype(int)
        rows = np.minimum(links // LINKS_PER_INFOBOX_ROW, 40)
        fields = "| field = " + self._links(random, np.repeat(ranks, rows)) + "\n"
        categories = "\n[[Category:" + draw(random, self._titles[:100_000], 3 * count) + "]]"
        text = pl.format(
            "{{{{Infobox {}\n{}}}}}\n'''{}''' {}{}\n{}",
            draw(random, self._titles[:300], count),
            _joined(fields, rows),
            self._titles.gather(ranks),
            self._clause(random, count),
            _joined(self._prose(random, np.repeat(ranks, links)), links),
            _joined(categories, np.full(count, 3)),
        )
        return pl.select(text=text)["text"]
