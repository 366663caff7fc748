"""model2vec's classifier, distilled from the encoder of `static`. It needs `pip install "model2vec[distill,train]"`.

    python -m benchmarks.peer_model2vec SETS FOLDER     # the distilled model is kept in FOLDER

Its token embeddings stay frozen, since English examples would move only English tokens. Its layers and learning rate
are chosen on the target languages' development sets, as the design of `static` was.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from model2vec import StaticModel
from model2vec.distill import distill
from model2vec.train import StaticModelForClassification

from benchmarks.classification_data import resampled, show, splits
from mboe_train.model.settings import MINILM


def main(sets: Path, folder: Path) -> None:
    if not folder.exists():
        distill(MINILM, device="cpu").save_pretrained(folder)
    distilled = StaticModel.from_pretrained(folder, quantize_to="float32")
    for task in ("sib200", "news"):
        train, dev, targets, test = splits(sets, task, ["en", "fr", "ja", "ru"]).values()
        tried = []
        for layers, rate in product((0, 1), (1e-3, 1e-2)):
            model = StaticModelForClassification.from_static_model(model=distilled, n_layers=layers, freeze=True)
            validation = {"X_val": dev["text"].to_list(), "y_val": dev["label"].to_list()}
            model.fit(train["text"].to_list(), train["label"].to_list(), rate, max_epochs=100, **validation)
            on_dev, on_test = (
                np.array(model.predict(rows["text"].to_list())) == rows["label"].to_numpy() for rows in (targets, test)
            )
            tried.append((resampled(on_dev, targets)["targets"][0], layers, rate, on_test))
        _, layers, rate, right = max(tried, key=lambda entry: entry[0])
        show(f"{task}, model2vec with {layers} hidden layers at {rate}", right, test)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
