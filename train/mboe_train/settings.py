"""What decides a model. The command line, the Python API and a saved model's manifest all derive from this."""

from dataclasses import dataclass

from mboe_core.errors import MboeError


@dataclass(frozen=True)
class Recipe:
    uses_entities: bool


RECIPES = {"text": Recipe(uses_entities=False), "paper": Recipe(uses_entities=True)}


@dataclass(frozen=True)
class Settings:
    encoder: str = "xlm-roberta-base"
    recipe: str = "paper"
    embeddings: str = "encoder"
    epochs: int = 20
    patience: int = 3
    batch_size: int = 16
    learning_rate: float = 5e-5
    # For the layers that start from nothing: the attention and the classifier.
    head_learning_rate: float = 1e-3
    max_length: int = 512
    seed: int = 0

    def __post_init__(self) -> None:
        if self.recipe not in RECIPES:
            raise MboeError(f"Unknown recipe {self.recipe!r}. Use one of {', '.join(RECIPES)}.")
        for name in ("epochs", "patience", "batch_size", "learning_rate", "head_learning_rate", "max_length"):
            if not getattr(self, name) > 0:
                raise MboeError(f"The {name.replace('_', ' ')} is {getattr(self, name)}. It must be more than 0.")
        if self.seed < 0:
            raise MboeError(f"The seed is {self.seed}. It must be 0 or more.")

    @property
    def uses_entities(self) -> bool:
        return RECIPES[self.recipe].uses_entities
