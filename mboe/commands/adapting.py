"""Fitting a saved model to further languages."""

from pathlib import Path

from mboe_core.catalog import mend_catalog
from mboe_core.folder import DataFolder, StrPath
from mboe_core.progress import say


def adapt(name: StrPath, *langs: str, data: StrPath | None = None, device: str | None = None) -> Path:
    """Fit a saved model to each of `langs`, from that language's Wikipedia, and return the model's path.

    It takes no labels and none of your text. From then on the model uses what it learned, for those languages alone.
    """
    from mboe_train.saved import saving
    from mboe_train.training.adapting import Adapting

    given = DataFolder.at(data)
    path = given.saved_model(name)
    mend_catalog(given)
    adapting = Adapting(saving.load(path, given if data else None, device), langs)
    for lang in adapting.langs:
        saving.add_adapter(path, lang, adapting.adapter(lang))
    say(f"{path} is adapted to {', '.join(adapting.langs)}. `mboe evaluate` scores it on a labelled file.")
    return path
