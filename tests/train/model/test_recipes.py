import numpy as np
import pytest
import torch

import mboe
from mboe import Classifier, MboeError
from mboe_train.encoders import Encoder
from mboe_train.model.recipes import RECIPES
from tests.towns import NAMES, examples, rows

GIVEN = ("linker", "oracle")


@pytest.fixture(scope="module")
def complex_vectors(towns, tmp_path_factory):
    triples = tmp_path_factory.mktemp("graph") / "triples.txt"
    triples.write_text("".join(f"Q{number + 1}\tP31\tQ{100 + number % 3}\n" for number in range(12)))
    mboe.embed(data=towns, triples=triples, width=16)


def columns(lang, count, given):
    made = rows(lang, count)
    texts = [str(at) if given else row["text"] for at, row in enumerate(made)]
    return texts, [row["label"] for row in made], [row["entities"] for row in made] if given else None


@pytest.mark.usefixtures("complex_vectors")
@pytest.mark.parametrize("recipe", [name for name, recipe in RECIPES.items() if recipe.entities and name != "static"])
def test_each_recipe_with_entities_transfers_and_reloads(towns, encoder, recipe, tmp_path):
    given = RECIPES[recipe].entities in GIVEN
    texts, labels, entities = columns("en", 200, given)
    epochs = {"epochs": 8} if "epochs" in RECIPES[recipe].method.settings else {}
    model = Classifier(towns, encoder=encoder, recipe=recipe, **epochs).fit(texts, labels, entities=entities)
    texts, labels, entities = columns("ja", 60, given)
    assert np.mean(np.array(model.predict(texts, "ja", entities=entities)) == labels) > 0.9
    loaded = Classifier.load(model.save(tmp_path / "model"))
    np.testing.assert_allclose(
        *(one.predict_proba(texts, "ja", entities=entities) for one in (model, loaded)), atol=1e-6
    )


def test_frozen_trains_a_classifier_and_leaves_the_sentence_encoder_as_it_was(towns, encoder, tmp_path):
    texts = [f"{letter * (1 + n % 8)} {letter * (1 + n // 8)}" for n in range(40) for letter in "az"]
    labels = ["a", "z"] * 40
    model = Classifier(towns, sentence_encoder=encoder, recipe="frozen").fit(texts, labels)
    assert model.predict(["aa aa", "zzz"]).tolist() == ["a", "z"]
    path = model.save(tmp_path / "model")
    before, after = (Encoder.load(name).network.state_dict() for name in (encoder, path / "encoder"))
    assert all(torch.equal(before[name], after[name]) for name in before)
    assert Classifier.load(path).predict(["aa aa", "zzz"]).tolist() == ["a", "z"]


def test_naboe_reads_words_in_any_order(towns, encoder):
    model = Classifier(towns, encoder=encoder, recipe="naboe", epochs=1).fit(*examples("en", 40))
    one, other = model.predict_proba(["some atown here", "here some atown"])
    np.testing.assert_allclose(one, other, atol=1e-6)


def test_removal_takes_its_share_of_the_entities_and_the_same_ones_each_time(towns, encoder):
    model = Classifier(towns, encoder=encoder, recipe="paper-minus-75", epochs=1).fit(*examples("en", 40))
    texts = [f"{number} {' '.join(NAMES['en'])}" for number in range(100)]
    first, second = (model.explain(texts, top=12)["entities"] for _ in range(2))
    assert first.list.len().mean() == pytest.approx(3, abs=0.5)
    assert first.to_list() == second.to_list()


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("linker", "`entities` column"),
        ("oracle", "`entities` column"),
        ("text-minus-10", "Unknown recipe"),
        ("paper-minus-101", "Unknown recipe"),
    ],
)
def test_a_recipe_that_cannot_run_says_why(towns, encoder, recipe, message):
    with pytest.raises(MboeError, match=message):
        Classifier(towns, encoder=encoder, recipe=recipe).fit(*examples("en", 20))


def test_the_recipe_linker_uses_the_wikifier_where_no_entities_are_given(newsroom, encoder):
    texts = ["Then Omar Diaz said so, and Diaz left.", "She lives in Japan now."] * 4
    labels = ["people", "places"] * 4
    texts = [f"{text} {number}" for number, text in enumerate(texts)]
    model = Classifier(newsroom, encoder=encoder, recipe="linker", epochs=1).fit(texts, labels)
    (entities,) = model.explain(["Then Anna Berg said so on Monday, and Berg left."])["entities"]
    assert [entity["title"] for entity in entities] == ["Anna Berg"]
