"""Train the linker's general model, which ships with mboe, and write it into the package.

python -m benchmarks.general_model COLUMNS --data DIR [--parts PART ...]

DIR must have the sample's wikis, built and with their types fitted, and English's wikifier. The articles that
`mboe fit wifi` scores itself on are not trained on. COLUMNS is columns.csv, of which only the even columns are.

Run this again whenever the linker's features or labels change. A part corrects earlier ones, so train it again too.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.own_data import read_columns
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.fits.saved import open_saved
from mboe_annotate.fits.stages import Stages
from mboe_annotate.wifi import model
from mboe_annotate.wifi.given.placing import placed_cells
from mboe_annotate.wifi.given.proposing import propose_for
from mboe_annotate.wifi.training.articles import MISSING
from mboe_annotate.wifi.training.boosting import FOR_FEW_EXAMPLES, Examples
from mboe_annotate.wifi.training.examples import Sample, examples_of
from mboe_annotate.wifi.training.given_examples import examples_on, given_examples_of
from mboe_annotate.wifi.training.learning import Split, boosted, borrow, count, training_examples, working_copy
from mboe_annotate.wifi.wikifier import Wikifier
from mboe_annotate.wifi.words import read
from mboe_core.folder import DataFolder
from mboe_core.runtime.machine import Resources
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.lexicon import open_lexicon

# For each part, the most text to take from each wiki. The small ones teach the model what to do with few counts.
CHARACTERS = {
    model.LINKS: {"en": 24_000_000, "ru": 8_000_000, "fr": 2_500_000, "ja": 2_000_000, "ka": 1_000_000, "gd": 500_000},
    model.BORROWED_NAMES: dict.fromkeys(("ru", "fr", "ja", "ka", "kk", "gd"), 2_000_000)
    | dict.fromkeys(("kab", "ln", "pap", "crh", "ltg"), 1_000_000),
    model.GIVEN_SPANS: {
        "en": 20_000_000,
        "ru": 3_000_000,
        "fr": 1_000_000,
        "ja": 500_000,
        "kk": 500_000,
        "gd": 500_000,
    },
}
TREES = {model.LINKS: 150, model.BORROWED_NAMES: 40, model.GIVEN_SPANS: 150, model.COLUMNS: 100}
BEFORE = {model.LINKS: [], model.COLUMNS: [model.LINKS, model.GIVEN_SPANS]}  # what a part corrects, if not LINKS alone


@contextmanager
def sample_of(folder: DataFolder, lang: str, characters: int, borrows: bool) -> Iterator[tuple[Sample, Split]]:
    """Yield a wiki as `mboe fit wifi` trains on it, with English pooled if it `borrows`."""
    lexicon = open_lexicon(folder, lang)
    types = EntityTypes.of(open_saved(folder, lang, "types"))
    with tempfile.TemporaryDirectory(dir=folder.root) as work:
        stages = Stages(folder, lang, Path(work))
        wikis = [stages.pin(code) for code in ((lang, "en") if borrows else (lang,))]
        split = Split.of(wikis[0], characters)
        counted = count(lexicon, types, wikis, split, stages, Resources.of(None, None))
        loan = borrow(folder, "en", wikis[0], types, counted) if borrows else None
        with working_copy(lexicon, types, loan, counted, stages) as sample:
            yield replace(sample, wiki=replace(sample.wiki, index=open_index(folder, lang))), split


def article_examples(folder: DataFolder, part: str) -> Examples:
    collect = given_examples_of if part == model.GIVEN_SPANS else examples_of
    examples = []
    for lang, characters in CHARACTERS[part].items():
        with sample_of(folder, lang, characters, borrows=part != model.LINKS and lang != "en") as (sample, split):
            examples.append(training_examples(sample, split.folds, collect))
    return Examples.joined(examples)


def column_examples(folder: DataFolder, cells: pl.DataFrame) -> Examples:
    """Return the examples in some rows of columns.csv. A cell without a title has no page."""
    wikifier = Wikifier(Engine(folder, Linking()), "en")
    index = open_index(folder, "en")
    examples = []
    for column in cells.unique(["column", "name"], maintain_order=True).partition_by("column"):
        placed = placed_cells(wikifier.finder, column["name"].to_list())
        reading = read(replace(wikifier.wiki, index=index), placed.clean)
        spans = placed.in_tokens(reading.text.tokens)
        rows = index.candidates(index.by_title(column["title"].fill_null("")))
        entities = np.where(rows >= 0, wikifier.lexicon.entities_of(index.arrays["page_id"][rows]), -1)
        proposal = propose_for(reading, spans, is_column=True)
        if len(proposal.candidates):
            found = examples_on(reading, proposal, spans, np.where(entities >= 0, entities, MISSING), wikifier.wiki)
            examples.append(found._replace(weight=np.ones_like(found.weight)))
    return Examples.joined(examples)


def trained(folder: DataFolder, part: str, forests: dict[str, model.Forest], columns: Path) -> model.Forest:
    earlier = [forests[name] for name in BEFORE.get(part, [model.LINKS])]
    base = reduce(model.Forest.then, earlier, model.Forest.of_dump([]))
    if part != model.COLUMNS:
        return boosted(base, article_examples(folder, part), TREES[part])
    even = read_columns(columns).filter(pl.col("column") % 2 == 0)
    return boosted(base, column_examples(folder, even), TREES[part], FOR_FEW_EXAMPLES | {"num_leaves": 16, "lambda_l2": 30})


def save(parts: dict[str, model.Forest]) -> None:
    path = Path(model.__file__).with_name(model.GENERAL_MODEL)
    part_of_tree = np.repeat(list(parts), [len(forest.value) for forest in parts.values()])
    forest = reduce(model.Forest.then, parts.values())
    np.savez_compressed(path, features=np.array(model.ALL_FEATURES), parts=part_of_tree, **forest.arrays())
    print(f"{path}: {len(part_of_tree)} trees in {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("columns", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=TREES, default=list(TREES))
    given = parser.parse_args()
    forests = {part: model.general_model(part) for part in TREES if part not in given.parts}
    for part in filter(given.parts.__contains__, TREES):
        forests[part] = trained(DataFolder.at(given.data), part, forests, given.columns)
    save(forests)
