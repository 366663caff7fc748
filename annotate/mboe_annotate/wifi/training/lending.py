"""Make a `Loan`: choose the lender's names, learn from the titles that the two wikis share, and index the result.

This reads only the lender's index of entities, its dictionary and its types, all of which a pack has. A *word* here is
the hash of its folded code points, unless it is said to be a number. An *entity* is a row of the loan's entities.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, PER
from mboe_annotate.entity_types.saved import EntityTypes, take_or
from mboe_annotate.linking.linker import NO_ENTITY
from mboe_annotate.wifi.borrowing.loan import (
    MANY_TITLES,
    SAME_WORD,
    Entities,
    Forms,
    Loan,
    Sounds,
    Spellings,
    beginning_bit,
    hash_index,
)
from mboe_annotate.wifi.borrowing.transliteration import LONGEST_ENDING, SHORTEST_STEM
from mboe_annotate.wifi.settings import BORROWING
from mboe_annotate.wifi.training.aligning import Learned, folded, learn_transliteration
from mboe_core.arrays import Array
from mboe_core.native import strings
from mboe_core.native.hashing import extend
from mboe_core.native.jit import kernel
from mboe_dictionaries.entities.arrays import positions
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.thresholds import MIN_COMMONNESS, MIN_LINK_PROBABILITY

# Nothing shows where a word ends in Han or hiragana, so the generator does not read those.
_LETTER = r"[\p{L}\p{M}\p{N}--\p{Han}\p{Hiragana}]"
_WORD = f"{_LETTER}+"
_QUALIFIER = r"\s*[(（].*"
_NAMES_PER_ENTITY = 8
_ENTITIES_AT_ONCE = 100_000
_MOST_PAGES = 300_000  # among which the shared titles are sought
_MOST_TITLES = 30_000  # of the shared ones, which are enough to learn from
_MOST_FORMS = 30_000  # of their words
_LONGEST_TITLE = 4  # in words
_WORDS_PER_SOUND = 12
_MIN_SOUND_PROBABILITY = 0.03
_MIN_SOUND_FREQUENCY = 1e-7
# How much rarer than a name itself its other forms are taken to be.
_SHORTENED = 0.3
_REVERSED = 0.2
_JOINED = 0.1
# A surname has this share of its bearer's links, and this much of the commonness that the bearer's share suggests.
_SURNAME_LINKS = 0.1
_SURNAME_COMMONNESS = 0.3
_CLIPPED = 0.2  # how much rarer a translated word is without its last letter, which an ending may replace
_BLOOM_BYTES_PER_FORM = 2


class Lender(NamedTuple):
    """What is read of the lending wiki."""

    pages: EntityIndex
    lexicon: Lexicon
    types: EntityTypes


@kernel
def _hash_rows(matrix: Array, out: Array) -> None:
    for row in range(len(matrix)):
        for value in matrix[row]:
            if value:
                out[row] = extend(out[row], value)


def _hashes(points: Array) -> Array:
    """Return the hash of each row of a word matrix, which is 0 for an empty one."""
    out = np.zeros(len(points), np.uint64)
    _hash_rows(points, out)
    return out


def _lent_entities(lender: Lender, lexicon: Lexicon, types: EntityTypes) -> pl.DataFrame:
    """Return the lender's most linked named entities, with their `row` in its index and the columns of `Entities`."""
    pages = lender.pages.arrays
    kinds = lender.types.kinds(pages["page_id"])
    is_article = (pages["next_page"] < 0) & ~pages["is_disambiguation"]
    rows = np.flatnonzero(is_article & (pages["item"] > 0) & (kinds != COMMON) & (kinds != CALENDAR))
    rows = rows[(-pages["popularity"][rows]).argsort(kind="stable")[: BORROWING.most_names]]
    items = pages["item"][rows]
    by_item = lexicon.items.argsort(kind="stable")
    local = take_or(by_item, positions(lexicon.items[by_item], items), NO_ENTITY).astype(np.int32)
    # An entity that this wiki has keeps the type that it has here.
    kinds = np.where(local >= 0, types.kinds(lexicon.page_ids[local]), kinds[rows])
    columns = {"row": rows, "item": items, "kind": kinds, "links": pages["popularity"][rows], "local": local}
    return pl.DataFrame(columns).unique("item", keep="first", maintain_order=True)


