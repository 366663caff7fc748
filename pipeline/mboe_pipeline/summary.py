"""What a build says when it ends."""

from typing import Any

from mboe_core.progress import say, warn


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "none"


def counted(title: str, counts: dict[str, int]) -> list[str]:
    reasons = sorted(counts, key=lambda reason: (-counts[reason], reason))
    return [f"  {title}", *(f"{counts[reason]:>15,} {reason}" for reason in reasons)] if counts else []


def summarise(manifest: dict[str, Any]) -> None:
    lang, totals = manifest["lang"], manifest["totals"]
    lines = [
        f"{lang}: {manifest['wiki']}" + (f" of {manifest['date']}" if manifest["date"] else ""),
        f"{totals['pages']:>15,} pages: {totals['articles']:,} articles and {totals['redirects']:,} redirects; "
        f"{_share(totals['articles_with_qid'], totals['articles'])} of the articles have a QID",
        f"{totals['links']:>15,} links; {_share(totals['links_with_qid'], totals['links'])} reach a QID",
        f"{totals['mentions']:>15,} mentions, with {totals['candidates']:,} candidates",
    ]
    lines += counted("Dropped:", manifest["dropped"]) + counted("Not used for mentions:", manifest["unused"])
    say("\n".join(lines))
    if not totals["links"]:
        warn(
            f"{lang}: the dump has no links: {totals['articles']:,} articles, {totals['texts']:,} of them with text. "
            "Mentions come from titles alone. Check that it is a pages-articles dump of a wiki that has articles."
        )
    if totals["articles"] and not totals["articles_with_qid"]:
        warn(
            f"{lang}: no page has a QID, so its entities are not shared with other languages. "
            "Build again with the wiki's page_props file as another --dump, or run `mboe wikidata`."
        )
