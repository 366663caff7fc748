"""What the releases stored. Each archive has one of each artifact, and the answers that they gave."""

import json
import os
import pickle
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import mboe
from mboe_core.saving import artifacts
from tests.saved import example

HERE = Path(__file__).parent
FIRST = "format-1"
SECOND = "format-4"
THIRD = "format-5"
FOURTH = "format-6"
EXPORTS = ("export", "data/exported")

each_release = pytest.mark.parametrize("release", [FIRST, SECOND, THIRD, FOURTH])
each_older_format = pytest.mark.parametrize("release", [FIRST, SECOND, THIRD])


def unpack(release, root):
    with tarfile.open(HERE / f"{release}.tar.xz") as archive:
        archive.extractall(root, filter="data")
    return root


def state(*folders):
    """What any write would change. A folder's own time tells of a file that came and went."""
    paths = [path for folder in folders if folder.exists() for path in (folder, *folder.rglob("*"))]
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


@pytest.fixture
def make_read_only(tmp_path):
    yield lambda root: subprocess.run(["chmod", "-R", "a-w", root], check=True)
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)


def assert_opens_whole(root):
    expected = json.loads((root / "answers.json").read_text("utf-8"))
    found = example.answers(root)
    # A wikifier keeps its counts and gets the general model, so its confidences change, and some of its links may.
    for kind in ("wifi", "spacy", "pack", "pulled"):
        entities = {row["qid"] for row in expected.pop(kind, ())}
        assert len(entities & {row["qid"] for row in found.get(kind, ())}) >= 0.75 * len(entities), kind
    for kind, rows in expected.items():
        assert len(found[kind]) == len(rows) > 0, kind
        for row, now in zip(rows, found[kind], strict=True):
            if kind == "adapted model":
                # This one lowered its confidence in unusual texts, which the calibrator does along another curve.
                assert (now["first"] > 0.5) == (row["first"] > 0.5)
            else:
                assert {name: now[name] for name in row} == pytest.approx(row, abs=5e-3), kind
    assert set(mboe.KnowledgeBase(root / "data").info()["kind"]) >= {"language", "wikidata", "annotator", "model"}
    for folder in filter(Path.exists, (root / name for name in ("data", *EXPORTS))):
        verdicts = mboe.KnowledgeBase(folder).info(verify=True).drop_nulls("files").select("kind", "name", "files")
        verdicts = verdicts.remove(kind="store", files="no checksums")
        assert {files for *_, files in verdicts.rows()} == {"intact"}, verdicts.rows()


def test_the_first_releases_pickles_load(kb):
    loaded = pickle.loads((HERE / "release-1.pickle").read_bytes())
    assert loaded["kb"] == mboe.KnowledgeBase("/data")
    assert repr(loaded["annotator"]) == "Annotator('/data', 'esa')"
    given = {"kb": loaded["kb"], "lang": "ja", "recipe": "text", "epochs": 2, "windows": 1, "class_weight": None}
    assert loaded["classifier"].get_params().items() >= given.items()
    vectorizer = loaded["vectorizer"].set_params(kb=kb)
    assert vectorizer.vocabulary_ == {"Q1": 0, "Q2": 1, "Q6": 2, "Q7": 3}
    assert vectorizer.transform(["Japan"]).shape == (1, 4)


@each_release
def test_what_a_release_saved_answers_as_it_did_and_its_exports_are_not_written_to(release, tmp_path):
    unpack(release, tmp_path)
    exports = [tmp_path / name for name in EXPORTS]
    before = state(*exports)
    assert_opens_whole(tmp_path)
    assert state(*exports) == before


@each_release
def test_what_a_release_saved_opens_whole_when_it_is_read_only(release, tmp_path, make_read_only):
    make_read_only(root := unpack(release, tmp_path / "saved"))
    before = state(root)
    assert_opens_whole(root)
    assert state(root) == before


@each_release
def test_a_released_wikifier_copes_with_a_text_that_has_no_mention(release, tmp_path):
    annotator = mboe.Annotator(unpack(release, tmp_path) / "data", "wifi")
    linked = annotator.annotate(example.TEXTS, "en")
    for texts in (["zzz qqq"], [""]):
        assert annotator.annotate(texts, "en").equals(linked.clear())


