"""Turning language codes and tags into the name of a Wikipedia.

mboe names a Wikipedia by its subdomain, such as `ja` or `zh-yue`. That is the *wiki code*, usually held in `lang`.
"""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path

from mboe_core.errors import MboeError

# Language codes whose Wikipedia goes by another name.
ALIASES = {
    "be-x-old": "be-tarask",
    "bho": "bh",
    "cbk": "cbk-zam",
    "cmn": "zh",
    "egl": "eml",
    "fil": "tl",
    "gsw": "als",
    "hbs": "sh",
    "lzh": "zh-classical",
    "nan": "zh-min-nan",
    "nb": "no",
    "nrf": "nrm",
    "pb": "pt",
    "pbt": "ps",
    "quy": "qu",
    "rup": "roa-rup",
    "sgs": "bat-smg",
    "twi": "tw",
    "vro": "fiu-vro",
    "yue": "zh-yue",
    "zh-cn": "zh",
    "zh-tw": "zh",
}
# Wiki codes that mean another language in ISO 639. These wikis are Alemannic and Norman, but in a language tag the
# codes are Tosk Albanian and Narom.
NOT_ISO = ("als", "nrm")
# Given in place of a language, this asks for each document's language to be identified from its text.
AUTO = "auto"


@cache
def language_prefixes() -> frozenset[str]:
    """Return the prefixes of interlanguage links, as in [[fr:Japon]]: every wiki code, and most of `ALIASES`."""
    lines = (files("mboe_core") / "language_prefixes.txt").read_text("utf-8").splitlines()
    return frozenset(code for line in lines if not line.startswith("#") for code in line.split())


def wiki_code(name: str) -> str:
    """Return the wiki code for a user's language code or tag, such as `ja`, `pt-BR`, `zh-Hans` or `jpn_Jpan`.

    A valid tag for a language with no known Wikipedia is accepted, since that wiki may be new. Anything else raises.
    """
    # Other values are not converted to strings: pandas' NaN would become `nan`, which is the code of Min Nan.
    if not isinstance(name, str):
        raise MboeError(f"A language is missing: it is {name!r:.40}. Give a code such as en or ja for each text.")
    code = name.strip().lower().replace("_", "-")
    if code in ALIASES or code in language_prefixes():
        return ALIASES.get(code, code)

    if code == AUTO:
        raise MboeError("The language cannot be 'auto' here. Name one, such as en or ja.")

    language = _language_of_tag(code)
    if language is not None:
        return ALIASES.get(language, language)
    hint = _country_code_hint(code)
    raise MboeError(
        f"Unknown language {name!r}.{hint} Use the code in the Wikipedia's address, such as en, ja or zh-yue "
        "(ja is ja.wikipedia.org), or a tag such as pt-BR or jpn_Jpan."
    )


def _language_of_tag(tag: str) -> str | None:
    """Return the language code in a lower-case BCP 47 tag, or None if the tag is invalid or names no language.

    A language that has its own wiki is preferred to its macrolanguage.
    """
    import langcodes

    # The pattern also admits any three-letter code, with or without a four-letter script, as in `jpn-jpan`.
    if not (langcodes.tag_is_valid(tag) or re.fullmatch(r"[a-z]{3}(-[a-z]{4})?", tag)):
        return None
    subtag = tag.split("-")[0]
    if subtag not in NOT_ISO and (subtag in ALIASES or subtag in language_prefixes()):
        return subtag
    # Standardising turns `jpn` into `ja`. With `macro`, a macrolanguage replaces its main member, as `ar` does `arb`.
    standard = langcodes.standardize_tag(tag, macro=False).split("-")[0]
    macrolanguage = langcodes.standardize_tag(tag, macro=True).split("-")[0]
    has_own_wiki = standard in language_prefixes() and standard not in NOT_ISO
    language = standard if has_own_wiki else macrolanguage
    # These two stand for "undetermined" and for a private-use tag.
    return None if language in ("und", "x") else language


def _country_code_hint(code: str) -> str:
    """Return a sentence that suggests a language if `code` is a country's, such as ja for jp. Otherwise return ""."""
    import langcodes

    if len(code) != 2:
        return ""
    # `maximize` fills in the likeliest language for the territory.
    likely = langcodes.Language.make(territory=code.upper()).maximize().language
    # English is langcodes' answer for any country that it does not know.
    if not likely or likely == "en":
        return ""
    return f" It is a country's code: did you mean {ALIASES.get(likely, likely)}?"


@lru_cache(maxsize=4096)
def wiki_of_variant(code: str) -> str:
    """Return the wiki code for one of Wikidata's language codes, by dropping subtags until the rest is known.

    So `sr-ec` gives `sr`, and `nan-hani` gives `zh-min-nan`. `zh-yue` is a wiki itself, so it does not become `zh`.
    """
    while "-" in code and code not in ALIASES and code not in language_prefixes():
        code = code.rpartition("-")[0]
    return ALIASES.get(code, code)


def code_or_auto(name: str) -> str:
    """Return the wiki code for `name`, or AUTO if `name` is "auto"."""
    return AUTO if str(name).strip().lower() == AUTO else wiki_code(name)


def named_language(name: str | None) -> str | None:
    """Return the wiki code of a `--lang` value, or None if the value is missing or is "auto"."""
    return None if not name or code_or_auto(name) == AUTO else wiki_code(name)


def wiki_codes(names: str | Iterable[str]) -> tuple[str, ...]:
    """Return the wiki codes of one language or of several, in order and without repeats."""
    return tuple(dict.fromkeys(map(wiki_code, [names] if isinstance(names, str) else names)))


def split_language(given: str) -> tuple[str | None, str]:
    """Split an argument such as `ja=test.csv` into its wiki code and the rest, or return `(None, given)`.

    Nothing is split off the name of an existing file, or a path such as `tests/lang=en/part.csv`.
    """
    code, _, rest = given.partition("=")
    if not rest or "/" in code or Path(given).exists():
        return None, given
    return wiki_code(code), rest


def database_name(lang: str) -> str:
    """Return the name under which Wikimedia publishes a Wikipedia's dumps, such as `zh_yuewiki`."""
    # The Taraškievica Belarusian wiki was renamed, but its dumps keep the old code.
    return ("be-x-old" if lang == "be-tarask" else lang).replace("-", "_") + "wiki"
