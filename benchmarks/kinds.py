"""The kinds of text that users bring, made from real news with a fixed seed.

Each function takes stories, which are lists of sentences, and returns documents of the size that its kind usually has.
"""

import html
import random
import re
from collections.abc import Callable
from pathlib import Path

import polars as pl
import regex

from mboe_annotate.evaluation.corpus import read_corpus
from mboe_core.readers.documents import Layout

Stories = list[list[str]]
SENTENCES_PER_PARAGRAPH = 3
# A capitalised word or two inside a sentence, or a run of katakana.
NAME = regex.compile(r"(?<=[\p{Ll},] )\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)?|\p{Katakana}[\p{Katakana}ー]{2,}")
EMOJI = ("😂", "🔥", "👏", "🙏", "❤️", "👀")
PAGE = """<!DOCTYPE html>
<html><head><meta charset="utf-8"><title>{title}</title>
<link rel="stylesheet" href="/static/site.css?v={number}">
<style>.story p {{ margin: 0 0 1em; }} nav a {{ color: #036; }}</style>
<script>window.page = {{id: {number}}}; if (page.id < 0) {{ track("view"); }}</script></head>
<body><nav><ul>{menu}</ul></nav>
<!-- story {number} -->
<article class="story"><h1>{title}</h1>
{paragraphs}
</article><footer><p>&copy; 2019 &middot; <a href="https://example.org/terms">{footer}</a></p></footer></body></html>"""


def read_stories(sets: Path, lang: str, source: str) -> Stories:
    """Return NTREX's articles, or else the leads of Wikinews in runs of ten."""
    if source == "ntrex":
        return [str(text).splitlines() for text in read_corpus(sets / "ntrex", Layout())[lang].values()]
    leads = pl.read_csv(sets / "news" / "test.csv").filter(lang=lang)["text"].to_list()
    return [leads[first : first + 10] for first in range(0, len(leads), 10)]


def _paragraphs(story: list[str]) -> list[str]:
    firsts = range(0, len(story), SENTENCES_PER_PARAGRAPH)
    return [" ".join(story[first : first + SENTENCES_PER_PARAGRAPH]) for first in firsts]


def names_in(story: list[str]) -> list[str]:
    return NAME.findall(" ".join(story)) or [story[0][:8]]


def plain(stories: Stories, _: random.Random) -> list[str]:
    return [paragraph for story in stories for paragraph in _paragraphs(story)]


def lower_case(stories: Stories, chance: random.Random) -> list[str]:
    return [paragraph.lower() for paragraph in plain(stories, chance)]


def tweets(stories: Stories, chance: random.Random) -> list[str]:
    """A sentence with handles, hashtags, a short link, emoji and escaped ampersands. One in five is in lower case."""

    def word(length: int) -> str:
        return "".join(chance.choices("abcdefghijklmnopqrstuvwxyzABCDEFGH0123456789", k=length))

    documents = []
    for story in stories:
        names = names_in(story)
        for sentence in story:
            tags = ["#" + chance.choice(names).replace(" ", "") for _ in range(chance.randint(0, 2))]
            parts = [
                chance.choice(["", "", f"RT @{word(9)}:", f"@{word(7)}"]),
                sentence[:200].replace(" and ", " &amp; "),
                chance.choice(["", *EMOJI]),
                *(tag.lower() if chance.random() < 0.3 else tag for tag in tags),
                chance.choice(["", f"https://t.co/{word(10)}"]),
            ]
            tweet = " ".join(filter(None, parts))
            documents.append(tweet.lower() if chance.random() < 0.2 else tweet)
    return documents


def web_pages(stories: Stories, chance: random.Random) -> list[str]:
    """A whole page for each story, with a head, a script, a menu, and links or emphasis on a third of its names."""

    def marked_up(name: regex.Match) -> str:
        link = f'<a href="/topics/{chance.randrange(10**5)}" class="tag">{name[0]}</a>'
        return chance.choices([name[0], link, f"<b>{name[0]}</b>"], [4, 1, 1])[0]

    documents = []
    for number, story in enumerate(stories):
        names = names_in(story)
        menu = "".join(f'<li><a href="/section/{at}">{chance.choice(names)}</a></li>' for at in range(8))
        paragraphs = "\n".join(f"<p>{NAME.sub(marked_up, html.escape(text))}</p>" for text in _paragraphs(story))
        title = html.escape(story[0][:80])
        documents.append(PAGE.format(title=title, number=number, menu=menu, paragraphs=paragraphs, footer=names[0]))
    return documents


def sports(stories: Stories, chance: random.Random) -> list[str]:
    """Tokenised results as a news wire gives them: a headline in capitals, a lead, scores, and a table of standings."""

    def tokenised(sentence: str) -> str:
        return " ".join(re.findall(r"\w+|[^\w\s]", sentence))

    documents = []
    for story in stories:
        names = names_in(story)
        teams = [name.upper() if chance.random() < 0.5 else name for name in chance.choices(names, k=16)]
        lines = [tokenised(story[0][:70]).upper(), f"{teams[0].upper()} 1996-08-{chance.randint(10, 31)}"]
        lines += map(tokenised, story[1:3])
        for home, away in zip(teams[::2], teams[1::2], strict=True):
            scorer = f"( {chance.choice(names)} {chance.randint(1, 90)} )"
            lines.append(f"{home} {chance.randint(0, 9)} {scorer} {away} {chance.randint(0, 9)}")
        lines.append("W L PCT GB")
        lines += [
            f"{team} {chance.randint(9, 80)} {chance.randint(9, 80)} .{chance.randint(300, 650)} -" for team in teams
        ]
        documents.append("\n".join(lines))
    return documents


KINDS: dict[str, Callable[[Stories, random.Random], list[str]]] = {
    "plain": plain,
    "lower case": lower_case,
    "tweets": tweets,
    "HTML": web_pages,
    "sports": sports,
}


def documents_of(kind: str, stories: Stories, size: int) -> list[str]:
    """Return documents of a kind that have at least `size` bytes in all. The stories are used as often as needed."""
    chance = random.Random(0)
    documents: list[str] = []
    while size > 0:
        made = KINDS[kind](stories, chance)
        documents += made
        size -= sum(len(text.encode()) for text in made)
    return documents
