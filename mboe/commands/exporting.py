"""Taking a model to another machine."""

from collections.abc import Sequence
from pathlib import Path

from mboe_core.errors import needs_extra
from mboe_core.folder import DataFolder, StrPath, user_path
from mboe_core.languages import wiki_codes


def export(
    name: StrPath,
    folder: StrPath,
    *,
    data: StrPath | None = None,
    langs: Sequence[str] = (),
    force: bool = False,
    half: bool = False,
) -> Path:
    """Write a saved model into `folder`, with its vectors and the stores of `langs`, or of every built language.

    `Classifier.load` and `mboe predict` open that folder with no data folder. Return its path.
    `half` stores the network's weights in half precision.
    """
    home, target = DataFolder.at(data), user_path(folder).resolve()
    path = home.saved_model(name)
    with needs_extra("train"):
        from mboe_train.saved.exporting import export_model

    export_model(path, home if data else None, target, wiki_codes(langs), force, half)
    return target
