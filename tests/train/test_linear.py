import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import mboe
from mboe import Classifier, MboeError
from mboe_train.model.labels import LabelSet
from mboe_train.training import ridge
from tests import towns as made, wikis


def test_leave_one_out_scores_equal_those_of_fitting_without_each_row(monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", (2,))
    monkeypatch.setattr(ridge, "TARGETS_AT_ONCE", 24)
    random = np.random.default_rng(0)
    features = random.normal(size=(12, 20))
    targets = random.integers(2, size=(12, 3)).astype(float)
    view = ridge.fit_ridge(features - features.mean(0), targets, np.ones(12))
    shares = (targets.sum(0) + 1) / 14
    changes = view.scores * np.sqrt(shares * (1 - shares))  # in the targets' own units
    for row in range(12):
        others = np.arange(12) != row
        fit = Ridge(2 * features.var(0).sum()).fit(features[others], targets[others])
        assert changes[row] + targets[others].mean(0) == pytest.approx(fit.predict(features[[row]])[0])


def test_a_rare_class_keeps_most_of_the_recall_that_the_optimal_rule_gives_it():
    random = np.random.default_rng(0)
    shares = np.array([0.47, 0.47, 0.06])
    classes = random.choice(3, size=4000, p=shares)
    targets = np.eye(3)[classes]
    features = random.normal(size=(4000, 3)) + 1.5 * targets
    scores = ridge.fit_ridge(features - features.mean(0), targets, np.ones(4000)).scores
    (weight,), bias = ridge.fit_stacking([scores], targets, LabelSet([0, 1, 2], multi_label=False))
    optimal = (1.5 * features + np.log(shares)).argmax(1)
    found = (weight * scores + bias).argmax(1)
    assert np.mean(found[classes == 2] == 2) > 0.6 * np.mean(optimal[classes == 2] == 2)


@pytest.mark.parametrize("recipe", ["quick", "entities"])
def test_the_bag_carries_a_class_to_entities_and_a_language_that_training_never_saw(towns, encoder, recipe):
    model = Classifier(towns, encoder=encoder, recipe=recipe).fit(*made.examples("en", 40, range(9)))
    texts, labels = made.examples("ja", 12, range(9, 12))
    assert model.score(texts, labels, "ja") == 1
    assert model.explain(["山 の"], "ja")["entities"][0].to_list() == [
        {"qid": "Q1", "title": "山", "mention": "山", "attention": pytest.approx(1)}
    ]
    loaded = Classifier.load(model.save(f"linear-{recipe}"))
    assert loaded.predict_proba(texts, "ja") == pytest.approx(model.predict_proba(texts, "ja"))


def test_an_export_of_the_bag_predicts_the_same_without_torch(train, towns, tmp_path):
    scores = train(recipes=["entities"], name="bag", epochs=None)
    assert scores.filter(split="dev")["documents"].item() == 110
    path = mboe.export("bag", tmp_path / "export", data=towns, langs=["ja"])
    assert sorted(file.name for file in path.iterdir()) == [
        "README.md",
        "checksums.json",
        "embeddings",
        "head",
        "manifest.json",
        "stores",
    ]
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'transformers', 'tokenizers', 'safetensors']))\n"
        "from mboe.cli import main; main()"
    )
    command = [sys.executable, "-c", program, "predict", path, "--lang", "ja"]
    rows = wikis.json_rows(subprocess.run(command, input="山 鳥\nの", capture_output=True, text=True, check=False))
    expected = Classifier.load("bag", towns).predict_proba(["山 鳥", "の"], "ja")
    assert np.array([list(row["scores"].values()) for row in rows]) == pytest.approx(expected, abs=0.01)


