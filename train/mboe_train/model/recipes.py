"""The variants of the model. Each is an entry in RECIPES, which says how it is trained and which settings it uses.

The recipe for a user's own examples, when none is named.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from typing import Any, Literal

from mboe_core.errors import MboeError
from mboe_core.runtime.progress import say

OF_FINE_TUNING = ("epochs", "patience", "batch_size", "accumulate", "learning_rate", "head_learning_rate")


@dataclass(frozen=True)
class TrainingMethod:
    """How some recipes are trained. Its code is named, and not imported, since some of it loads torch."""

    trainer: str  # a function of (folder, task, labels, settings, device, checkpoint) that returns a predictor
    predictor: str  # that predictor's class, which opens a saved model
    settings: tuple[str, ...] = ()  # those that it uses, beside the ones of reading text and finding entities
    needs_dev: bool = False  # whether training documents are held out when no development data is given


FINE_TUNING = TrainingMethod(
    "mboe_train.training.fine_tuning:fine_tune", "mboe_train.model.neural:NeuralPredictor", OF_FINE_TUNING, True
)
# Where no layer of the encoder is fine-tuned, all the weights go at the head's rate.
HEAD_TUNING = replace(FINE_TUNING, settings=tuple(name for name in OF_FINE_TUNING if name != "learning_rate"))
CLOSED_FORM = TrainingMethod("mboe_train.training.closed_form:fit_linear", "mboe_train.model.linear:LinearPredictor")


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's model."""

    method: TrainingMethod = FINE_TUNING
    # The encoder's first state, the mean of its states without fine-tuning, or the mean of its token embeddings.
    # The last three are for linear models: a sentence encoder's vector, its weighted token embeddings, or no text.
    text: Literal["first", "frozen", "words", "sentence", "tokens", "none"] = "first"
    entities: Literal["detected", "linker", "oracle"] | None = "detected"
    features: tuple[str, ...] = ("cosine", "commonness")  # of the attention; with none, all weights are equal
    combine: Literal["sum", "concat"] = "sum"
    embeddings: str | None = None  # in place of the setting
    removed: int = 0  # percent of each bag

    @property
    def has_encoder(self) -> bool:
        """Without one, it is trained and run without torch."""
        return self.text not in ("tokens", "none")

    def to_manifest(self) -> dict[str, Any]:
        """A saved model keeps its own copy of the fields. It never names code, since it may come from anyone."""
        return {name: value for name, value in asdict(self).items() if name != "method"}

    @property
    def without_dictionary(self) -> str:
        """What becomes of a language that has no dictionary."""
        return "not read at all, so its documents get no label" if self.text == "none" else "read as text alone"


BASELINE = "text"
WITHOUT_EXAMPLES = "quick-text"
# The papers' baselines, which are scored in the same tables and save no model, with the settings that they use.
UNSAVED = {"clesa": (), "multicca": ("seed", "seeds")}
RECIPES = {
    "paper": Recipe(),
    BASELINE: Recipe(entities=None),
    "quick": Recipe(CLOSED_FORM, text="sentence"),
    WITHOUT_EXAMPLES: Recipe(CLOSED_FORM, text="sentence", entities=None),
    "static": Recipe(CLOSED_FORM, text="tokens", embeddings="encoder"),
    "entities": Recipe(CLOSED_FORM, text="none"),
    "frozen": Recipe(HEAD_TUNING, text="frozen", entities=None),
    "naboe": Recipe(HEAD_TUNING, text="words"),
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


def saved_recipe(name: str, fields: Mapping[str, Any]) -> Recipe:
    """The inverse of `Recipe.to_manifest`."""
    return Recipe(recipe_named(name).method, **{**fields, "features": tuple(fields["features"])})


# `quick` is ahead on tens of examples, and fine-tuning draws level at several hundred.
ENOUGH_EXAMPLES = 500


def _choice(given: Collection[str], examples: int, device_name: str | None) -> tuple[str, str]:
    if asked := [name for name in ("encoder", *OF_FINE_TUNING) if name in given]:
        return "paper", f"--{asked[0].replace('_', '-')} is a setting of fine-tuning"
    if not find_spec("torch"):
        return "static", "torch is not installed"
    if examples < ENOUGH_EXAMPLES:
        return "quick", f"it does best with few examples, and there are {examples:,}"
    from mboe_core.runtime.devices import choose_device

    if choose_device(device_name).type == "cpu":
        return "quick", "fine-tuning would take many times as long on a CPU"
    return "paper", f"there is a GPU, and {examples:,} examples are enough to fine-tune on"


def chosen_recipe(given: Collection[str], examples: int, device_name: str | None) -> str:
    """`given` are the names of the settings that the user gave."""
    recipe, reason = _choice(given, examples, device_name)
    say(f"The recipe is '{recipe}', since {reason}. --recipe chooses another.")
    return recipe
