"""The published accuracy of `static`, on the real samples and with the real encoder's token embeddings."""

import re
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import polars as pl
import pytest

import mboe
from mboe_train.model.settings import MINILM
from tests.wikis import SHARED, needs_real_data

pytestmark = [needs_real_data, pytest.mark.system]

TARGETS = ["fr", "ru", "ja"]


@pytest.fixture
def minilm(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    try:
        return huggingface_hub.snapshot_download(MINILM, allow_patterns=["tokenizer.json", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"{MINILM} cannot be downloaded: {error}")


def published_accuracy():
    """The column `News` of the README's row for `static`."""
    readme = (Path(__file__).parents[2] / "README.md").read_text("utf-8")
    header, row = (
        re.search(rf"(?m)^\|.*{part}.*", readme)[0].split("|") for part in ("SIB-200, accuracy", "--recipe static")
    )
    (cell,) = (cell for name, cell in zip(header, row, strict=True) if "News" in name)
    return float(cell.strip(" %"))


def test_static_is_within_two_points_of_its_published_accuracy_on_the_news(minilm, tmp_path):
    kb = mboe.build("en", *TARGETS, data=tmp_path, mirror=SHARED / "mirror")
    train, test = (pl.read_csv(SHARED / "news" / f"{split}.csv") for split in ("train", "test"))
    model = mboe.Classifier(kb, recipe="static", sentence_encoder=minilm).fit(train["text"], train["label"])
    scores = [model.score(*test.filter(lang=lang)["text", "label"], lang) for lang in TARGETS]
    assert 100 * np.mean(scores) == pytest.approx(published_accuracy(), abs=2)
