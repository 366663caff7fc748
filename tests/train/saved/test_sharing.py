import json
import pickle
import shutil
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import mboe
from mboe import Classifier
from mboe.inventory import inventory
from mboe_core.folder import DataFolder
from mboe_core.saving.files import claiming
from tests import wikis
from tests.towns import NAMES, examples, write


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def holding(folder, text):
    return [name for name, data in contents(folder).items() if text.encode() in data]


@pytest.fixture
def data(built_towns, tmp_path):
    return shutil.copytree(built_towns.path, tmp_path / "data", symlinks=True)


@pytest.mark.parametrize(
    ("settings", "description_bytes"),
    [
        ({"epochs": 1}, 10_000),
        ({"epochs": 1}, -10_000),
        ({"epochs": 1, "recipe": "random"}, 150),
        ({"recipe": "quick"}, 150),
        ({"recipe": "entities"}, 150),
    ],
    ids=["vectors", "descriptions", "random", "quick", "entities"],
)
def test_what_was_classified_or_trained_meanwhile_changes_no_byte_of_an_export(
    data, encoder, tmp_path, monkeypatch, settings, description_bytes
):
    monkeypatch.setattr("mboe_train.saved.exported_vectors.DESCRIPTION_BYTES", description_bytes)
    model = Classifier(data, encoder=encoder, **settings).fit(*examples("en", 30, range(6)))
    saved = model.save("model")
    first = mboe.export(saved, tmp_path / "first", half=True)
    Classifier(data, encoder=encoder, recipe="entities").fit(*examples("en", 20, range(10, 12)))
    expected = [model.predict_proba([name], "ja")[0] for name in reversed(NAMES["ja"])]
    assert contents(mboe.export(saved, tmp_path / "second", half=True)) == contents(first)
    np.testing.assert_allclose(Classifier.load(first).predict_proba(NAMES["ja"][::-1], "ja"), expected, atol=0.01)
    assert holding(first, str(tmp_path.parent)) == []


def test_an_export_lacks_the_entities_of_other_languages_documents(kb, encoder, tmp_path):
    data = shutil.copytree(kb.path, tmp_path / "data", symlinks=True)
    model = Classifier(data, encoder=encoder, recipe="entities").fit(
        [f"{name} {n}" for n in range(3) for name in ("Japan", "Mars")], ["a", "b"] * 3
    )
    with patch("mboe_train.wiki_statistics.SHORTEST", 1):
        saved = model.adapt("ja").save(tmp_path / "model")
    first = contents(mboe.export(saved, tmp_path / "first", langs=["ja"]))
    model.predict(["any"], entities=[kb.sql("select qid from pages where qid is not null")["qid"].to_list()])
    assert contents(mboe.export(saved, tmp_path / "second", langs=["ja"])) == first


def test_an_export_has_only_the_names_that_it_uses_and_says_so(data, encoder, tmp_path, capsys):
    (names := tmp_path / "names.csv").write_text(
        "name,id,title,type,lang,action\n"
        "山 商事,secret-1,secret title,secret type,,\n"
        "やま,Q1,secret note,,ja,\n"
        "secret english,Q2,,,en,\n"
        "川,Q3,,,,fallback\n"
        "海,secret-2,,,,block\n"
        "空,,,,,block\n"
        "森,,森,,,block\n"
        "secret.person@example.com,Q3,,,,\n"
    )
    model = Classifier(data, encoder=encoder, recipe="entities", names=names).fit(*examples("en", 30))
    path = mboe.export(model.save("named"), tmp_path / "export", langs=["ja"])
    for text in ("secret", "SECRET", "商事", "やま"):
        assert holding(path, text) == []
    texts = ["山 商事", "やま", "川", "海", "空", "森", "To secret.person@example.com", "山"]
    expected = model.predict_proba(texts, "ja")
    exported = Classifier.load(path)
    for copy in (exported, pickle.loads(pickle.dumps(exported))):
        np.testing.assert_allclose(copy.predict_proba(texts, "ja"), expected, atol=0.01)
    found = [[entity["qid"] for entity in row] for row in exported.explain(texts, "ja")["entities"]]
    assert found == [[], ["Q1"], ["Q2"], ["Q3"], [], [], ["Q3"], ["Q1"]]
    for told in (" ".join(capsys.readouterr().err.split()), (path / "README.md").read_text()):
        assert "names/: hashes of 5 of your own names, which can confirm a guessed name" in told
        assert "the dictionaries of ja" in told