def _surnames(lender: Lender, entities: pl.DataFrame) -> pl.DataFrame:
    """Return rows as `_names_of` does, for the last words of the people whom those words most often mean."""
    people = entities.filter(pl.col("kind") == PER).with_columns(name=pl.col("name").str.extract(r"\s(\S+)$"))
    people = people.drop_nulls("name")
    known = lender.types.name_statistics
    rows = positions(known.surnames, lender.lexicon.hashes_of(people["name"]))
    bearer_share = take_or(known.bearer_shares, rows, 0).astype(np.float64)
    people = people.with_columns(commonness=bearer_share * _SURNAME_COMMONNESS)
    people = people.filter(take_or(known.bearers, rows, -1) == people["page_id"].to_numpy())
    return people.select("entity", "name", pl.col("links") * _SURNAME_LINKS, "commonness", link_probability=0.0)


def _names_of(lender: Lender, entities: pl.DataFrame) -> pl.DataFrame:
    """Return a row of entity, name, links, commonness and link_probability for the usual names of some entities."""
    rows = entities["row"].to_numpy()
    entities = entities.with_columns(
        name=lender.pages.titles(rows).str.replace(_QUALIFIER, "").str.to_lowercase(),
        page_id=lender.pages.arrays["page_id"][rows],
    )
    anchors = lender.pages.names(rows, _NAMES_PER_ENTITY)
    anchors = entities[anchors["at"]].select("entity", "page_id").hstack(anchors.select("links", name="mention"))
    titles = entities.select("entity", "page_id", links=pl.lit(1, pl.Int32), name="name")
    names = pl.concat([anchors, titles]).group_by("entity", "page_id", "name", maintain_order=True).sum()
    keys = lender.lexicon.keys_of(names["name"])
    senses = lender.lexicon.candidates_of(keys, lender.lexicon.entities_of(names["page_id"].to_numpy()))
    stored = lender.lexicon.candidates
    names = names.select("entity", "name", pl.col("links").cast(pl.Float64)).with_columns(
        commonness=take_or(stored.commonness, senses, 0).astype(np.float64),
        link_probability=take_or(stored.link_probability, keys, 0).astype(np.float64),
    )
    names = names.filter(pl.col("link_probability") >= MIN_LINK_PROBABILITY, pl.col("links") > 0)
    names = pl.concat([names, _surnames(lender, entities)]).unique(
        ["entity", "name"], keep="first", maintain_order=True
    )
    # A name with a comma or a bracket is more than a name, as "Paris, Texas" is.
    is_plain = pl.col("name").str.contains(r"^[\p{L}\p{M}\p{N}\s.'’-]*$") & pl.col("name").str.contains(r"\p{L}{2}")
    return names.filter(is_plain, pl.col("commonness") >= MIN_COMMONNESS)


def _lent_names(lender: Lender, entities: pl.DataFrame) -> pl.DataFrame:
    """Return the most linked of all the entities' names. Only that many are in memory, beside one batch."""
    names = _names_of(lender, entities.clear())
    for batch in entities.iter_slices(_ENTITIES_AT_ONCE):
        names = pl.concat([names, _names_of(lender, batch)])
        names = names.sort("links", descending=True, maintain_order=True).head(BORROWING.most_names)
    return names


