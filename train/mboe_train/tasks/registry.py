"""The data sets that mboe knows by name."""

from mboe_train.tasks.sib200 import read_sib200
from mboe_train.tasks.ted import read_ted

TASKS = {"sib200": read_sib200, "ted": read_ted}
