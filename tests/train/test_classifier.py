import shutil

import numpy as np
import pytest
from sklearn.base import clone

import mboe
from mboe import Classifier, MboeError
from mboe_core.readers.columns import as_documents
from mboe_core.readers.streams import in_batches
from mboe_dictionaries.vectors import EMBEDDINGS
from tests import wikis
from tests.towns import CLASSES, NAMES, examples


@pytest.fixture(scope="module")
def model(towns, encoder):
    return Classifier(towns, encoder=encoder).fit(*examples("en", 200, range(9)))


@pytest.mark.parametrize("embeddings", ["contexts", "encoder", "random"])
def test_entities_carry_the_label_across_languages(towns, encoder, embeddings):
    fitted = Classifier(towns, encoder=encoder, recipe="paper", embeddings=embeddings).fit(*examples("en", 200))
    assert fitted.score(*examples("ja", 300), lang="ja") > 0.9


def test_text_alone_is_at_chance_across_languages(towns, encoder):
    fitted = Classifier(towns, encoder=encoder, recipe="text", learning_rate=3e-3).fit(*examples("en", 200))
    assert 0.2 < fitted.score(*examples("ja", 300), lang="ja") < 0.47


def test_an_entity_that_training_never_saw_counts(model):
    assert model.predict(NAMES["ja"][9:], lang="ja").tolist() == CLASSES


def test_explain_gives_the_entities_with_their_share_of_attention(model):
    first, second = model.explain(["山と川と山", "なし"], "ja")["entities"].to_list()
    assert {(entity["qid"], entity["mention"]) for entity in first} == {("Q1", "山"), ("Q2", "川")}
    assert sum(entity["attention"] for entity in first) == pytest.approx(1)
    assert first[0]["attention"] >= first[1]["attention"]
    assert second == []


def test_given_entities_take_the_place_of_detection(model, capsys):
    assert model.predict(["山", "山"], "ja", entities=[["Q2"], ["Q3", "Q999"]]).tolist() == ["green", "blue"]
    assert "Q999" in capsys.readouterr().err


def test_a_language_without_a_dictionary_is_read_as_text_with_a_warning(model, capsys):
    assert model.predict_proba(["atown", ""], "de").shape == (2, 3)
    assert "mboe build de" in capsys.readouterr().err
    assert model.predict([]).tolist() == []


def test_predictions_are_an_array_and_a_forgotten_language_is_noticed(model, capsys):
    assert (model.predict(NAMES["ja"][:3], "ja") == "red").tolist() == [True, False, False]
    assert "give `lang`" not in capsys.readouterr().err
    model.predict(NAMES["ja"])
    assert "read as 'en'" in capsys.readouterr().err


def test_a_dictionary_without_items_is_read_as_text_with_a_warning(model, towns, capsys):
    wikis.build(towns.path.parent, {"Atown": ""}, lang="fr")
    assert model.explain(["atown"], "fr")["entities"].to_list() == [[]]
    assert "text alone: its dictionary has no QIDs" in capsys.readouterr().err


@pytest.mark.system
def test_a_saved_model_predicts_the_same_in_a_new_process_after_a_move(model, towns, tmp_path):
    texts = examples("ja", 20)[0]
    expected = model.predict_proba(texts, "ja")
    model.save("towns")
    with pytest.raises(MboeError, match="--force"):
        model.save("towns")
    moved = shutil.copytree(towns.path, tmp_path / "moved", symlinks=True)
    result = wikis.run("predict", moved / "models/towns", "--lang", "ja", "--explain", stdin="\n".join(texts))
    rows = wikis.json_rows(result)
    np.testing.assert_allclose([[row["scores"][name] for name in model.classes_] for row in rows], expected, atol=1e-6)
    assert [row["label"] for row in rows] == model.predict(texts, "ja").tolist()
    assert rows[0]["entities"][0]["mention"] in texts[0]

    manifest = next(moved.glob("embeddings/contexts-*/manifest.json"))
    EMBEDDINGS.update(manifest.parent, {"identity": "other"})
    with pytest.raises(MboeError, match="not those that"):
        Classifier.load("towns", moved)


def test_lists_of_labels_make_a_multi_label_model_and_numbers_stay_numbers(towns, encoder, tmp_path):
    texts, labels = examples("en", 300)
    lists = [{"red": [1, 2], "green": [2], "blue": []}[label] for label in labels]
    path = Classifier(towns, encoder=encoder, embeddings="random").fit(texts, lists).save(tmp_path / "model")
    assert Classifier.load(path).predict(NAMES["ja"][:3], "ja").tolist() == [[1, 2], [2], []]


