"""The classifier reads a document's text, and not its markup."""

from unittest.mock import patch

import numpy as np
import pytest

from mboe import Classifier
from mboe_core.readers.documents import Document
from mboe_train.model.adapter import FEATURES, Adapter
from mboe_train.model.examples import Reader, text_side
from mboe_train.model.recipes import RECIPES
from mboe_train.model.settings import Settings
from tests import towns as made

TEXTS, LABELS = made.examples("en", 30)


def wrapped(texts):
    return [f'<div class="body"><p>{text}</p><script>go()</script> https://example.com/x</div>' for text in texts]


@pytest.fixture(scope="module")
def static(towns, encoder):
    # The towns' pages are a few words each.
    with patch("mboe_train.wiki_statistics.SHORTEST", 1):
        return Classifier(towns, recipe="static", sentence_encoder=encoder).fit(TEXTS, LABELS)


@pytest.mark.parametrize("name", [name for name, recipe in RECIPES.items() if recipe.text != "none"])
def test_every_recipe_reads_the_same_cleaned_text(static, encoder, name):
    recipe = RECIPES[name]
    settings = Settings(recipe=name, encoder=encoder, sentence_encoder=encoder)
    static_predictor = static._predictor
    words = static_predictor.reader.text
    text = text_side(settings, recipe, static_predictor.folder, "en", static_predictor.embeddings, device=None)
    reader = Reader(static_predictor.folder, text, settings, recipe, None)
    (example,) = reader.examples([Document("0", *wrapped(["Rain in <b>A</b>town&nbsp;today"]), "en")])
    assert words.encoder.tokenizer.decode(example.tokens.tolist()) == "rain in atown today"


@pytest.mark.parametrize("settings", [{"recipe": "static"}, {"recipe": "quick"}, {"recipe": "paper", "epochs": 1}])
def test_markup_changes_neither_training_nor_prediction(static, towns, encoder, settings):
    encoders = {"encoder" if "epochs" in settings else "sentence_encoder": encoder}
    on_plain, on_html = (
        Classifier(towns, **encoders, **settings).fit(texts, LABELS) for texts in (TEXTS, wrapped(TEXTS))
    )
    expected = on_plain.predict_proba(TEXTS)
    np.testing.assert_allclose(on_plain.predict_proba(wrapped(TEXTS)), expected, atol=1e-5)
    np.testing.assert_allclose(on_html.predict_proba(TEXTS), expected, atol=1e-5)


def test_markup_alone_gets_no_label_and_explains_nothing(static):
    rows = static.explain(["<p></p>", *wrapped(["atown"]), "atown"])
    assert rows["label", "reason"].row(0) == (None, "it has no text")
    assert rows["words"][1].to_list() == rows["words"][2].to_list()


def test_an_adapted_language_reads_the_cleaned_text(static):
    weights = np.random.default_rng(0).normal(size=(FEATURES, len(made.CLASSES)))
    adapter = Adapter(np.array([1, 3]), np.arange(FEATURES), np.ones(FEATURES), weights)
    with patch.dict(static._predictor.adapters, en=adapter):
        np.testing.assert_allclose(static.predict_proba(wrapped(TEXTS)), static.predict_proba(TEXTS), atol=1e-5)


def test_a_page_is_in_the_language_of_its_text(static):
    page = (
        f"<html><style>{'body { font-family: serif; color: black } ' * 40}</style><p>山の上に雪があります。</p></html>"
    )
    with patch("mboe_train.wiki_statistics.SHORTEST", 1):
        assert static.explain([page], "auto")["lang"].to_list() == ["ja"]
