"""Figures 3, 4 and 5 of the paper on cross-lingual annotation."""

from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from mboe_core.results.pictures import save_picture

_FIGURES = {
    "links.png": {"links": "Links in a document"},
    "overlap.png": {"common": "Links in common with the hub", "overlap": "Overlap, %"},
    "precision.png": {"correct": "Correct links in a document", "precision": "Precision, %"},
}


def _bars(axes: Any, rows: pl.DataFrame, column: str, colours: dict[str, str]) -> None:
    rows = rows.drop_nulls(column)
    bars = axes.bar(rows["lang"].to_list(), rows[column].to_list(), color=[colours[lang] for lang in rows["lang"]])
    axes.bar_label(bars, fmt="%.1f", fontsize=8)
    axes.margins(y=0.12)
    axes.spines[["top", "right"]].set_visible(False)


def write_plots(comparison: pl.DataFrame, folder: Path) -> None:
    """Each figure has a panel for each method and measure, and a bar for each language."""
    colours = {lang: f"C{number}" for number, lang in enumerate(comparison["lang"].unique(maintain_order=True))}
    for name, measures in _FIGURES.items():
        first = next(iter(measures))
        if first not in comparison.columns or not (methods := comparison.drop_nulls(first).partition_by("method")):
            continue
        width = max(3.2, 0.45 * max(map(len, methods)))
        figure = Figure(figsize=(width * len(methods), 3 * len(measures)), dpi=120, layout="constrained")
        grid = figure.subplots(len(measures), len(methods), squeeze=False)
        for panels, (column, label) in zip(grid, measures.items(), strict=True):
            panels[0].set_ylabel(label)
            for axes, rows in zip(panels, methods, strict=True):
                _bars(axes, rows, column, colours)
                axes.set_title(f"CL-{rows['method'][0].upper()}")
                if label.endswith("%"):
                    axes.set_ylim(0, 108)
        save_picture(figure, folder / name)
