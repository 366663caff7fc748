"""Train the linker's general model, which ships with mboe, and write it into the package.

python -m benchmarks.general_model --data DIR

DIR must have the sample's wikis, built and with their types fitted. The articles that `mboe fit wifi` scores itself on
are not trained on. Run this again whenever the linker's features or labels change.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.fits.saved import open_saved
from mboe_annotate.fits.stages import Stages
from mboe_annotate.wifi import model
from mboe_annotate.wifi.features import FEATURES
from mboe_annotate.wifi.training.boosting import Examples
from mboe_annotate.wifi.training.learning import Split, boosted, count, training_examples, working_copy
from mboe_core.folder import DataFolder
from mboe_core.runtime.machine import Resources
from mboe_dictionaries.lexicon import open_lexicon

# The most text to take from each wiki. The small ones teach the model what to do with few counts.
CHARACTERS = {"en": 24_000_000, "ru": 8_000_000, "fr": 2_500_000, "ja": 2_000_000, "ka": 1_000_000, "gd": 500_000}
TREES = 150


def examples_in(folder: DataFolder, lang: str) -> Examples:
    lexicon = open_lexicon(folder, lang)
    types = EntityTypes.of(open_saved(folder, lang, "types"))
    with tempfile.TemporaryDirectory(dir=folder.root) as work:
        stages = Stages(folder, lang, Path(work))
        wiki = stages.pin(lang)
        split = Split.of(wiki, CHARACTERS[lang])
        counted = count(lexicon, types, [wiki], split, stages, Resources.of(None, None))
        with working_copy(lexicon, types, counted, stages) as sample:
            return training_examples(sample, split.folds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    data = DataFolder.at(parser.parse_args().data)
    examples = Examples.joined([examples_in(data, lang) for lang in CHARACTERS])
    forest = boosted(model.Forest.of_dump([]), examples, TREES)
    path = Path(model.__file__).with_name(model.GENERAL_MODEL)
    np.savez_compressed(path, features=np.array(FEATURES), **forest.arrays())
    print(f"{path}: {TREES} trees from {len(examples.prior):,} candidates, in {path.stat().st_size:,} bytes")
