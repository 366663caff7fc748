"""Scores, in percent."""


def percent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None


def percentages(right: int, made: int, wanted: int) -> dict[str, float | None]:
    return {
        "precision": percent(right, made),
        "recall": percent(right, wanted),
        "f1": percent(2 * right, made + wanted),
    }
