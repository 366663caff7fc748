"""The commands that take a saved classifier.

Without `--data`, a model runs in the data folder that it was trained in, so `saving.load` is then given no folder.

`locate` finds a model's folder by its name or path, or downloads it by its Hugging Face id. `identified` fills in each
document's language for `--lang auto`, and otherwise warns if the given language looks wrong. `reading` holds the flags
for the input's columns and encoding, and makes the *layout* by which a file is read.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from mboe.commands import flags, inputs
from mboe.commands.jobs import Job, Predicting, absolute_paths
from mboe.commands.output import Output
from mboe_core.flags import Flag, with_groups, with_reference
from mboe_core.folder import DataFolder, StrPath, path_text, user_path
from mboe_core.languages import wiki_codes
from mboe_core.readers.identifying import identified
from mboe_core.results.pictures import check_picture, save_picture
from mboe_core.runtime.progress import inform
from mboe_train.hub import locate

if TYPE_CHECKING:
    from mboe_train.error_analysis import Evaluation

SavedModel = Annotated[StrPath, Flag("A saved model's name or path.", "MODEL", reads=inputs.of_model)]
AnyModel = Annotated[
    StrPath,
    Flag("A saved model's name or path, or an export's path or Hugging Face id.", "MODEL", reads=inputs.of_model),
]


@with_reference
def adapt(
    name: SavedModel,
    *langs: Annotated[str, Flag("A built language to adapt the model to.", "L", name="lang")],
    device: flags.Device = None,
    data: flags.Data = None,
) -> Path:
    """Adapt a saved model to a language, with no labels.

    This is self-training: the model labels paragraphs of the language's Wikipedia, and learns the language's words from
    them. It needs none of your text. From then on, the model uses what it learned for that language alone.

    Returns:
        The model's path.

    Example:
        >>> mboe.adapt("news", "gd", "ka")
    """
    from mboe_core.tables.catalog import mend_catalog
    from mboe_train.saved import saving
    from mboe_train.training.adapting import AdapterTrainer

    folder = DataFolder.at(data)
    path = folder.saved_model(name)
    # Repair the data folder's DuckDB file of views if need be, as after the folder has been moved.
    mend_catalog(folder)
    # An adapter is what the model learns for one language. Each is saved in the model's folder once it is trained.
    trainer = AdapterTrainer(saving.load(path, folder if data else None, device), langs)
    for lang in trainer.langs:
        saving.add_adapter(path, lang, trainer.adapter(lang))
    inform(f"{path} is adapted to {', '.join(trainer.langs)}. `mboe evaluate` scores it on a labelled file.")
    return path


@dataclass(frozen=True, kw_only=True)
class EvaluationOutput(Output):
    """The output of `evaluate`: the scores, and a file for each further table that is asked for."""

    errors: Annotated[str | None, Flag("Write the documents that the model gets wrong.", "FILE", is_written=True)] = (
        None
    )
    confusion: Annotated[str | None, Flag("Write the confusion matrix as rows.", "FILE", is_written=True)] = None
    coverage: Annotated[
        str | None, Flag("Write the score on the most confident 10%, 20%… of the documents.", "FILE", is_written=True)
    ] = None

    def __post_init__(self) -> None:
        # A file name with no known format is refused now, before the model runs.
        self.chosen_format()
        for path in (self.errors, self.confusion, self.coverage):
            Output(output=path).chosen_format()

    def write(self, result: Any) -> None:
        """Write each table of an `Evaluation` that a flag of the same name asks for, and then its scores."""
        for name in ("errors", "confusion", "coverage"):
            if path := getattr(self, name):
                Output(output=path).write(getattr(result, name))
        super().write(result.scores)


@with_reference
@with_groups
def evaluate(
    name: AnyModel,
    file: Annotated[
        StrPath, Flag("A table with `text`, and `label` or `labels`.", "FILE", reads=inputs.after_language)
    ],
    *,
    lang: flags.Lang = None,
    plot: Annotated[
        StrPath | None, Flag("Draw the confusion matrix, as .png, .svg or .pdf.", "FILE", is_written=True)
    ] = None,
    names: flags.Names = None,
    device: flags.Device = None,
    reading: flags.LabelledReading,
    data: flags.Data = None,
) -> "Evaluation":
    """Score a saved classifier on a labelled file.

    The scores are given by language and by class.

    Returns:
        A named tuple of three polars frames: `scores`, in percent; `confusion`, the confusion matrix as rows; and
        `errors`, with a row for each mistake. Its attribute `coverage` has the score on the most confident documents.

    Example:
        >>> scores, confusion, errors = mboe.evaluate("news", "test.csv", lang="ja")
    """
    from mboe_train.error_analysis import confusion_matrix, evaluate_model
    from mboe_train.saved import saving
    from mboe_train.tasks.labelled import normalise_labels
    from mboe_train.tasks.user_files import read_test_file

    folder = DataFolder.at(data)
    picture = user_path(plot) if plot else None
    check_picture(picture)  # refuses an unknown suffix before the model runs
    path = locate(folder, name)
    _test_path, documents = read_test_file(path_text(file), reading.labelled_layout(lang, may_be_auto=True))
    predictor = saving.load(path, folder if data else None, device, names=names)
    documents = list(identified(documents, predictor.folder, lang))
    # `normalise_labels` spells each label in one way. It takes a list of splits, and here there is only one.
    evaluation = evaluate_model(predictor, normalise_labels([documents])[0])
    if picture:
        save_picture(confusion_matrix(evaluation.confusion), picture)
    return evaluation


@with_groups
def predict(
    name: AnyModel,
    input: flags.Input = None,
    *,
    lang: flags.Lang = None,
    explain: Annotated[bool, Flag("Add the entities with the most attention.")] = False,
    min_confidence: Annotated[float, Flag("Give no label whose probability is lower.")] = 0,
    keep: flags.Keep = (),
    names: flags.Names = None,
    device: flags.Device = None,
    reading: flags.Reading,
    data: flags.Data = None,
) -> Job:
    """Classify documents in any language."""
    from mboe_train.model.labels import check_confidence
    from mboe_train.saved import saving

    check_confidence(min_confidence)
    folder = DataFolder.at(data)
    path = locate(folder, name)
    manifest = saving.MODEL.read(path)
    recipe = saving.recipe_of(manifest)
    return Predicting(
        input=inputs.input_path(input),
        # A model that reads entities may be given them in a column of the input.
        layout=replace(reading.layout(lang, keep), has_entities=bool(recipe.entities)),
        folder=saving.folder_to_use(path, manifest, folder if data else None),
        names=absolute_paths(names),
        model=path.absolute(),
        has_encoder=recipe.has_encoder,
        device=device,
        explain=explain,
        min_confidence=min_confidence,
    )


@with_reference
def export(
    name: SavedModel,
    folder: Annotated[StrPath, Flag("A new or empty folder for the export.", "DIR", is_written=True)],
    *,
    langs: Annotated[
        Sequence[str], Flag("A language to include. [default: every built one]", "L", name="lang", repeats=True)
    ] = (),
    force: Annotated[bool, Flag("Replace an earlier export.")] = False,
    half: Annotated[bool, Flag("Store the network's weights in half precision.")] = False,
    data: flags.Data = None,
) -> Path:
    """Write a model as a folder that runs on another machine.

    The folder has the dictionaries and vectors that the model needs, so the other machine needs no data folder.

    Returns:
        The folder's path, which `Classifier.load` and `mboe predict` take.

    Example:
        >>> path = mboe.export("news", "exported", langs=["ja"])
        >>> mboe.Classifier.load(path).predict(["火星の写真が届いた。"], lang="ja")
    """
    data_folder = DataFolder.at(data)
    target = user_path(folder).resolve()
    path = data_folder.saved_model(name)
    from mboe_train.saved.exporting import export_model

    export_model(path, data_folder if data else None, target, wiki_codes(langs), force, half)
    return target
