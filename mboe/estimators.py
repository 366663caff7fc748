"""What mboe's scikit-learn estimators, `Classifier` and `EntityVectorizer`, have in common."""

from collections.abc import Iterable
from typing import Any

from mboe_core.runtime.progress import warn

# A method's argument `lang`: one language for all the texts, one for each text, or None for the estimator's own.
Langs = str | Iterable[str] | None


def warn_of_language(assumed: str) -> None:
    """Warn that the texts have no entity, which suggests that they are not in the `assumed` language."""
    warn(f"No entity was found in these texts, read as '{assumed}'. If they are in another language, give `lang`.")


class TakesText:
    """A mixin that tells scikit-learn that an estimator's input X is a list of strings, and not a matrix."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags
