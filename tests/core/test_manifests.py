"""A manifest that has been edited is refused, as any other damaged file is."""

import json
import shutil

import pytest

import mboe
from mboe import MboeError
from mboe_core.saving.artifacts import Kind


@pytest.fixture(scope="module")
def original(newsroom, tmp_path_factory):
    """Return a folder that has the Japanese pack in `pack`, and that pack pulled into `data`."""
    folder = tmp_path_factory.mktemp("original")
    mboe.pull(mboe.pack("ja", to=folder / "pack", data=newsroom), data=folder / "data")
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy", symlinks=True)


def edit(artifact, change):
    manifest = json.loads((artifact / "manifest.json").read_bytes())
    change(manifest)
    (artifact / "manifest.json").write_text(json.dumps(manifest))


def verdicts(data):
    return mboe.KnowledgeBase(data).info(verify=True)["files"].to_list()


def test_a_pack_with_an_edited_threshold_is_not_pulled(folder):
    edit(folder / "pack", lambda manifest: manifest["parts"]["wifi"]["manifest"]["thresholds"].update(wifi=0.999))
    with pytest.raises(MboeError, match="has been edited"):
        mboe.pull(folder / "pack", data=folder / "other")
    assert not (folder / "other").exists()


def test_a_fit_with_an_edited_threshold_is_refused_and_pulling_again_mends_it(folder):
    edit(folder / "data/annotators/ja/wifi", lambda manifest: manifest["thresholds"].update(wifi=0.999))
    assert verdicts(folder / "data") == ["intact", "intact", "damaged"]
    with pytest.raises(MboeError, match="has been edited"):
        mboe.Annotator(folder / "data").annotate(["日本"], "ja")
    mboe.pull(folder / "pack", data=folder / "data")
    assert verdicts(folder / "data") == ["intact"] * 3


@pytest.mark.parametrize("artifact", ["builds/ja/current", "builds/ja/current/index"])
def test_verify_finds_an_edit_in_the_manifest_of_a_build_or_its_index(folder, artifact):
    edit(folder / "data" / artifact, lambda manifest: manifest.update(lang="fr"))
    assert verdicts(folder / "data") == ["damaged", "intact", "intact"]


def test_a_changed_byte_in_the_manifest_of_a_store_is_refused(folder):
    store = (folder / "data/stores/ja.lmdb").read_bytes()
    (folder / "copy.lmdb").write_bytes(store.replace(b'"date": "20261201"', b'"date": "20261202"'))
    with pytest.raises(MboeError, match="has been edited"):
        mboe.Dictionary(folder / "copy.lmdb")


def test_an_update_or_another_layout_of_the_same_fields_is_no_edit(tmp_path):
    kind = Kind("example", 1)
    with kind.writing(tmp_path / "saved") as draft:
        draft.finish({"by_number": {10: "ten", 9: "nine"}, "pair": (0.1, "é")})
    kind.update(tmp_path / "saved", {"added": True})
    path = tmp_path / "saved/manifest.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()), sort_keys=True, indent=8), newline="\r\n")
    manifest = kind.open(tmp_path / "saved", "").manifest
    assert manifest["by_number"] == {"10": "ten", "9": "nine"}
    assert manifest["added"] is True
