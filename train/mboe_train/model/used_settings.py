"""Which settings each recipe reads. One that a run would ignore is refused."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_train.model.recipes import RECIPES, UNSAVED, recipe_named
from mboe_train.model.settings import MINILM, OF_DETECTION, Settings

# What someone who gives the first has in mind, if the recipe reads the second.
_MEANT = {"encoder": "sentence_encoder", "sentence_encoder": "encoder", "learning_rate": "head_learning_rate"}


def used_by(name: str, settings: Settings) -> set[str]:
    """The fields of `Settings` that this recipe reads, with `names` and `seeds`."""
    if name in UNSAVED:
        return {"recipe", *UNSAVED[name]}
    recipe = recipe_named(name)
    used = {"recipe", "seed", "seeds", "class_weight", *recipe.method.settings}
    if recipe.has_encoder:
        used |= {"max_length", "windows", "encoder" if recipe.text in ("first", "words") else "sentence_encoder"}
    if recipe.entities == "detected":
        used |= set(OF_DETECTION)
    if recipe.entities:
        used |= {"names"} if recipe.embeddings else {"names", "embeddings"}
    makes_vectors = recipe.entities and (recipe.embeddings or settings.embeddings) == "encoder"
    if makes_vectors or recipe.text == "sentence":
        used.add("sentence_encoder")
        # See `Settings.entity_encoder`.
        if settings.sentence_encoder == MINILM and Path(settings.encoder).is_dir():
            used.add("encoder")
    return used


def only_used(settings: Settings) -> Settings:
    """A model from a grid also has the settings of the other recipes. Here those are at their defaults."""
    used = used_by(settings.recipe, settings)
    return Settings(**{name: value for name, value in asdict(settings).items() if name in used})


def _flag(name: str) -> str:
    return "--no-word-forms" if name == "word_forms" else f"--{name.replace('_', '-')}"


def refuse_unused(given: Iterable[str], recipes: Sequence[str], settings: Settings) -> None:
    used = set[str]().union(*(used_by(recipe, settings) for recipe in recipes))
    for name in given:
        if name in used:
            continue
        if _MEANT.get(name) in used:
            fix = f"Give {_flag(_MEANT[name])} in its place, or leave it out."
        elif name in ("encoder", "sentence_encoder") and "embeddings" in used:
            fix = f"The vectors are chosen by --embeddings, which is {settings.embeddings!r}. Leave one of the two out."
        else:
            taker = next(recipe for recipe in RECIPES if name in used_by(recipe, Settings()))
            fix = f"Leave it out, or choose a recipe that does, such as {taker}."
        subject = f"The recipe {recipes[0]} does not use" if len(recipes) == 1 else f"None of {', '.join(recipes)} uses"
        raise MboeError(f"{subject} the setting {_flag(name)}. {fix}")
