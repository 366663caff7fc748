"""The types, and the sources that give them, as the arrays number them."""

# COMMON is a common concept, such as a river in general. CALENDAR is one that is never worth a link, such as Monday.
KINDS = COMMON, PER, ORG, LOC, MISC, CALENDAR = range(6)
UNKNOWN = -1
NAMES = (None, "PER", "ORG", "LOC", "MISC", None)
BY_SECTION = {"none": COMMON, "PER": PER, "ORG": ORG, "LOC": LOC, "MISC": MISC, "calendar": CALENDAR}

# In the order of trust.
SOURCES = ("wikidata", "shared", "item", "infobox", "category", "title", "lower case", "learned")
WIKIDATA, SHARED, ITEM, INFOBOX, CATEGORY, TITLE, CASE, LEARNED = range(len(SOURCES))

# Logarithms of odds are kept in a byte, in these steps.
ODDS_STEPS = 16
