"""The data sets of the classification benchmarks, and scores on them with intervals over the test documents."""

from pathlib import Path

import numpy as np
import polars as pl

from mboe_core.languages import wiki_code

RESAMPLES = 2000


def splits(sets: Path, task: str, langs: list[str]) -> dict[str, pl.DataFrame]:
    """Rows of lang, label and text: English to train and develop on, the targets' development sets, and the tests."""
    if task in ("news", "vital"):
        found = {name: pl.read_csv(sets / task / f"{name}.csv") for name in ("train", "dev", "dev-targets", "test")}
    else:
        patterns = {"train": "eng_Latn/train", "dev": "eng_Latn/dev", "dev-targets": "[!e]*/dev", "test": "*/test"}
        found = {
            name: pl.concat(
                pl.read_csv(path, separator="\t").select(
                    "text", label="category", lang=pl.lit(wiki_code(path.parent.name))
                )
                for path in sorted((sets / task).glob(f"{pattern}.tsv"))
            )
            for name, pattern in patterns.items()
        }
    return {name: rows.filter(pl.col("lang").is_in(langs)) for name, rows in found.items()}


def with_interval(values: np.ndarray) -> str:
    """The first value is the measured one, and the rest are resampled."""
    return f"{values[0]:.1f} ({np.percentile(values[1:], 2.5):.1f} to {np.percentile(values[1:], 97.5):.1f})"


def resampled(right: np.ndarray, test: pl.DataFrame) -> dict[str, np.ndarray]:
    """By language and for the targets' average, in percent. Translations, being equally many, are drawn together."""
    scores = {}
    for lang in test["lang"].unique().sort():
        marks = 100 * right[(test["lang"] == lang).to_numpy()]
        drawn = np.random.default_rng(len(marks)).integers(len(marks), size=(RESAMPLES, len(marks)))
        scores[lang] = np.append(marks.mean(), marks[drawn].mean(1))
    return scores | {"targets": np.mean([values for lang, values in scores.items() if lang != "en"], 0)}


def show(name: str, right: np.ndarray, test: pl.DataFrame, with_intervals: bool = False) -> None:
    """`right` is the share of runs that got each test document right, or a difference of two such."""
    cells = (
        f"{lang} {with_interval(values) if with_intervals or lang == 'targets' else f'{values[0]:.1f}'}"
        for lang, values in resampled(right, test).items()
    )
    print(f"{name}: {', '.join(cells)}", flush=True)
