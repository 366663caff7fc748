"""The commands that train and run classifiers."""

from dataclasses import fields, replace
from inspect import Parameter, Signature, signature
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mboe
from mboe.cli import options as o
from mboe.cli.files import WRITTEN
from mboe.cli.output import chosen_format, emit
from mboe_core.folder import DataFolder
from mboe_core.machine import is_main_process
from mboe_core.readers.batches import in_batches
from mboe_core.readers.documents import read_documents
from mboe_core.readers.identifying import identified
from mboe_train.model.settings import SET_BY_TASK, Settings
from mboe_train.saved.locating import locate

EXPLAINED_ENTITIES = 5
PREDICTION_BATCH = 512
_HELP = {setting.name: setting.type.__metadata__[0].help for setting in fields(Settings)}
_RECIPE_HELP = f"{_HELP['recipe']} Repeat it to compare. [default: {Settings.recipe}]"
Model = Annotated[
    str, Argument(metavar="MODEL", help="A saved model's name or path, or an export's path or Hugging Face id.")
]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="[default: label, or labels]")]


def _setting_flag(name: str) -> Parameter:
    default = getattr(Settings, name)
    whose = "the task's, or " if name in SET_BY_TASK else ""
    kind, help = type(default), f"{_HELP[name]} [default: {whose}{default}]"
    hint = Annotated[kind | None, Option(metavar={str: "NAME", int: "N", float: "X"}[kind], help=help)]  # type: ignore[valid-type]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=hint)


def _with_settings(command: Any) -> Any:
    """Show Typer a flag for each training setting, in place of `**settings`."""
    *own, _ = signature(command).parameters.values()
    flags = [_setting_flag(name) for name in _HELP if name != "recipe"]
    command.__signature__ = Signature([*own, *flags])
    command.__annotations__ |= {flag.name: flag.annotation for flag in flags}
    return command


@_with_settings
def train(
    task: Annotated[
        str | None,
        Argument(
            metavar="TASK|FILE", help="mldoc, ted, shinra, sib200, or a file with `text` and `label` or `labels`."
        ),
    ] = None,
    labels: Annotated[
        str | None,
        Option(metavar="A,B|FILE", help="With no examples: the labels, or a file with `label` and `description`."),
    ] = None,
    dataset: Annotated[Path | None, Option(metavar="DIR", help="The task's files. [default: datasets/TASK]")] = None,
    lang: Annotated[str | None, Option(metavar="L", help="The language to train in. [default for a task: en]")] = None,
    dev: Annotated[Path | None, Option(metavar="FILE", help="[default: a tenth of the training file]")] = None,
    test: Annotated[
        list[str] | None, Option(metavar="[L=]FILE", help="A file to score, as in ja=test.csv. Repeat it.")
    ] = None,
    recipe: Annotated[list[str] | None, Option(metavar="NAME", help=_RECIPE_HELP)] = None,
    seeds: Annotated[int, Option(metavar="N", help="Train with this many seeds, and average.")] = 1,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="[default: the task's or the file's]")] = None,
    force: Annotated[bool, Option("--force", help="Replace a model of that name.")] = False,
    names: o.Names = None,
    device: o.Device = None,
    text_column: o.TextColumn = "text",
    label_column: LabelColumn = None,
    encoding: o.Encoding = "utf-8",
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
    **settings: Any,
) -> None:
    """Train a classifier in one language, and score it in the others."""
    chosen_format(format, output)
    scores = mboe.train(
        task,
        labels=labels,
        data=data,
        dataset=dataset,
        lang=lang,
        dev=dev,
        test=test or (),
        recipes=recipe or (),
        seeds=seeds,
        name=name,
        force=force,
        device=device,
        text_column=text_column,
        label_column=label_column,
        encoding=encoding,
        names=names,
        **{setting: value for setting, value in settings.items() if value is not None},
    )
    if is_main_process():
        emit([scores], format, output)


