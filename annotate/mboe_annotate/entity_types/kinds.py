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

# Where an entity's kind came from, the most reliable source first. "shared" is the same Wikidata item in a larger wiki,
# and "item" is the seed list in `rules.toml`.
SOURCES = ("wikidata", "shared", "item", "infobox", "category", "title", "lower case", "learned")
WIKIDATA, SHARED, ITEM, INFOBOX, CATEGORY, TITLE, CASE, LEARNED = range(len(SOURCES))

# Log-likelihood ratios are saved as int8, after they are multiplied by this.
ODDS_STEPS = 16
