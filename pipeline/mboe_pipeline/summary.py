"""What a build says when it ends."""

import re
from typing import Any

from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import say, warn

COLUMN = 15
# Where the singular of the first word is not enough.
_SINGULAR = {
    "copies of pages": "copy of a page",
    "language links of pages that are not articles": "language link of a page that is not an article",
    " that are ": " that is ",
    " that lead ": " that leads ",
    " their ": " its ",
}


def amount(count: int, things: str, width: int = 1) -> str:
    """`count` before a phrase in the plural, which is made singular for one."""
    if count == 1:
        for plural, singular in _SINGULAR.items():
            things = things.replace(plural, singular)
        things = re.sub(r"^(\w+?)(ies|s)\b", lambda word: word[1] + ("y" if word[2] == "ies" else ""), things)
    return f"{count:>{width},} {things}"


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "none"


def counted(title: str, counts: dict[str, int]) -> list[str]:
    reasons = sorted(counts, key=lambda reason: (-counts[reason], reason))
    return [f"  {title}", *(amount(counts[reason], reason, COLUMN) for reason in reasons)] if counts else []


def summarise(manifest: dict[str, Any], folder: DataFolder) -> None:
    lang = manifest["lang"]
    totals = manifest["totals"]

    def total(name: str, width: int = 1) -> str:
        return amount(totals[name], name, width)

    lines = [
        f"{lang}: {manifest['wiki']}" + (f" of {manifest['date']}" if manifest["date"] else ""),
        f"{total('pages', COLUMN)}: {total('articles')} and {total('redirects')}; "
        f"{_share(totals['articles_with_qid'], totals['articles'])} of the articles have a QID",
        f"{total('links', COLUMN)}; {_share(totals['links_with_qid'], totals['links'])} reach a QID",
        f"{total('mentions', COLUMN)}, with {total('candidates')}",
    ]
    lines += counted("Dropped:", manifest["dropped"]) + counted("Not used for mentions:", manifest["unused"])
    say("\n".join(lines))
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