def adapt(
    name: Annotated[str, Argument(metavar="MODEL", help="A saved model, or the path of one.")],
    lang: Annotated[list[str], Option(metavar="L", help="A built language. Repeat it.")],
    device: o.Device = None,
    data: o.Data = None,
) -> None:
    """Fit a saved model to a language, from that language's Wikipedia, with no labels."""
    mboe.adapt(name, *lang, data=data, device=device)


def evaluate(
    name: Model,
    file: Annotated[Path, Argument(metavar="FILE", help="A table with `text`, and `label` or `labels`.")],
    lang: o.Lang = None,
    errors: Annotated[
        Path | None, Option(metavar="FILE", help="Write the documents that it gets wrong."), WRITTEN
    ] = None,
    confusion: Annotated[
        Path | None, Option(metavar="FILE", help="Write the confusion matrix as rows."), WRITTEN
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw that matrix, as .png, .svg or .pdf."), WRITTEN
    ] = None,
    names: o.Names = None,
    device: o.Device = None,
    text_column: o.TextColumn = "text",
    label_column: LabelColumn = None,
    encoding: o.Encoding = "utf-8",
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """Score a saved classifier on a labelled file, by language and class."""
    for asked, path in ((format, output), (None, errors), (None, confusion)):
        chosen_format(asked, path)
    reading = {"text_column": text_column, "label_column": label_column, "encoding": encoding, "names": names}
    found = mboe.evaluate(name, file, data=data, lang=lang, plot=plot, device=device, **reading)  # type: ignore[arg-type]
    for rows, path in ((found.errors, errors), (found.confusion, confusion)):
        if path:
            emit([rows], None, path)
    emit([found.scores], format, output)


def predict(
    name: Model,
    input: o.Input = None,
    lang: o.Lang = None,
    explain: Annotated[bool, Option("--explain", help="Add the entities with the most attention.")] = False,
    keep: o.Keep = None,
    names: o.Names = None,
    device: o.Device = None,
    text_column: o.TextColumn = "text",
    encoding: o.Encoding = "utf-8",
    format: o.OutputFormat = None,
    output: o.Output = None,
    data: o.Data = None,
) -> None:
    """Classify documents in any language."""
    folder = DataFolder.at(data)
    path = locate(folder, name)
    from mboe_train.saved import saving

    has_entities = bool(saving.MODEL.read(path)["recipe"]["entities"])
    layout = replace(o.layout(lang, text_column, encoding, keep), has_entities=has_entities)
    documents = read_documents(o.source(input), layout)
    # Bad input is reported before the seconds that loading a model takes.
    first = list(islice(documents, PREDICTION_BATCH))
    predictor = saving.load(path, folder if data else None, device, names=names)
    batches = in_batches(identified(chain(first, documents), predictor.folder, lang), PREDICTION_BATCH)
    top = EXPLAINED_ENTITIES if explain else 0
    emit(predictor.stream(batches if first else [[]], top), format, output, kept=layout.keep)


def export(
    name: Annotated[str, Argument(metavar="MODEL", help="A saved model, or the path of one.")],
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder."), WRITTEN],
    lang: Annotated[
        list[str] | None, Option(metavar="L", help="A language to include. Repeat it. [default: every built one]")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace an earlier export.")] = False,
    half: Annotated[bool, Option("--half", help="Store the network's weights in half precision.")] = False,
    data: o.Data = None,
) -> None:
    """Write a model as a folder that predicts on another machine, with no data folder."""
    mboe.export(name, folder, data=data, langs=lang or (), force=force, half=half)


def demo(
    encoder: Annotated[str | None, Option(metavar="NAME", help="[default: a small multilingual one]")] = None,
    data: o.Data = None,
) -> None:
    """Run the whole path on a bundled miniature wiki, in `demo` inside the data folder."""
    from mboe.demo.tour import run_demo

    run_demo(DataFolder.at(data).root / "demo", encoder)


COMMANDS = (train, adapt, evaluate, predict, export, demo)
