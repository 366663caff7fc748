"""Draw the figures of a grid's report. A grid trains several recipes (variants of the classifier) with several seeds.

Each plotting function takes a summary for each recipe, from `Results.summary`, and the name of the metric. It returns
None if the grid has nothing for it to show. These entries of a summary are used:

    recipe            its name; the suffix -minus-N means that N% of each document's entities were removed
    target_average    its mean score over the target languages and the seeds, in percent, or None
    interval          half the width of that mean's 95% confidence interval, or None with one seed
    gain_by_language  for each target `lang`, the mean `entities` in a document, and the `rate` of improvement over
                      BASELINE (the encoder alone), in percent of its score
"""

from collections import defaultdict
from typing import Any

from matplotlib.figure import Figure

from mboe.papers.results import featured
from mboe_train.model.recipes import BASELINE, split_name

Summaries = list[dict[str, Any]]


def _figure(x_label: str, y_label: str, height: float = 4) -> tuple[Figure, Any]:
    """Return a new figure, `height` inches high, and its axes."""
    figure = Figure(figsize=(7, height), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes


def _mark_baseline(draw: Any, summaries: Summaries) -> None:
    """Draw a dashed line at the baseline's score, if the grid has it. `draw` is the axes' `axhline` or `axvline`."""
    for summary in summaries:
        if summary["recipe"] == BASELINE:
            draw(summary["target_average"], color="grey", linestyle="--", linewidth=1, label=BASELINE)


def plot_averages(summaries: Summaries, metric: str) -> Figure | None:
    """Plot each recipe's mean score over the target languages, with its confidence interval."""
    summaries = [summary for summary in summaries if summary["target_average"] is not None]
    if not summaries:
        return None
    height = 1.2 + 0.35 * len(summaries)  # in inches: the margins, and a line for each recipe
    figure, axes = _figure(f"Target average of {metric}, %, with its 95% interval", y_label="", height=height)
    scores = [summary["target_average"] for summary in summaries]
    errors = [summary["interval"] or 0 for summary in summaries]
    axes.errorbar(scores, [summary["recipe"] for summary in summaries], xerr=errors, fmt="o", capsize=3)
    axes.set_ylim(len(summaries) - 0.5, -0.5)  # inverted, to put the first recipe at the top
    _mark_baseline(axes.axvline, summaries)
    return figure


def plot_entity_removal(summaries: Summaries, metric: str) -> Figure | None:
    """Plot the score against the percentage of entities kept, as in the M-BoE paper's Figure 2.

    There is a curve for each recipe that was run with several such percentages.
    """
    curves = defaultdict(list)
    for summary in summaries:
        base, removed = split_name(summary["recipe"])  # "paper-minus-25" gives ("paper", 25)
        curves[base].append((100 - removed, summary["target_average"], summary["interval"] or 0))
    # There is nothing to draw if the task has no target language, or if no curve has two points.
    if summaries[0]["target_average"] is None or max(map(len, curves.values())) < 2:
        return None
    figure, axes = _figure("Entities kept, %", f"Target average of {metric}, %")
    for base, points in curves.items():
        if len(points) > 1:
            percents_kept, scores, errors = zip(*sorted(points), strict=True)
            axes.errorbar(percents_kept, scores, errors, marker="o", capsize=3, alpha=0.7, label=base)
    _mark_baseline(axes.axhline, summaries)
    axes.legend()
    return figure


def plot_gains(summaries: Summaries, metric: str) -> Figure | None:
    """Plot each language's improvement against its number of entities: the data of the M-BoE paper's Table 8.

    Only one recipe is shown: the paper's model, or else the first that has entities.
    """
    with_gains = {summary["recipe"]: summary for summary in summaries if summary["gain_by_language"]}
    shown_recipe = featured(list(with_gains))  # None if there is no such recipe
    summary = with_gains.get(shown_recipe)
    if summary is None:
        return None
    figure, axes = _figure("Entities in a document", f"Gain of {summary['recipe']}, % of {BASELINE}'s {metric}")
    for row in summary["gain_by_language"]:
        axes.scatter(row["entities"], row["rate"], color="tab:blue")
        axes.annotate(row["lang"], (row["entities"], row["rate"]), xytext=(4, 4), textcoords="offset points")
    axes.axhline(0, color="grey", linewidth=1)
    return figure


PLOTS = {"averages.png": plot_averages, "removal.png": plot_entity_removal, "gains.png": plot_gains}
