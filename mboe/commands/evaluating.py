"""Scoring a saved classifier on a labelled file."""

from typing import TYPE_CHECKING

from mboe_core.folder import DataFolder, StrPath, path_text, user_path
from mboe_core.pictures import check_picture, save_picture
from mboe_core.readers.documents import Layout
from mboe_core.readers.identifying import identified
from mboe_dictionaries.own_names.reading import Files

if TYPE_CHECKING:
    from mboe_train.reports.evaluation import Evaluation


def evaluate(
    name: StrPath,
    file: StrPath,
    *,
    data: StrPath | None = None,
    lang: str | None = None,
    plot: StrPath | None = None,
    device: str | None = None,
    text_column: str = "text",
    label_column: str | None = None,
    encoding: str = "utf-8",
    names: Files = None,
) -> "Evaluation":
    """Return three frames: `scores` by language and class, in percent; `confusion`; and `errors`, a row for each.

    `plot` names a picture to draw the confusion matrix in. The other arguments are the flags of `mboe evaluate`.
    """
    from mboe_train.reports.evaluation import evaluate_model
    from mboe_train.saved import saving
    from mboe_train.saved.locating import locate
    from mboe_train.tasks.labelled import spelled_alike
    from mboe_train.tasks.own import read_test_file

    folder, picture = DataFolder.at(data), user_path(plot) if plot else None
    check_picture(picture)
    path = locate(folder, name)
    _, documents = read_test_file(path_text(file), Layout(lang, text_column, label_column, encoding, may_be_auto=True))
    predictor = saving.load(path, folder if data else None, device, names=names)
    documents = list(identified(documents, predictor.folder, lang))
    evaluation = evaluate_model(predictor, spelled_alike([documents])[0])
    if picture:
        from mboe_train.reports.plots import confusion_matrix

        save_picture(confusion_matrix(evaluation.confusion), picture)
    return evaluation
