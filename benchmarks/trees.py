"""The wikifier's own tree predictor against LightGBM's, end to end, in a data folder where it is fitted in Japanese.

python -m benchmarks.trees DIR    CPU seconds for one sentence in a new process, and for a batch of articles
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

import mboe
from benchmarks.measuring import measure, median_of
from mboe_annotate.fits.saved import open_saved
from mboe_annotate.wifi.trees import MAX_LEAVES, Forest, Trees
from mboe_annotate.wifi.wikifier import DETECTOR, DISAMBIGUATOR
from mboe_core.folder import DataFolder

SENTENCE = "日本はパリでフランスに勝った。"
ARTICLES = 20
RUNS = 3


def tree_text(forest: Forest, tree: int) -> str:
    """In the format of LightGBM's model files."""
    ruled_out = [~mask & ((1 << MAX_LEAVES) - 1) for mask in forest.remaining[tree].tolist()]
    # The leaves on the left of each test.
    lefts = [((mask & -mask).bit_length() - 1, mask.bit_length()) for mask in ruled_out if mask]
    count = len(lefts)
    left_child = [0] * count
    right_child = [0] * count

    def node(first: int, last: int) -> int:
        if last - first == 1:
            return ~first
        middle = max(stop for start, stop in lefts if start == first and stop < last)
        test = lefts.index((first, middle))
        left_child[test] = node(first, middle)
        right_child[test] = node(middle, last)
        return test

    node(0, count + 1)
    columns = {
        "split_feature": forest.feature[tree, :count].tolist(),
        "threshold": forest.threshold[tree, :count].tolist(),
        "decision_type": [0] * count,
        "left_child": left_child,
        "right_child": right_child,
        "leaf_value": forest.value[tree, : count + 1].tolist(),
    }
    lines = "".join(f"{name}={' '.join(map(str, values))}\n" for name, values in columns.items())
    return f"Tree={tree}\nnum_leaves={count + 1}\nnum_cat=0\n{lines}\n\n"


def model_text(trees: Trees) -> str:
    head = (
        "tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nlabel_index=0\nobjective=regression\n"
        f"max_feature_idx={len(trees.names) - 1}\nfeature_names={' '.join(trees.names)}\n"
        f"feature_infos={' '.join(['none'] * len(trees.names))}\n\n"
    )
    return head + "".join(tree_text(trees.forest, tree) for tree in range(len(trees.forest.value))) + "end of trees\n"


class Booster:
    def __init__(self, path: Path) -> None:
        import lightgbm

        self._booster = lightgbm.Booster(model_file=path)
        self.names = self._booster.feature_name()

    def predict(self, matrix):
        return self._booster.predict(matrix.T, num_threads=1) if matrix.size else np.zeros(0)


def annotator(data: Path, models: Path | None) -> mboe.Annotator:
    """It has annotated one sentence: with LightGBM, if its `models` are given."""
    opened = mboe.Annotator(data)
    with patch.object(Trees, "load", (lambda _, model: Booster(models / model)) if models else Trees.load):
        opened.annotate([SENTENCE], "ja")
    return opened


def compare(data: Path, models: Path) -> None:
    saved = open_saved(DataFolder.at(data), "ja", "wifi")
    for model in (DISAMBIGUATOR, DETECTOR):
        (models / model).write_text(model_text(Trees.load(saved, model)))
    query = f"select text from texts where lang = 'ja' and text != '' order by hash(page_id) limit {ARTICLES}"
    texts = mboe.KnowledgeBase(data).sql(query)["text"].to_list()
    print(f"The batch has {sum(map(len, texts)):,} characters.")
    for name, chosen in (("arrays", None), ("LightGBM", models)):
        opened = annotator(data, chosen)
        times = []
        for _ in range(RUNS):
            began = time.process_time()
            rows = opened.annotate(texts, "ja")
            times.append(time.process_time() - began)
        command = (sys.executable, "-m", "benchmarks.trees", data, "--once", *(["--models", models] if chosen else []))
        print(f"{name}: a sentence in a new process, {median_of([measure(*command) for _ in range(RUNS)])}")
        print(f"{name}: the batch, {np.median(times):.2f} CPU s; confidences sum to {rows['confidence'].sum():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--models", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.once:
        annotator(given.data, given.models)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(given.data, Path(scratch))