def test_a_label_is_the_same_as_text_and_as_a_number_and_an_unknown_one_is_named(towns, encoder, capsys):
    (texts, labels) = examples("en", 200)
    (held, truth) = examples("en", 30)
    numbers = [CLASSES.index(label) for label in truth]
    fitted = Classifier(towns, encoder=encoder, embeddings="random")
    fitted.fit(texts, [str(CLASSES.index(label)) for label in labels])
    assert fitted.score(held, np.array(numbers, float)) == fitted.score(held, list(map(str, numbers))) > 0.9
    assert "count as errors" not in capsys.readouterr().err
    assert fitted.score(held, truth) == 0
    assert "count as errors: ['blue', 'green', 'red']" in capsys.readouterr().err


def test_a_clone_trains_to_the_same_model(model):
    again = clone(model).fit(*examples("en", 200, range(9)))
    np.testing.assert_allclose(again.predict_proba(NAMES["en"]), model.predict_proba(NAMES["en"]), atol=1e-6)


def test_embed_makes_the_vectors_that_training_names(towns, encoder):
    assert mboe.embed("ja", data=towns, encoder=encoder, name="ahead") == "ahead"
    assert (towns.path / "embeddings/ahead/items.i64").stat().st_size == 12 * 8
    assert (
        Classifier(towns, encoder=encoder, embeddings="ahead")
        .fit(*examples("en", 200))
        .score(*examples("ja", 50), "ja")
        > 0.9
    )
    with pytest.raises(MboeError, match="other settings"):
        mboe.embed("ja", data=towns, method="random", name="ahead")


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({}, "aaaa", "only one class"),
        ({}, [[1, 0, 1], [0, 1, 0]] * 2, "matrix"),
        ({}, "aab", "4 texts and 3 labels"),
        ({}, [1.0, 2.0, float("nan"), 1.0], "Label 2 is nan"),
        ({}, ["a", None, "b", "b"], "Label 1 is None"),
        ({}, "abcd", "label of its own"),
        ({"lang": "de"}, "aabb", "mboe build de"),
        ({"recipe": "best"}, "aabb", "Unknown recipe"),
        ({"embeddings": "mine"}, "aabb", "no embeddings 'mine'"),
        ({"encoder": "/nowhere/at/all"}, "aabb", "Cannot load the encoder"),
        ({"device": "abacus"}, "aabb", "not available"),
    ],
)
def test_bad_training_input_is_explained(towns, encoder, settings, labels, message):
    with pytest.raises(MboeError, match=message):
        Classifier(towns, **{"encoder": encoder} | settings).fit(list("wxyz"), list(labels))


def test_reading_ahead_gives_the_rows_of_each_batch_by_itself(model):
    batches = list(in_batches(as_documents(examples("ja", 30)[0], "ja"), 7))
    streamed = [rows.to_dicts() for rows in model._predictor.stream(batches, top=2)]
    assert streamed == [model._predictor.predict(batch, top=2).to_dicts() for batch in batches]


@pytest.mark.parametrize("recipe", ["frozen", "quick-text"])
def test_windows_let_the_encoder_read_on_and_a_cut_is_told(towns, encoder, capsys, recipe):
    texts = [f"{'x ' * 12}{letter * 9} {n // 2}" for n, letter in enumerate("ab" * 20)]
    labels = list("ab" * 20)
    settings = {"sentence_encoder": encoder, "recipe": recipe, "max_length": 14}
    settings |= {"head_learning_rate": 0.02} if recipe == "frozen" else {}
    assert Classifier(towns, **settings).fit(texts, labels).score(texts, labels) == 1
    assert "reads only" not in capsys.readouterr().err
    assert Classifier(towns, **settings, windows=1).fit(texts, labels).score(texts, labels) == 0.5
    told = capsys.readouterr().err
    assert "reads only the first 14 tokens" in told
    assert "no better on the development data than always answering" in told


@pytest.mark.parametrize(("told_apart", "warns"), [(2, True), (8, False)])
def test_a_high_score_that_one_class_explains_is_told(towns, encoder, capsys, told_apart, warns):
    texts = ["aaa"] * (50 - told_apart) + ["bbb"] * told_apart
    labels = ["common"] * 40 + ["rare"] * 10
    # The encoder reads each of these endings as the same unknown token.
    texts = [f"{text} {chr(0x4E00 + n)}" for n, text in enumerate(texts)]
    model = Classifier(towns, sentence_encoder=encoder, recipe="quick-text").fit(texts, labels)
    assert model.score(texts, labels) == pytest.approx((40 + told_apart) / 50)
    assert ("little better on the development data" in capsys.readouterr().err) == warns


def test_stopping_before_learning_is_told_and_kept_in_the_card(towns, encoder, capsys):
    model = Classifier(towns, encoder=encoder, recipe="text", epochs=1).fit(*examples("en", 70))
    assert "stopped after 4 steps" in capsys.readouterr().err
    assert "stopped after 4 steps" in (model.save("early") / "README.md").read_text()
