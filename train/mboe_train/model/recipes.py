"""The variants of the model. Each is data: there is one network with one training loop, and one linear model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mboe_core.errors import MboeError


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's model. A saved model keeps its own copy of these fields."""

    # The encoder's first state, the mean of its states without fine-tuning, or the mean of its token embeddings.
    # The last two are for linear models: a sentence encoder's vector, or no text at all.
    text: Literal["first", "frozen", "words", "sentence", "none"] = "first"
    entities: Literal["detected", "linker", "oracle"] | None = "detected"
    features: tuple[str, ...] = ("cosine", "commonness")  # of the attention; with none, all weights are equal
    combine: Literal["sum", "concat"] = "sum"
    embeddings: str | None = None  # in place of the setting
    removed: int = 0  # percent of each bag

    @property
    def is_linear(self) -> bool:
        """Whether it is fitted in closed form, with nothing fine-tuned."""
        return self.text in ("sentence", "none")

    @property
    def without_dictionary(self) -> str:
        """What becomes of a language that has no dictionary."""
        return "not read at all, so all its documents get one answer" if self.text == "none" else "read as text alone"


BASELINE = "text"
WITHOUT_EXAMPLES = "quick-text"
# Baselines that are scored in the same tables, and save no model.
CLESA, MULTICCA = UNSAVED = "clesa", "multicca"
RECIPES = {
    "paper": Recipe(),
    BASELINE: Recipe(entities=None),
    "quick": Recipe(text="sentence"),
    WITHOUT_EXAMPLES: Recipe(text="sentence", entities=None),
    "entities": Recipe(text="none"),
    "frozen": Recipe(text="frozen", entities=None),
    "naboe": Recipe(text="words"),
    "no-attention": Recipe(features=()),
    "commonness": Recipe(features=("commonness",)),
    "cosine": Recipe(features=("cosine",)),
    "random": Recipe(embeddings="random"),
    "complex": Recipe(embeddings="complex"),
    "concat": Recipe(combine="concat"),
    "linker": Recipe(entities="linker"),
    "linker-no-attention": Recipe(entities="linker", features=()),
    "oracle": Recipe(entities="oracle"),
}


def featured(names: Sequence[str]) -> str | None:
    """The recipe that a report illustrates: the paper's model, else the first with entities."""
    return "paper" if "paper" in names else next((name for name in names if recipe_named(name).entities), None)


def split_name(name: str) -> tuple[str, int]:
    """`paper-minus-25` is `paper` with 25% of the entities removed."""
    match = re.fullmatch(r"(.+)-minus-([1-9][0-9]?|100)", name)
    return (match[1], int(match[2])) if match else (name, 0)


def recipe_named(name: str) -> Recipe:
    if name in UNSAVED:
        raise MboeError(f"{name} is a baseline that saves no model. Score it with `mboe train TASK --recipe {name}`.")
    base, removed = split_name(str(name))
    if base not in RECIPES or (removed and not RECIPES[base].entities):
        raise MboeError(
            f"Unknown recipe {name!r}. Use one of {', '.join([*RECIPES, *UNSAVED])}. "
            "One with entities may end in -minus-N, as in paper-minus-25, to remove N% of them."
        )
    return replace(RECIPES[base], removed=removed)