def test_a_multi_label_model_keeps_its_tuned_threshold(towns, encoder):
    texts, labels = made.examples("en", 60)
    model = Classifier(towns, encoder=encoder, recipe="entities").fit(texts, [[label, "any"] for label in labels])
    loaded = Classifier.load(model.save("several"))
    assert loaded._predictor.labels == model._predictor.labels
    assert loaded.predict(["山"], "ja").tolist() == [["any", "red"]]


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.csv", "Label;Description\nfirst;aaa aaa\n\nsecond;zzz zzz\n"),
        ("a.jsonl", '{"label":"first","description":"aaa aaa"}\n{"label":"second","description":"zzz zzz"}'),
    ],
)
def test_labels_alone_give_a_saved_model(towns, encoder, tmp_path, name, contents):
    (tmp_path / name).write_text(contents)
    assert mboe.train(labels=tmp_path / name, data=towns, encoder=encoder, name="none", force=True).is_empty()
    assert Classifier.load("none", towns).predict(["zzz zzz", "aaa aaa"]).tolist() == ["second", "first"]
    assert "no examples" in (towns.path / "models/none/README.md").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "either a task"),
        ({"labels": "one"}, "needs two or more"),
        ({"labels": "a,b, a"}, "given twice"),
        ({"labels": "lost.csv"}, "does not exist"),
        ({"labels": ["a", "b"], "recipes": ["paper"]}, "leave out"),
    ],
)
def test_bad_labels_are_explained(towns, options, cause):
    with pytest.raises(MboeError, match=cause):
        mboe.train(data=towns, **options)


def test_the_bag_says_that_it_reads_nothing_of_a_language_that_is_not_built(towns, encoder, capsys):
    model = Classifier(towns, encoder=encoder, recipe="entities").fit(*made.examples("en", 40))
    assert len(set(model.predict(["Berg", "Vogel"], "de"))) == 1
    assert "'de' is not read at all" in capsys.readouterr().err


def test_a_class_with_very_few_examples_is_warned_of(towns, encoder, capsys):
    texts, labels = made.examples("en", 80)
    Classifier(towns, encoder=encoder, recipe="entities").fit(texts, ["rare", *labels[1:]])
    assert "may never be predicted: 'rare' (1)" in " ".join(capsys.readouterr().err.split())


def test_more_classes_than_the_limit_are_refused_before_any_work(tmp_path):
    labels = [f"class {number}" for number in range(9000)]
    with pytest.raises(MboeError, match="9,000 classes, and the limit is 5,000"):
        Classifier(tmp_path, recipe="quick").fit(["a"] * 18_000, labels * 2)
    with pytest.raises(MboeError, match="9,000 classes"):
        mboe.train(labels=",".join(labels), data=tmp_path)


def test_many_classes_make_neither_a_long_card_nor_a_large_export(towns, encoder, tmp_path):
    texts = [made.NAMES["en"][number % 12] for number in range(400)]
    model = Classifier(towns, encoder=encoder, recipe="entities").fit(texts * 2, [f"c{n}" for n in range(400)] * 2)
    path = mboe.export(model.save("many"), tmp_path / "export")
    assert "the other 100 labels" in (path / "README.md").read_text()
    assert next(path.rglob("vectors.f16")).stat().st_size == 12 * 32 * 2
    assert Classifier.load(path).predict_proba(texts[:12]) == pytest.approx(model.predict_proba(texts[:12]), abs=1e-4)


def test_one_model_with_no_encoder_is_trained_without_torch_or_the_papers_code(towns, tmp_path):
    program = """
import sys, mboe
mboe.train(sys.argv[1], data=sys.argv[2], recipes=["entities"], embeddings="random", name="plain")
mboe.Classifier(sys.argv[2], recipe="entities", embeddings="random").fit(["atown", "btown"] * 2, ["a", "b"] * 2)
assert not [name for name in sys.modules if name.startswith(("torch", "accelerate", "mboe.papers."))]
"""
    subprocess.run([sys.executable, "-c", program, made.write(tmp_path / "en.jsonl", "en", 30), towns.path], check=True)