def run_upgraders(how, release, root, scratch):
    """On each artifact that `info` upgrades in another copy of the archive."""
    jobs = {}
    upgraded = artifacts.upgraded

    def noting(path, *arguments):
        if (real := path.resolve()).is_relative_to(scratch):
            jobs[str(root / real.relative_to(scratch))] = arguments
        return upgraded(path, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(artifacts, "upgraded", noting)
        unpack(release, scratch)
        for name in ("data", "export"):
            mboe.KnowledgeBase(scratch / name).info()
    assert len(jobs) > 3
    listed = json.dumps([(path, *arguments) for path, arguments in jobs.items()])
    command = [sys.executable, "-m", "tests.saved.upgraders", how, listed]
    result = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True, check=False, timeout=600)
    assert result.returncode == 0, result.stderr[-3000:]


@each_older_format
@pytest.mark.system
def test_an_upgrade_that_is_killed_at_any_write_loses_nothing(release, tmp_path):
    root = unpack(release, tmp_path / "saved")
    run_upgraders("kill", release, root, tmp_path / "scratch")
    assert_opens_whole(root)


@each_older_format
def test_two_processes_may_upgrade_at_once(release, tmp_path):
    root = unpack(release, tmp_path / "saved")
    run_upgraders("race", release, root, tmp_path / "scratch")
    assert_opens_whole(root)


def link(data):
    mboe.Annotator(data, "wifi").annotate(example.TEXTS, "en")


def classify(data):
    mboe.Classifier.load(data / "models/fixed").predict(example.TEXTS_JA, "ja")


def look_up(data):
    mboe.KnowledgeBase(data).lookup("Q1", "en")


@pytest.mark.parametrize(
    ("release", "name", "use"),
    [
        (FIRST, "annotators/en/wifi/hidden", link),
        (FIRST, "builds/en/current/store.lmdb", look_up),
        (FIRST, "models/fixed/head.safetensors", classify),
        (FIRST, "embeddings/fixed/vectors.f16", classify),
        (SECOND, "annotators/en/wifi/hidden", link),
        (THIRD, "annotators/en/wifi/links", link),
        (FOURTH, "annotators/en/wifi/links", link),
        (SECOND, "models/fixed/head.safetensors", classify),
        (SECOND, "embeddings/fixed/vectors.f16", classify),
    ],
)
def test_a_damaged_artifact_of_a_release_is_refused_and_gets_no_new_checksums(release, name, use, tmp_path):
    """The first release kept no checksums, so only a file that is cut short can be told there."""
    data = unpack(release, tmp_path) / "data"
    with (data / name).open("r+b") as file:
        middle = file.seek(0, os.SEEK_END) // 2
        if release == FIRST:
            file.truncate(middle)
        else:
            file.seek(middle)
            file.write(b"rot")
    for _ in range(2):
        with pytest.raises(mboe.MboeError, match="damaged"):
            use(data)
    assert "damaged" in mboe.KnowledgeBase(data).info(verify=True)["files"].to_list()


@each_release
def test_a_page_that_a_release_built_gains_an_item(release, tmp_path):
    unpack(release, tmp_path)
    kb = mboe.KnowledgeBase(tmp_path / "data")
    annotated = mboe.Annotator(kb, "wifi").annotate(example.TEXTS, "en")
    title = kb.sql("select min(title) from pages where lang = 'en' and qid is null and redirect_title is null").item()
    (items := tmp_path / "items.json").write_text(json.dumps({"id": "Q999", "sitelinks": {"enwiki": {"title": title}}}))
    mboe.wikidata(items, data=kb, workers=1, force=True)
    assert kb.lookup("Q999", "en")["title"].to_list() == [title]
    assert kb.sql("select distinct title from mention_entity where qid = 'Q999' and lang = 'en'").item() == title
    assert mboe.Annotator(kb, "wifi").annotate(example.TEXTS, "en").equals(annotated)


def test_info_says_when_a_rebuild_brings_new_rules(kb, tmp_path):
    unpack(FIRST, tmp_path)
    old = mboe.KnowledgeBase(tmp_path / "data")
    copied = mboe.KnowledgeBase(tmp_path / "export")
    assert "`mboe build en --data" in old.info().filter(kind="language", name="en")["note"].item()
    assert "`mboe build ja" in copied.info().filter(kind="store", name="ja")["note"].item()
    assert old.dictionary("en").detect(["Ve\u00adnus Vénus Venus"])["start"].unique().sort().to_list() == [0, 13]
    assert kb.info()["note"].is_null().all()
