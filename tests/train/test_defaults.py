"""What a model does with no flags: its recipe, whole documents, and data as people have it."""

import json
import random
import shutil
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors.torch
import torch

import mboe
from mboe import Classifier, MboeError
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_core.runtime import devices
from mboe_dictionaries.thresholds import Detection
from mboe_train import tokenising
from mboe_train.encoders import Encoder
from mboe_train.error_analysis import calibration_error
from mboe_train.model import mean_bags, recipes
from mboe_train.model.settings import MINILM, Settings
from mboe_train.model.text_encoders import TransformerText
from mboe_train.tasks.duplicates import near_duplicate_groups
from mboe_train.tasks.task import Task, hold_out
from tests import towns as made, wikis

CPU = torch.device("cpu")


def gibberish(seed, words=12):
    generator = random.Random(seed)
    return " ".join("".join(generator.choices("mnopqrsuvxyz", k=5)) for _ in range(words))


@pytest.mark.parametrize(
    ("given", "examples", "device", "recipe"),
    [
        ([], 5000, "cpu", "quick"),
        ([], 50, "cuda", "quick"),
        ([], 5000, "cuda", "paper"),
        (["epochs"], 50, "cpu", "paper"),
        (["encoder"], 50, "cpu", "paper"),
        (["sentence_encoder", "seed"], 50, "cpu", "quick"),
    ],
)
def test_the_recipe_suits_the_data_and_the_machine(given, examples, device, recipe, monkeypatch, capsys):
    monkeypatch.setattr(devices, "choose_device", torch.device)
    assert recipes.chosen_recipe(given, examples, device) == recipe
    assert f"The recipe is '{recipe}', since" in capsys.readouterr().err


def test_a_model_whose_recipe_was_chosen_keeps_the_files_name(train, towns, encoder):
    scores = train(encoder=None, epochs=None, sentence_encoder=encoder)
    assert scores.select("recipe", "macro_f1").rows() == [("quick", 100)] * 2
    assert Classifier.load("en", towns).recipe == "quick"


@pytest.mark.parametrize("recipe", ["quick-text", "text", "frozen"])
def test_the_end_of_a_long_document_counts_unless_windows_are_limited(towns, encoder, recipe):
    settings = {"encoder": encoder, "epochs": 1} if recipe == "text" else {"sentence_encoder": encoder}
    texts = [f"{gibberish(0, 30)} {end * 40}" for end in ("a", "b")]
    examples = [f"{gibberish(n, 1)} {'ab'[n % 2] * 5}" for n in range(30)]
    for windows, differs in ((None, True), (1, False)):
        model = Classifier(towns, recipe=recipe, windows=windows, **settings).fit(examples, list("ab" * 15))
        assert (np.ptp(model.predict_proba(texts), axis=0).max() > 1e-7) == differs


def test_a_frozen_encoder_reads_each_document_once(towns, encoder, monkeypatch):
    read = []
    encode = TransformerText.encode
    monkeypatch.setattr(TransformerText, "encode", lambda self, some: read.append(len(some)) or encode(self, some))
    counts = []
    for epochs in (1, 4):
        Classifier(towns, recipe="frozen", sentence_encoder=encoder, epochs=epochs).fit(*made.examples("en", 40))
        counts.append(sum(read))
    assert counts[1] == 2 * counts[0]


def test_on_long_documents_one_epoch_of_the_network_is_as_good_as_its_bag(towns, encoder, monkeypatch, tmp_path):
    def talks(lang, count):
        generator = random.Random(count)
        classes = [at % 3 for at in range(count)]
        names = (generator.choices(made.NAMES[lang] + 2 * made.NAMES[lang][n::3], k=150) for n in classes)
        return [" . ".join(words) for words in names], [made.CLASSES[n] for n in classes]

    network = Classifier(towns, encoder=encoder, epochs=1).fit(*talks("en", 60), dev=talks("en", 33))
    texts, labels = talks("ja", 30)
    assert network.score(texts, labels, "ja") > 0.9

    # In this language, an everyday word is also the name of a red town.
    names = made.NAMES["en"]
    prose = "\n\n".join(f"{' '.join(names)} {'ann ' * 30}{line}" for line in range(40))
    pages = {name.capitalize(): "A town." for name in names} | {"Ann": "#REDIRECT [[Atown]]", "Prose": prose}
    items = {name.capitalize(): f"Q{at}" for at, name in enumerate(names, 1)}
    kb = wikis.build(towns.path.parent, pages, items, "gd")
    texts = [text + " ann" * 375 for text in talks("en", 30)[0]]
    assert network.score(texts, labels, "gd") < 0.5
    monkeypatch.setattr(mean_bags, "MIN_MENTIONS", 1)
    vectors = network._predictor.embeddings.read(np.arange(1, 13)).astype(np.float32)
    usual = mean_bags.MeanBags(DataFolder(kb.path), network._predictor.embeddings, Detection(), "en")
    assert usual._compute_mean("gd")["mean"] == pytest.approx((vectors.sum(0) + 30 * vectors[0]) / 42, abs=1e-3)
    saved = network.save(tmp_path / "saved")
    monkeypatch.setattr(
        mean_bags.MeanBags,
        "_compute_mean",
        lambda _, lang: {"mean": vectors[: 1 if lang == "gd" else 12].mean(0)},
    )
    shutil.rmtree(network._predictor.embeddings.table.path / mean_bags.FOLDER)
    at_home = Classifier.load(saved).predict_proba(texts, "gd")
    assert at_home[:, 2].mean() < network.predict_proba(texts, "gd")[:, 2].mean()
    exported = Classifier.load(mboe.export(saved, tmp_path / "export", langs=["gd"]))
    assert exported.predict_proba(texts, "gd") == pytest.approx(at_home, abs=0.01)


