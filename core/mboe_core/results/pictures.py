"""Saving Matplotlib plots to files that the user names, and fitting labels to them."""

from functools import cache
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError
from mboe_core.results.user_files import writing
from mboe_core.runtime.progress import inform

LONGEST_LABEL = 40


def check_picture(path: Path | None) -> None:
    """Refuse a plot's path unless its suffix names a supported format. None means that no plot was asked for."""
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise MboeError(f"The plot {path} names no format. End it in .png, .svg or .pdf.")


def save_picture(figure: Any, path: Path) -> None:
    """Save a Matplotlib figure in the format that the path's suffix names, and tell the user."""
    with writing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
    inform(f"Drew {path}.")


@cache
def _glyphs() -> frozenset[int]:
    """Return the code points that Matplotlib's default font can draw."""
    from matplotlib import font_manager

    font_path = font_manager.findfont(font_manager.FontProperties())
    return frozenset(font_manager.get_font(font_path).get_charmap())


def drawable(label: str, fallback: str) -> str:
    """Return the label, shortened to fit, or `fallback` if the font would draw some of its characters as boxes."""
    short = label if len(label) <= LONGEST_LABEL else f"{label[: LONGEST_LABEL - 1]}…"
    return short if set(map(ord, short)) <= _glyphs() else fallback
