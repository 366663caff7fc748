"""Recipes: the named variants of the classifier, such as the paper's model, its ablations and the linear models.

Each is an entry in RECIPES, which says what the model reads, how it is trained and which settings it uses.
`chosen_recipe` picks one for a user who names none. A document's *bag* is the entities that are found in it.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from typing import Any, Literal

from mboe_core.errors import MboeError
from mboe_core.runtime.progress import inform

# `quick` is more accurate with tens of examples, and fine-tuning catches up at several hundred.
MIN_EXAMPLES_TO_FINE_TUNE = 500
# The names of the settings that only gradient training uses.
OF_FINE_TUNING = ("epochs", "patience", "batch_size", "accumulate", "learning_rate", "head_learning_rate")


@dataclass(frozen=True)
class TrainingMethod:
    """A way to train recipes. It refers to code by "module:name" strings, because importing some of it loads torch."""

    trainer: str  # a function of (folder, task, labels, settings, device, checkpoint) that returns a predictor
    predictor: str  # that predictor's class, which opens a saved model
    settings: tuple[str, ...] = ()  # the settings that it uses, other than those for reading text and entities
    needs_dev: bool = False  # whether training documents are held out when no development data is given


FINE_TUNING = TrainingMethod(
    "mboe_train.training.fine_tuning:fine_tune",
    "mboe_train.model.neural:NeuralPredictor",
    OF_FINE_TUNING,
    needs_dev=True,
)
# For recipes that fine-tune no transformer layer. All their weights are trained at the head's learning rate.
HEAD_TUNING = replace(FINE_TUNING, settings=tuple(name for name in OF_FINE_TUNING if name != "learning_rate"))
CLOSED_FORM = TrainingMethod("mboe_train.training.closed_form:fit_linear", "mboe_train.model.linear:LinearPredictor")


@dataclass(frozen=True)
class Recipe:
    """One variant of the classifier. The defaults are the paper's model."""

    method: TrainingMethod = FINE_TUNING
    # Where the text's vector comes from. In a network:
    #   "first"     the fine-tuned encoder's state for the first token, [CLS]
    #   "frozen"    the mean of the encoder's states, without fine-tuning
    #   "words"     the mean of the encoder's token embeddings, with no transformer
    # In a linear model:
    #   "sentence"  a frozen sentence encoder
    #   "tokens"    a sentence encoder's token embeddings, weighted by TF-IDF
    #   "none"      nowhere: the model reads only entities
    text: Literal["first", "frozen", "words", "sentence", "tokens", "none"] = "first"
    # What the bag holds: every detected candidate, an entity linker's links, or gold entities. None means no bag.
    entities: Literal["detected", "linker", "oracle"] | None = "detected"
    features: tuple[str, ...] = ("cosine", "commonness")  # the attention's inputs; with none, it is uniform
    combine: Literal["sum", "concat"] = "sum"  # how the text's vector and the bag's are joined
    embeddings: str | None = None  # if given, overrides the setting `embeddings`, which names the entity vectors
    removed: int = 0  # the percentage of each bag that is dropped at random, as an ablation

    @property
    def has_encoder(self) -> bool:
        """Whether the recipe loads a Hugging Face encoder. If not, it is trained and run without torch."""
        return self.text not in ("tokens", "none")

    def to_manifest(self) -> dict[str, Any]:
        """Return the fields to save with a model.

        `method` is left out because it names code to import, which a model from a stranger must not be able to choose.
        """
        return {name: value for name, value in asdict(self).items() if name != "method"}

    @property
    def without_dictionary(self) -> str:
        """What happens to a language that has no dictionary, as a phrase that completes "The language is ..."."""
        return "not read at all, so its documents get no label" if self.text == "none" else "read as text alone"


BASELINE = "text"  # the recipe that others are compared with: the encoder alone
WITHOUT_EXAMPLES = "quick-text"  # the recipe for classifying by the labels' names, with no training examples
# The papers' baselines, each with the settings that it uses. They are scored in the same tables, but save no model.
UNSAVED = {"clesa": (), "multicca": ("seed", "seeds")}
RECIPES = {
    "paper": Recipe(),
    BASELINE: Recipe(entities=None),
    "quick": Recipe(CLOSED_FORM, text="sentence"),
    WITHOUT_EXAMPLES: Recipe(CLOSED_FORM, text="sentence", entities=None),
    "static": Recipe(CLOSED_FORM, text="tokens", embeddings="contexts"),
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
    """Split a recipe's name into its base and the percentage of entities removed: "paper-minus-25" → ("paper", 25)."""
    match = re.fullmatch(r"(.+)-minus-([1-9][0-9]?|100)", name)
    return (match[1], int(match[2])) if match else (name, 0)


def recipe_named(name: str) -> Recipe:
    """Return the recipe of this name, which may end in -minus-N. Raise an `MboeError` if there is none."""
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
    """Rebuild a saved model's recipe from the `fields` that `Recipe.to_manifest` gave. Its method comes from `name`."""
    return Recipe(recipe_named(name).method, **{**fields, "features": tuple(fields["features"])})


def _recipe_and_reason(given: Collection[str], examples: int, device_name: str | None) -> tuple[str, str]:
    """Return the name of the recipe that suits this run, and the reason to tell the user.

    The arguments are those of `chosen_recipe`.
    """
    if fine_tuning_settings := [name for name in ("encoder", *OF_FINE_TUNING) if name in given]:
        return "paper", f"--{fine_tuning_settings[0].replace('_', '-')} is a setting of fine-tuning"
    if not find_spec("torch"):
        return "static", "torch is not installed"
    if examples < MIN_EXAMPLES_TO_FINE_TUNE:
        return "quick", f"it does best with few examples, and there are {examples:,}"
    from mboe_core.runtime.devices import choose_device

    if choose_device(device_name).type == "cpu":
        return "quick", "fine-tuning would take many times as long on a CPU"
    return "paper", f"there is a GPU, and {examples:,} examples are enough to fine-tune on"


def chosen_recipe(given: Collection[str], examples: int, device_name: str | None) -> str:
    """Choose a recipe for a user who named none, print the reason, and return its name.

    `given` has the names of the settings that the user gave, and `examples` is the number of training documents.
    `device_name` is the value of --device, or None.
    """
    recipe, reason = _recipe_and_reason(given, examples, device_name)
    inform(f"The recipe is '{recipe}', since {reason}. --recipe chooses another.")
    return recipe
