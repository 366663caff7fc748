"""What only reproduces the papers' baselines and tables.

It imports the product. The product knows it only by the names here, which are imported when they are asked for.
"""

from typing import Any

GRID = "mboe.papers.grid:run_grid"
COMPLEX = "mboe.papers.complex:complex_table"
BASELINES = {"clesa": "mboe.papers.clesa:clesa_scores", "multicca": "mboe.papers.multicca:multicca_scores"}
TASKS = {"mldoc": "mboe.papers.mldoc:read_mldoc", "shinra": "mboe.papers.shinra:read_shinra"}

# The paper's Table 2: the batch size and learning rate for M-BERT, then for XLM-R.
_TABLE_2 = {"mldoc": ((32, 2e-5), (32, 2e-5)), "ted": ((16, 2e-5), (16, 5e-5)), "shinra": ((128, 5e-5), (64, 2e-5))}


def task_settings(task: str, encoder: str) -> dict[str, Any]:
    """The defaults that a task has of its own. Any encoder that is not named as XLM-R gets M-BERT's."""
    if task not in _TABLE_2:
        return {}
    batch_size, learning_rate = _TABLE_2[task]["xlm-r" in encoder.lower()]
    return {"batch_size": batch_size, "learning_rate": learning_rate}
