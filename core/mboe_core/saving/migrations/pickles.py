"""Upgrading the state of public objects that earlier releases pickled. Their `__setstate__` methods call these.

A pickle names each class by its module, so `Engine`, `Linking` and the classes upgraded here cannot move. A dataclass
such as `Linking` needs no function here, since a field that its pickle lacks takes the class's default.
"""

from typing import Any


def vectorizer(state: dict[str, Any]) -> dict[str, Any]:
    """Return a pickled vectorizer's attributes, with defaults for those that were added after it was pickled."""
    return {"names": None, "_names": None} | state


def spacy_component(state: dict[str, Any]) -> dict[str, Any]:
    """Return a pickled spaCy component's attributes, with defaults for newer ones, and without the obsolete one."""
    added = {"_names": None, "_given_names": None, "_types": (), "_engine": None}
    return added | {name: value for name, value in state.items() if name != "_finder"}
