"""Linking "Curie" as "Marie Curie" is, and "WHO" as "World Health Organization", anywhere in the document.

Editors link only the full name, so the models cannot learn this.
"""

import polars as pl

from mboe_annotate.entity_types.saved import EntityTypes
from mboe_core.rows import overlap
from mboe_dictionaries.lexicon import Lexicon

MEANING = ["entity", "own", "type", "confidence"]
_SPAN = ["doc", "start", "stop"]
# The least share of a word's uses that must have a capital, for it to be a surname and any other short form.
SURNAME_LIKE, NAME_LIKE = 0.02, 0.8
# In a language with endings, a name and its short form may each lose this many letters, down to the shortest stem.
LONGEST_ENDING, SHORTEST_STEM = 3, 4
# How sure a famous surname is of its bearer, without a word such as "President" beside it.
WITHOUT_TITLE = 0.7
# A word that the wiki has more often than this for each link to its bearer mostly means something else, as "Bay" does.
USES_FOR_A_LINK = 10
# As in Henry VIII, and Alexander the Great.
_HAS_NO_SURNAME = r" (\p{Lu}+|[JS]r\.?|\p{Ll}\S*( \S+)?)$"
# An acronym takes the place of a link that only adds an article to it: "the WHO" is no band.
LONGEST_ARTICLE = 4
_ACRONYM = r"^\p{Lu}{2,8}$"
_PART = r"[\p{L}\p{M}&&[^・]]+"


def _forms(links: pl.DataFrame) -> pl.DataFrame:
    """The short forms of the links. One that `is_strong` takes the place of a link that the word has itself."""
    parts, text, is_person = pl.col("parts"), pl.col("text"), pl.col("type") == "PER"
    names = links.drop_nulls("type").with_columns(parts=text.str.extract_all(_PART))
    is_full = parts.list.len() > 1
    last = parts.list.last()
    initials = text.str.extract_all(r"\b\p{Lu}").list.join("")
    forms = (
        (is_person & is_full & ~text.str.contains(_HAS_NO_SURNAME), last, True),
        (is_person & text.str.contains(r"^\p{Han}{3,4}$"), text.str.head(2), True),
        (~is_person & is_full & (initials.str.len_chars() > 2), initials, True),
        (is_person & is_full, parts.list.first(), False),
        (~is_full, text, False),
    )
    # One letter is an initial.
    return pl.concat(
        names.filter(applies, form.str.len_chars() > 1).select(
            "doc", "start", *MEANING, form=form, is_strong=pl.lit(is_strong)
        )
        for applies, form, is_strong in forms
    )