def _particles(titles: pl.Series) -> pl.Series:
    """Return the words that mostly have no capital between two other words of a title, such as "of" and "van"."""
    inner = titles.str.replace(_QUALIFIER, "").str.extract_all(_WORD).list.slice(1).list.reverse().list.slice(1)
    words = inner.explode().drop_nulls().rename("word").to_frame()
    is_lower = pl.col("word").str.contains(r"^\p{Ll}")
    shares = words.group_by(folded=pl.col("word").str.to_lowercase()).agg(share=is_lower.mean())
    return shares.filter(pl.col("share") > 0.5)["folded"]


def _forms(names: pl.DataFrame, particles: pl.Series) -> pl.DataFrame:
    """Return the rows of `names` once for each of their forms, with its `words` as strings and its share of `links`."""
    words = pl.col("words")
    whole = names.with_columns(words=pl.col("name").str.extract_all(_WORD)).drop("name")
    content = words.list.eval(pl.element().filter(~pl.element().is_in(particles.implode())))
    short = whole.with_columns(content, length=words.list.len()).filter(words.list.len() >= 2)
    # Languages order the words of a place or an organisation in their own ways, and some write them as one.
    things = short.filter(pl.col("kind") != PER, words.list.len() <= 3)
    pairs = things.filter(words.list.len() == 2, pl.col("links") >= BORROWING.min_joined_links)
    variants = [
        (_SHORTENED, short.filter(words.list.len() < pl.col("length"))),
        (_REVERSED, things.with_columns(words.list.reverse())),
        (_JOINED, pairs.with_columns(pl.concat_list(words.list.join("")))),
    ]
    others = (part.drop("length").with_columns(pl.col("links") * share) for share, part in variants)
    return pl.concat([whole, *others]).filter(words.list.len() <= BORROWING.longest_name)


def _words_of(titles: pl.Series, alphabet: Array, name: str) -> pl.DataFrame:
    """Return a row for each word of each short title, with its `title`'s position, its hash and its text."""
    words = titles.str.replace(_QUALIFIER, "").str.to_lowercase().str.extract_all(_WORD).rename(f"{name}_text")
    rows = words.to_frame().with_row_index("title").filter(words.list.len().is_between(1, _LONGEST_TITLE))
    rows = rows.explode(words.name)
    rows = rows.with_columns(pl.Series(name, _hashes(folded(alphabet, rows[words.name]))))
    return rows.filter(pl.col(name) > 0).unique(["title", name], keep="first", maintain_order=True)


def _shared_titles(lender: Lender, own: EntityIndex) -> pl.DataFrame:
    """Return a row of item, source and target for the most linked pages and redirects that have a title in the lender.

    That title comes from the page's item, or else from its language link.
    """
    by_popularity = (-own.arrays["popularity"]).argsort(kind="stable")[:_MOST_PAGES]
    articles = own.candidates(by_popularity)
    items = own.items(articles)
    sources = lender.pages.titles(lender.pages.by_item(items)).to_list()
    for link in own.langlinks(articles, lender.lexicon.lang):
        sources[link.at] = sources[link.at] or link.title
    titles = pl.DataFrame(
        {"item": items, "source": pl.Series(sources, dtype=pl.String), "target": own.titles(by_popularity)}
    )
    # A redirect may be a quite different name, whose words need not translate the title's one by one.
    has_words = pl.any_horizontal(pl.col("source", "target").str.contains(" "))
    titles = titles.with_columns(may_differ=has_words & (articles != by_popularity))
    return titles.filter(pl.col("source") != "").head(_MOST_TITLES)


def _title_pairs(titles: pl.DataFrame, alphabet: Array) -> pl.DataFrame:
    """Return every pair of a `source` word and a `target` word in each of the `_shared_titles`."""
    # One word may stand for several, as "Кейптаун" does for "Cape Town".
    joined = pl.col("source").str.replace(_QUALIFIER, "").str.replace_all(r"[\s-]", "")
    is_one_word = ~pl.col("target").str.replace(_QUALIFIER, "").str.contains(r"[\s・-]")
    titles = titles.with_columns(source=pl.when(is_one_word).then(joined).otherwise("source"))
    sources, targets = (_words_of(titles[name], alphabet, name) for name in ("source", "target"))
    pairs = sources.join(targets, "title", maintain_order="left_right")
    return pairs.hstack(titles.select("item", "may_differ")[pairs["title"]])