def test_a_sentence_encoder_is_run_as_its_configuration_says(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    dense = torch.nn.Linear(32, 8)
    modules = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense"}
    files = {
        "modules.json": [{"path": path, "type": f"sentence_transformers.{kind}"} for path, kind in modules.items()],
        "1_Pooling/config.json": {"pooling_mode_cls_token": True},
        "2_Dense/config.json": {"in_features": 32, "out_features": 8, "activation_function": "torch.nn.Tanh"},
        "sentence_bert_config.json": {"max_seq_length": 8},
        "config_sentence_transformers.json": {"prompts": {"query": "q "}, "default_prompt_name": "query"},
    }
    for name, contents in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(contents))
    safetensors.torch.save_file(dense.state_dict(prefix="linear."), folder / "2_Dense/model.safetensors")
    (loaded := Encoder.load(folder)).save(tmp_path / "saved")
    with torch.no_grad():
        windows = loaded.tokenizer(["q a b c d e", "q f g h i j"], return_tensors="pt")
        expected = dense(loaded.network(**windows).last_hidden_state[:, 0]).tanh().mean(0).numpy()
    for again in (loaded, Encoder.load(tmp_path / "saved")):
        tokens, _ = again.in_windows(["a b c d e f g h i j"], None)
        assert again.vectors(tokens, CPU)[0] == pytest.approx(expected, abs=1e-5)


def test_a_text_in_pieces_has_the_tokens_of_the_whole(encoder, monkeypatch):
    tokenizer = Encoder.load(encoder).tokenizer.backend_tokenizer
    texts = [gibberish(0, 40), "", "a b"]
    whole = tokenising.token_ids(tokenizer, texts)
    monkeypatch.setattr(tokenising, "PIECE_CHARACTERS", 20)
    assert all(map(np.array_equal, tokenising.token_ids(tokenizer, texts), whole))


def test_twins_are_found_and_a_shared_signature_makes_none():
    texts = [f"{gibberish(seed)} {gibberish(99, 80)}" for seed in range(40)]
    documents = [Document("", text, "en") for text in (*texts, texts[3].upper(), f"{texts[5]} ok!")]
    assert near_duplicate_groups(documents).tolist() == [*range(40), 3, 5]


def test_nothing_that_is_held_out_has_a_twin_in_training(capsys):
    documents = [Document(str(n), f"{gibberish(n)}{end}", "en", n % 2) for n in range(40) for end in ("", "!", " a")]
    train, dev = hold_out(documents)
    assert (len(dev), {one.id for one in train} & {one.id for one in dev}) == (12, set())
    assert Task("t", "en", train, dev + train[:5]).deduplicated().dev == dev
    assert "5 of the 17 development documents repeat" in capsys.readouterr().err


@pytest.mark.parametrize("recipe", ["quick", "static"])
@pytest.mark.parametrize("ends", [("", "", ""), ("", ".", "..")], ids=["exactly", "nearly"])
def test_repeated_rows_do_not_flatter_the_development_score(towns, encoder, recipe, ends):
    texts = [f"atown {gibberish(n)}" for n in range(35)]
    labels = [n % 2 for n in range(35)]
    once, thrice = (Classifier(towns, recipe=recipe, sentence_encoder=encoder) for _ in range(2))
    once.fit(texts, labels)
    thrice.fit([text + end for end in ends for text in texts], labels * 3)
    assert thrice._predictor.record["dev_score"] < 0.8
    assert thrice.predict_proba(texts) == pytest.approx(once.predict_proba(texts), abs=0.1 if any(ends) else 1e-4)


