"""Learning a language's prefixes and endings from its wiki's links.

Two phrases that name one page and differ only at the ends of their words show a pair of endings. A phrase that is
another with letters before it shows a prefix. So do the letters that stand right before or after a link in prose.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, permutations
from pathlib import Path
from typing import Any, NamedTuple

import regex

from mboe_core.native.unicode import UNSPACED
from mboe_core.tables.catalog import parquet
from mboe_core.tables.database import Database
from mboe_core.tables.row_groups import row_groups
from mboe_dictionaries.keys import fold
from mboe_dictionaries.matcher.stems import MAX_ENDING, MIN_STEM
from mboe_dictionaries.spelling import spelling_of

# However large the wiki, about this much of it is read.
SAMPLED_CANDIDATES = 40_000
SAMPLED_WORDS = 15_000
SAMPLED_LINKS = 5000
GLANCED_CANDIDATES = 4000  # enough to tell whether the language has affixes at all
NAMES_OF_A_PAGE = 4
ANCHORS_OF_A_PAGE = 8
MAX_PREFIX = 4
MAX_ENDINGS = 1200
MAX_PREFIXES = 40
# An affix must be seen with this many stems, and with this share of those of the most common one of its kind.
MIN_STEMS = 2
MIN_ENDING_SHARE = 0.005
MIN_PREFIX_SHARE = 0.01
# Of the pairs of keys that differ by a pair of endings, this share must name the same page.
MIN_AGREEMENT = 0.6
# A wiki gets endings, and likewise prefixes, if this share of its anchors have them.
MIN_WITH_ENDING = 0.35
MIN_WITH_PREFIX = 0.1
# A link with letters stuck to it counts this many times, as it is lost even in its own article.
BESIDE_LINK_WEIGHT = 5

_LETTER = r"[[\p{L}\p{M}]--[" + UNSPACED + "]]"
_WORD, _WORD_BEFORE = (regex.compile(f"(?V1{flag}){_LETTER}+") for flag in ("", "r"))
_TOKEN = regex.compile(rf"(?V1){_LETTER}+|\S")

Words = tuple[str, ...]
Change = tuple[str, str]  # an affix, and what it replaces


class Affix(NamedTuple):
    """A row of the table. `name_stems` counts the stems in which it changed a page's own name."""

    kind: str
    affix: str
    replaces: str
    stems: int
    name_stems: int


@dataclass
class Evidence:
    kind: str
    least_share: float  # of the wiki's anchors that must have such an affix, for any to be used
    stems: dict[Change, set[str]] = field(default_factory=lambda: defaultdict(set))
    name_stems: dict[Change, set[str]] = field(default_factory=lambda: defaultdict(set))
    of_anchors: float = 0  # the share that have such an affix
    of_links: float = 0  # the share that have one beside them

    @property
    def is_common(self) -> bool:
        return self.of_anchors + BESIDE_LINK_WEIGHT * self.of_links >= self.least_share

    def add(self, change: Change, stem: str, is_of_name: bool) -> None:
        self.stems[change].add(stem)
        if is_of_name:
            self.name_stems[change].add(stem)

    def chosen(self, stem_share: float, most: int) -> list[Affix]:
        if not self.is_common:
            return []
        least = max(MIN_STEMS, stem_share * max(map(len, self.stems.values())))
        rows = (
            Affix(self.kind, *change, len(stems), len(self.name_stems[change]))
            for change, stems in self.stems.items()
            if len(stems) >= least
        )
        return sorted(rows, key=lambda row: (-row.stems, row))[:most]


def _endings(one: Words, other: Words) -> list[tuple[str, str, str]]:
    """The stem and the two endings of each word that differs, or nothing if one differs in another way."""
    found = []
    for first, second in zip(one, other, strict=True):
        if first == second:
            continue
        if first[:MIN_STEM] != second[:MIN_STEM]:
            return []
        stem = os.path.commonprefix([first, second])  # noqa: RUF071 (characters are meant)
        if max(len(first), len(second)) - len(stem) > MAX_ENDING or not (first + second).isidentifier():
            return []
        found.append((stem, first.removeprefix(stem), second.removeprefix(stem)))
    return found


def _prefix(short: Words, long: Words) -> str:
    size = len(long[0]) - len(short[0])
    is_prefixed = 0 < size <= MAX_PREFIX and long[0].endswith(short[0]) and long[1:] == short[1:]
    return long[0][:size] if is_prefixed and len(short[0]) >= MIN_STEM else ""


class _LooseCharacters(dict[int, str]):
    """A table for `str.translate`, filled as characters are met."""

    def __init__(self, lang: str) -> None:
        self._lang = lang

    def __missing__(self, point: int) -> str:
        return self.setdefault(point, spelling_of(self._lang).loosen(fold(chr(point), self._lang)))


