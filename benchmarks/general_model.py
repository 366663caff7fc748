"""Train the linker's general model, which ships with mboe, and write it into the package.

python -m benchmarks.general_model --data DIR [--parts PART ...]

DIR must have the sample's wikis, built and with their types fitted. The articles that `mboe fit wifi` scores itself on
are not trained on. Run this again whenever the linker's features or labels change. Each later part corrects the first,
so train them all if that one changes.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

import numpy as np

from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.fits.saved import open_saved
from mboe_annotate.fits.stages import Stages
from mboe_annotate.wifi import model
from mboe_annotate.wifi.features import FEATURES
from mboe_annotate.wifi.training.boosting import Examples
from mboe_annotate.wifi.training.examples import Sample
from mboe_annotate.wifi.training.learning import Split, boosted, borrow, count, training_examples, working_copy
from mboe_core.folder import DataFolder
from mboe_core.runtime.machine import Resources
from mboe_dictionaries.lexicon import open_lexicon

# For each part, the most text to take from each wiki. The small ones teach the model what to do with few counts.
CHARACTERS = {
    model.LINKS: {"en": 24_000_000, "ru": 8_000_000, "fr": 2_500_000, "ja": 2_000_000, "ka": 1_000_000, "gd": 500_000},
    model.BORROWED_NAMES: dict.fromkeys(("ru", "fr", "ja", "ka", "kk", "gd"), 2_000_000)
    | dict.fromkeys(("kab", "ln", "pap", "crh", "ltg"), 1_000_000),
}
TREES = {model.LINKS: 150, model.BORROWED_NAMES: 40}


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
            yield sample, split


def examples_for(folder: DataFolder, part: str) -> Examples:
    examples = []
    for lang, characters in CHARACTERS[part].items():
        with sample_of(folder, lang, characters, borrows=part == model.BORROWED_NAMES) as (sample, split):
            examples.append(training_examples(sample, split.folds))
    return Examples.joined(examples)


def save(parts: dict[str, model.Forest]) -> None:
    path = Path(model.__file__).with_name(model.GENERAL_MODEL)
    part_of_tree = np.repeat(list(parts), [len(forest.value) for forest in parts.values()])
    forest = reduce(model.Forest.then, parts.values())
    np.savez_compressed(path, features=np.array(FEATURES), parts=part_of_tree, **forest.arrays())
    print(f"{path}: {len(part_of_tree)} trees in {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=TREES, default=list(TREES))
    given = parser.parse_args()
    forests = {part: model.general_model(part) for part in TREES if part not in given.parts}
    for part in filter(given.parts.__contains__, TREES):
        examples = examples_for(DataFolder.at(given.data), part)
        base = model.Forest.of_dump([]) if part == model.LINKS else forests[model.LINKS]
        forests[part] = boosted(base, examples, TREES[part])
        print(f"{part}: {TREES[part]} trees from {len(examples.prior):,} candidates")
    save(forests)
