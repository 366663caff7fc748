"""The settings of one wiki that decide what its wikitext means.

They come from three sources: `wikis.json`, which is bundled with mboe; the header of the wiki's XML dump; and the
wiki's *siteinfo* file, which is a saved answer of the MediaWiki API to `meta=siteinfo`.
"""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from typing import Any

from mboe_core.languages import ALIASES, database_name, language_prefixes
from mboe_core.native.unicode import UNSPACED

# These names work on every wiki, beside its own.
CANONICAL_NAMESPACES = {
    "Media": -2, "Special": -1, "Talk": 1, "User": 2, "User talk": 3, "Project": 4, "Wikipedia": 4, "WP": 4,
    "Project talk": 5, "Wikipedia talk": 5, "File": 6, "Image": 6, "File talk": 7, "Image talk": 7, "MediaWiki": 8,
    "MediaWiki talk": 9, "Template": 10, "Template talk": 11, "Help": 12, "Help talk": 13, "Category": 14,
    "Category talk": 15, "Module": 828, "Module talk": 829,
}  # fmt: skip
FILE_NAMESPACE = CANONICAL_NAMESPACES["File"]
CATEGORY_NAMESPACE = CANONICAL_NAMESPACES["Category"]
# On these wikis, a title may begin with a small letter.
CASE_SENSITIVE_WIKIS = ("jbo", "pwn", "szy", "tay", "tok")
# Language codes that also work as a link prefix for a wiki whose own code is another.
ALTERNATIVE_CODES = ("be-x-old", "yue", "nan", "lzh")
# The link trail of a wiki whose own is not known: any small or caseless letters, of a script that has spaces between
# words. Nearly every wiki in such a script takes its own small letters.
ANY_SMALL_LETTERS = r"/^((?:(?![" + UNSPACED + r"])[\p{Ll}\p{Lo}\p{M}])+)(.*)$/sDu"


@cache
def _bundled_settings() -> dict[str, Any]:
    """Return `wikis.json`: the "interwiki_prefixes" of all wikis, and under "wikis" each one's fields of `Site`."""
    settings: dict[str, Any] = json.loads((files("mboe_pipeline") / "wikis.json").read_bytes())
    return settings


@dataclass(frozen=True)
class Site:
    """One wiki's settings. The three lists of `prefixes` hold what can stand before a colon in a link's target."""

    lang: str
    namespaces: dict[str, int] = field(default_factory=dict)  # the number of each name and alias
    capitalises_titles: bool = True  # whether [[apple]] leads to "Apple"
    # A PHP regular expression whose first group matches the letters that join a link, like the "s" of "[[apple]]s".
    link_trail: str = "/^([a-z]+)(.*)$/sD"
    link_prefix: str = ""  # the contents of a character class: the letters that join a link from the front
    local_prefixes: list[str] = field(default_factory=list)  # those by which the wiki names itself
    language_prefixes: list[str] = field(default_factory=lambda: sorted(language_prefixes()))
    interwiki_prefixes: list[str] = field(default_factory=list)  # those of other sites, such as "wikt"
    variants: list[str] = field(default_factory=list)  # the scripts that the wiki converts between, such as "zh-hans"
    redirect_words: list[str] = field(default_factory=lambda: ["#REDIRECT"])
    templates: dict[str, str] = field(default_factory=dict)  # the pattern of each known template (see `templates.py`)

    @classmethod
    def bundled(cls, lang: str) -> "Site":
        """Return what mboe knows of a wiki before it has seen a dump."""
        # `ALIASES` maps an alternative code to that of its wiki, such as "be-x-old" to "be-tarask".
        own_codes = [lang, *(code for code in ALTERNATIVE_CODES if ALIASES[code] == lang)]
        defaults: dict[str, Any] = {"local_prefixes": own_codes, "link_trail": ANY_SMALL_LETTERS}
        # The wikis are listed by the name of their database, such as "enwiki".
        settings = defaults | _bundled_settings()["wikis"].get(database_name(lang), {})
        settings["namespaces"] = CANONICAL_NAMESPACES | settings.get("namespaces", {})
        return cls(
            lang,
            capitalises_titles=lang not in CASE_SENSITIVE_WIKIS,
            interwiki_prefixes=_bundled_settings()["interwiki_prefixes"],
            **settings,
        )

    def with_namespaces(self, names: dict[str, int], case: str | None) -> "Site":
        """Return a copy with these namespaces added. That of articles, which has no name and the number 0, is skipped.

        `case` is MediaWiki's rule for titles, "first-letter" or "case-sensitive". None keeps the current rule.
        """
        return replace(
            self,
            namespaces=self.namespaces | {name: number for name, number in names.items() if name and number},
            capitalises_titles=(case == "first-letter") if case else self.capitalises_titles,
        )

    def with_siteinfo(self, query: dict[str, Any]) -> "Site":
        """Return a copy updated from the "query" part of a siteinfo file, in either of the API's format versions."""
        general = query["general"]
        namespaces = {}
        for entry in [*query["namespaces"].values(), *query.get("namespacealiases", [])]:
            # Version 1 of the format has a name under "*", and version 2 under "name" or "alias".
            for key in ("*", "name", "alias", "canonical"):
                if key in entry:
                    namespaces[entry[key]] = int(entry["id"])
        # The wiki's spellings of "#REDIRECT" are the aliases of one of its "magic words".
        redirect_aliases = [word["aliases"] for word in query.get("magicwords", []) if word["name"] == "redirect"]
        return replace(
            self.with_namespaces(namespaces, general.get("case")),
            link_trail=general.get("linktrail", self.link_trail),
            link_prefix=general.get("linkprefixcharset", self.link_prefix),
            variants=[variant["code"] for variant in general.get("variants", [])] or self.variants,
            redirect_words=redirect_aliases[0] if redirect_aliases else self.redirect_words,
        )


def is_bundled(lang: str) -> bool:
    """Return whether mboe knows a wiki's namespace aliases without its siteinfo file."""
    return "namespaces" in _bundled_settings()["wikis"].get(database_name(lang), {})