class Learner:
    """The database has `candidate`."""

    def __init__(self, database: Database, lang: str) -> None:
        self._database = database
        self._loose = _LooseCharacters(lang)
        self.endings = Evidence("ending", MIN_WITH_ENDING)
        self.prefixes = Evidence("prefix", MIN_WITH_PREFIX)

    def _sample(self, columns: str, rows: str, hashed: str, size: int, groups: str) -> list[Any]:
        (count,) = self._database.row(f"select count(*) from {rows}")
        query = f"select {columns} from {rows} where hash({hashed}) % {count // size + 1} = 0 group by {groups}"
        return self._database.connection.execute(query).fetchall()

    def _words(self, phrase: str) -> Words:
        return tuple(_TOKEN.findall(phrase.translate(self._loose)))

    def read_phrases(self, size: int) -> None:
        columns = ", ".join(
            f"(list(mention order by links desc, mention) filter ({which}))[:{most}]"
            for which, most in (("is_name", NAMES_OF_A_PAGE), ("not is_name", ANCHORS_OF_A_PAGE))
        )
        read = with_endings = with_prefix = 0
        for page in self._sample(columns, "candidate", "page_id", size, "page_id having count(*) > 1"):
            names, anchors = ({self._words(phrase) for phrase in phrases or ()} - {()} for phrases in page)
            inflected = set()
            prefixed = set()
            for one, other in combinations(names | anchors, 2):
                if len(one) != len(other):
                    continue
                for stem, first, second in _endings(one, other):
                    self.endings.add((second, first), stem, one in names)
                    self.endings.add((first, second), stem, other in names)
                    inflected |= {one, other}
                for short, long in ((one, other), (other, one)):
                    if prefix := _prefix(short, long):
                        self.prefixes.add((prefix, ""), short[0], short in names)
                        prefixed.add(long)
            read += len(anchors - names)
            with_endings = with_endings + len(inflected - names)
            with_prefix = with_prefix + len(prefixed - names)
        self.endings.of_anchors = with_endings / max(read, 1)
        self.prefixes.of_anchors = with_prefix / max(read, 1)

    def _beside_links(self, tables: Path) -> Iterator[tuple[str, str, str]]:
        """The anchor of some links in prose, with the text before and after it."""
        left = SAMPLED_LINKS
        for group in row_groups(tables / "texts"):
            query = f"""
                select source_id, start, stop from {parquet(tables / "links")}
                where source_id between {group.first_id} and {group.last_id} and start < stop limit {left}
            """
            links = self._database.connection.execute(query).fetchall()
            rows = group.read()
            texts = dict(zip(rows["page_id"].to_pylist(), rows["text"].to_pylist(), strict=True))
            for page, start, stop in links:
                # In a dump that is out of order, another row group may have the page.
                text = texts.get(page, "")
                yield text[max(start - MAX_PREFIX - 1, 0) : start], text[start:stop], text[stop : stop + MAX_ENDING + 1]
            if not (left := left - len(links)):
                break

    def read_prose(self, tables: Path) -> None:
        links = with_ending = with_prefix = 0
        for before, anchor, after in self._beside_links(tables):
            links += 1
            prefix = _WORD_BEFORE.match(before)
            ending = _WORD.match(after)
            if prefix and len(prefix[0]) <= MAX_PREFIX and _WORD.match(anchor):
                self.prefixes.add((prefix[0].translate(self._loose), ""), anchor, True)
                with_prefix += 1
            if ending and len(ending[0]) <= MAX_ENDING and _WORD_BEFORE.match(anchor):
                self.endings.add((ending[0].translate(self._loose), ""), anchor, True)
                with_ending += 1
        self.endings.of_links = with_ending / max(links, 1)
        self.prefixes.of_links = with_prefix / max(links, 1)

    def reliable(self, endings: list[Affix]) -> list[Affix]:
        """Leave out the endings that often make another name, as -ов does of Иван."""
        known = {ending for row in endings for ending in (row.affix, row.replaces)}
        words = "(from candidate where mention not like '% %')"
        by_stem: dict[str, list[tuple[str, set[int]]]] = defaultdict(list)
        for word, pages in self._sample("mention, list(page_id)", words, f"mention[:{MIN_STEM}]", SAMPLED_WORDS, "1"):
            word = word.translate(self._loose)
            for at in range(max(MIN_STEM, len(word) - MAX_ENDING), len(word) + 1):
                if word[at:] in known:
                    by_stem[word[:at]].append((word[at:], set(pages)))
        pairs = Counter[Change]()
        agreeing = Counter[Change]()
        for forms in by_stem.values():
            for (one, its_pages), (other, other_pages) in permutations(forms, 2):
                pairs[one, other] += 1
                agreeing[one, other] += not its_pages.isdisjoint(other_pages)
        return [row for row in endings if agreeing[row[1:3]] >= MIN_AGREEMENT * pairs[row[1:3]]]


def learn_affixes(database: Database, lang: str, tables: Path) -> list[Affix]:
    learner = Learner(database, lang)
    learner.read_phrases(GLANCED_CANDIDATES)
    learner.read_prose(tables)
    if learner.endings.is_common or learner.prefixes.is_common:
        learner.read_phrases(SAMPLED_CANDIDATES)
    endings = learner.endings.chosen(MIN_ENDING_SHARE, MAX_ENDINGS)
    return learner.prefixes.chosen(MIN_PREFIX_SHARE, MAX_PREFIXES) + (endings and learner.reliable(endings))
