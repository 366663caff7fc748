"""What mboe's scikit-learn estimators share."""

from collections.abc import Iterable
from typing import Any

from mboe_core.runtime.progress import warn

Langs = str | Iterable[str] | None


def warn_of_language(assumed: str) -> None:
    warn(f"No entity was found in these texts, read as '{assumed}'. If they are in another language, give `lang`.")


class TakesText:
    """Tells scikit-learn that X is a list of strings."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags
