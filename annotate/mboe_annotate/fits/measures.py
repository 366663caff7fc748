"""Precision, recall and F1, in percent."""


def percent(part: float, whole: float) -> float | None:
    """Return `part` as a percentage of `whole`, or None if `whole` is 0."""
    return 100 * part / whole if whole else None


def percentages(correct: int, predicted: int, gold: int) -> dict[str, float | None]:
    """Return precision, recall and F1, from the numbers of correct, predicted and gold items."""
    return {
        "precision": percent(correct, predicted),
        "recall": percent(correct, gold),
        "f1": percent(2 * correct, predicted + gold),
    }
