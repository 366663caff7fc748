"""The settings of one wiki that decide what its wikitext means."""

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
CASE_SENSITIVE_WIKIS = ("jbo", "pwn", "szy", "tay", "tok")
# For a wiki whose link trail is not known. Nearly all that have spaces between words take their own small letters.
ANY_SMALL_LETTERS = r"/^((?:(?![" + UNSPACED + r"])[\p{Ll}\p{Lo}\p{M}])+)(.*)$/sDu"


@cache
def _bundled() -> dict[str, Any]:
    settings: dict[str, Any] = json.loads((files("mboe_pipeline") / "wikis.json").read_bytes())
    return settings


@dataclass(frozen=True)
class Site:
    lang: str
    namespaces: dict[str, int] = field(default_factory=dict)
    capitalises_titles: bool = True
    link_trail: str = "/^([a-z]+)(.*)$/sD"
    link_prefix: str = ""
    local_prefixes: list[str] = field(default_factory=list)
    language_prefixes: list[str] = field(default_factory=lambda: sorted(language_prefixes()))
    interwiki_prefixes: list[str] = field(default_factory=list)
    variants: list[str] = field(default_factory=list)
    redirect_words: list[str] = field(default_factory=lambda: ["#REDIRECT"])
    templates: dict[str, str] = field(default_factory=dict)

    @classmethod
    def bundled(cls, lang: str) -> "Site":
        """What mboe knows of a wiki before it has seen a dump."""
        codes = [lang, *(code for code in ("be-x-old", "yue", "nan", "lzh") if ALIASES[code] == lang)]
        assumed: dict[str, Any] = {"local_prefixes": codes, "link_trail": ANY_SMALL_LETTERS}
        settings = assumed | _bundled()["wikis"].get(database_name(lang), {})
        return cls(
            lang,
            capitalises_titles=lang not in CASE_SENSITIVE_WIKIS,
            interwiki_prefixes=_bundled()["interwiki_prefixes"],
            **settings | {"namespaces": CANONICAL_NAMESPACES | settings.get("namespaces", {})},
        )

    def with_namespaces(self, names: dict[str, int], case: str | None) -> "Site":
        return replace(
            self,
            namespaces=self.namespaces | {name: number for name, number in names.items() if name and number},
            capitalises_titles=case == "first-letter" if case else self.capitalises_titles,
        )

    def with_siteinfo(self, query: dict[str, Any]) -> "Site":
        """Add the API's answer to `meta=siteinfo`, in either of its format versions."""
        general = query["general"]
        names = {
            entry[key]: int(entry["id"])
            for entry in [*query["namespaces"].values(), *query.get("namespacealiases", [])]
            for key in ("*", "name", "alias", "canonical")
            if key in entry
        }
        words = [word["aliases"] for word in query.get("magicwords", []) if word["name"] == "redirect"]
        return replace(
            self.with_namespaces(names, general.get("case")),
            link_trail=general.get("linktrail", self.link_trail),
            link_prefix=general.get("linkprefixcharset", self.link_prefix),
            variants=[variant["code"] for variant in general.get("variants", [])] or self.variants,
            redirect_words=words[0] if words else self.redirect_words,
        )


def is_bundled(lang: str) -> bool:
    """Whether mboe knows the wiki's namespace aliases without its siteinfo file."""
    return "namespaces" in _bundled()["wikis"].get(database_name(lang), {})
