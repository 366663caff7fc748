"""Write a grid's report as JSON, Markdown and figures. A grid trains several recipes with several seeds on one task.

A recipe is a named variant of the classifier, and BASELINE is that of the text encoder alone. Targets are the languages
other than that of training. `write_report` builds the dict `report`, which is saved as JSON. Its "recipes" has a
summary of each recipe (see `Results.summary`), and a summary's "languages" has a row of scores for each split and
language. Each function for a section yields paragraphs of Markdown, or none if it has nothing to show. "The paper" is
the M-BoE paper. `number` formats a value, with any interval after a ±, and gives an empty cell for None.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import polars as pl

from mboe.papers.plots import PLOTS
from mboe.papers.results import Results
from mboe_core.errors import writing_to
from mboe_core.runtime.progress import inform
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.drafts import manifest_text
from mboe_core.saving.files import replacing
from mboe_train.markdown import escaped, number, table
from mboe_train.model.recipes import BASELINE
from mboe_train.model.settings import used_by
from mboe_train.saved.sharing import shared_settings
from mboe_train.training.runs import Run
from mboe_train.training.scoring import AVERAGE

REPORT = Kind("report", 1)


def _column_name(row: dict[str, Any]) -> str:
    """Return the heading for a split: its language, followed by the name of any split other than "test"."""
    return str(row["lang"]) if row["split"] == "test" else f"{row['lang']} ({row['split']})"


def _gain_and_p(summary: dict[str, Any]) -> tuple[str, str]:
    """Format a recipe's gain over the baseline, with its interval, and the p-value. Either may be empty."""
    return number(summary["gain"], summary["gain_interval"], form="+.1f"), number(summary["p_value"], form=".2g")


def _scores_section(report: dict[str, Any]) -> Iterator[str]:
    """Yield a table with a row of scores for each recipe, and then any notes on the languages."""
    summaries = report["recipes"]
    yield "## Scores"
    yield (
        f"Each is the mean {report['metric']} over the seeds, in percent, with half the width of its 95% interval. "
        f"The gain is that of the target average over `{BASELINE}`, and p is from a two-sided t-test, paired by seed. "
        "Intervals and p take two seeds or more. They cover the seeds, and not the choice of test documents."
    )
    rows = []
    notes = set[str]()
    for summary in summaries:
        scores = [number(row["score"], row["interval"]) for row in summary["languages"]]
        average = number(summary["target_average"], summary["interval"])
        rows.append((summary["recipe"], *scores, average, *_gain_and_p(summary)))
        notes |= {f"- {row['lang']}: {row['note']}" for row in summary["languages"] if row["note"]}
    yield table(("Recipe", *map(_column_name, summaries[0]["languages"]), AVERAGE, "gain", "p"), rows)
    if notes:
        yield "\n".join(sorted(notes))


def _entities_section(report: dict[str, Any]) -> Iterator[str]:
    """Yield a table of the mean number of entities in a document, for each recipe that uses entities."""
    # A recipe without entities has None for their number in every language, so its first row is enough to tell.
    summaries = [
        summary for summary in report["recipes"] if summary["languages"][0]["entities_per_document"] is not None
    ]
    if not summaries:
        return
    yield "## Entities in a document"
    yield (
        "These are the sizes of the bags that each recipe saw, as in the paper's Table 7. They depend on the "
        "settings of detection: --overlap, --min-commonness and --min-link-probability."
    )
    rows = []
    for summary in summaries:
        counts = [number(row["entities_per_document"]) for row in summary["languages"]]
        rows.append((summary["recipe"], *counts))
    yield table(("Recipe", *map(_column_name, summaries[0]["languages"])), rows)


def _gains_section(report: dict[str, Any]) -> Iterator[str]:
    """Yield a table of each recipe's relative gain over the baseline in each target language."""
    summaries = [summary for summary in report["recipes"] if summary["gain_by_language"]]
    langs = list(dict.fromkeys(row["lang"] for summary in summaries for row in summary["gain_by_language"]))
    if not langs:
        return
    yield "## Gain by language"
    yield (
        f"As in the paper's Table 8, each is the gain as a percentage of the score of `{BASELINE}`, for the targets "
        "that have entities. With three or more, r is Pearson's correlation with the entities in a document."
    )
    rows = []
    for summary in summaries:
        # `rate` is the gain as a percentage of the baseline's score.
        rates = {row["lang"]: row["rate"] for row in summary["gain_by_language"]}
        cells = (number(rates.get(lang), form="+.1f") for lang in langs)
        rows.append((summary["recipe"], *cells, number(summary["correlation"], form=".2f")))
    yield table(("Recipe", *langs, "r"), rows)


