"""The pages of a generated wiki: the sample's own titles, then new ones made from their words."""

import numpy as np
import polars as pl

import mboe

FIRST_GENERATED_ITEM = 1_000_000_000
WITHOUT_ITEM = 0.02
DISAMBIGUATION = 0.04
QUALIFIED = 0.12
# Each word of the sample's titles yields this many more, by joining its first half to another's second.
INVENTED_WORDS = 15


def zipf(random: np.random.Generator, count: int, size: int, head: float = 3) -> np.ndarray:
    """Ranks below `size`, each with a chance in proportion to 1 / (rank + head)."""
    return (head * ((size + head) / head) ** random.random(count) - head).astype(np.int64).clip(0, size - 1)


def draw(random: np.random.Generator, values: pl.Series, count: int) -> pl.Series:
    return values.gather(zipf(random, count, len(values)))


def _sample_pages(sample: mboe.KnowledgeBase, lang: str) -> pl.DataFrame:
    """The most linked first, so that the sample's hubs are the generated wiki's."""
    return sample.sql(f"""
        select title, page.qid from (from pages where lang = '{lang}' and redirect_title is null) as page
        left join (select target_id, count(*) as links from links where lang = '{lang}' group by all)
        on target_id = page_id order by links desc nulls last, title
    """)


def _words(random: np.random.Generator, titles: pl.Series) -> pl.Series:
    """The words of the titles, the most frequent first, and then a long tail of invented ones."""
    found = titles.str.extract_all(r"\p{Han}{1,3}|[\p{Katakana}ー]{2,}|\p{Lu}\p{Ll}+").explode().drop_nulls()
    real = found.alias("word").value_counts().sort(-pl.col("count").cast(pl.Int64), "word")["word"]
    halves = {side: real.gather(random.integers(len(real), size=INVENTED_WORDS * len(real))) for side in "ab"}
    first = pl.col("a")
    second = pl.col("b")
    joined = first.str.head(first.str.len_chars() // 2 + 1) + second.str.slice(second.str.len_chars() // 2)
    return pl.concat([real, pl.DataFrame(halves).select(word=joined)["word"]]).unique(maintain_order=True)


def _new_titles(random: np.random.Generator, words: pl.Series, count: int, gap: str) -> pl.Series:
    length = pl.lit(pl.Series(random.choice([1, 2, 3, 4], count, p=[0.1, 0.5, 0.28, 0.12])))
    name = pl.concat_str(
        [pl.when(length > place).then(draw(random, words, count)) for place in range(4)],
        separator=gap,
        ignore_nulls=True,
    )
    qualifier = pl.when(pl.Series(random.random(count) < QUALIFIED)).then(" (" + draw(random, words[:500], count) + ")")
    return pl.select(title=pl.concat_str(name, qualifier, ignore_nulls=True))["title"]


def make_pages(sample: mboe.KnowledgeBase, lang: str, articles: int, redirects: int, seed: int) -> pl.DataFrame:
    """Rows of title, qid, is_disambiguation and `target`: articles by rank, redirects, and titles of missing pages.

    `target` is the row that a redirect leads to.
    """
    random = np.random.default_rng([seed, 0])
    real = _sample_pages(sample, lang).head(articles // 2)
    words = _words(random, real["title"])
    titles = real["title"]
    total = articles + redirects + articles // 2
    while len(titles) < total:
        more = _new_titles(random, words, total - len(titles) + 1000, "" if lang == "ja" else " ")
        titles = pl.concat([titles, more]).unique(maintain_order=True)

    row = pl.int_range(total)
    is_article = row < articles
    is_redirect = row.is_between(articles, articles + redirects, closed="left")
    chance = pl.lit(pl.Series(random.random(total)))
    qid = pl.coalesce(
        real["qid"].extend_constant(None, total - len(real)), pl.format("Q{}", row + FIRST_GENERATED_ITEM)
    )
    return pl.select(
        title=titles[:total],
        qid=pl.when(is_article & ((chance > WITHOUT_ITEM) | (row < 1000))).then(qid),
        is_disambiguation=is_article & (row >= len(real)) & (chance > 1 - DISAMBIGUATION),
        target=pl.when(is_redirect).then(pl.Series(zipf(random, total, articles, articles / 100))),
    )
