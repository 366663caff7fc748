"""A pack that is damaged, cut off or made to do harm leaves the data folder as it was."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import msgspec
import numpy as np
import pytest

import mboe
from mboe import MboeError
from mboe.packs.archive import ArchiveReader, ArchiveWriter
from mboe.packs.layout import PackedArray
from mboe_core.saving.drafts import write_manifest
from mboe_pipeline.sources import http
from tests import hub, wikis

ARCHIVE = "language-00000.bin"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.name != ".lock")
    return {path: path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes() for path in files}


def edit(pack, change):
    """Change a pack's manifest, and make the checksums hold again."""
    manifest = json.loads((pack / "manifest.json").read_text())
    change(manifest)
    archive = (pack / ARCHIVE).read_bytes()
    manifest["files"][ARCHIVE] = {"size": len(archive), "sha256": hashlib.sha256(archive).hexdigest()}
    write_manifest(pack, manifest)


def refused(pack, data, message):
    with pytest.raises(MboeError, match=message):
        mboe.pull(pack, data=data)
    assert not data.exists()


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("store", "entity", 10**6),
        ("store", "directory", 10**6),
        ("store", "title", 0xFF),
        ("store", "case_letters", 0xD800),
        ("index", "title_slots", 1),
        ("index", "next_page", 0),
        ("index", "lead_offsets", 10**6),
        ("english titles", "title_offsets", -5),
        ("contexts", "starts", 10**6),
        ("types", "kinds", 99),
        ("wifi", "inlinks", 10**6),
        ("wifi", "inlink_starts", -1),
        ("wifi", "loan_forms_entity", 10**6),
        ("wifi", "loan_forms_keys_starts", 10**6),
        ("wifi", "loan_entities_local", 10**6),
        ("wifi", "loan_sounds_starts", 10**6),
        ("wifi", "loan_model_letter_of", 255),
    ],
)
def test_a_position_out_of_range_is_refused_though_the_checksums_hold(pack, tmp_path, part, name, value):
    def change(manifest):
        arrays = manifest["parts"][part]["arrays"]
        blocks = ArchiveReader([pack / ARCHIVE]).read_blocks(msgspec.convert(arrays[name], PackedArray))
        values = np.full_like(np.concatenate(list(blocks)), value)
        added = ArchiveWriter(tmp_path).write_array(values, 1, lambda _: None)
        with (pack / ARCHIVE).open("ab") as archive:
            arrays[name] = msgspec.to_builtins(added) | {"offset": archive.tell()}
            archive.write((tmp_path / ARCHIVE).read_bytes())

    edit(pack, change)
    refused(pack, tmp_path / "data", "not a sound pack.*damaged")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(lang="../../x"), "language"),
        (
            lambda m: m["files"].update({"tables/../../x.parquet": m["files"]["paragraphs.parquet"]}),
            "manifest.json is wrong",
        ),
        (lambda m: m["parts"]["wifi"]["arrays"].update({"../x": m["parts"]["wifi"]["arrays"]["links"]}), "is wrong"),
        (lambda m: m["parts"]["wifi"]["arrays"]["links"].update(dtype="|O"), "is wrong"),
        (lambda m: m["parts"]["wifi"]["arrays"]["words"].update(shape=[8]), "size that is stated"),
        (lambda m: m["parts"]["wifi"]["manifest"].update(features=["eval"]), "features"),
        (lambda m: m["parts"].pop("index"), "lacks its index"),
        (lambda m: m["build"].pop("totals"), "its build is wrong"),
        (lambda m: m.update(unpacked_bytes=1000), "more than it states"),
        (lambda m: m.update(unpacked_bytes=1 << 42), "GB free"),
        (lambda m: m["archive"].append("language-00001.bin"), "lacks its language-00001.bin"),
        (lambda m: m["archive"].append(ARCHIVE), "each file of its archive once"),
        (lambda m: m["parts"]["wifi"]["arrays"]["words"].update(offset=1 << 40), "beyond the end"),
        (lambda m: m.update(format=99), "Upgrade mboe"),
        (lambda m: m["parts"]["wifi"]["manifest"].update(format=99), "Upgrade mboe"),
    ],
)
def test_a_manifest_cannot_lead_outside_or_understate_its_size(pack, tmp_path, change, message):
    edit(pack, change)
    refused(pack, tmp_path / "data", message)


