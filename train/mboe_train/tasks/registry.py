"""The data sets that mboe knows by name."""

from typing import Any

from mboe_train.tasks.mldoc import read_mldoc
from mboe_train.tasks.shinra import read_shinra
from mboe_train.tasks.sib200 import read_sib200
from mboe_train.tasks.ted import read_ted

TASKS = {"mldoc": read_mldoc, "shinra": read_shinra, "sib200": read_sib200, "ted": read_ted}

# The paper's Table 2: the batch size and learning rate for M-BERT, then for XLM-R.
_TABLE_2 = {"mldoc": ((32, 2e-5), (32, 2e-5)), "ted": ((16, 2e-5), (16, 5e-5)), "shinra": ((128, 5e-5), (64, 2e-5))}


def task_settings(task: str, encoder: str) -> dict[str, Any]:
    """The defaults that a task has of its own. Any encoder that is not named as XLM-R gets M-BERT's."""
    if task not in _TABLE_2:
        return {}
    batch_size, learning_rate = _TABLE_2[task]["xlm-r" in encoder.lower()]
    return {"batch_size": batch_size, "learning_rate": learning_rate}
