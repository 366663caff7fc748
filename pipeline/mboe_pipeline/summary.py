"""The summary that is printed at the end of a build, and the wording of counts in messages.

A build's *manifest* records its `totals` (the numbers of articles, links and so on), and two counts by reason: what the
build `dropped`, and what it kept in the tables but left `unused` in the dictionary. A *QID* is a Wikidata item's id.
"""

import re
from typing import Any

from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import inform, warn

COUNT_WIDTH = 15  # the summary's counts are right-aligned to this many characters
# Replacements for the phrases in which more than the first word changes in the singular.
_SINGULAR = {
    "copies of pages": "copy of a page",
    "language links of pages that are not articles": "language link of a page that is not an article",
    " that are ": " that is ",
    " that lead ": " that leads ",
    " their ": " its ",
}


def amount(count: int, things: str, width: int = 1) -> str:
    """Put a count, right-aligned to `width`, before a plural phrase: "1,200 links", but "1 link" and "1 entity"."""
    if count == 1:
        for plural, singular in _SINGULAR.items():
            things = things.replace(plural, singular)
        # Make the first word singular.
        things = re.sub(r"^(\w+?)(ies|s)\b", _singular_word, things)
    return f"{count:>{width},} {things}"


def _singular_word(plural: re.Match[str]) -> str:
    """Return the singular of a word that was matched as a stem and the ending "ies" or "s"."""
    stem, ending = plural.groups()
    return f"{stem}y" if ending == "ies" else stem


def _percentage(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "none"


def reason_lines(title: str, counts: dict[str, int]) -> list[str]:
    """Return a title, and under it a line for each reason with its count, largest first. No reasons give no lines."""
    if not counts:
        return []
    reasons = sorted(counts, key=lambda reason: (-counts[reason], reason))
    return [f"  {title}", *(amount(counts[reason], reason, COUNT_WIDTH) for reason in reasons)]


def summarise(manifest: dict[str, Any], folder: DataFolder) -> None:
    """Print what a build holds and what it left out. Warn if it has no links, or no QIDs.

    `folder` is the data folder, which a warning needs in order to spell out the command to run.
    """
    lang = manifest["lang"]
    totals = manifest["totals"]

    def total(name: str, width: int = 1) -> str:
        """Return one of the totals with its name, as in "1,200 links"."""
        return amount(totals[name], name, width)

    of_date = f" of {manifest['date']}" if manifest["date"] else ""
    lines = [
        f"{lang}: {manifest['wiki']}{of_date}",
        f"{total('pages', COUNT_WIDTH)}: {total('articles')} and {total('redirects')}; "
        f"{_percentage(totals['articles_with_qid'], totals['articles'])} of the articles have a QID",
        f"{total('links', COUNT_WIDTH)}; {_percentage(totals['links_with_qid'], totals['links'])} reach a QID",
        f"{total('mentions', COUNT_WIDTH)}, with {total('candidates')}",
    ]
    lines += reason_lines("Dropped:", manifest["dropped"])
    lines += reason_lines("Not used for mentions:", manifest["unused"])
    inform("\n".join(lines))
    if not totals["links"]:
        warn(
            f"{lang}: the dump has no links: {total('articles')}, {totals['texts']:,} with text. "
            "Mentions come from titles alone. Check that it is a pages-articles dump of a wiki that has articles."
        )
    if totals["articles"] and not totals["articles_with_qid"]:
        warn(
            f"{lang}: no page has a QID, so its entities are not shared with other languages. "
            f"Build again with the wiki's page_props file as another --dump, or run {folder.command('wikidata')}."
        )