def _name_words(texts: pl.Series) -> pl.Series:
    """Return the distinct words of some texts that have a capital, or are in a script that has none."""
    words = texts.str.extract_all(_WORD).explode().unique(maintain_order=True)
    return words.filter(words.str.contains(r"^[\p{Lu}\p{Lo}]")).str.to_lowercase().unique(maintain_order=True)


def _with_word_forms(pairs: pl.DataFrame, words: pl.Series) -> pl.DataFrame:
    """Return each pair's source with the `words` of running text that start like its target, which show the endings."""
    text = pl.col("target_text")
    length = text.str.len_chars()
    stems = pairs.filter(length > SHORTEST_STEM + 1).select("source_text", stem=text.str.head(-1), title_word=text)
    forms = words.rename("target_text").to_frame()
    cut = pl.concat(forms.with_columns(stem=text.str.head(-letters)) for letters in range(1, LONGEST_ENDING + 1))
    found = cut.join(stems, "stem", maintain_order="left_right").filter(text != pl.col("title_word"))
    return found.select("source_text", "target_text").unique(maintain_order=True).head(_MOST_FORMS)


def _learn(
    pairs: pl.DataFrame, name_words: pl.Series, lender_words: Array, alphabet: Array
) -> tuple[Learned, pl.DataFrame]:
    """Learn the transliteration. Also return the `pairs`, with the `posterior` that each is one."""
    columns = ["source_text", "target_text"]
    distinct = (
        pairs.select(columns).unique(maintain_order=True).filter(~pl.any_horizontal(pl.all().str.contains(r"\d")))
    )
    own_words = folded(alphabet, distinct["target_text"].unique(maintain_order=True))

    def learned_from(rows: pl.DataFrame) -> Learned:
        sources, targets = (folded(alphabet, rows[name]) for name in columns)
        return learn_transliteration(sources, targets, lender_words, own_words)

    # The titles alone show which pairs are transliterations, and then the forms of those show the endings too.
    distinct = distinct.with_columns(posterior=learned_from(distinct).posterior)
    forms = _with_word_forms(distinct.filter(pl.col("posterior") > 0.5), name_words)
    learned = learned_from(pl.concat([distinct.select(columns), forms]))
    return learned, pairs.join(distinct, columns, "left", maintain_order="left").fill_null(0)


