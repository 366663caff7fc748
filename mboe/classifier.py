"""The public class `Classifier`: M-BoE, the multilingual bag-of-entities model, as a scikit-learn estimator.

The class checks a Python caller's arguments, and hands the work to `mboe_train`. A trained model is a `Predictor`.

A document's *bag* is the candidate entities that are detected in it, each named by its *QID*, a Wikidata id such as
Q17. A *recipe* is a named variant of the model. The *data folder* holds each language's dictionary, and saved models.
*Own names* are names that the user adds to those dictionaries, or blocks.

`listed` and `one_each` turn a caller's column into a list, and `one_each` checks that it has a value for each text.
Their string argument is what an error message calls the values.
"""

import math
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
from mboe_core.saving.migrations.models import CLASSIFIER_VERSION, classifier_state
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

# For each text, its QIDs, or None to detect them.
Entities = Iterable[Iterable[str] | None] | None
# When no language is given, this many texts are searched for entities, to check the language that is assumed.
LANGUAGE_CHECK_TEXTS = 100


class Classifier(TakesText, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A text classifier that is trained in one language, and predicts in any language.

    A setting that is None takes the default given below. Not every recipe uses every setting, and `fit` refuses one
    that its recipe would ignore. docs/training.md has the details.

    Args:
        kb: The data folder, as a path or a `KnowledgeBase`. The default is `MBOE_DATA`, or else `./data`.
        lang: The language of the texts, wherever a method is not given one. It can be changed after fitting.
        encoder: The BERT-like Hugging Face model to fine-tune, by id or folder. The default is xlm-roberta-base.
        sentence_encoder: The encoder of the recipes "quick", "static" and "frozen", and of the entity vectors.
        recipe: The variant of the model, such as "static", "quick" or "paper". The default is what suits the data.
        embeddings: The entity vectors: "contexts", "random", or a name from `mboe.embed`.
        epochs: The maximum number of epochs. The default is 20.
        patience: Stop after this many epochs with no gain on the development data. The default is 3.
        batch_size: Documents per update. The default is 16.
        accumulate: Split each batch into this many passes, to save memory. The default is 1.
        learning_rate: The learning rate of the encoder and the entity vectors. The default is 5e-5.
        head_learning_rate: The learning rate of the attention and the classifier. The default is 1e-3.
        max_length: Tokens per window of a document. The default is the encoder's own, up to 512.
        windows: The maximum number of windows to read from a document. The default is all.
        class_weight: "balanced", or a dictionary from labels to weights, as in scikit-learn.
        seed: The random seed.
        overlap: Which of overlapping mentions detection keeps: the "longest", or "all".
        min_commonness: The minimum commonness, p(entity | mention), of a detected candidate.
        min_link_probability: The minimum link probability of a detected phrase: the share of the articles containing
            it that link it.
        word_forms: Whether detection also finds names with prefixes and inflected endings.
        device: The torch device. The default is CUDA or MPS if there is one, or else the CPU.
        names: A file of your own names to add, fix or block, or a list of such files.

    Attributes:
        classes_: After fitting, the array of labels, in the order of the columns of `predict_proba`.

    Example:
        >>> model = mboe.Classifier("data", "en", recipe="static").fit(texts, labels)
        >>> model.predict(["日本はワールドカップに出た。"], "ja")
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
        # scikit-learn reads the parameters from this signature, so it must list every field of `Settings`.
        self.kb = kb
        self.lang = lang
        self.device = device
        self.names = names
        arguments = locals()
        for setting in fields(Settings):
            setattr(self, setting.name, arguments[setting.name])

    def __getstate__(self) -> dict[str, Any]:
        """Pickle a trained model as the files that `save` writes, because every later release can open those."""
        state = {**super().__getstate__(), CLASSIFIER_VERSION: 2}
        if "_predictor" in state:
            state["_saved"] = saving.packed(state.pop("_predictor"))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickle, with defaults for any arguments that were added after its release."""
        state = classifier_state(state)  # adds those defaults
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
        """Train the model.

        Args:
            texts: The training documents, as a list or a column of strings.
            labels: A label for each text, or a list of labels for each to make the task multi-label.
            lang: One language for all the texts, or one for each text. The default is the constructor's. The most
                common one becomes the model's own language.
            sample_weight: A weight for each text.
            dev: Development data for early stopping and tuning, as a pair of texts and labels in the model's own
                language. By default, a seeded tenth of each class is held out.
            entities: A list of QIDs for each text, to use instead of detection. A text that has None is detected.

        Returns:
            This classifier, trained.

        Example:
            >>> model = mboe.Classifier("data", "en").fit(texts, labels, dev=(dev_texts, dev_labels))
        """
        from mboe_train.model.recipes import chosen_recipe
        from mboe_train.training.from_task import checked_labels, device_for, fit, task_for_recipe

        # `plain` turns NumPy scalars and paths into values that can be saved as JSON.
        parameters = {field.name: plain(getattr(self, field.name)) for field in fields(Settings)}
        given = {name: value for name, value in parameters.items() if value is not None}
        folder = DataFolder.at(self.kb)
        langs = self.lang if lang is None else lang
        train = _documents(texts, langs, entities, labels, folder)
        weights = _sample_weights(sample_weight, len(train))
        train = [replace(document, weight=weight) for document, weight in zip(train, weights, strict=True)]

        if "recipe" not in given:
            # The choice depends on which settings were given, the amount of data and the device, and is printed.
            given["recipe"] = chosen_recipe(given, len(train), self.device)
        settings = Settings(**given)
        # An estimator cannot always tell whether a value was passed, so only one that differs from its default counts.
        changed = [name for name, value in given.items() if value != getattr(Settings, name)]
        if self.names:
            changed.append("names")
        # Raise an error if the recipe would ignore one of these.
        refuse_unused(changed, [settings.recipe], settings)

        source_lang = most_common_language(train) if train else wiki_code(self.lang)
        # Warn of labels that look like mistakes.
        warn_of_labels(train)
        if dev:
            development = _documents(dev[0], source_lang, entities=None, labels=dev[1])
        else:
            train, development = hold_out(train)
        # "this data" is the task's name, which messages show.
        task = Task("this data", source_lang, train, development, is_held_out=not dev, names=OwnNames.read(self.names))
        label_set = checked_labels(task)  # also prints the first labels, for the user to check
        # This removes duplicates, and trains on the held-out texts too if the recipe needs no development data.
        task = task_for_recipe(task, settings, folder)
        device = device_for([settings], self.device)  # None if torch is not needed
        predictor = fit(folder, task, label_set, settings, device)
        return self._set_predictor(predictor)

    def adapt(self, *langs: str) -> Self:
        """Adapt the trained model to other languages, by self-training on their Wikipedias. No labels are needed.

        This helps most in a language that the encoder reads poorly. `save` keeps the result.

        Args:
            *langs: Built languages, other than the one that the model was trained in.

        Returns:
            This classifier, adapted.

        Example:
            >>> model.adapt("gd", "kk").save("reviews", force=True)
        """
        from mboe_train.training.adapting import AdapterTrainer

        # An adapter is what the model learns for one language. It is applied only to texts in that language.
        trainer = AdapterTrainer(self._fitted(), langs)
        self._fitted().adapters |= {lang: trainer.adapter(lang) for lang in trainer.langs}
        return self

    def predict_proba(self, texts: Iterable[str], lang: Langs = None, *, entities: Entities = None) -> npt.NDArray[Any]:
        """Return the probability of each label for each text.

        Args:
            texts: The documents, as a list or a column of strings.
            lang: One language for all the texts, one for each text, or "auto". The default is the model's own.
            entities: A list of QIDs for each text, to use instead of detection.

        Returns:
            An array [texts, labels], whose columns follow `classes_`.

        Example:
            >>> probabilities = model.predict_proba(["火星と木星"], "ja")
            >>> dict(zip(model.classes_, probabilities[0]))
        """
        return self._fitted().classify(self._read(texts, lang, entities)).probabilities

    def predict(
        self,
        texts: Iterable[str],
        lang: Langs = None,
        *,
        entities: Entities = None,
        min_confidence: float | None = None,
    ) -> npt.NDArray[Any]:
        """Return the label of each text.

        Args:
            texts: The documents, as a list or a column of strings.
            lang: One language for all the texts, one for each text, or "auto". The default is the model's own.
            entities: A list of QIDs for each text, to use instead of detection.
            min_confidence: The minimum probability of a label. If it is given, the answer is None for a text that has
                no label so likely, or nothing to read. Otherwise every text gets an answer.

        Returns:
            An array with a label for each text. In a multi-label task, each element is the list of the labels whose
            probability is over a threshold that was tuned in training.

        Example:
            >>> model.predict(["火星と木星", "Mars et Jupiter"], ["ja", "fr"], min_confidence=0.6)
        """
        check_confidence(min_confidence)
        predictor = self._fitted()
        documents = self._read(texts, lang, entities)
        decided, _reasons_for_abstaining = predictor.answers(documents, predictor.classify(documents), min_confidence)
        may_have_none_or_lists = min_confidence is not None or predictor.labels.multi_label
        return np.fromiter(decided, object if may_have_none_or_lists else self.classes_.dtype, len(decided))

    def score(
        self,
        texts: Iterable[str],
        labels: Iterable[Label],
        lang: Langs = None,
        *,
        sample_weight: Iterable[float] | None = None,
    ) -> float:
        """Score the model on labelled texts.

        Args:
            texts: The documents, as a list or a column of strings.
            labels: The true label, or list of labels, of each text. One that training never saw counts as an error.
            lang: One language for all the texts, one for each text, or "auto". The default is the model's own.
            sample_weight: A weight for each text.

        Returns:
            The accuracy, or in a multi-label task the micro-averaged F1, from 0 to 1.

        Example:
            >>> model.score(japanese_texts, japanese_labels, "ja")
        """
        documents = self._read(texts, lang, entities=None, labels=labels)
        label_set = self._fitted().labels
        weights = _sample_weights(sample_weight, len(documents))
        # Write each label as training did, so that the number 1 and the string '1' are one class.
        gold = label_set.spelled([document.label for document in documents])
        if unknown := label_set.unknown(gold):
            warn(f"Labels that training does not have count as errors: {unknown[:10]}. It has {label_set.names[:10]}.")
        predicted = label_set.decide(self._fitted().classify(documents).probabilities)
        return score(gold, predicted, weights)

    def explain(
        self, texts: Iterable[str], lang: Langs = None, *, top: int = 5, entities: Entities = None
    ) -> pl.DataFrame:
        """Classify the texts, and list the entities that the model attended to most, like `mboe predict --explain`.

        Args:
            texts: The documents, as a list or a column of strings.
            lang: One language for all the texts, one for each text, or "auto". The default is the model's own.
            top: The number of entities, and of words, to list for each text.
            entities: A list of QIDs for each text, to use instead of detection.

        Returns:
            A row for each text, with these columns:

            - `doc`: the text's position from 0, as a string.
            - `label`, or `labels` in a multi-label task.
            - `scores`: a struct with each label's probability.
            - `entities`: a list of structs with `qid`, `title`, `mention` and `attention`.
            - `words`, for the recipe "static": the words that most favour the likeliest label.
            - `lang`, and `reason`, which says why a text has no label and is otherwise null.

        Example:
            >>> model.explain(["火星と木星"], "ja", top=3).select("label", "entities")
        """
        check_top(top)
        return self._fitted().predict(self._read(texts, lang, entities), top)

    def save(self, name: StrPath, *, force: bool = False) -> Path:
        """Save the trained model, for `Classifier.load` and `mboe predict`.

        Args:
            name: A name, to save in the data folder's `models`. A `Path`, or a string with a slash, is a path instead.
            force: Replace a model that is already there.

        Returns:
            The path of the model's folder.

        Example:
            >>> model.save("reviews")
        """
        path = self._fitted().folder.model_at(name)
        # In distributed training every process calls this method, and only one must write.
        if is_main_process():
            # Repair the data folder's DuckDB file of views if need be, as after the folder has been moved.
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
        """Open a saved or exported model.

        Args:
            name: A model's name in the data folder, the path of a model or an export, or an export's Hugging Face id.
            kb: The data folder, as a path or a `KnowledgeBase`. It is not needed when `name` is a path.
            device: The torch device. The default is CUDA or MPS if there is one, or else the CPU.
            names: A file of your own names, or a list of them, to replace those that the model was saved with.

        Returns:
            A trained `Classifier`.

        Example:
            >>> model = mboe.Classifier.load("reviews", "data")
        """
        folder = DataFolder.at(kb)
        # `locate` downloads a Hugging Face id. Without `kb`, the model uses the data folder that it was trained in.
        predictor = saving.load(locate(folder, name), folder if kb else None, device, names=names)
        # Settings that the recipe ignores go back to their defaults, so that `fit` would not refuse them.
        settings = asdict(only_used(predictor.settings))
        model = cls(KnowledgeBase(predictor.folder.root), predictor.lang, device=device, **settings)
        return model._set_predictor(predictor)

    def _set_predictor(self, predictor: Predictor) -> Self:
        """Keep a trained model, and set the attributes of a fitted estimator."""
        # Free the text vectors that training cached.
        predictor.reader.text.forget()
        self._predictor = predictor
        self._lang_when_fitted = self.lang  # by which `_read` tells whether `lang` has been changed since
        self.classes_ = np.array(predictor.labels.names)
        return self

    def _read(
        self, texts: Iterable[str], lang: Langs, entities: Entities, labels: Iterable[Label] | None = None
    ) -> list[Document]:
        """Return the texts as documents for the trained model.

        Without `lang`, the texts are assumed to be in the model's own language, or in `self.lang` if that has been
        changed since fitting. A warning is then given if the first texts have no entity at all.
        """
        if lang is not None:
            return _documents(texts, lang, entities, labels, self._fitted().folder)
        # A scikit-learn pipeline passes on no arguments, so it changes the language by setting `lang` after fitting.
        predictor = self._fitted()
        assumed_lang = predictor.lang if self.lang == self._lang_when_fitted else self.lang
        documents = _documents(texts, assumed_lang, entities, labels, predictor.folder)
        # `embeddings` is None for a model that reads no entities. A bag's `items` are its entities.
        if documents and predictor.embeddings and entities is None:
            bags = predictor.reader.detector.bags(documents[:LANGUAGE_CHECK_TEXTS])
            if not any(len(bag.items) for bag in bags):
                warn_of_language(assumed_lang)
        return documents

    def _fitted(self) -> Predictor:
        """Return the trained model, or raise scikit-learn's `NotFittedError`."""
        if not hasattr(self, "_predictor"):
            raise NotFittedError("This Classifier is not trained yet. Call fit, or open one with Classifier.load.")
        return self._predictor


def _sample_weights(weights: Iterable[float] | None, count: int) -> list[float]:
    """Return a checked weight for each of `count` texts. As in scikit-learn, a single number applies to all."""
    if weights is None:
        weights = [1.0] * count
    elif isinstance(weights, int | float):
        weights = [weights] * count
    return [checked_weight(weight, "sample_weight") for weight in one_each(weights, "weights", count)]


def _checked_label_column(labels: Iterable[Label], count: int) -> list[Label]:
    """Return the labels of `count` texts as a list. Refuse an indicator matrix, and missing values."""
    column = one_each(labels, "labels", count)
    if is_matrix(column):
        raise MboeError(
            "The labels are a matrix of 0 and 1, or of other values for each class. "
            "Give each text the list of the labels that it has."
        )
    for position, label in enumerate(column):
        is_nan = isinstance(label, float) and math.isnan(label)
        if is_nan or not isinstance(label, str | int | float | list):
            raise MboeError(f"Label {position} is {label!r:.60}. Give text, a number or a list, or remove the row.")
    return column


def _documents(
    texts: Iterable[str],
    lang: str | Iterable[str],
    entities: Entities,
    labels: Iterable[Label] | None = None,
    folder: DataFolder | None = None,
) -> list[Document]:
    """Check a caller's columns, and combine them into a `Document` for each text.

    `lang` may be "auto" only if a data `folder` is given. `entities` has each text's QIDs, or None to detect them.
    """
    documents = as_documents(texts, lang, folder)
    if labels is not None:
        column = _checked_label_column(labels, len(documents))
        documents = [replace(document, label=label) for document, label in zip(documents, column, strict=True)]
    if entities is not None:
        rows = one_each(entities, "lists of entities", len(documents))
        qid_lists = (None if row is None else checked_entities(listed(row, "QIDs"), "entities") for row in rows)
        documents = [replace(document, entities=qids) for document, qids in zip(documents, qid_lists, strict=True)]
    return documents
