"""Upgrading the state of public objects that earlier releases pickled. Their `__setstate__` methods call these.

A pickle names each class by its module, so `Engine`, `Linking` and the classes upgraded here cannot move. A dataclass
such as `Linking` needs no function here, since a field that its pickle lacks takes the class's default.
"""

from typing import Any


def vectorizer(state: dict[str, Any]) -> dict[str, Any]:
    """Return a pickled vectorizer's attributes, with defaults for those that were added after it was pickled."""
    # `names` is the user's own list of names to link, as it was given. `_names` is that list once it has been read.
    return {"names": None, "_names": None} | state


def spacy_component(state: dict[str, Any]) -> dict[str, Any]:
    """Return a pickled spaCy component's attributes, with defaults for newer ones, and without the obsolete one."""
    # The first two are the user's own names to link, as now used and as the config gave them. `_types` is the config's
    # `types`. `_engine` finds the links, as `_finder` once did, and is created on first use.
    added = {"_names": None, "_given_names": None, "_types": (), "_engine": None, "_spans": None, "_fit": None}
    return added | {name: value for name, value in state.items() if name != "_finder"}
