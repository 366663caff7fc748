"""Plots that users ask for by the name of a file."""

from functools import cache
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError
from mboe_core.results.user_files import writing
from mboe_core.runtime.progress import say

LONGEST_LABEL = 40


def check_picture(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise MboeError(f"The plot {path} names no format. End it in .png, .svg or .pdf.")


def save_picture(figure: Any, path: Path) -> None:
    with writing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
    say(f"Drew {path}.")


@cache
def _glyphs() -> frozenset[int]:
    from matplotlib import font_manager

    return frozenset(font_manager.get_font(font_manager.findfont(font_manager.FontProperties())).get_charmap())


def drawable(label: str, fallback: str) -> str:
    """The label, cut to fit, unless Matplotlib's font would draw it as boxes."""
    short = label if len(label) <= LONGEST_LABEL else f"{label[: LONGEST_LABEL - 1]}…"
    return short if set(map(ord, short)) <= _glyphs() else fallback
