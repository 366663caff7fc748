"""Entity typing: whether each entity of a wiki is a person, an organisation, a place, another name or a common concept.

Types come from Wikidata, from a larger wiki, from rules, or from a classifier that is self-trained on the wiki itself.
`learning.py` has the steps of `mboe fit types`, and `saved.py` reads its result.
"""
