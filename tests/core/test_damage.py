"""Saved files that are damaged, abandoned, or not the user's to write."""

import os
import pickle
import pickletools
import shutil
import subprocess
import sys

import duckdb
import numpy as np
import pytest

import mboe
from mboe import MboeError
from mboe_core.saving import files as artifacts
from mboe_core.saving.checksums import CHECKSUMS, record_checksums
from mboe_core.saving.files import replacing
from mboe_dictionaries.entities.language_links import RECORD
from tests import wikis

TEXTS = ["Then Omar Diaz said so.", "She lives in Norton now.", "Then Anna Berg said so.", "She lives in Ashford now."]


@pytest.fixture(scope="module")
def original(newsroom, encoder, tmp_path_factory):
    data = shutil.copytree(newsroom.path, tmp_path_factory.mktemp("original") / "data", symlinks=True)
    mboe.Classifier(data, encoder=encoder, epochs=1).fit(TEXTS * 3, ["who", "where"] * 6).save("sorts")
    return data


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original, tmp_path / "data", symlinks=True)


def spoil(path, byte=b"\x7f"):
    size = path.stat().st_size
    with path.open("r+b") as file:
        file.seek(0 if path.suffix != ".lmdb" else size // 2)
        file.write(byte * (size if path.suffix != ".lmdb" else 64))


def annotate(data):
    return mboe.Annotator(data).annotate(TEXTS, "en")


def predict(data):
    return mboe.Classifier.load("sorts", data).predict(TEXTS)


@pytest.mark.parametrize(
    ("pattern", "use"),
    [
        ("annotators/en/wifi/inlinks", annotate),
        ("annotators/en/types/kinds", annotate),
        ("builds/en/current/store.lmdb", annotate),
        ("embeddings/*/vectors.f16", predict),
        ("models/sorts/head/classifier.weight", predict),
    ],
)
def test_damage_that_keeps_a_files_size_is_refused(data, pattern, use):
    spoil(next(data.glob(pattern)))
    with pytest.raises(MboeError, match=r"damaged|not what was written"):
        use(data)
    assert "damaged" in mboe.KnowledgeBase(data).info(verify=True)["files"]


@pytest.mark.parametrize(
    ("pattern", "byte", "use", "cause"),
    [
        ("annotators/en/wifi/inlinks", b"\x7f", annotate, "seems to be damaged"),
        ("embeddings/*/vectors.f16", b"\xff", predict, "not numbers"),
    ],
)
def test_damage_that_is_older_than_the_checksums_still_gives_an_error(data, pattern, byte, use, cause):
    spoil(path := next(data.glob(pattern)), byte)
    record_checksums(path.parent)
    with pytest.raises(MboeError, match=cause):
        use(data)


def test_verify_reads_even_a_file_whose_time_is_unchanged(data):
    assert set(mboe.KnowledgeBase(data).info(verify=True)["files"].drop_nulls()) == {"intact"}
    mboe.fit("esa", lang="en", data=data, workers=1)
    before = (path := data / "annotators/en/esa/is_concept").stat()
    spoil(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    result = wikis.run("info", "--verify", "--data", data)
    assert (result.returncode, f"{path} is not what was written" in result.stderr) == (1, True)


@pytest.mark.parametrize("pattern", ["models/*", "embeddings/*", "annotators/fr/wifi", "builds/fr/current"])
def test_info_lists_the_rest_beside_a_manifest_that_is_cut_off(data, pattern):
    path = next(data.glob(f"{pattern}/manifest.json"))
    path.write_bytes(path.read_bytes()[:50])
    rows = mboe.KnowledgeBase(data).info()
    assert rows["note"].str.contains("is damaged").sum() == 1
    assert len(rows.filter(kind="annotator")) >= 7


def test_info_says_that_it_cannot_count_the_links_of_a_damaged_table(data, capsys):
    (data / "builds" / RECORD).unlink(missing_ok=True)
    spoil(next(data.glob("builds/fr/current/tables/langlinks/*.parquet")))
    kb = mboe.KnowledgeBase(data)
    assert "fr" in kb.info().filter(kind="language")["name"]
    assert "language links are not counted" in capsys.readouterr().err
    assert kb.info(verify=True).filter(kind="language", name="fr")["files"].item() == "damaged"


def test_weights_follow_the_umask(data, tmp_path):
    (data / "models/sorts/encoder/model.safetensors").chmod(0o600)
    earlier = os.umask(0o022)
    try:
        mboe.Classifier.load("sorts", data).save(tmp_path / "saved")
        mboe.export("sorts", tmp_path / "export", data=data)
    finally:
        os.umask(earlier)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("[se]*/**/*.safetensors")} == {0o644}


def test_a_folder_is_replaced_in_one_step(tmp_path, monkeypatch):
    (path := tmp_path / "model").mkdir()
    monkeypatch.delattr(artifacts.Path, "rename")
    with replacing(path) as draft:
        (draft / "new").mkdir(parents=True)
    assert [own.name for own in tmp_path.rglob("*")] == ["model", "new"]


def test_a_killed_writers_draft_is_removed_and_a_living_ones_is_not(tmp_path):
    script = "import os, sys, pathlib, mboe_core.saving.files as a\nwith a.replacing(pathlib.Path(sys.argv[1])) as d: d.mkdir(); os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", script, tmp_path / "killed"], check=False)
    assert list(tmp_path.glob(".killed.*.tmp"))
    with replacing(tmp_path / "living") as living:
        living.touch()
        with replacing(tmp_path / "other") as other:
            other.touch()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["living", "other"]


def test_a_question_mark_in_the_data_path(tmp_path):
    kb = wikis.build(tmp_path / "what?x=1", {"Oak": "A [[oak]]."})
    mboe.fit("types", lang="en", data=kb)
    shutil.copyfile(kb.path / "catalog.duckdb", tmp_path / "copy.duckdb")
    with duckdb.connect(tmp_path / "copy.duckdb", read_only=True) as catalog:
        assert catalog.sql("select title from pages join types using (title)").fetchall() == [("Oak",)]


def test_a_fitted_classifier_pickles_as_its_saved_files(data):
    model = mboe.Classifier.load("sorts", data)
    pickled = pickle.dumps(model)
    modules = {
        text
        for _, text, _ in pickletools.genops(pickled)
        if isinstance(text, str) and text.startswith(("mboe", "torch"))
    }
    assert modules == {"mboe.classifier", "mboe.knowledge_base"}
    assert np.array_equal(pickle.loads(pickled).predict_proba(TEXTS), model.predict_proba(TEXTS))


def test_a_classifiers_scores_do_not_depend_on_the_batch(data):
    model = mboe.Classifier.load("sorts", data)
    texts = [*TEXTS, "", " ".join(TEXTS)]
    alone = np.vstack([model.predict_proba([text]) for text in texts])
    assert model.predict_proba(texts[::-1])[::-1] == pytest.approx(alone, abs=1e-6)


@pytest.mark.parametrize(
    ("pattern", "use"),
    [
        ("builds/en/current/tables/pages/*", lambda data: mboe.KnowledgeBase(data).sql("select 1")),
        ("embeddings/*/vectors.f16", lambda data: mboe.KnowledgeBase(data).lookup("Omar Diaz", "en")),
    ],
)
def test_no_damage_that_the_checksums_vouch_for_ends_in_a_traceback(data, pattern, use):
    spoil(next(data.glob(pattern)))
    for path in list(data.rglob(CHECKSUMS)):
        record_checksums(path.parent)
    with pytest.raises(MboeError, match=r"damaged|not numbers"):
        use(data)