def _example_row(example: dict[str, Any]) -> tuple[Any, ...]:
    """Return an example's cells: its language, text and label, how the baseline did, and its top entities."""
    label = "; ".join(example["label"]) if isinstance(example["label"], list) else example["label"]
    # None means that the grid has no run of the baseline.
    baseline = {True: "wrong", False: "right", None: ""}[example["baseline_is_wrong"]]
    entities = "; ".join(
        f"{entity['title'] or ''} ({entity['qid']}) {entity['attention']:.0%}" for entity in example["entities"]
    )
    return example["lang"], example["text"], label, baseline, entities


def _examples_section(examples: list[dict[str, Any]]) -> Iterator[str]:
    """Yield a table of documents that one model gets right, with the entities that it attended to most."""
    if not examples:
        return
    yield "## Examples"
    yield f"{escaped(examples[0]['model'])} gets these documents right."
    header = ("Language", "Document", "Label", f"The recipe {BASELINE} is", "Entities, by attention")
    yield table(header, map(_example_row, examples))


def _markdown(name: str, report: dict[str, Any], plots: list[str]) -> str:
    """Return the whole report as Markdown, under the title `name`. `plots` are the file names of its figures."""
    parts = [
        f"# {escaped(name)}",
        f"The task is {escaped(report['task'])}, trained in '{report['lang']}'. "
        f"Seeds: {', '.join(map(str, report['seeds']))}.",
        *_scores_section(report),
        *_entities_section(report),
        *_gains_section(report),
        *(["## Figures"] if plots else []),
        *(f"![{plot.removesuffix('.png')}]({plot})" for plot in plots),
        *_examples_section(report["examples"]),
        "## Settings",
        table(("Setting", "Value"), report["settings"].items()),
    ]
    return "\n\n".join(parts) + "\n"


def write_report(path: Path, runs: Sequence[Run], results: Results, examples: list[dict[str, Any]]) -> None:
    """Write report.json, report.md and the figures in the folder `path`, and print each recipe's gain.

    `runs` are the grid's trained models, and `examples` are the documents that `grid.examples_of` chose to show.
    """
    # The report lists the settings that any of the recipes uses, other than the two that the grid varies.
    used = set[str]().union(*(used_by(run.settings.recipe, run.settings) for run in runs)) - {"recipe", "seed"}
    # A report must name no local path. So --data and its folder are cut from any command that a note suggests, and
    # below, `shared_settings` hides the path of a local encoder.
    results = replace(results, scores=results.scores.with_columns(pl.col("note").str.replace(r" --data [^`]*", "")))
    report: dict[str, Any] = {
        "task": runs[0].task.name,
        "lang": results.source,
        "metric": results.scores["metric"][0],
        "seeds": sorted({run.settings.seed for run in runs}),
        "settings": {name: value for name, value in shared_settings(asdict(runs[0].settings)).items() if name in used},
        "recipes": [results.summary(recipe) for recipe in results.recipes],
        "examples": examples,
        "runs": json.loads(results.scores.write_json()),
    }
    # PLOTS has a function for each figure's file name. It returns None if the grid has nothing for it to show.
    figures = {}
    for name, plot in PLOTS.items():
        if figure := plot(report["recipes"], report["metric"]):
            figures[name] = figure
    texts = {
        "report.json": manifest_text(REPORT.stamp(report)),  # as JSON, with its kind and format version added
        "report.md": _markdown(path.name, report, list(figures)),
    }

    # Each file is replaced by itself, so whatever else a user keeps in the folder stays.
    with writing_to(path.parent):
        for name in PLOTS:
            if name in figures:
                with replacing(path / name) as draft:
                    figures[name].savefig(draft, format="png")
            else:
                (path / name).unlink(missing_ok=True)  # an earlier report may have had this figure
        for name, text in texts.items():
            with replacing(path / name) as draft:
                draft.write_text(text, "utf-8")

    for summary in report["recipes"]:
        if summary["gain"] is not None:
            gain, p_value = _gain_and_p(summary)
            significance = f", p = {p_value}" if p_value else ""
            inform(f"{summary['recipe']} against {BASELINE}, in the target languages: {gain}{significance}")
    inform(f"The report is {path / 'report.md'}.")
