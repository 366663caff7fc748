"""What decides a model. The command line, the Python API and a saved model's manifest all derive from this.

Which settings each recipe reads. One that a run would ignore is refused.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from mboe_core.errors import MboeError, needs_extra
from mboe_core.flags import Flag, plain_path
from mboe_core.readers.documents import as_text, checked_weight
from mboe_dictionaries.thresholds import Detection
from mboe_train.model.recipes import OF_FINE_TUNING, RECIPES, UNSAVED, recipe_named

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RECIPE_HELP = (
    f"{', '.join([*RECIPES, *UNSAVED])}. NAME-minus-N removes N% of the entities. "
    "[default: paper for a task, and what suits a file]"
)
BALANCED = "balanced"
OF_DETECTION = tuple(field.name for field in fields(Detection))
# A model's card and identity have these only where they are not at their defaults.
RARELY_SET = ("windows", "max_length", "class_weight", *OF_DETECTION)


@dataclass(frozen=True)
class Settings(Detection):
    encoder: Annotated[str, Flag("A Hugging Face model id, or a folder.", reads=plain_path)] = "xlm-roberta-base"
    sentence_encoder: Annotated[
        str, Flag("For `quick`, `static` and `frozen`, and for entity vectors.", reads=plain_path)
    ] = MINILM
    recipe: Annotated[str, Flag(RECIPE_HELP)] = "paper"
    embeddings: Annotated[str, Flag("encoder, random, or a name from `mboe embed`.")] = "encoder"
    epochs: Annotated[int, Flag("The most epochs.")] = 20
    patience: Annotated[int, Flag("Stop after this many epochs without gain.")] = 3
    batch_size: Annotated[int, Flag("Documents in an update, however many processes and passes share them.")] = 16
    accumulate: Annotated[int, Flag("Split each batch into this many passes, to save memory.")] = 1
    learning_rate: Annotated[float, Flag("For the encoder and vectors.")] = 5e-5
    head_learning_rate: Annotated[float, Flag("For the new layers: the attention and the classifier.")] = 1e-3
    max_length: Annotated[int | None, Flag("The tokens of a window. [default: the encoder's own, up to 512]")] = None
    windows: Annotated[int | None, Flag("Read only this many windows of a document. [default: all]")] = None
    class_weight: Annotated[
        str | dict[Any, float] | None, Flag("Let every class count alike, whatever its size.", BALANCED)
    ] = None
    seed: Annotated[int, Flag("The first seed.")] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        recipe_named(self.recipe)
        for name in (*OF_FINE_TUNING, "max_length", "windows"):
            if getattr(self, name) is not None and not getattr(self, name) > 0:
                raise MboeError(f"The {name.replace('_', ' ')} is {getattr(self, name)}. It must be more than 0.")
        if isinstance(self.class_weight, dict):
            # As a manifest has them.
            weights = {
                as_text(name): checked_weight(value, "class_weight") for name, value in self.class_weight.items()
            }
            object.__setattr__(self, "class_weight", weights)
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
        """The network that reads the documents."""
        text = recipe_named(self.recipe).text
        if text in ("first", "words"):
            return self.encoder
        return self.sentence_encoder if text == "frozen" else self.entity_encoder

    def load_encoder(self, name: str | Path | None = None) -> Any:
        """The text encoder, or a saved copy of it, as the recipe reads with it."""
        with needs_extra("train"):
            from mboe_train.encoders import Encoder

        text = recipe_named(self.recipe).text
        encoder = Encoder.load(name or self.text_encoder, "cls" if text == "first" else "mean", self.max_length)
        # A sentence encoder's configuration is about its network's states, which that recipe never computes.
        return encoder.without_config() if text == "words" else encoder

    @property
    def entity_encoder(self) -> str:
        """Whose token embeddings make `encoder` vectors. Someone who trains from a folder may have no network."""
        return (
            self.encoder if self.sentence_encoder == MINILM and Path(self.encoder).is_dir() else self.sentence_encoder
        )

    @property
    def vectors(self) -> str | None:
        """The method or table that gives the entity vectors, if the recipe has entities."""
        recipe = recipe_named(self.recipe)
        return recipe.embeddings or self.embeddings if recipe.entities else None

    @property
    def detection(self) -> Detection:
        """The models of a grid share their settings, and these are only for the recipes that detect entities."""
        if recipe_named(self.recipe).entities != "detected":
            return Detection()
        return Detection(**{name: getattr(self, name) for name in OF_DETECTION})

    def in_use(self) -> dict[str, Any]:
        """The settings as the recipe applies them, without those that it ignores."""
        applied = asdict(self) | asdict(self.detection)
        applied |= {"encoder": self.text_encoder, "embeddings": self.vectors, "sentence_encoder": None}
        applied |= {name: None for name in RARELY_SET if applied[name] == getattr(Settings, name)}
        if not set(OF_FINE_TUNING) & set(recipe_named(self.recipe).method.settings):
            applied |= dict.fromkeys(OF_FINE_TUNING)
        return {name: value for name, value in applied.items() if value is not None}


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
