"""The classifier's settings, from which the command line's flags, the Python API and a model's manifest all derive.

A recipe is a named variant of the model (see `recipes.py`), and uses only some of the settings. `used_by` says which,
and `refuse_unused` rejects a setting that a run would silently ignore.

A recipe's `text` says where a document's vector comes from. "first" is the [CLS] state of a fine-tuned encoder, and
"words" is the mean of its fine-tuned token embeddings. "frozen" and "sentence" are a frozen sentence encoder, "tokens"
is that encoder's token embeddings alone, and "none" reads no text. A recipe's `entities` is "detected" if they come
from the dictionaries, "linker" or "oracle" if they are a linker's or gold, and None if it uses none. Its `embeddings`,
if set, overrides the setting of that name.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

from mboe_core.errors import MboeError, needs_extra
from mboe_core.flags import Flag, plain_path
from mboe_core.readers.documents import as_text, checked_weight
from mboe_dictionaries.thresholds import Detection
from mboe_train.embeddings import CONTEXTS, FROM_TOKENS
from mboe_train.model.recipes import OF_FINE_TUNING, RECIPES, UNSAVED, recipe_named

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RECIPE_HELP = (
    "How to train. Most users want quick (a linear model over a frozen encoder), static (the same with no torch) or "
    "paper (fine-tuning). docs/recipes.md and docs/experiments.md describe them all: "
    f"{', '.join([*RECIPES, *UNSAVED])}. NAME-minus-N removes N% of the entities. "
    "[default: paper for a task, and what suits a file]"
)
BALANCED = "balanced"
DETECTION_SETTINGS = tuple(field.name for field in fields(Detection))
# A model's card and identity include these settings only when they differ from their defaults.
RARELY_SET = ("windows", "max_length", "class_weight", *DETECTION_SETTINGS)
# For a setting that a recipe does not use, the similar one that the user probably meant.
_PROBABLY_MEANT = {"encoder": "sentence_encoder", "sentence_encoder": "encoder", "learning_rate": "head_learning_rate"}


@dataclass(frozen=True)
class Settings(Detection):
    """Everything that the user chooses about a model. The thresholds of entity detection are inherited."""

    encoder: Annotated[
        str, Flag("The encoder to fine-tune: a Hugging Face model id, or a folder.", reads=plain_path)
    ] = "xlm-roberta-base"
    sentence_encoder: Annotated[
        str, Flag("The encoder for `quick`, `static` and `frozen`, and for entity vectors.", reads=plain_path)
    ] = MINILM
    recipe: Annotated[str, Flag(RECIPE_HELP)] = "paper"
    embeddings: Annotated[
        str, Flag("The entity vectors: contexts (from around links), encoder, random, or a name from `mboe embed`.")
    ] = CONTEXTS
    epochs: Annotated[int, Flag("The maximum number of epochs.")] = 20
    patience: Annotated[int, Flag("Stop after this many epochs without improvement.")] = 3
    batch_size: Annotated[int, Flag("Documents per update, in total over all processes and passes.")] = 16
    accumulate: Annotated[int, Flag("Split each batch into this many passes, to save memory.")] = 1
    learning_rate: Annotated[float, Flag("The learning rate of the encoder and the entity vectors.")] = 5e-5
    head_learning_rate: Annotated[float, Flag("The learning rate of the attention and the classifier.")] = 1e-3
    max_length: Annotated[int | None, Flag("Tokens per window. [default: the encoder's own, up to 512]")] = None
    windows: Annotated[int | None, Flag("Read only this many windows of a document. [default: all]")] = None
    class_weight: Annotated[
        str | dict[Any, float] | None,
        Flag("Give every class the same total weight, whatever its size.", metavar=BALANCED),
    ] = None
    seed: Annotated[int, Flag("The random seed, or the first of several.")] = 0

    def __post_init__(self) -> None:
        """Refuse invalid settings, and normalise the keys of `class_weight`."""
        super().__post_init__()
        recipe_named(self.recipe)  # raises an error for an unknown recipe
        # OF_FINE_TUNING names the numeric settings that only gradient training uses, such as `epochs`.
        for name in (*OF_FINE_TUNING, "max_length", "windows"):
            value = getattr(self, name)
            if value is not None and not value > 0:  # written this way to refuse NaN too
                raise MboeError(f"The {name.replace('_', ' ')} is {value}. It must be more than 0.")
        if isinstance(self.class_weight, dict):
            # The keys become strings, as they are in a saved manifest.
            weights = {
                as_text(name): checked_weight(value, "class_weight") for name, value in self.class_weight.items()
            }
            object.__setattr__(self, "class_weight", weights)  # the dataclass is frozen
        elif self.class_weight not in (None, BALANCED):
            raise MboeError(f"--class-weight is {self.class_weight!r}. Give {BALANCED}, or in Python a dictionary.")
        if not 0 <= self.seed < 1 << 32:
            raise MboeError(f"The seed is {self.seed}. It must be from 0 to {(1 << 32) - 1}.")
        if self.accumulate > self.batch_size:
            raise MboeError(
                f"A batch of {self.batch_size} cannot be split into {self.accumulate} passes. "
                "--batch-size counts the documents of a whole update, so raise it or lower --accumulate."
            )

    @property
    def text_encoder(self) -> str:
        """The Hub id or folder of the encoder that reads the documents' text in this recipe."""
        text = recipe_named(self.recipe).text
        if text in ("first", "words"):  # the recipes that train some of the encoder
            return self.encoder
        # Apart from "frozen", the rest are linear models, which use one encoder for both the text and the entities.
        return self.sentence_encoder if text == "frozen" else self.entity_encoder

    def load_encoder(self, name: str | Path | None = None) -> Any:
        """Load the text encoder, or the saved copy of it at `name`, with the pooling that the recipe needs."""
        with needs_extra("train"):
            from mboe_train.encoders import Encoder

        text = recipe_named(self.recipe).text
        encoder = Encoder.load(name or self.text_encoder, "cls" if text == "first" else "mean", self.max_length)
        # A sentence encoder's configuration applies to its transformer's output, and "words" runs no transformer.
        return encoder.without_config() if text == "words" else encoder

    @property
    def entity_encoder(self) -> str:
        """The encoder whose token embeddings make the entity vectors.

        That is the sentence encoder. But if it is left at its default and `encoder` is a local folder, the user may be
        offline, so the folder is used instead.
        """
        if self.sentence_encoder == MINILM and Path(self.encoder).is_dir():
            return self.encoder
        return self.sentence_encoder

    @property
    def vectors(self) -> str | None:
        """The name of the method or table that gives the entity vectors, or None if the recipe has no entities."""
        recipe = recipe_named(self.recipe)
        if not recipe.entities:
            return None
        # A static model reads its text with the token embeddings behind its entity vectors, so it needs such vectors.
        if recipe.text == "tokens" and self.embeddings in FROM_TOKENS:
            return self.embeddings
        return recipe.embeddings or self.embeddings

    @property
    def detection(self) -> Detection:
        """The thresholds of entity detection, or the defaults if the recipe does not detect entities.

        The recipes of an experiment's grid share one set of settings, so a recipe may be given thresholds that are
        not meant for it.
        """
        if recipe_named(self.recipe).entities != "detected":
            return Detection()
        return Detection(**{name: getattr(self, name) for name in DETECTION_SETTINGS})

    def in_use(self) -> dict[str, Any]:
        """Return the settings that the recipe uses, as it applies them, for a model's card and identity."""
        applied = asdict(self) | asdict(self.detection)
        # A setting is dropped by setting it to None. `encoder` reports whichever of the two encoders reads the text.
        applied |= {"encoder": self.text_encoder, "embeddings": self.vectors, "sentence_encoder": None}
        applied |= {name: None for name in RARELY_SET if applied[name] == getattr(Settings, name)}
        # A recipe that is fitted in closed form uses none of the settings of fine-tuning.
        if set(OF_FINE_TUNING).isdisjoint(recipe_named(self.recipe).method.settings):
            applied |= dict.fromkeys(OF_FINE_TUNING)
        return {name: value for name, value in applied.items() if value is not None}


