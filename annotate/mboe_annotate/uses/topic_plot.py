"""The plot of `mboe topics`. A *topic* is a linked entity, and a *group* is a set of documents, such as a day's."""

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.figure import Figure

from mboe_core.errors import MboeError
from mboe_core.results.pictures import drawable

MAX_TOPICS = 50
MAX_GROUPS = 2000
MAX_LABELS = 40  # on the axis of groups


def topic_plot(rows: pl.DataFrame, groups: list[str], top: int, by: str | None) -> Figure:
    """Plot the `top` topics over all groups: as a heat map of topics by groups, or as bars if there is no grouping.

    `rows` has group, entity, title, `share` and `score`. `share` is the share of the group's documents that link the
    entity. `score`, which ranks the topics, is the sum over those documents of the entity's highest confidence in each.
    `groups` is the sorted horizontal axis, and `by` is the name of the column that the documents are grouped by.
    """
    if len(groups) > MAX_GROUPS:
        raise MboeError(
            f"A plot has up to {MAX_GROUPS:,} groups, and there are {len(groups):,}. For dates, add --period."
        )
    # Prefer the title in the hub, one language for all results. The rows have that column only if the user chose a hub.
    title = pl.coalesce(name for name in ("hub_title", "title") if name in rows.columns).first()
    leading = (
        rows.group_by("entity")
        .agg(pl.sum("score"), name=title)
        .sort(-pl.col("score"), "entity")
        .head(min(top, MAX_TOPICS))
    )
    cells = rows.join(leading.with_row_index("row"), "entity")
    # [topics, groups], in percent. It has at least one cell, so that an empty result can be drawn.
    shares = np.zeros((max(len(leading), 1), max(len(groups), 1)))
    columns = pl.Series(groups, dtype=pl.String).search_sorted(cells["group"])
    shares[cells["row"], columns] = 100 * cells["share"]

    width = 5 + 0.4 * min(len(groups), MAX_LABELS // 2) if by else 7  # in inches
    figure = Figure(figsize=(width, 1.8 + 0.3 * max(len(leading), 5)), dpi=120, layout="constrained")
    axes = figure.subplots()
    measure = "Documents that link it, %"
    if by:
        # A share is NaN, and drawn in grey, where no language of the group can link the entity.
        colours = colormaps["Blues"].with_extremes(bad="lightgrey")
        heat_map = axes.imshow(shares, cmap=colours, aspect="auto", vmin=0, interpolation="nearest")
        figure.colorbar(heat_map, label=measure)
        labelled_groups = range(0, len(groups), len(groups) // MAX_LABELS + 1)
        # `drawable` gives its second argument if the font lacks some character of the first.
        labels = [drawable(groups[i] or "(none)", f"group {i + 1}") for i in labelled_groups]
        axes.set_xticks(labelled_groups, labels, rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
        axes.set_xlabel(drawable(by, ""), parse_math=False)
    else:
        axes.barh(range(len(shares)), shares[:, 0])
        axes.set(xlabel=measure, ylim=(len(shares) - 0.5, -0.5))  # the first topic is at the top
    topic_labels = [drawable(name, entity) for entity, _score, name in leading.rows()]
    axes.set_yticks(range(len(leading)), topic_labels, parse_math=False)
    return figure
