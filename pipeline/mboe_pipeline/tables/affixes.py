"""Learning a language's prefixes and inflectional endings from its wiki's links, without a stemmer.

With them, the matcher can find "Берлине" when the dictionary has only "Берлин" (see `word_forms.py`). The evidence is
of two kinds:

- Pairs of phrases for the same page. Two that differ only at the ends of their words show a pair of endings, and a
  phrase that is another with letters before it shows a prefix.
- Letters that touch a link in an article's prose, right before it or right after it.

The phrases come from the DuckDB view `candidate`, which has a row for each `mention` (a case-folded phrase) and each
`page_id` that it may refer to, with a count of `links`. If `is_name`, the phrase is a *name*: the title of the page or
of one of its redirects. Otherwise it is only an *anchor*, the text of some links. Phrases are compared in their *loose*
spelling, which ignores differences such as case and accents.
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
PILOT_CANDIDATES = 4000  # a first sample, which is enough to tell whether the language has affixes at all
# Only a page's most linked phrases are compared.
NAMES_PER_PAGE = 4
ANCHORS_PER_PAGE = 8
MAX_PREFIX = 4  # in characters, as are the imported MAX_ENDING and MIN_STEM
# The most affixes that are kept.
MAX_ENDINGS = 1200
MAX_PREFIXES = 40
# An affix must be seen with this many distinct stems, and with this share of the number that the most productive affix
# of its kind has.
MIN_STEMS = 2
MIN_ENDING_SHARE = 0.005
MIN_PREFIX_SHARE = 0.01
# Of the pairs of one-word mentions that differ by a pair of endings, this share must have a page in common.
MIN_AGREEMENT = 0.6
# A wiki gets endings, and likewise prefixes, only if this share of its anchors have them.
MIN_WITH_ENDING = 0.35
MIN_WITH_PREFIX = 0.1
# In that share, a link with letters touching it has this weight. Without the affix, the matcher would miss such a
# mention even in the article that links it.
BESIDE_LINK_WEIGHT = 5

# A letter or combining mark, of a script that puts spaces between words. "--" is set difference, which needs (?V1).
_LETTER = r"[[\p{L}\p{M}]--[" + UNSPACED + "]]"
_LEADING_LETTERS = regex.compile(f"(?V1){_LETTER}+")
_TRAILING_LETTERS = regex.compile(f"(?V1r){_LETTER}+")  # with the flag "r", `match` works back from the end
_TOKEN = regex.compile(rf"(?V1){_LETTER}+|\S")

Phrase = tuple[str, ...]  # a phrase's tokens, in loose spelling
Change = tuple[str, str]  # an affix, and the affix that it replaces. Either may be empty


class Affix(NamedTuple):
    """A row of the table `affixes`: a text may have `affix` where a phrase in the dictionary has `replaces`."""

    kind: str  # "prefix" or "ending"
    affix: str
    replaces: str
    stems: int  # the number of distinct stems that this change was seen with
    name_stems: int  # the number of those in which the phrase that changed was a name


@dataclass
class Evidence:
    """What has been observed of one kind of affix."""

    kind: str  # "prefix" or "ending"
    min_share: float  # the threshold of `is_common`
    # The stems that each change was seen with: in any phrase, and in a name.
    stems: dict[Change, set[str]] = field(default_factory=lambda: defaultdict(set))
    name_stems: dict[Change, set[str]] = field(default_factory=lambda: defaultdict(set))
    anchor_share: float = 0  # the share of the sampled anchors that have such an affix
    link_share: float = 0  # the share of the sampled links that have one touching them

    @property
    def is_common(self) -> bool:
        """Whether the language uses this kind of affix often enough for any to be kept."""
        return self.anchor_share + BESIDE_LINK_WEIGHT * self.link_share >= self.min_share

    def add(self, change: Change, stem: str, is_of_name: bool) -> None:
        """Record that a change was seen with a stem. `is_of_name` says whether the phrase that changed is a name."""
        self.stems[change].add(stem)
        if is_of_name:
            self.name_stems[change].add(stem)

    def most_productive(self, min_stem_share: float, limit: int) -> list[Affix]:
        """Return up to `limit` affixes, those with the most stems first, or none if this kind of affix is rare.

        Each has at least MIN_STEMS stems, and at least `min_stem_share` of the number that the first has.
        """
        if not self.is_common:
            return []
        highest_count = max(len(stems) for stems in self.stems.values())
        min_count = max(MIN_STEMS, min_stem_share * highest_count)
        rows = (
            Affix(self.kind, affix, replaces, len(stems), len(self.name_stems[affix, replaces]))
            for (affix, replaces), stems in self.stems.items()
            if len(stems) >= min_count
        )
        return sorted(rows, key=lambda row: (-row.stems, row))[:limit]


def _differing_endings(first: Phrase, second: Phrase) -> list[tuple[str, str, str]]:
    """Compare two phrases word by word. For each word that differs, return its stem and its ending in each phrase.

    The phrases must be of the same length. Return an empty list if any word differs by more than an ending, since the
    phrases are then not forms of each other.
    """
    differences = []
    for first_word, second_word in zip(first, second, strict=True):
        if first_word == second_word:
            continue
        if first_word[:MIN_STEM] != second_word[:MIN_STEM]:
            return []
        stem = os.path.commonprefix([first_word, second_word])  # noqa: RUF071 (characters are meant)
        longer_ending = max(len(first_word), len(second_word)) - len(stem)
        # `isidentifier` rules out punctuation. Unlike `isalpha`, it accepts combining marks, such as Indic vowel signs.
        if longer_ending > MAX_ENDING or not (first_word + second_word).isidentifier():
            return []
        differences.append((stem, first_word.removeprefix(stem), second_word.removeprefix(stem)))
    return differences


def _added_prefix(plain: Phrase, prefixed: Phrase) -> str:
    """Return the prefix that turns `plain` into `prefixed` when it is put on the first word, or "" if there is none."""
    stem = plain[0]
    word = prefixed[0]
    length = len(word) - len(stem)
    is_prefixed = 0 < length <= MAX_PREFIX and word.endswith(stem) and prefixed[1:] == plain[1:]
    return word[:length] if is_prefixed and len(stem) >= MIN_STEM else ""


class _LooseCharacters(dict[int, str]):
    """A table for `str.translate` that gives each code point its loose spelling. It is filled as characters are met."""

    def __init__(self, lang: str) -> None:
        self._lang = lang

    def __missing__(self, code_point: int) -> str:
        """Case-fold a new character, apply the language's rules of loose spelling, and keep the result."""
        folded = fold(chr(code_point), self._lang)
        return self.setdefault(code_point, spelling_of(self._lang).loosen(folded))