def used_by(name: str, settings: Settings) -> set[str]:
    """Return the names of the settings that the recipe `name` uses.

    They are fields of `Settings`, and two further options of training: `names` (the user's own names) and `seeds`.
    """
    if name in UNSAVED:  # a baseline that saves no model; UNSAVED lists the settings of each
        return {"recipe", *UNSAVED[name]}
    recipe = recipe_named(name)
    # `method.settings` are those of the recipe's way of training, such as `epochs`.
    used = {"recipe", "seed", "seeds", "class_weight", *recipe.method.settings}
    if recipe.has_encoder:  # its `text` is neither "tokens" nor "none"
        used |= {"max_length", "windows", "encoder" if recipe.text in ("first", "words") else "sentence_encoder"}
    if recipe.entities == "detected":
        used |= set(DETECTION_SETTINGS)
    vectors = replace(settings, recipe=name).vectors
    if vectors:
        used.add("names")
    if vectors == settings.embeddings:  # so the recipe has not overridden it
        used.add("embeddings")
    if vectors in FROM_TOKENS or recipe.text == "sentence":
        used.add("sentence_encoder")
        # A local `encoder` stands in for the default sentence encoder: see `Settings.entity_encoder`.
        if settings.sentence_encoder == MINILM and Path(settings.encoder).is_dir():
            used.add("encoder")
    return used


def only_used(settings: Settings) -> Settings:
    """Return a copy in which every setting that the recipe does not use is back at its default.

    A model from an experiment's grid also carries the settings that were meant for the grid's other recipes.
    """
    used = used_by(settings.recipe, settings)
    return Settings(**{name: value for name, value in asdict(settings).items() if name in used})


def _flag(name: str) -> str:
    """Return a setting's command-line flag, such as --batch-size for `batch_size`."""
    return "--no-word-forms" if name == "word_forms" else f"--{name.replace('_', '-')}"


def refuse_unused(given: Iterable[str], recipes: Sequence[str], settings: Settings) -> None:
    """Raise an error, with a suggested fix, if none of `recipes` uses one of the settings that are named in `given`."""
    used = set[str]().union(*(used_by(recipe, settings) for recipe in recipes))
    for name in given:
        if name in used:
            continue
        if _PROBABLY_MEANT.get(name) in used:
            fix = f"Give {_flag(_PROBABLY_MEANT[name])} in its place, or leave it out."
        elif name in ("encoder", "sentence_encoder") and "embeddings" in used:
            fix = f"The vectors are chosen by --embeddings, which is {settings.embeddings!r}. Leave one of the two out."
        else:
            example_recipe = next(recipe for recipe in RECIPES if name in used_by(recipe, Settings()))
            fix = f"Leave it out, or choose a recipe that does, such as {example_recipe}."
        subject = f"The recipe {recipes[0]} does not use" if len(recipes) == 1 else f"None of {', '.join(recipes)} uses"
        raise MboeError(f"{subject} the setting {_flag(name)}. {fix}")
