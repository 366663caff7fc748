"""Bar charts of the result of `mboe compare`, which has a row for each linking method and language.

They are figures 3, 4 and 5 of Zhang et al., "A Comparative Evaluation of Cross-lingual Text Annotation Techniques".
"""

from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from mboe_core.results.pictures import save_picture

# For each file, the columns that it plots, with the labels of their axes.
_FIGURES = {
    "links.png": {"links": "Links in a document"},
    "overlap.png": {"common": "Links in common with the hub", "overlap": "Overlap, %"},
    "precision.png": {"correct": "Correct links in a document", "precision": "Precision, %"},
}


def _draw_bars(axes: Any, rows: pl.DataFrame, column: str, colours: dict[str, str]) -> None:
    """Draw a labelled bar for each language that has a value in `column`."""
    rows = rows.drop_nulls(column)
    bars = axes.bar(rows["lang"].to_list(), rows[column].to_list(), color=[colours[lang] for lang in rows["lang"]])
    axes.bar_label(bars, fmt="%.1f", fontsize=8)
    axes.margins(y=0.12)
    axes.spines[["top", "right"]].set_visible(False)


def write_plots(comparison: pl.DataFrame, folder: Path) -> None:
    """Write each figure that has data to `folder`, with a panel for each method and measure, and a bar per language."""
    # "C0", "C1" and so on are matplotlib's default colours.
    colours = {lang: f"C{number}" for number, lang in enumerate(comparison["lang"].unique(maintain_order=True))}
    for name, measures in _FIGURES.items():
        main_measure = next(iter(measures))
        if main_measure not in comparison.columns:
            continue
        rows_by_method = comparison.drop_nulls(main_measure).partition_by("method")
        if not rows_by_method:
            continue
        width = max(3.2, 0.45 * max(map(len, rows_by_method)))  # of a panel, in inches
        figure = Figure(figsize=(width * len(rows_by_method), 3 * len(measures)), dpi=120, layout="constrained")
        grid = figure.subplots(len(measures), len(rows_by_method), squeeze=False)
        for panels, (column, label) in zip(grid, measures.items(), strict=True):
            panels[0].set_ylabel(label)
            for axes, rows in zip(panels, rows_by_method, strict=True):
                _draw_bars(axes, rows, column, colours)
                axes.set_title(f"CL-{rows['method'][0].upper()}")  # "cross-lingual", as the paper names them
                if label.endswith("%"):
                    axes.set_ylim(0, 108)  # with space for the label of a bar at 100
        save_picture(figure, folder / name)
