"""Search for entities by a partial or misspelt name, and resolve the names of entities that a user wants tracked.

`search_entities` serves `mboe search`. `entities_named` serves `mboe track`, which finds the documents that mention
given entities.

A *QID* is a Wikidata id such as Q17. A *mention* is a phrase that may refer to several pages, its *senses*, and a
sense's *commonness* is p(page | mention). *Own names* are names that the user adds to the dictionaries, or blocks.
"""

from collections.abc import Sequence

import polars as pl

from mboe.entities.lookup import best_first, languages_of, look_up
from mboe_annotate.engine import Engine
from mboe_core.errors import MboeError, check_top
from mboe_core.folder import DataFolder
from mboe_core.languages import named_language
from mboe_core.readers.columns import text_column
from mboe_core.runtime.progress import inform
from mboe_dictionaries.entities import search
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.own_names.reading import LINK

# The longest query. No title is longer, since MediaWiki limits one to 255 bytes.
MAX_CHARACTERS = 300
SUGGESTIONS = 3  # the number of similar titles that an error message offers
SENSES_IN_HINT = 5  # the number of a mention's senses that an error message lists


def search_entities(folder: DataFolder, text: str, lang: str | None, top: int) -> pl.DataFrame:
    """Return the `top` entities whose titles have the words of `text`, in `lang` or else in every built language.

    The most linked come first, and fuzzy matches follow the rest. `name` is the title or redirect that matched, and
    `lead` is the article's first sentence.
    """
    check_top(top)
    # `text_column` refuses what is not a string, and repairs invalid Unicode.
    text = text_column([text])[0].as_py().strip()
    if len(text) > MAX_CHARACTERS:
        raise MboeError(f"A name has up to {MAX_CHARACTERS} characters. To find entities in a text, use `mboe detect`.")
    parts = []
    for code in languages_of(folder, lang):
        index = open_index(folder, code)
        found = search.search(index, text, top)
        rows = found["row"].to_numpy()  # the pages' numbers in the index
        parts.append(found.hstack(index.pages(rows)).with_columns(index.first_sentences(rows), lang=pl.lit(code)))
    # `is_near` marks a fuzzy match.
    found = pl.concat(parts).sort("is_near", -pl.col("links"), maintain_order=True)
    # An entity that several languages have is listed once.
    found = found.filter(pl.col("qid").is_null() | pl.col("qid").is_first_distinct()).head(top)
    return found.select("lang", "page_id", "title", "qid", "name", "links", "lead")


def suggestions(folder: DataFolder, text: str, lang: str | None) -> str:
    """Return " Did you mean ...?", to append to the message for an unknown name, or "" if no title is similar."""
    found = search_entities(folder, text[:MAX_CHARACTERS], lang, SUGGESTIONS)
    names = [f"{title} ({qid})" if qid else title for title, qid in found["title", "qid"].rows()]
    return f" Did you mean {' or '.join(names)}?" if names else ""


def _borrowed_page(engine: Engine, name: str) -> tuple[str, str] | None:
    """Return the QID and title of an entity that some wiki borrows. Its lender may not be in the data folder."""
    linkers = (engine.linker(lang) for lang in engine.folder.languages() if not engine.refusal(lang))
    return next(filter(None, (linker.borrowed_page(name.strip()) for linker in linkers)), None)


def _entity_id(engine: Engine, name: str, lang: str | None) -> str:
    """Return the id of the page that a QID, title, page id or URL names, and tell the user which page that is.

    The id is the QID, or `lang:page_id` for a page that has none. A page in `lang` is preferred. A name that is only a
    mention is refused, and the error lists its senses.
    """
    folder = engine.folder
    try:
        found = look_up(folder, name, lang=None)  # every page that the name may stand for, in every built language
    except MboeError as error:  # as for the URL of a page in a language that is not built
        raise MboeError(f"The entity {name!r} cannot be looked up. {error} Its QID needs no such build.") from error
    # Put the pages in `lang` first, and then the English ones. Matches by page id and disambiguation pages come last.
    found = best_first(found, lang)
    # `label` is how messages show a page, such as "Japan (Q17)".
    qid_or_remark = pl.coalesce("qid", pl.format("no QID, so only in {}", "lang"))
    found = found.with_columns(label=pl.format("{} ({})", "title", qid_or_remark))
    # `match` says how the name was read. A page has a `commonness` only if the name is one of its mentions.
    pages = found.filter(pl.col("match").is_in(["qid", "title", "page_id"]))
    senses = found.drop_nulls("commonness")
    if pages.is_empty() and (borrowed := _borrowed_page(engine, name)):
        qid, title = borrowed
        inform(f"Tracking {title} ({qid}).")
        return qid
    if pages.is_empty():
        sense_labels = ", ".join(senses["label"].unique(maintain_order=True).head(SENSES_IN_HINT))
        if sense_labels:
            hint = f"It may mean {sense_labels}. Give one's QID or title"
        else:
            hint = "Check it with `mboe lookup`, build a wiki that has it, or list it in --names"
        did_you_mean = suggestions(folder, name, lang=None)
        raise MboeError(f"No article in {', '.join(folder.languages())} is {name!r}. {hint}.{did_you_mean}")

    page = pages.row(0, named=True)
    message = f"Tracking {page['label']}."
    most_common_sense = senses.filter(lang=page["lang"]).sort("commonness", descending=True)["label"].first()
    if most_common_sense not in (None, page["label"]):
        message += f" That name more often means {most_common_sense!s}."
    inform(message)
    return str(page["qid"] or f"{page['lang']}:{page['page_id']}")


def entities_named(engine: Engine, names: Sequence[str], lang: str | None) -> set[str]:
    """Return the ids of the entities to track, given as ids, titles or URLs. `engine` is the linker that will run.

    An id is a QID, an id from the user's own names, or `lang:page_id` for a page with no QID. The own names are tried
    first. A title is then read in `lang`, or else in the engine's hub (the language of the titles that it reports), and
    after that in English. `names` may be empty only if the engine keeps to some types, whose entities are all tracked.
    """
    if not names and not engine.linking.types:
        raise MboeError("No entity is given. Name one with --entity, by its QID, title or URL, or a kind with --type.")
    own_names = engine.linking.names
    preferred_lang = named_language(lang) or engine.linking.hub  # "auto" names no language
    # The user's own entities can be named by their title, their name or their id.
    own_ids: dict[str | None, str | None] = {}
    if own_names:
        for own_name in own_names.names:
            if own_name.action == LINK:  # it adds a name, and does not block one
                own_ids[own_name.title] = own_name.id
                own_ids[own_name.name] = own_name.id
        for own_id in own_names.ids:
            own_ids[own_id] = own_id
    return {own_ids.get(name) or _entity_id(engine, name, preferred_lang) for name in map(str, names)}