def test_cards_reports_and_exports_name_no_folder(data, encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = shutil.copytree(encoder, Path("secret/bert")) / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"special_tokens_map_file": "/secret/map.json"}))
    files = [write(tmp_path / folder / "a.jsonl", "en", 30) for folder in ("", "secret")]
    mboe.train(files[0], test=files, data=data, encoder="secret/bert", recipes=["entities", "quick"])
    monkeypatch.chdir(data)
    export = mboe.export("a-quick", tmp_path / "export", data=data)
    for text in ("secret", str(tmp_path)):
        assert holding(export, text) == holding(data / "reports", text) == []
        assert "README.md" not in holding(data / "models/a-quick", text)
    assert "test a.jsonl #2" in (export / "README.md").read_text()


def test_hashed_names_match_their_word_forms_and_only_in_their_own_language(data, encoder, tmp_path):
    cities = ["Лондон", "Париж", "Мадрид", "Дублин"]
    links = " ".join(f"[[{city}]]{ending}" for city in cities for ending in ("а", "ом"))
    wikis.build(tmp_path, dict.fromkeys(cities, "") | {"Ссылки": links}, {"Лондон": "Q1"}, "ru")
    (names := tmp_path / "names.csv").write_text("name,qid,lang\nТайнов,Q2,ru\n")
    model = Classifier(data, encoder=encoder, recipe="entities", names=names).fit(*examples("en", 30))
    exported = Classifier.load(mboe.export(model.save("named"), tmp_path / "export"))
    rows = exported.explain(["с Тайновом", "Мы с тайновом", "Тайнов"], ["ru", "ru", "en"])["entities"]
    assert [[entity["qid"] for entity in row] for row in rows] == [["Q2"], [], []]


@pytest.mark.parametrize("name", ["notes.txt", "head/notes.txt", ".git/config", "names/notes.txt"])
def test_replacing_a_model_or_an_export_never_deletes_a_users_file(data, encoder, tmp_path, name):
    model = Classifier(data, encoder=encoder, recipe="entities").fit(*examples("en", 30))
    saved = model.save("model")
    export = mboe.export(saved, tmp_path / "export")
    for folder, replace in (
        (export, lambda: mboe.export(saved, export, force=True)),
        (saved, lambda: model.save("model", force=True)),
    ):
        replace()
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("mine")
        with pytest.raises(mboe.MboeError, match="would delete it"):
            replace()
        assert (folder / name).read_text() == "mine"


def test_a_second_writer_of_a_model_or_an_export_is_refused(data, encoder, tmp_path):
    file = write(tmp_path / "a.jsonl", "en", 30)
    train = partial(mboe.train, file, data=data, encoder=encoder, recipes=["entities"], name="model")
    with claiming(data / "models/model", ""), pytest.raises(mboe.MboeError, match="Another process is training"):
        train()
    train()
    with claiming(tmp_path / "export", ""), pytest.raises(mboe.MboeError, match="Another export"):
        mboe.export("model", tmp_path / "export", data=data)


def test_verifying_an_export_reads_its_names(data, encoder, tmp_path):
    (names := tmp_path / "names.csv").write_text("name,qid\nAcme,Q2\n")
    model = Classifier(data, encoder=encoder, recipe="entities", names=names).fit(*examples("en", 30))
    export = mboe.export(model.save("named"), tmp_path / "export")
    (export / "names/en.row_item").write_bytes(bytes(8))
    assert inventory(DataFolder.at(export), verify=True).filter(kind="model")["files"].to_list() == ["damaged"]
