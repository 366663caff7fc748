"""What decides a model. The command line, the Python API and a saved model's manifest all derive from this."""

from dataclasses import asdict, dataclass
from typing import Any

from mboe_core.errors import MboeError
from mboe_train.recipes import recipe_named

_POSITIVE = ("epochs", "patience", "batch_size", "accumulate", "learning_rate", "head_learning_rate", "max_length")


@dataclass(frozen=True)
class Settings:
    encoder: str = "xlm-roberta-base"
    sentence_encoder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    recipe: str = "paper"
    embeddings: str = "encoder"
    epochs: int = 20
    patience: int = 3
    # The documents in one update, however many processes and passes share them.
    batch_size: int = 16
    accumulate: int = 1
    learning_rate: float = 5e-5
    # For the layers that start from nothing: the attention and the classifier.
    head_learning_rate: float = 1e-3
    max_length: int = 512
    seed: int = 0

    def __post_init__(self) -> None:
        recipe_named(self.recipe)
        for name in _POSITIVE:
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
        return self.sentence_encoder if recipe_named(self.recipe).text == "frozen" else self.encoder

    @property
    def vectors(self) -> str | None:
        """The method or table that gives the entity vectors, if the recipe has entities."""
        recipe = recipe_named(self.recipe)
        return recipe.embeddings or self.embeddings if recipe.entities else None

    def in_use(self) -> dict[str, Any]:
        """The settings as the recipe applies them, without those that it ignores."""
        applied = asdict(self) | {"encoder": self.text_encoder, "embeddings": self.vectors, "sentence_encoder": None}
        return {name: value for name, value in applied.items() if value is not None}
