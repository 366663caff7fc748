"""What decides a model. The command line, the Python API and a saved model's manifest all derive from this."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from mboe_core.artifacts import file_record
from mboe_core.errors import MboeError
from mboe_train.model.recipes import RECIPES, UNSAVED, recipe_named

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# A task may have defaults of its own for these.
SET_BY_TASK = ("batch_size", "learning_rate")
OF_FINE_TUNING = ["epochs", "patience", "batch_size", "accumulate", "learning_rate", "head_learning_rate"]


def _setting(default: Any, help: str, is_positive: bool = True) -> Any:
    return field(default=default, metadata={"help": help, "is_positive": is_positive and not isinstance(default, str)})


@dataclass(frozen=True)
class Settings:
    encoder: str = _setting("xlm-roberta-base", "A Hugging Face model id, or a folder.")
    sentence_encoder: str = _setting(MINILM, "For `quick` and `frozen`, and for entity vectors.")
    recipe: str = _setting("paper", f"{', '.join([*RECIPES, *UNSAVED])}. NAME-minus-N removes N% of the entities.")
    embeddings: str = _setting("encoder", "encoder, random, or a name from `mboe embed`.")
    epochs: int = _setting(20, "The most epochs.")
    patience: int = _setting(3, "Stop after this many epochs without gain.")
    batch_size: int = _setting(16, "Documents in an update, however many processes and passes share them.")
    accumulate: int = _setting(1, "Split each batch into this many passes, to save memory.")
    learning_rate: float = _setting(5e-5, "For the encoder and vectors.")
    head_learning_rate: float = _setting(1e-3, "For the new layers: the attention and the classifier.")
    max_length: int = _setting(512, "The tokens that the encoder reads at once.")
    windows: int = _setting(1, "Read a long document in up to this many windows of that length.")
    seed: int = _setting(0, "The first seed.", is_positive=False)

    def __post_init__(self) -> None:
        recipe_named(self.recipe)
        for name in (setting.name for setting in fields(self) if setting.metadata["is_positive"]):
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
        recipe = recipe_named(self.recipe)
        if recipe.is_linear:
            return self.entity_encoder
        return self.sentence_encoder if recipe.text == "frozen" else self.encoder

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

    def in_use(self) -> dict[str, Any]:
        """The settings as the recipe applies them, without those that it ignores."""
        applied = asdict(self) | {"encoder": self.text_encoder, "embeddings": self.vectors, "sentence_encoder": None}
        unused = ["windows"] if self.windows == 1 else []
        applied |= dict.fromkeys(unused + (OF_FINE_TUNING if recipe_named(self.recipe).is_linear else []))
        return {name: value for name, value in applied.items() if value is not None}


def encoder_identity(name: str) -> list[Any]:
    """A model's id, or a folder with what changes when its files do."""
    return [name, *(file_record(file) for file in sorted(Path(name).glob("*")) if file.is_file())]
