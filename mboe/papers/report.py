"""The report of a grid, as Markdown and JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import polars as pl

from mboe.papers.plots import PLOTS
from mboe.papers.results import Results
from mboe_core.errors import writing_to
from mboe_core.runtime.progress import say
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


def _column(row: dict[str, Any]) -> str:
    return str(row["lang"]) if row["split"] == "test" else f"{row['lang']} ({row['split']})"


def _against_baseline(summary: dict[str, Any]) -> tuple[str, str]:
    return number(summary["gain"], summary["gain_interval"], "+.1f"), number(summary["p_value"], form=".2g")


def _scores(report: dict[str, Any]) -> Iterator[str]:
    summaries = report["recipes"]
    yield "## Scores"
    yield (
        f"Each is the mean {report['metric']} over the seeds, in percent, with half the width of its 95% interval. "
        f"The gain is that of the target average over `{BASELINE}`, and p is from a two-sided t-test, paired by seed. "
        "Intervals and p take two seeds or more. They cover the seeds, and not the choice of test documents."
    )
    yield table(
        ("Recipe", *map(_column, summaries[0]["languages"]), AVERAGE, "gain", "p"),
        (
            (
                summary["recipe"],
                *(number(row["score"], row["interval"]) for row in summary["languages"]),
                number(summary["target_average"], summary["interval"]),
                *_against_baseline(summary),
            )
            for summary in summaries
        ),
    )
    notes = {f"- {row['lang']}: {row['note']}" for summary in summaries for row in summary["languages"] if row["note"]}
    if notes:
        yield "\n".join(sorted(notes))


def _entities(report: dict[str, Any]) -> Iterator[str]:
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
    counts = [[row["entities_per_document"] for row in summary["languages"]] for summary in summaries]
    yield table(
        ("Recipe", *map(_column, summaries[0]["languages"])),
        ((summary["recipe"], *map(number, row)) for summary, row in zip(summaries, counts, strict=True)),
    )


def _rates(report: dict[str, Any]) -> Iterator[str]:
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
        rates = {row["lang"]: row["rate"] for row in summary["gain_by_language"]}
        cells = (number(rates.get(lang), form="+.1f") for lang in langs)
        rows.append((summary["recipe"], *cells, number(summary["correlation"], form=".2f")))
    yield table(("Recipe", *langs, "r"), rows)


def _examples(examples: list[dict[str, Any]]) -> Iterator[str]:
    if not examples:
        return
    yield "## Examples"
    yield f"{escaped(examples[0]['model'])} gets these documents right."
    yield table(
        ("Language", "Document", "Label", f"The recipe {BASELINE} is", "Entities, by attention"),
        (
            (
                example["lang"],
                example["text"],
                "; ".join(example["label"]) if isinstance(example["label"], list) else example["label"],
                {True: "wrong", False: "right", None: ""}[example["baseline_is_wrong"]],
                "; ".join(
                    f"{entity['title'] or ''} ({entity['qid']}) {entity['attention']:.0%}"
                    for entity in example["entities"]
                ),
            )
            for example in examples
        ),
    )


def _markdown(name: str, report: dict[str, Any], plots: list[str]) -> str:
    parts = [
        f"# {escaped(name)}",
        f"The task is {escaped(report['task'])}, trained in '{report['lang']}'. "
        f"Seeds: {', '.join(map(str, report['seeds']))}.",
        *_scores(report),
        *_entities(report),
        *_rates(report),
        *(["## Figures"] if plots else []),
        *(f"![{plot.removesuffix('.png')}]({plot})" for plot in plots),
        *_examples(report["examples"]),
        "## Settings",
        table(("Setting", "Value"), report["settings"].items()),
    ]
    return "\n\n".join(parts) + "\n"


def write_report(path: Path, runs: Sequence[Run], results: Results, examples: list[dict[str, Any]]) -> None:
    used = set[str]().union(*(used_by(run.settings.recipe, run.settings) for run in runs)) - {"recipe", "seed"}
    # A command in a note names the data folder, for the terminal.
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
    figures = {name: figure for name, plot in PLOTS.items() if (figure := plot(report["recipes"], report["metric"]))}
    files = {
        "report.json": manifest_text(REPORT.stamp(report)),
        "report.md": _markdown(path.name, report, list(figures)),
    }
    # Each file is replaced by itself, so whatever else a user keeps in the folder stays.
    with writing_to(path.parent):
        for name in (*PLOTS, *files):
            if name not in figures and name not in files:
                (path / name).unlink(missing_ok=True)
                continue
            with replacing(path / name) as draft:
                if name in figures:
                    figures[name].savefig(draft, format="png")
                else:
                    draft.write_text(files[name], "utf-8")
    for summary in report["recipes"]:
        if summary["gain"] is not None:
            gain, p = _against_baseline(summary)
            say(f"{summary['recipe']} against {BASELINE}, in the target languages: {gain}" + f", p = {p}" * bool(p))
    say(f"The report is {path / 'report.md'}.")