def _translations(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return the pairs of words that go together in titles, with a probability, and the item of the first such title.

    Each title's words are aligned by competitive linking (Melamed, 2000): two that are each other's only best match are
    linked, and then the rest compete again. The score is the words' Dice coefficient over all the titles, plus the
    probability that they are a transliteration.
    """
    titles_with = {name: pl.col("title").n_unique().over(name) for name in ("source", "target")}
    dice = 2 * pl.len().over("source", "target") / (titles_with["source"] + titles_with["target"])
    pairs = pairs.with_columns(score=dice + pl.col("posterior"), source_titles=titles_with["source"])
    is_best = [pl.col("score").rank("max", descending=True).over("title", name) == 1 for name in titles_with]
    linked = []
    for _ in range(_LONGEST_TITLE):
        pairs = pairs.with_columns(is_linked=pl.all_horizontal(is_best))
        linked.append(pairs.filter("is_linked"))
        pairs = pairs.filter(~pl.any_horizontal(pl.col("is_linked").any().over("title", name) for name in titles_with))
    aligned = pl.concat(linked).filter(pl.col("source") != pl.col("target"))
    return aligned.group_by("source", "target", maintain_order=True).agg(
        pl.first("target_text", "item"), titles=pl.len(), probability=pl.len() / (pl.first("source_titles") + 1)
    )


def _spellings(words: pl.DataFrame, translations: pl.DataFrame, entities: pl.DataFrame, alphabet: Array) -> Spellings:
    """Index the lender's `words` as they are, and their translations, whole and without their last letter."""
    translations = translations.join(words.select("word", source="hash"), "source", maintain_order="left")
    translations = translations.join(entities.select("item", "entity"), "item", "left", maintain_order="left")
    origin = pl.when(pl.col("titles") == 1).then("entity").fill_null(MANY_TITLES)
    whole = translations.select("word", "target_text", "probability", origin=origin.cast(pl.Int32))
    stems = whole.filter(pl.col("target_text").str.len_chars() > SHORTEST_STEM + 1)
    stems = stems.with_columns(pl.col("target_text").str.head(-1), pl.col("probability") * _CLIPPED)
    translated = pl.concat([whole, stems])
    translated = translated.with_columns(hash=_hashes(folded(alphabet, translated["target_text"])))
    same = words.with_columns(probability=BORROWING.same_word_probability, origin=pl.lit(SAME_WORD, pl.Int32))
    rows = pl.concat(part.select("hash", "word", "probability", "origin") for part in (same, translated))
    keys, order = hash_index(rows["hash"].to_numpy())
    word, probability, origins = (rows[name].to_numpy()[order] for name in ("word", "probability", "origin"))
    return Spellings(keys, word, probability.astype(np.float32), origins)


def _sounds(learned: Learned, letters: Array, frequency: Array) -> Sounds:
    """Index the lender's words by their sounds, and keep the likeliest words of each."""
    sounds = learned.sounds(letters)
    is_likely = pl.col("probability") >= _MIN_SOUND_PROBABILITY
    sounds = sounds.with_columns(pl.col("probability") * frequency[sounds["word"].to_numpy()], is_likely=is_likely)
    # The unlikely sounds of a frequent word are worth keeping too.
    sounds = sounds.filter(pl.col("is_likely") | (pl.col("probability") >= _MIN_SOUND_FREQUENCY))
    sounds = sounds.sort("probability", descending=True, maintain_order=True)
    sounds = sounds.filter(pl.int_range(pl.len()).over("sound") < _WORDS_PER_SOUND)
    keys, order = hash_index(sounds["sound"].to_numpy())
    words = sounds["word"].to_numpy()[order].astype(np.int32)
    spelled = letters[words]
    starts = np.append(0, np.count_nonzero(spelled, 1).cumsum()).astype(np.int32)
    return Sounds(keys, words, sounds["probability"].cast(pl.Float32).to_numpy()[order], spelled[spelled > 0], starts)


@kernel
def _hash_forms(words: Array, starts: Array, beginnings: Array, out: Array) -> None:
    """Write the hash of each form's word numbers to `out`, and add the hashes of its `beginnings` to that filter."""
    for form in range(len(out)):
        state = np.uint64(0)
        for position in range(starts[form], starts[form + 1]):
            if position > starts[form]:
                byte, bit = beginning_bit(beginnings, state)
                beginnings[byte] |= bit
            state = extend(state, words[position])
        out[form] = state


def _indexed_forms(forms: pl.DataFrame, word_numbers: Array) -> Forms:
    """Index the forms, whose words have these numbers, end to end. Each keeps its most linked senses."""
    starts = np.append(0, forms["words"].list.len().cum_sum().to_numpy())
    beginnings = np.zeros(_BLOOM_BYTES_PER_FORM * len(forms) + 1, np.uint8)
    hashes = np.empty(len(forms), np.uint64)
    _hash_forms(word_numbers, starts, beginnings, hashes)
    senses = forms.drop("words").with_columns(hash=hashes).sort("frequency", descending=True, maintain_order=True)
    senses = senses.unique(["hash", "entity"], keep="first", maintain_order=True)
    senses = senses.filter(pl.int_range(pl.len()).over("hash") < BORROWING.max_senses)
    keys, order = hash_index(senses["hash"].to_numpy())
    senses = senses[order]
    shares = ((senses[name] * 255).round().cast(pl.UInt8).to_numpy() for name in ("commonness", "link_probability"))
    frequency = senses["frequency"].cast(pl.Float32).to_numpy()
    return Forms._make(
        (keys, beginnings, senses["entity"].to_numpy(), frequency, *shares, senses["is_title"].to_numpy())
    )


def _vocabulary(forms: pl.DataFrame, alphabet: Array) -> tuple[pl.DataFrame, Array]:
    """Number the words of the forms. Return a row for each, and the numbers of all the forms' words, end to end."""
    uses = forms.select("frequency", text="words").explode("text")
    texts = uses["text"].unique(maintain_order=True)
    uses = uses.join(
        texts.to_frame().with_columns(hash=_hashes(folded(alphabet, texts))), "text", maintain_order="left"
    )
    words = uses.group_by("hash", maintain_order=True).agg(pl.first("text"), pl.sum("frequency"))
    words = words.with_columns(word=pl.int_range(pl.len(), dtype=pl.Int32))
    return words, uses.join(words.select("hash", "word"), "hash", maintain_order="left")["word"].to_numpy()


def chosen_names(lender: Lender, lexicon: Lexicon, types: EntityTypes) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the entities to lend, with their titles, and their names. Only an entity that keeps a name is lent."""
    number = pl.int_range(pl.len(), dtype=pl.Int32)
    entities = _lent_entities(lender, lexicon, types).with_columns(entity=number)
    names = _lent_names(lender, entities)
    entities = entities.filter(pl.col("entity").is_in(names["entity"].implode()))
    names = names.with_columns(entity=entities["entity"].search_sorted(names["entity"]).cast(pl.Int32))
    return entities.with_columns(entity=number, title=lender.pages.titles(entities["row"].to_numpy())), names


def lend(
    lender: Lender, pages: EntityIndex, lexicon: Lexicon, types: EntityTypes, texts: pl.Series, article_count: int
) -> Loan:
    """Return the loan to a wiki that has this index, lexicon and types. `texts` is a sample of its articles."""
    alphabet = lexicon.matcher.keys.alphabet
    entities, names = chosen_names(lender, lexicon, types)
    titles = entities["title"]
    is_title = pl.col("name") == titles.str.to_lowercase().gather(names["entity"])
    names = names.with_columns(kind=entities["kind"].gather(names["entity"]), is_title=is_title)
    forms = _forms(names, _particles(titles))
    forms = forms.with_columns(frequency=pl.col("links") / names["links"].sum())
    words, word_numbers = _vocabulary(forms, alphabet)
    points = folded(alphabet, words["text"])
    learned, pairs = _learn(_title_pairs(_shared_titles(lender, pages), alphabet), _name_words(texts), points, alphabet)

    letters = learned.source.letters(points)
    frequency = words["frequency"].cast(pl.Float32).to_numpy()
    entities = entities.with_columns(
        share=(pl.col("links") / pl.col("links").cast(pl.Int64).sum()).fill_nan(0).cast(pl.Float32)
    )
    columns = (entities[name].to_numpy() for name in ("item", "kind", "share", "local"))
    return Loan(
        model=learned.model,
        word_frequency=frequency,
        spellings=_spellings(words, _translations(pairs.filter(~pl.col("may_differ"))), entities, alphabet),
        sounds=_sounds(learned, letters, frequency),
        forms=_indexed_forms(forms, word_numbers),
        entities=Entities._make((*columns, *strings.from_arrow(titles.to_arrow()))),
        prose_words=np.array([texts.str.count_matches(_WORD).cast(pl.Int64).sum() * article_count / len(texts) + 1]),
    )
