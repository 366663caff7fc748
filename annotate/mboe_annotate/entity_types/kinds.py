"""The numbers by which saved arrays hold entity types, and the sources of those types.

A *kind* is a type's number. The kinds are CoNLL's four types of name, and two kinds of page that are not names.
"""

# COMMON is a common concept, such as a river in general. CALENDAR is one that is never worth a link, such as Monday.
KINDS = COMMON, PER, ORG, LOC, MISC, CALENDAR = range(6)
UNKNOWN = -1
NAMES = (None, "PER", "ORG", "LOC", "MISC", None)  # the type that users see for each kind
# Models predict only the kinds before CALENDAR, and count that one as COMMON.
PREDICTED_KIND_COUNT = CALENDAR
# The kind for each name that `rules.toml` uses.
BY_SECTION = {"none": COMMON, "PER": PER, "ORG": ORG, "LOC": LOC, "MISC": MISC, "calendar": CALENDAR}

# What other schemes of tags, such as spaCy's, call the types.
TAG_ALIASES = (
    dict.fromkeys(("PERSON", "PERS"), "PER")
    | dict.fromkeys(("ORGANIZATION", "ORGANISATION"), "ORG")
    | dict.fromkeys(("LOCATION", "PLACE", "GPE", "FAC"), "LOC")
    | dict.fromkeys(("NORP", "EVENT", "PRODUCT", "WORK_OF_ART", "LAW"), "MISC")
)
_NUMERIC_TAGS = ("DATE", "TIME", "PERCENT", "MONEY", "QUANTITY", "ORDINAL", "CARDINAL")

# Where an entity's kind came from, the most reliable source first. "shared" is the same Wikidata item in a larger wiki,
# and "item" is the seed list in `rules.toml`.
SOURCES = ("wikidata", "shared", "item", "infobox", "category", "title", "lower case", "learned")
WIKIDATA, SHARED, ITEM, INFOBOX, CATEGORY, TITLE, CASE, LEARNED = range(len(SOURCES))

# Log-likelihood ratios are saved as int8, after they are multiplied by this.
ODDS_STEPS = 16


def standard_type(tag: str) -> str:
    """Return a tagger's tag in upper case, as one of the four types if it is another name for that."""
    return TAG_ALIASES.get(tag.upper(), tag.upper())


def kind_of_label(tag: str | None) -> int:
    """Return the kind that a tag stands for: CALENDAR for a number or a date, and UNKNOWN if it says nothing."""
    name = tag and standard_type(tag)
    if name in _NUMERIC_TAGS:
        return CALENDAR
    return NAMES.index(name) if name and name in NAMES else UNKNOWN