class AffixLearner:
    """Gathers the evidence for a language's endings and prefixes. The database must have the view `candidate`."""

    def __init__(self, database: Database, lang: str) -> None:
        self._database = database
        self._loose = _LooseCharacters(lang)
        self.endings = Evidence("ending", MIN_WITH_ENDING)
        self.prefixes = Evidence("prefix", MIN_WITH_PREFIX)

    def _sample(self, columns: str, source: str, sample_by: str, size: int, group_by: str) -> list[Any]:
        """Run `select columns from source group by group_by` on a repeatable sample of about `size` rows or fewer.

        Rows are chosen by the hash of the SQL expression `sample_by`, so those that agree in it are sampled together.
        """
        (row_count,) = self._database.row(f"select count(*) from {source}")
        one_in = row_count // size + 1
        query = f"select {columns} from {source} where hash({sample_by}) % {one_in} = 0 group by {group_by}"
        return self._database.connection.execute(query).fetchall()

    def _tokenised(self, mentions: list[str] | None) -> set[Phrase]:
        """Return the distinct tokenised phrases of some mentions, other than the empty one.

        `mentions` is None for an empty list, which is how DuckDB gives the aggregate of no rows.
        """
        phrases = {tuple(_TOKEN.findall(mention.translate(self._loose))) for mention in mentions or ()}
        return phrases - {()}

    def read_phrases(self, size: int) -> None:
        """Gather evidence by comparing the phrases of each page, in a sample of about `size` rows of `candidate`.

        The changes that are seen add to those of any earlier call, but each kind's `anchor_share` is replaced.
        """
        # For each page that has several phrases, list its most linked names and its most linked anchors.
        by_links = "list(mention order by links desc, mention)"
        top_names = f"({by_links} filter (is_name))[:{NAMES_PER_PAGE}]"
        top_anchors = f"({by_links} filter (not is_name))[:{ANCHORS_PER_PAGE}]"
        pages = self._sample(
            columns=f"{top_names}, {top_anchors}",
            source="candidate",
            sample_by="page_id",
            size=size,
            group_by="page_id having count(*) > 1",
        )
        anchor_count = with_ending_count = with_prefix_count = 0
        for name_mentions, anchor_mentions in pages:
            names = self._tokenised(name_mentions)
            anchors = self._tokenised(anchor_mentions)
            inflected, prefixed = self._compare_phrases(names, anchors)
            # An anchor that is a name in its loose spelling does not count towards the shares.
            anchor_count += len(anchors - names)
            with_ending_count += len(inflected - names)
            with_prefix_count += len(prefixed - names)
        self.endings.anchor_share = with_ending_count / max(anchor_count, 1)
        self.prefixes.anchor_share = with_prefix_count / max(anchor_count, 1)

    def _compare_phrases(self, names: set[Phrase], anchors: set[Phrase]) -> tuple[set[Phrase], set[Phrase]]:
        """Record the affixes by which one page's phrases differ from each other.

        Return the phrases that differ from another in their endings, and those that are another with a prefix.
        """
        inflected: set[Phrase] = set()
        prefixed: set[Phrase] = set()
        for first, second in combinations(names | anchors, 2):
            if len(first) != len(second):
                continue
            for stem, first_ending, second_ending in _differing_endings(first, second):
                # Either ending may replace the other.
                self.endings.add((second_ending, first_ending), stem, is_of_name=first in names)
                self.endings.add((first_ending, second_ending), stem, is_of_name=second in names)
                inflected |= {first, second}
            for plain, longer in ((first, second), (second, first)):
                if prefix := _added_prefix(plain, longer):
                    self.prefixes.add((prefix, ""), stem=plain[0], is_of_name=plain in names)
                    prefixed.add(longer)
        return inflected, prefixed

    def _links_in_context(self, tables: Path) -> Iterator[tuple[str, str, str]]:
        """Yield the text before, the anchor, and the text after, for the first SAMPLED_LINKS links in prose.

        Each side has one character more than the longest affix, to show when a run of letters is too long to be one.
        """
        remaining = SAMPLED_LINKS
        # A row group is a piece of a Parquet file, with the texts of the pages from `first_id` to `last_id`.
        for group in row_groups(tables / "texts"):
            # Only a link in prose has offsets into the text. Those of other links are null, and fail `start < stop`.
            query = f"""
                select source_id, start, stop from {parquet(tables / "links")}
                where source_id between {group.first_id} and {group.last_id} and start < stop limit {remaining}
            """
            links = self._database.connection.execute(query).fetchall()
            rows = group.read()
            texts = dict(zip(rows["page_id"].to_pylist(), rows["text"].to_pylist(), strict=True))
            for page_id, start, stop in links:
                # In a dump that is out of order, another row group may have the page.
                text = texts.get(page_id, "")
                before = text[max(start - MAX_PREFIX - 1, 0) : start]
                after = text[stop : stop + MAX_ENDING + 1]
                yield before, text[start:stop], after
            remaining -= len(links)
            if remaining == 0:
                break

    def read_prose(self, tables: Path) -> None:
        """Gather evidence from the letters that touch links in the articles. `tables` has `texts` and `links`.

        Such letters are an affix if they are few enough, and the anchor has a letter on that side too. The whole anchor
        counts as the stem, and as a name.
        """
        link_count = with_ending_count = with_prefix_count = 0
        for before, anchor, after in self._links_in_context(tables):
            link_count += 1
            prefix = _TRAILING_LETTERS.match(before)
            ending = _LEADING_LETTERS.match(after)
            if prefix and len(prefix[0]) <= MAX_PREFIX and _LEADING_LETTERS.match(anchor):
                self.prefixes.add((prefix[0].translate(self._loose), ""), stem=anchor, is_of_name=True)
                with_prefix_count += 1
            if ending and len(ending[0]) <= MAX_ENDING and _TRAILING_LETTERS.match(anchor):
                self.endings.add((ending[0].translate(self._loose), ""), stem=anchor, is_of_name=True)
                with_ending_count += 1
        self.endings.link_share = with_ending_count / max(link_count, 1)
        self.prefixes.link_share = with_prefix_count / max(link_count, 1)

    def reliable_endings(self, endings: list[Affix]) -> list[Affix]:
        """Return the changes of ending that usually keep a word's meaning.

        Adding -ов does not, for example: the surname Иванов is not the given name Иван. The test is on a sample of
        one-word mentions. Of the pairs that differ by a change, the share MIN_AGREEMENT must have a page in common.
        A change that has no pair in the sample is kept.
        """
        known_endings = {ending for row in endings for ending in (row.affix, row.replaces)}
        # Words are sampled by their first letters, so that all the forms of a stem come together.
        words = self._sample(
            columns="mention, list(page_id)",
            source="(from candidate where mention not like '% %')",
            sample_by=f"mention[:{MIN_STEM}]",
            size=SAMPLED_WORDS,
            group_by="mention",
        )
        # For each stem: the ending and the page ids of each word that is that stem with a known ending.
        forms_by_stem: dict[str, list[tuple[str, set[int]]]] = defaultdict(list)
        for word, page_ids in words:
            word = word.translate(self._loose)
            for stem_length in range(max(MIN_STEM, len(word) - MAX_ENDING), len(word) + 1):
                ending = word[stem_length:]
                if ending in known_endings:
                    forms_by_stem[word[:stem_length]].append((ending, set(page_ids)))
        # For each change: the pairs of words that differ by it, and those of them that have a page in common.
        pairs = Counter[Change]()
        agreeing = Counter[Change]()
        for forms in forms_by_stem.values():
            for (first_ending, first_pages), (second_ending, second_pages) in permutations(forms, 2):
                pairs[first_ending, second_ending] += 1
                if not first_pages.isdisjoint(second_pages):
                    agreeing[first_ending, second_ending] += 1
        return [
            row
            for row in endings
            if agreeing[row.affix, row.replaces] >= MIN_AGREEMENT * pairs[row.affix, row.replaces]
        ]


def learn_affixes(database: Database, lang: str, tables: Path) -> list[Affix]:
    """Return a language's prefixes, and then its endings. A language with little inflection gets none.

    The database must have `candidate`, and the folder `tables` the Parquet tables `texts` and `links`.
    """
    learner = AffixLearner(database, lang)
    learner.read_phrases(PILOT_CANDIDATES)
    learner.read_prose(tables)
    # The large sample is read only if the pilot and the prose have shown that the language has affixes.
    if learner.endings.is_common or learner.prefixes.is_common:
        learner.read_phrases(SAMPLED_CANDIDATES)
    endings = learner.endings.most_productive(MIN_ENDING_SHARE, MAX_ENDINGS)
    prefixes = learner.prefixes.most_productive(MIN_PREFIX_SHARE, MAX_PREFIXES)
    if endings:
        endings = learner.reliable_endings(endings)
    return prefixes + endings
