"""A report's figures. Each function returns None where the grid has nothing for it to show."""

from collections import defaultdict
from typing import Any

from matplotlib.figure import Figure

from mboe.papers.results import featured
from mboe_train.model.recipes import BASELINE, split_name

Summaries = list[dict[str, Any]]


def _figure(x_label: str, y_label: str, height: float = 4) -> tuple[Figure, Any]:
    figure = Figure(figsize=(7, height), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes


def _mark_baseline(draw: Any, summaries: Summaries) -> None:
    for summary in summaries:
        if summary["recipe"] == BASELINE:
            draw(summary["target_average"], color="grey", linestyle="--", linewidth=1, label=BASELINE)


def averages(summaries: Summaries, metric: str) -> Figure | None:
    if not (summaries := [summary for summary in summaries if summary["target_average"] is not None]):
        return None
    figure, axes = _figure(f"Target average of {metric}, %, with its 95% interval", "", 1.2 + 0.35 * len(summaries))
    scores, errors = ([summary[key] or 0 for summary in summaries] for key in ("target_average", "interval"))
    axes.errorbar(scores, [summary["recipe"] for summary in summaries], xerr=errors, fmt="o", capsize=3)
    axes.set_ylim(len(summaries) - 0.5, -0.5)
    _mark_baseline(axes.axvline, summaries)
    return figure


def removal(summaries: Summaries, metric: str) -> Figure | None:
    """The paper's Figure 2."""
    curves = defaultdict(list)
    for summary in summaries:
        base, removed = split_name(summary["recipe"])
        curves[base].append((100 - removed, summary["target_average"], summary["interval"] or 0))
    if summaries[0]["target_average"] is None or max(map(len, curves.values())) < 2:
        return None
    figure, axes = _figure("Entities kept, %", f"Target average of {metric}, %")
    for base, points in curves.items():
        if len(points) > 1:
            axes.errorbar(*zip(*sorted(points), strict=True), marker="o", capsize=3, alpha=0.7, label=base)
    _mark_baseline(axes.axhline, summaries)
    axes.legend()
    return figure


def gains(summaries: Summaries, metric: str) -> Figure | None:
    """The points behind the paper's Table 8."""
    having = {summary["recipe"]: summary for summary in summaries if summary["gain_by_language"]}
    summary = having.get(featured(list(having)))
    if summary is None:
        return None
    figure, axes = _figure("Entities in a document", f"Gain of {summary['recipe']}, % of {BASELINE}'s {metric}")
    for row in summary["gain_by_language"]:
        axes.scatter(row["entities"], row["rate"], color="tab:blue")
        axes.annotate(row["lang"], (row["entities"], row["rate"]), xytext=(4, 4), textcoords="offset points")
    axes.axhline(0, color="grey", linewidth=1)
    return figure


PLOTS = {"averages.png": averages, "removal.png": removal, "gains.png": gains}
