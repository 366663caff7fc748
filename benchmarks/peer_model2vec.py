"""model2vec's classifier, distilled from the encoder of `static`. It needs `pip install "model2vec[distill,train]"`.

    python -m benchmarks.peer_model2vec SETS

Its token embeddings stay frozen, since English examples would move only English tokens. Its classifier gets
a longer patience than its default, and logistic regression on its vectors is tried too. Settings are
chosen on the target languages' development sets, as the design of `static` was.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from model2vec import StaticModel
from model2vec.distill.inference import create_embeddings, post_process_embeddings
from model2vec.train import StaticModelForClassification
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tokenizers import Tokenizer
from transformers import AutoModel

from benchmarks.classification_data import resampled, show, splits
from mboe_train.hub import encoder_file
from mboe_train.model.settings import MINILM


def distilled(texts: list[str]) -> StaticModel:
    """By model2vec's own steps and defaults, for the tokens that these texts use.

    With this encoder, version 0.8.0's `distill` gives vectors in which a word is no nearer to its translation than to
    any other. So its rewriting of the vocabulary is left out.
    """
    tokenizer = Tokenizer.from_file(str(encoder_file(MINILM, "tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    start, end, pad = map(tokenizer.token_to_id, ("<s>", "</s>", "<pad>"))
    used = np.unique([pad, *(token for row in tokenizer.encode_batch(texts) for token in row.ids)])
    vectors = create_embeddings(AutoModel.from_pretrained(MINILM), [[start, token, end] for token in used], "cpu", pad)
    vectors, _ = post_process_embeddings(np.asarray(vectors), 256)
    _, weights = post_process_embeddings(np.zeros((tokenizer.get_vocab_size(), 1)), None)
    mapping = np.zeros(len(weights), int)
    mapping[used] = np.arange(len(used))
    return StaticModel(vectors.astype(np.float32), tokenizer, weights=weights, token_mapping=mapping)


def classifiers(model: StaticModel, train: pl.DataFrame, dev: pl.DataFrame) -> Iterator[tuple[str, Callable]]:
    validation = {"X_val": dev["text"].to_list(), "y_val": dev["label"].to_list(), "early_stopping_patience": 15}
    for layers, rate in ((0, 0.1), (1, 0.01)):
        classifier = StaticModelForClassification.from_static_model(model=model, n_layers=layers, freeze=True)
        classifier.fit(train["text"].to_list(), train["label"].to_list(), rate, max_epochs=60, **validation)
        yield "its classifier", classifier.predict


def regressions(model: StaticModel, train: pl.DataFrame) -> Iterator[tuple[str, Callable]]:
    vectors = model.encode(train["text"].to_list(), normalize=True)
    for c in (0.001, 0.01, 0.1):
        fit = make_pipeline(StandardScaler(), LogisticRegression(C=c, max_iter=1000)).fit(vectors, train["label"])
        yield "logistic regression", lambda texts, fit=fit: fit.predict(model.encode(texts, normalize=True))


def main(sets: Path) -> None:
    tasks = {task: splits(sets, task, ["en", "fr", "ja", "ru"]) for task in ("sib200", "news")}
    texts = [text for task in tasks.values() for rows in task.values() for text in rows["text"]]
    model = distilled(texts)
    for task, (train, dev, targets, test) in ((name, task.values()) for name, task in tasks.items()):
        for candidates in (regressions(model, train), classifiers(model, train, dev)):
            tried = []
            for name, predict in candidates:
                on_dev, on_test = (
                    np.array(predict(rows["text"].to_list())) == rows["label"].to_numpy() for rows in (targets, test)
                )
                tried.append((resampled(on_dev, targets)["targets"][0], name, on_test))
            _, name, right = max(tried, key=lambda entry: entry[0])
            show(f"{task}, model2vec with {name}", right, test)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
