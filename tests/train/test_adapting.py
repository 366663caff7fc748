from functools import partial

import polars as pl
import pytest

import mboe
from mboe import Classifier, MboeError
from mboe_train.training import adapting
from tests import towns as made, wikis

# Each class has a word that no page is named by. The wiki only uses it beside the class's entities.
WORDS = dict(zip(made.CLASSES, ["dearg", "uaine", "gorm"], strict=True))


@pytest.fixture(scope="module")
def gaelic(towns):
    pages = {
        f"Baile{number}": "\n\n".join(
            f"Tha {f'{WORDS[made.CLASSES[number % 3]]} ' * 8}ann an seo agus an sin a-nis {line}"
            for line in range(number * 9, number * 9 + 4)
        )
        for number in range(12)
    }
    return wikis.build(towns.path.parent, pages, {title: f"Q{at}" for at, title in enumerate(pages, 1)}, "gd")


@pytest.mark.parametrize("recipe", ["entities", "paper"])
def test_a_model_learns_a_languages_words_from_its_wiki(gaelic, encoder, tmp_path, recipe, monkeypatch):
    monkeypatch.setattr(adapting, "strength_of", lambda *_: adapting.MAX_STRENGTH)
    model = Classifier(gaelic, encoder=encoder, recipe=recipe, **{"epochs": 8} if recipe == "paper" else {}).fit(
        *made.examples("en", 110)
    )
    path = model.save(recipe)
    texts = list(WORDS.values())
    assert model.predict(texts, "gd").tolist() != list(WORDS)
    assert mboe.adapt(recipe, "gd", data=gaelic) == path
    adapted = Classifier.load(mboe.export(recipe, tmp_path / "export", data=gaelic))
    assert adapted.predict(texts, "gd").tolist() == list(WORDS)
    assert adapted.predict_proba(texts, "en") == pytest.approx(model.predict_proba(texts, "en"), abs=0.01)
    assert model.adapt("gd").predict_proba(texts, "gd") == pytest.approx(adapted.predict_proba(texts, "gd"), abs=0.01)
    assert "adapted from Wikipedia to: gd" in (path / "README.md").read_text()
    assert gaelic.info().filter(kind="model", name=recipe)["note"].item() == "adapted to gd"


def test_an_own_name_whose_item_has_no_page_does_not_stop_adapting(gaelic, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(adapting, "strength_of", lambda *_: adapting.MAX_STRENGTH)
    (tmp_path / "names.csv").write_text("name,qid\nan seo,Q987654\n")
    model = Classifier(gaelic, encoder=encoder, recipe="entities", names=tmp_path / "names.csv")
    model.fit(*made.examples("en", 110)).adapt("gd")
    assert model.predict(list(WORDS.values()), "gd").tolist() == list(WORDS)


def test_training_again_says_that_its_scores_leave_out_the_adapting(gaelic, encoder, tmp_path, capsys):
    texts, labels = made.examples("en", 110)
    pl.DataFrame({"text": texts, "label": labels}).write_csv(file := tmp_path / "again.csv")
    train = partial(mboe.train, file, data=gaelic, lang="en", encoder=encoder, recipes=["entities"], name="again")
    before = train()
    mboe.adapt("again", "gd", data=gaelic)
    assert train().equals(before)
    assert "leave out its adapting to gd" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("lang", "cause"), [("en", "trained in 'en'"), ("de", "mboe build de"), ("ja", "Only 3 paragraphs")]
)
def test_a_language_that_cannot_be_adapted_to_is_explained(towns, encoder, lang, cause):
    model = Classifier(towns, encoder=encoder, recipe="entities").fit(*made.examples("en", 30))
    with pytest.raises(MboeError, match=cause):
        model.adapt(lang)


def test_an_adapter_counts_little_beside_a_model_that_reads_the_language_or_after_few_entities():
    assert adapting.strength_of(4000, 0.1) == adapting.strength_of(4000, -0.2) == adapting.MAX_STRENGTH
    assert adapting.strength_of(100, 0.6) < adapting.strength_of(4000, 0.6) < 0.5
