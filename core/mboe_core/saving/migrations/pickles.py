"""The state of an object that an earlier release pickled, as today's class needs it.

Pickles name their classes by module, so `Engine`, `Linking` and those here cannot move. A dataclass such as `Linking`
needs no step, since a field that its pickle lacks has the class's default.
"""

from typing import Any


def vectorizer(state: dict[str, Any]) -> dict[str, Any]:
    return {"names": None, "_names": None} | state


def spacy_component(state: dict[str, Any]) -> dict[str, Any]:
    added = {"_names": None, "_given_names": None, "_types": (), "_engine": None}
    return added | {name: value for name, value in state.items() if name != "_finder"}
