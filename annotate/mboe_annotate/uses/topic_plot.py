"""The leading topics as a picture: a row for each, and a column for each group of documents."""

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.figure import Figure

from mboe_core.errors import MboeError
from mboe_core.results.pictures import drawable

MAX_TOPICS = 50
MAX_GROUPS = 2000
MAX_LABELS = 40


def topic_plot(rows: pl.DataFrame, groups: list[str], top: int, by: str | None) -> Figure:
    """The topics are those that lead over all groups. `rows` has every group's share of every topic."""
    if len(groups) > MAX_GROUPS:
        raise MboeError(
            f"A plot has up to {MAX_GROUPS:,} groups, and there are {len(groups):,}. For dates, add --period."
        )
    title = pl.coalesce(name for name in ("hub_title", "title") if name in rows.columns).first()
    leading = (
        rows.group_by("entity")
        .agg(pl.sum("score"), name=title)
        .sort(-pl.col("score"), "entity")
        .head(min(top, MAX_TOPICS))
    )
    cells = rows.join(leading.with_row_index("row"), "entity")
    shares = np.zeros((max(len(leading), 1), max(len(groups), 1)))
    shares[cells["row"], pl.Series(groups, dtype=pl.String).search_sorted(cells["group"])] = 100 * cells["share"]

    width = 5 + 0.4 * min(len(groups), MAX_LABELS // 2) if by else 7
    figure = Figure(figsize=(width, 1.8 + 0.3 * max(len(leading), 5)), dpi=120, layout="constrained")
    axes = figure.subplots()
    measure = "Documents that link it, %"
    if by:
        # A share is unknown where the language's wiki lacks the entity.
        colours = colormaps["Blues"].with_extremes(bad="lightgrey")
        figure.colorbar(
            axes.imshow(shares, cmap=colours, aspect="auto", vmin=0, interpolation="nearest"), label=measure
        )
        shown = range(0, len(groups), len(groups) // MAX_LABELS + 1)
        labels = [drawable(groups[at] or "(none)", f"group {at + 1}") for at in shown]
        axes.set_xticks(shown, labels, rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
        axes.set_xlabel(drawable(by, ""), parse_math=False)
    else:
        axes.barh(range(len(shares)), shares[:, 0])
        axes.set(xlabel=measure, ylim=(len(shares) - 0.5, -0.5))
    axes.set_yticks(
        range(len(leading)), [drawable(name, entity) for entity, _, name in leading.rows()], parse_math=False
    )
    return figure