@pytest.mark.parametrize("settings", [{"recipe": "quick"}, {"recipe": "frozen", "head_learning_rate": 0.02}], ids=str)
def test_weights_move_the_share_of_a_class_as_in_scikit_learn(towns, encoder, settings):
    texts = [f"atown {gibberish(n)}" for n in range(110)]
    labels = [int(n % 11 == 0) for n in range(110)]

    def share(sample_weight=None, **more):
        model = Classifier(towns, sentence_encoder=encoder, **settings, **more)
        model.fit(texts, labels, sample_weight=sample_weight)
        return model.predict_proba([f"atown {gibberish(n)}" for n in range(200, 240)])[:, 1].mean()

    balanced = share(class_weight="balanced")
    assert share() < 0.25 < balanced
    assert share(class_weight={1: 10}) == pytest.approx(balanced, abs=0.02)
    assert share([1 + 9 * label for label in labels]) == pytest.approx(balanced, abs=0.02)
    for bad in (
        {"class_weight": {2: 1}},
        {"class_weight": "auto"},
        {"sample_weight": [-1] * 110},
        {"sample_weight": [1e30] + [1] * 109},
    ):
        with pytest.raises(MboeError, match=r"not a label|balanced|not a weight|all the weight"):
            share(**bad)


def test_a_model_says_when_it_cannot_tell_and_an_estimator_only_when_asked(towns, encoder):
    model = Classifier(towns, recipe="entities", sentence_encoder=encoder).fit(*made.examples("en", 40))
    texts = ["atown", " … ", "nothing known"]
    rows = model.explain(texts)
    assert rows["label"].to_list() == model.predict(texts, min_confidence=0).tolist() == ["red", None, None]
    assert rows["reason"].str.head(14).to_list() == [None, "it has no text", "it has no enti"]
    assert set(model.predict(texts)) <= set(made.CLASSES)
    assert model.predict(["atown"], min_confidence=1).tolist() == [None]


def test_evaluate_reports_calibration_and_coverage(towns, encoder, tmp_path):
    assert calibration_error(np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 1, 0, 0])) == pytest.approx(0.3)
    model = Classifier(towns, recipe="entities", sentence_encoder=encoder).fit(*made.examples("en", 40))
    texts = ["atown"] * 5 + ["unknown"] * 5
    labels = ["red"] * 5 + ["other"] * 5
    pl.DataFrame({"text": texts, "label": labels}).write_csv(tmp_path / "test.csv")
    scores, _, _ = result = mboe.evaluate(model.save(tmp_path / "model"), tmp_path / "test.csv", lang="en")
    assert dict(result.coverage["coverage", "f1"].rows()).items() >= {100: 50, 50: 100}.items()
    assert 0 < scores["calibration_error"][0] < 50


def test_training_takes_a_language_for_each_text_and_the_card_names_them(towns, encoder, tmp_path):
    rows = pd.DataFrame(made.rows("en", 30) + made.rows("ja", 20))
    model = Classifier(towns, recipe="entities", sentence_encoder=encoder)
    path = model.fit(rows["text"], rows["label"], rows["lang"]).save(tmp_path / "model")
    assert "in 'en', 'ja'." in (path / "README.md").read_text()
    with pytest.raises(MboeError, match="A language is missing"):
        model.predict(["a", "b"], pd.Series(["en", None]))
    assert model.score(["atown", "atown"], ["red", "blue"], sample_weight=[3, 1]) == 0.75


@pytest.mark.parametrize(("words", "given", "is_small"), [(500, False, True), (5, False, False), (500, True, False)])
def test_on_a_cpu_a_named_task_of_long_documents_takes_the_small_encoder(
    towns, tmp_path, words, given, is_small, capsys
):
    (tmp_path / "eng_Latn").mkdir()
    rows = pl.DataFrame({"text": [gibberish(seed, words) for seed in range(20)], "category": ["a", "b"] * 10})
    for split in ("train", "test"):
        rows.write_csv(tmp_path / f"eng_Latn/{split}.tsv", separator="\t")
    with patch("mboe_train.training.runs.train_model") as train_model:
        mboe.train("sib200", dataset=tmp_path, data=towns, device="cpu", encoder=Settings.encoder if given else None)
    settings = train_model.call_args.args[2]
    assert (settings.recipe, settings.encoder) == ("paper", MINILM if is_small else Settings.encoder)
    assert (f"the encoder is {MINILM}, for at most 4 epochs" in capsys.readouterr().err) == is_small


def test_a_pickle_from_when_the_default_vectors_were_others_can_be_fitted(towns):
    state = Classifier(towns, recipe="text", embeddings="encoder").__getstate__()
    for has_version, expected in ((True, "encoder"), (False, "contexts")):
        restored = Classifier.__new__(Classifier)
        restored.__setstate__({name: value for name, value in state.items() if has_version or name != "_version"})
        assert restored.embeddings == expected