def test_a_pack_from_before_link_contexts_still_trains(packs, encoder, tmp_path):
    pack = shutil.copytree(packs / "en", tmp_path / "pack")
    edit(pack, lambda manifest: manifest["parts"].pop("contexts"))
    kb = mboe.pull(pack, data=tmp_path / "data")
    names = ["Donald Trump", "Japan"]
    texts = [f"{name} {end}" for end in ("was there", "is far away", "changed", "did not") for name in names]
    model = mboe.Classifier(kb, recipe="entities", sentence_encoder=encoder).fit(texts, ["who", "where"] * 4)
    assert model.predict(names).tolist() == ["who", "where"]


def test_a_damaged_update_leaves_the_earlier_language(packs, pack, tmp_path):
    before = contents(mboe.pull(packs / "ja", data=tmp_path / "data").path)
    edit(pack, lambda manifest: manifest["parts"]["wifi"]["manifest"].pop("thresholds"))
    with pytest.raises(MboeError, match="not a sound pack"):
        mboe.pull(pack, data=tmp_path / "data")
    (pack / "paragraphs.parquet").write_bytes(b"cut")
    with pytest.raises(MboeError, match=r"paragraphs\.parquet of .* is not what was packed"):
        mboe.pull(pack, data=tmp_path / "data")
    assert contents(tmp_path / "data") == before


def test_a_download_that_was_cut_off_carries_on_and_names_no_contact(pack, tmp_path, monkeypatch):
    class CutOff(wikis.Handler):
        def do_GET(self):
            if not self.path.endswith(".bin"):
                return super().do_GET()
            offset = int(self.headers.get("Range", "bytes=0-")[6:-1])
            return self.send_dump((pack / ARCHIVE).read_bytes(), offset, limits.pop(0))

    limits = [1000, None]
    monkeypatch.setenv("MBOE_CONTACT", "me@example.org")
    monkeypatch.setattr(http, "PAUSES", ())
    with wikis.serving(pack, CutOff) as server:
        refused(server.url, tmp_path / "data", "it will carry on")
        assert mboe.pull(f"{server.url}/", data=tmp_path / "data").languages == ["ja"]
        refused(f"{server.url}/other", tmp_path / "other", "There is no .*other/manifest.json")
    assert [headers["Range"] for _, path, headers in server.requests if path.endswith(".bin")] == [None, "bytes=1000-"]
    assert not any("example.org" in headers["User-Agent"] for *_, headers in server.requests)


@pytest.mark.system
def test_a_pull_from_the_hub_keeps_to_one_commit_and_works_offline_afterwards(pack, tmp_path):
    def pull(data, **more):
        environment = os.environ | {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "0"}
        command = wikis.command("pull", "someone/mboe-ja@v1", "--data", tmp_path / data)
        result = subprocess.run(command, env=environment | more, capture_output=True, text=True, check=False)
        assert "ja: pulled jawiki of 20261201" in result.stderr

    with wikis.serving(pack, hub.Handler) as server:
        pull("online")
    revisions = {
        path.split("/resolve/")[1].split("/")[0]: path for _, path, _ in server.requests if "/resolve/" in path
    }
    assert revisions.keys() == {"v1", hub.COMMIT}
    assert revisions["v1"].endswith("manifest.json")
    pull("offline", HF_HUB_OFFLINE="1")


KILLED_PULL = """
import os, sys, mboe
from mboe.packs import checking
checking.wikifier_checks = lambda *_: os._exit(9)
mboe.pull(sys.argv[1], data=sys.argv[2], force=True)
"""


def test_a_pull_that_is_killed_leaves_the_earlier_language_and_the_next_one_tidies_up(pack, tmp_path):
    data = tmp_path / "data"
    texts = ["日本は勝った。"]
    rows = mboe.Annotator(mboe.pull(pack, data=data)).annotate(texts, "ja")
    before = contents(data)
    assert subprocess.run([sys.executable, "-c", KILLED_PULL, pack, data], check=False).returncode == 9
    assert contents(data).items() >= before.items()
    assert mboe.Annotator(data).annotate(texts, "ja").equals(rows)
    mboe.pull(pack, data=data)
    assert contents(data) == before