def _defined(links: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """Acronyms in brackets after a name, in any script."""
    acronyms = words.filter(pl.col("is_in_brackets") & pl.col("text").str.contains(_ACRONYM))
    acronyms = pl.concat(acronyms.select("doc", form="text", stop=pl.col("start") - gap) for gap in (1, 2))
    named = links.filter(pl.col("type").is_in(["ORG", "LOC", "MISC"])).join(acronyms, ["doc", "stop"])
    return named.select("doc", "start", *MEANING, "form", is_strong=pl.lit(True))


def _as_stems(rows: pl.DataFrame) -> pl.DataFrame:
    form, size = pl.col("form"), pl.col("form").str.len_chars()
    can_lose = (~form.str.contains(r"\p{Lu}$") & (size >= SHORTEST_STEM + cut) for cut in range(1, LONGEST_ENDING + 1))
    cut = (rows.filter(is_long).with_columns(form.str.head(-at)) for at, is_long in enumerate(can_lose, 1))
    return pl.concat([rows, *cut])


def _following(lexicon: Lexicon, links: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """Each word that is a short form, with the meaning of the nearest full name before it, or else after it."""
    forms = pl.concat([_forms(links), _defined(links, words)]).rename({"start": "named_at"})
    words = words.filter(~pl.col("ends_other_name")).with_columns(form="text")
    if lexicon.is_inflected:
        forms, words = _as_stems(forms), _as_stems(words)
    words, found = words.join(forms, ["doc", "form"], "semi").sort("start"), []
    for is_strong, least in ((True, SURNAME_LIKE), (False, NAME_LIKE)):
        named = forms.filter(is_strong=is_strong).sort("named_at", "form", "entity", "own")
        likely = words.filter((pl.col("name_like") >= least) | pl.col("text").str.contains(_ACRONYM))
        for way in ("backward", "forward"):
            nearest = likely.join_asof(
                named, left_on="start", right_on="named_at", by=["doc", "form"], strategy=way, check_sortedness=False
            )
            found.append(
                nearest.drop_nulls("named_at").sort(-pl.col("form").str.len_chars().cast(pl.Int32), maintain_order=True)
            )
    return pl.concat(found).unique(["doc", "start"], keep="first").select(*_SPAN, "text", *MEANING, "is_strong")


def _replacing(links: pl.DataFrame, new: pl.DataFrame, gives_way: pl.Expr) -> pl.DataFrame:
    """Add the new links. Each takes the place of a link on its own span if that `gives_way`, and of no other."""
    added = pl.col("start") - pl.col("start_old")
    adds_article = (
        added.is_between(1, LONGEST_ARTICLE)
        & pl.col("text").str.contains(_ACRONYM)
        & pl.col("text_old").str.contains(r"^.\p{Ll}")
    )
    paired = new.join(links, ["doc", "stop"], suffix="_old").filter(
        ((added == 0) & gives_way) | (adds_article & pl.col("own_old").is_null())
    )
    links = links.join(paired, ["doc", "stop"], "anti")
    return pl.concat([links, new.filter(~overlap(new, links))], how="diagonal").select(links.columns)


def with_short_forms(lexicon: Lexicon, links: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """The links have LINKS and `is_firm`. A firm link stays, as "Africa" does after a person of that name."""
    is_other = pl.col("entity").ne_missing(pl.col("entity_old")) & pl.col("own_old").is_null()
    # Only its length suggests that a name in Han begins with a surname, and 米国 is no short form of 米国大使.
    is_guess = pl.col("text").str.contains(r"^\p{Han}") & (pl.col("type_old") != "PER")
    gives_way = pl.col("type_old").is_null() | (pl.col("is_strong") & ~pl.col("is_firm") & ~is_guess)
    return _replacing(links, _following(lexicon, links, words), is_other & gives_way)


def with_famous_surnames(
    lexicon: Lexicon, types: EntityTypes, links: pl.DataFrame, words: pl.DataFrame, threshold: float
) -> pl.DataFrame:
    """Link "Trump" to the one person who has most of that surname's links, where the document names no other."""
    page_ids, shares, counts = types.bearers(lexicon.hashes_of(words["text"]))
    words = words.with_columns(entity=lexicon.entities_of(page_ids), share=shares)
    words = words.filter((pl.col("entity") >= 0) & (pl.col("capitalised") <= USES_FOR_A_LINK * pl.Series(counts)))
    word = ("doc", "text")
    words = words.with_columns(pl.col("ends_other_name", "beside_person", "is_inner").any().over(word))
    is_plain_name = pl.col("is_inner") | (pl.col("has_capital") & (pl.col("name_like") >= NAME_LIKE))
    is_name = (pl.col("beside_person") | is_plain_name) & (pl.col("name_like") >= SURNAME_LIKE)
    words = words.filter(is_name & ~pl.col("ends_other_name"))
    confidence = pl.col("share") * pl.when("beside_person").then(1.0).otherwise(WITHOUT_TITLE)
    new = words.select(
        *_SPAN,
        "text",
        "entity",
        "beside_person",
        own=pl.lit(None, pl.UInt32),
        type=pl.lit("PER"),
        confidence=confidence.cast(pl.Float64),
    )
    is_no_person = (pl.col("type_old") != "PER") & pl.col("beside_person") & ~pl.col("is_firm")
    gives_way = pl.col("own_old").is_null() & (pl.col("type_old").is_null() | is_no_person)
    return _replacing(links, new.filter(pl.col("confidence") >= threshold), gives_way)
