"""M-BoE as a scikit-learn estimator."""

from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from mboe.estimators import Langs, TakesText, warn_of_language
from mboe.knowledge_base import KnowledgeBase
from mboe_core.errors import MboeError, check_top
from mboe_core.folder import DataFolder, StrPath
from mboe_core.languages import wiki_code
from mboe_core.readers.columns import as_documents, listed, one_each, plain
from mboe_core.readers.documents import Document, Label, checked_entities, checked_weight
from mboe_core.runtime.machine import is_main_process
from mboe_core.runtime.progress import warn
from mboe_core.saving.migrations.models import classifier_state
from mboe_core.tables.catalog import mend_catalog
from mboe_dictionaries.own_names.reading import Files, OwnNames
from mboe_dictionaries.thresholds import Overlap
from mboe_train.hub import locate
from mboe_train.model.labels import check_confidence, score
from mboe_train.model.predictor import Predictor
from mboe_train.model.settings import Settings, only_used, refuse_unused
from mboe_train.saved import saving
from mboe_train.tasks.labelled import is_matrix, warn_of_labels
from mboe_train.tasks.task import Task, hold_out, most_common_language

Entities = Iterable[Iterable[str] | None] | None


class Classifier(TakesText, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A text classifier that is trained in `lang`, and predicts in any language.

    Give one label for each text, or a list of labels for each to make the task multi-label. After fitting, `lang` may
    also be "auto", or a language for each text. `entities` may give a list of QIDs for each in place of detection.
    docs/training.md explains the settings. One that is None has its default, and `recipe` is then what suits the data.
    """

    def __init__(
        self,
        kb: StrPath | None = None,
        lang: str = "en",
        *,
        encoder: str | None = None,
        sentence_encoder: str = Settings.sentence_encoder,
        recipe: str | None = None,
        embeddings: str = Settings.embeddings,
        epochs: int | None = None,
        patience: int | None = None,
        batch_size: int | None = None,
        accumulate: int | None = None,
        learning_rate: float | None = None,
        head_learning_rate: float | None = None,
        max_length: int | None = None,
        windows: int | None = None,
        class_weight: str | dict[Any, float] | None = None,
        seed: int = Settings.seed,
        overlap: Overlap = Settings.overlap,
        min_commonness: float = Settings.min_commonness,
        min_link_probability: float = Settings.min_link_probability,
        word_forms: bool = Settings.word_forms,
        device: str | None = None,
        names: Files = None,
    ) -> None:
        # scikit-learn reads the parameters from this signature, so each setting has to stand in it.
        self.kb = kb
        self.lang = lang
        self.device = device
        self.names = names
        given = locals()
        for setting in fields(Settings):
            setattr(self, setting.name, given[setting.name])

    def __getstate__(self) -> dict[str, Any]:
        """A trained model goes as the files that `save` writes, which every later release opens."""
        state = dict(super().__getstate__())
        if "_predictor" in state:
            state["_saved"] = saving.packed(state.pop("_predictor"))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = classifier_state(state)
        if "_saved" in state:
            state["_predictor"] = saving.unpacked(state.pop("_saved"), state["device"])
        super().__setstate__(state)

    def fit(
        self,
        texts: Iterable[str],
        labels: Iterable[Label],
        lang: Langs = None,
        *,
        sample_weight: Iterable[float] | None = None,
        dev: tuple[Iterable[str], Iterable[Label]] | None = None,
        entities: Entities = None,
    ) -> Self:
        """Train, stopping early on `dev`, a pair of texts and labels, or else on a seeded tenth of each class.

        `lang` may be a language for each text. `dev` is in the most common one.
        """
        from mboe_train.model.recipes import chosen_recipe
        from mboe_train.training.from_task import checked_labels, device_for, fit, for_recipe

        given = {field.name: plain(getattr(self, field.name)) for field in fields(Settings)}
        given = {name: value for name, value in given.items() if value is not None}
        folder = DataFolder.at(self.kb)
        langs = self.lang if lang is None else lang
        train = _documents(texts, langs, entities, labels, folder)
        weights = _weights(sample_weight, len(train))
        train = [replace(document, weight=weight) for document, weight in zip(train, weights, strict=True)]
        if "recipe" not in given:
            given["recipe"] = chosen_recipe(given, len(train), self.device)
        settings = Settings(**given)
        # An estimator cannot always tell a default from the same value given.
        changed = [name for name, value in given.items() if value != getattr(Settings, name)]
        refuse_unused([*changed, *["names"] * bool(self.names)], [settings.recipe], settings)
        source = most_common_language(train) if train else wiki_code(self.lang)
        warn_of_labels(train)
        train, held = (train, _documents(dev[0], source, None, dev[1])) if dev else hold_out(train)
        task = Task("this data", source, train, held, is_held_out=not dev, names=OwnNames.read(self.names))
        label_set = checked_labels(task)
        return self._adopt(
            fit(folder, for_recipe(task, settings, folder), label_set, settings, device_for([settings], self.device))
        )

    def adapt(self, *langs: str) -> Self:
        """Fit the trained model to each of these languages, from its Wikipedia. `save` keeps the result."""
        from mboe_train.training.adapting import Adapting

        adapting = Adapting(self._fitted(), langs)
        self._fitted().adapters |= {lang: adapting.adapter(lang) for lang in adapting.langs}
        return self

    def predict_proba(self, texts: Iterable[str], lang: Langs = None, *, entities: Entities = None) -> npt.NDArray[Any]:
        """A row for each text, and a column for each of `classes_`."""
        return self._fitted().classify(self._read(texts, lang, entities)).probabilities

    def predict(
        self,
        texts: Iterable[str],
        lang: Langs = None,
        *,
        entities: Entities = None,
        min_confidence: float | None = None,
    ) -> npt.NDArray[Any]:
        """A label for each text; in a multi-label task, the list of labels that are over the tuned threshold.

        Only with `min_confidence` may the answer be None: for a text with nothing to read, or with no label so likely.
        """
        check_confidence(min_confidence)
        predictor = self._fitted()
        documents = self._read(texts, lang, entities)
        decided, _ = predictor.answers(documents, predictor.classify(documents), min_confidence)
        is_plain = min_confidence is None and not predictor.labels.multi_label
        return np.fromiter(decided, self.classes_.dtype if is_plain else object, len(decided))

    def score(
        self,
        texts: Iterable[str],
        labels: Iterable[Label],
        lang: Langs = None,
        *,
        sample_weight: Iterable[float] | None = None,
    ) -> float:
        """Accuracy, or micro-averaged F1 in a multi-label task, from 0 to 1."""
        documents = self._read(texts, lang, None, labels)
        known = self._fitted().labels
        weights = _weights(sample_weight, len(documents))
        gold = known.spelled([document.label for document in documents])
        if unknown := known.unknown(gold):
            warn(f"Labels that training does not have count as errors: {unknown[:10]}. It has {known.names[:10]}.")
        return score(gold, known.decide(self._fitted().classify(documents).probabilities), weights)

    def explain(
        self, texts: Iterable[str], lang: Langs = None, *, top: int = 5, entities: Entities = None
    ) -> pl.DataFrame:
        """The rows of `mboe predict --explain`: each text's label, scores, and `top` entities by attention."""
        check_top(top)
        return self._fitted().predict(self._read(texts, lang, entities), top)

    def save(self, name: StrPath, *, force: bool = False) -> Path:
        """Save under a name in the data folder's `models`, or at a path: a `Path`, or a string with a slash."""
        path = self._fitted().folder.model_at(name)
        if is_main_process():
            mend_catalog(self._fitted().folder)
            saving.save(self._fitted(), path, force)
        return path

    @classmethod
    def load(
        cls,
        name: StrPath,
        kb: StrPath | None = None,
        *,
        device: str | None = None,
        names: Files = None,
    ) -> Self:
        """Open a model by name or by path, or an export by path or Hugging Face id. A path needs no `kb`.

        `names` take the place of the own names that it was saved with.
        """
        folder = DataFolder.at(kb)
        predictor = saving.load(locate(folder, name), folder if kb else None, device, names=names)
        settings = asdict(only_used(predictor.settings))
        model = cls(KnowledgeBase(predictor.folder.root), predictor.lang, device=device, **settings)
        return model._adopt(predictor)

    def _adopt(self, predictor: Predictor) -> Self:
        predictor.remembered.clear()
        self._predictor = predictor
        self._lang_when_fitted = self.lang
        self.classes_ = np.array(predictor.labels.names)
        return self

    def _read(
        self, texts: Iterable[str], lang: Langs, entities: Entities, labels: Iterable[Label] | None = None
    ) -> list[Document]:
        if lang is not None:
            return _documents(texts, lang, entities, labels, self._fitted().folder)
        # Setting `lang` after fitting is how a pipeline, which passes on no arguments, changes the language.
        predictor = self._fitted()
        assumed = predictor.lang if self.lang == self._lang_when_fitted else self.lang
        documents = _documents(texts, assumed, entities, labels, predictor.folder)
        if documents and predictor.embeddings and entities is None:
            bags = predictor.reader.detector.bags(documents[:100])
            if not any(len(bag.items) for bag in bags):
                warn_of_language(assumed)
        return documents

    def _fitted(self) -> Predictor:
        if not hasattr(self, "_predictor"):
            raise NotFittedError("This Classifier is not trained yet. Call fit, or open one with Classifier.load.")
        return self._predictor


def _weights(given: Iterable[float] | None, count: int) -> list[float]:
    """As in scikit-learn, one number stands for all."""
    if given is None or isinstance(given, int | float):
        given = [1.0 if given is None else given] * count
    return [checked_weight(weight, "sample_weight") for weight in one_each(given, "weights", count)]


def _documents(
    texts: Iterable[str],
    lang: str | Iterable[str],
    entities: Entities,
    labels: Iterable[Label] | None = None,
    folder: DataFolder | None = None,
) -> list[Document]:
    documents = as_documents(texts, lang, folder)
    if labels is not None:
        if is_matrix(given := one_each(labels, "labels", len(documents))):
            raise MboeError(
                "The labels are a matrix of 0 and 1, or of other values for each class. "
                "Give each text the list of the labels that it has."
            )
        for position, label in enumerate(given):
            if not isinstance(label, str | int | float | list) or label != label:
                raise MboeError(f"Label {position} is {label!r:.60}. Give text, a number or a list, or remove the row.")
        documents = [replace(document, label=label) for document, label in zip(documents, given, strict=True)]
    if entities is not None:
        rows = one_each(entities, "lists of entities", len(documents))
        qids = (None if row is None else checked_entities(listed(row, "QIDs"), "entities") for row in rows)
        documents = [replace(document, entities=row) for document, row in zip(documents, qids, strict=True)]
    return documents
