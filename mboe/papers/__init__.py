"""Code that only reproduces published baselines, data sets and tables. "The paper" is the M-BoE paper:
"A Multilingual Bag-of-Entities Model for Zero-Shot Cross-Lingual Text Classification".

- `grid.py`, `results.py`, `report.py` and `plots.py`: train several variants with several seeds, and compare them.
- `mldoc.py` and `shinra.py`: read those data sets.
- `clesa.py`, and `multicca.py` with `word_vectors.py`: the baselines for classification.
- `complex.py` with `triples.py`: entity vectors from a knowledge graph.
- `adaboost.py`: a tagger of named entities.

This package imports the rest of mboe. The rest refers to its modules only by "module:name" strings, such as those
here, so that each is imported only when it is used.
"""

from typing import Any

GRID = "mboe.papers.grid:run_grid"
COMPLEX = "mboe.papers.complex:complex_table"
BASELINES = {"clesa": "mboe.papers.clesa:clesa_scores", "multicca": "mboe.papers.multicca:multicca_scores"}
TASKS = {"mldoc": "mboe.papers.mldoc:read_mldoc", "shinra": "mboe.papers.shinra:read_shinra"}

# The paper's Table 2: the batch size and the learning rate, by task and encoder.
_TABLE_2 = {
    "mldoc": {"m-bert": (32, 2e-5), "xlm-r": (32, 2e-5)},
    "ted": {"m-bert": (16, 2e-5), "xlm-r": (16, 5e-5)},
    "shinra": {"m-bert": (128, 5e-5), "xlm-r": (64, 2e-5)},
}


def task_settings(task: str, encoder: str) -> dict[str, Any]:
    """Return the paper's hyperparameters for one of its tasks, or nothing for any other task.

    An encoder whose name does not contain "xlm-r" gets those of multilingual BERT.
    """
    if task not in _TABLE_2:
        return {}
    family = "xlm-r" if "xlm-r" in encoder.lower() else "m-bert"
    batch_size, learning_rate = _TABLE_2[task][family]
    return {"batch_size": batch_size, "learning_rate": learning_rate}
