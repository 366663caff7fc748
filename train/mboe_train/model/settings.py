"""What decides a model. The command line, the Python API and a saved model's manifest all derive from this."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from mboe_core.errors import MboeError
from mboe_core.flags import Flag
from mboe_dictionaries.thresholds import Detection
from mboe_train.model.recipes import OF_FINE_TUNING, RECIPES, UNSAVED, recipe_named

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# A task may have defaults of its own for these.
SET_BY_TASK = ("batch_size", "learning_rate")
OF_DETECTION = tuple(field.name for field in fields(Detection))
# A model's card and identity have these only where they are not at their defaults.
RARELY_SET = ("windows", *OF_DETECTION)


@dataclass(frozen=True)
class Settings(Detection):
    encoder: Annotated[str, Flag("A Hugging Face model id, or a folder.")] = "xlm-roberta-base"
    sentence_encoder: Annotated[str, Flag("For `quick` and `frozen`, and for entity vectors.")] = MINILM
    recipe: Annotated[str, Flag(f"{', '.join([*RECIPES, *UNSAVED])}. NAME-minus-N removes N% of the entities.")] = (
        "paper"
    )
    embeddings: Annotated[str, Flag("encoder, random, or a name from `mboe embed`.")] = "encoder"
    epochs: Annotated[int, Flag("The most epochs.")] = 20
    patience: Annotated[int, Flag("Stop after this many epochs without gain.")] = 3
    batch_size: Annotated[int, Flag("Documents in an update, however many processes and passes share them.")] = 16
    accumulate: Annotated[int, Flag("Split each batch into this many passes, to save memory.")] = 1
    learning_rate: Annotated[float, Flag("For the encoder and vectors.")] = 5e-5
    head_learning_rate: Annotated[float, Flag("For the new layers: the attention and the classifier.")] = 1e-3
    max_length: Annotated[int, Flag("The tokens that the encoder reads at once.")] = 512
    windows: Annotated[int, Flag("Read a long document in up to this many windows of that length.")] = 1
    seed: Annotated[int, Flag("The first seed.")] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        recipe_named(self.recipe)
        for name in (*OF_FINE_TUNING, "max_length", "windows"):
            if not getattr(self, name) > 0:
                raise MboeError(f"The {name.replace('_', ' ')} is {getattr(self, name)}. It must be more than 0.")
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
