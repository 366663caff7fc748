"""Names for a Wikipedia: its subdomain, which mboe calls `lang`, and the codes that lead to it."""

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
# In a language tag these are Tosk Albanian and Narom. The wikis of these names are Alemannic and Norman.
NOT_ISO = ("als", "nrm")
# In the place of a language, this has each document's own identified.
AUTO = "auto"


@cache
def language_prefixes() -> frozenset[str]:
    """The prefixes that make a wikilink a language link: every Wikipedia, and most of `ALIASES`."""
    lines = (files("mboe_core") / "language_prefixes.txt").read_text("utf-8").splitlines()
    return frozenset(code for line in lines if not line.startswith("#") for code in line.split())


def wiki_code(name: str) -> str:
    """The subdomain for a Wikipedia code or a language tag such as `pt-BR`, `zh-Hans` or `jpn_Jpan`."""
    # The NaN of pandas would pass for `nan`, which is Min Nan.
    if not isinstance(name, str):
        raise MboeError(f"A language is missing: it is {name!r:.40}. Give a code such as en or ja for each text.")
    code = name.strip().lower().replace("_", "-")
    if code in ALIASES or code in language_prefixes():
        return ALIASES.get(code, code)

    if code == AUTO:
        raise MboeError("The language cannot be 'auto' here. Name one, such as en or ja.")

    import langcodes

    if langcodes.tag_is_valid(code) or re.fullmatch(r"[a-z]{3}(-[a-z]{4})?", code):
        # A language's own wiki comes before its macrolanguage's. A code that is neither may be a new wiki's.
        own = code.split("-")[0]
        if own not in NOT_ISO and (own in ALIASES or own in language_prefixes()):
            return ALIASES.get(own, own)
        standard = [langcodes.standardize_tag(code, macro).split("-")[0] for macro in (False, True)]
        known = (language for language in standard if language in language_prefixes() and language not in NOT_ISO)
        if (language := next(known, standard[-1])) not in ("und", "x"):
            return ALIASES.get(language, language)
    # English is langcodes' answer for any country that it does not know.
    likely = langcodes.Language.make(territory=code.upper()).maximize().language if len(code) == 2 else None
    hint = f" It is a country's code: did you mean {ALIASES.get(likely, likely)}?" if likely and likely != "en" else ""
    raise MboeError(
        f"Unknown language {name!r}.{hint} Use the code in the Wikipedia's address, such as en, ja or zh-yue "
        "(ja is ja.wikipedia.org), or a tag such as pt-BR or jpn_Jpan."
    )


@lru_cache(maxsize=4096)
def wiki_of_variant(code: str) -> str:
    """The wiki for a code of Wikidata's: `sr-ec` is `sr` and `nan-hani` is `zh-min-nan`, but `zh-yue` is not `zh`."""
    while "-" in code and code not in ALIASES and code not in language_prefixes():
        code = code.rpartition("-")[0]
    return ALIASES.get(code, code)


def code_or_auto(name: str) -> str:
    return AUTO if str(name).strip().lower() == AUTO else wiki_code(name)


def named_language(name: str | None) -> str | None:
    """The code of a `--lang` that names one."""
    return None if not name or code_or_auto(name) == AUTO else wiki_code(name)


def wiki_codes(names: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(wiki_code, [names] if isinstance(names, str) else names)))


def split_language(given: str) -> tuple[str | None, str]:
    """Split `ja=test.csv` into a language and the rest.

    The language is None for a file that has such a name, and for a path such as `tests/lang=en/part.csv`.
    """
    code, _, rest = given.partition("=")
    if not rest or "/" in code or Path(given).exists():
        return None, given
    return wiki_code(code), rest


def database_name(lang: str) -> str:
    """The name under which Wikimedia publishes a Wikipedia's dumps, such as `zh_yuewiki`."""
    return ("be-x-old" if lang == "be-tarask" else lang).replace("-", "_") + "wiki"
