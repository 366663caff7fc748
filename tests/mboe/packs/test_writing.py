"""`pack` writes only what `pull` accepts, in files of bounded size, and replaces nothing but a pack."""

import json
import os
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mboe
from mboe import Annotator, MboeError
from mboe.packs import archive, packing
from tests import hub, wikis

JAPANESE = ["日本は月曜日に勝った。ドナルド・トランプは語った。"]
SMALL_FILE_BYTES = 5000


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def while_packing(monkeypatch, action):
    """Call `action` once, in the middle of the next `pack`."""
    pack_card = packing.pack_card

    def interrupted(pack):
        monkeypatch.setattr(packing, "pack_card", pack_card)
        action()
        return pack_card(pack)

    monkeypatch.setattr(packing, "pack_card", interrupted)


@pytest.fixture
def split_pack(newsroom, packs, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_FILE_BYTES", SMALL_FILE_BYTES, raising=False)
    return mboe.pack("ja", to=tmp_path / "split", data=newsroom)


@pytest.mark.parametrize("name", ["tables/notes.txt", "tables/langlinks/lang=ja/part-9.parquet", ".gitattributes"])
def test_force_does_not_delete_a_users_file_inside_the_earlier_pack(newsroom, pack, name):
    (pack / name).write_text("mine")
    before = files_in(pack)
    with pytest.raises(MboeError, match=f"not a pack: {name}. Move that"):
        mboe.pack("ja", to=pack, data=newsroom, force=True)
    assert files_in(pack) == before


def test_force_does_not_replace_another_programs_manifest(newsroom, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my site"}')
    with pytest.raises(MboeError, match="not that of an intact pack"):
        mboe.pack("ja", to=tmp_path, data=newsroom, force=True)
    assert files_in(tmp_path) == {"manifest.json": b'{"name": "my site"}'}


def test_a_file_that_is_added_while_packing_is_not_deleted(newsroom, pack, monkeypatch):
    while_packing(monkeypatch, lambda: (pack / "notes.txt").write_text("mine"))
    with pytest.raises(MboeError, match=r"not a pack: notes\.txt"):
        mboe.pack("ja", to=pack, data=newsroom, force=True)
    assert (pack / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("force", [False, True])
def test_the_second_of_two_packs_that_are_written_to_one_folder_is_refused(newsroom, tmp_path, monkeypatch, force):
    errors = []

    def pack_french():
        with ThreadPoolExecutor(1) as pool:
            errors.append(pool.submit(mboe.pack, "fr", to=tmp_path / "pack", data=newsroom, force=force).exception())

    while_packing(monkeypatch, pack_french)
    mboe.pack("ja", to=tmp_path / "pack", data=newsroom, force=force)
    assert "Another pack is being written" in str(errors[0])
    assert json.loads((tmp_path / "pack/manifest.json").read_bytes())["lang"] == "ja"
    assert [path.name for path in tmp_path.iterdir()] == ["pack"]


def test_a_wiki_that_defines_templates_is_built_packed_pulled_and_annotated(tmp_path):
    pages = {
        "Riga": "Riga ({{Lv|Rīga}}) lies on the [[Daugava]].",
        "Daugava": "The river flows through [[Riga]].",
        "Template:Lv": "Latvian: {{{1}}}",
    }
    home = wikis.build(tmp_path, pages, {"Riga": "Q1773", "Daugava": "Q8197"}, "lv")
    pack = mboe.pack("lv", to=tmp_path / "pack", tables=True, data=home, workers=1)
    pulled = mboe.pull(pack, tables=True, data=tmp_path / "pulled")
    assert pulled.sql("select text from texts where page_id = 1").item() == "Riga (Latvian: Rīga) lies on the Daugava."
    assert Annotator(pulled).annotate(["The river Daugava flows through Riga."], "lv")["qid"].to_list() == [
        "Q8197",
        "Q1773",
    ]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("my copy.parquet", r"manifest\.json is wrong"), ("part-9.parquet", r"part-9\.parquet cannot be read")],
)
def test_a_pack_that_pull_would_refuse_is_not_saved(newsroom, pack, name, cause):
    copy_tables = packing._copy_tables

    def copy_one_more(folder, lang, with_tables, draft):
        copy_tables(folder, lang, with_tables, draft)
        (draft / "tables/langlinks/lang=ja" / name).write_bytes(b"cut")

    before = files_in(pack)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "_copy_tables", copy_one_more)
        with pytest.raises(MboeError, match=f"fails the checks of `mboe pull`.*{cause}"):
            mboe.pack("ja", to=pack, data=newsroom, force=True)
    assert files_in(pack) == before


def test_a_released_pack_with_the_shards_of_a_second_scan_is_pulled_and_replaced(newsroom, tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "saved/format-5.tar.xz") as saved:
        saved.extractall(tmp_path, (member for member in saved if member.name.startswith("pack/")), filter="data")
    pack = tmp_path / "pack"
    (texts,) = pack.glob("tables/texts/*/*.parquet")
    renamed = texts.rename(texts.with_stem(f"{texts.stem}-again"))
    manifest = (pack / "manifest.json").read_text("utf-8")
    manifest = manifest.replace(str(texts.relative_to(pack)), str(renamed.relative_to(pack)))
    (pack / "manifest.json").write_text(manifest, "utf-8")
    assert json.loads(manifest)["format"] == 1

    pulled = mboe.pull(pack, tables=True, data=tmp_path / "data")
    assert len(pulled.sql("from texts")) == json.loads(manifest)["build"]["totals"]["texts"]
    mboe.pack("ja", to=pack, data=newsroom, force=True)
    assert not (pack / "language.bin").exists()


def test_an_archive_is_cut_into_files_of_bounded_size(newsroom, split_pack, tmp_path):
    *full, last = [path.stat().st_size for path in sorted(split_pack.glob("*.bin"))]
    assert set(full) == {SMALL_FILE_BYTES}
    assert 0 < last <= SMALL_FILE_BYTES
    pulled = mboe.pull(split_pack, data=tmp_path / "data")
    assert Annotator(pulled).annotate(JAPANESE, "ja").equals(Annotator(newsroom).annotate(JAPANESE, "ja"))


@pytest.mark.system
def test_a_pull_from_the_hub_that_fails_midway_does_not_fetch_its_finished_files_again(split_pack, tmp_path):
    names = sorted(path.name for path in split_pack.glob("*.bin"))
    assert len(names) > 3

    class FailingOnce(hub.Handler):
        def do_GET(self):
            if self.path.endswith(names[2]) and not is_mended:
                return self.send_error(403)
            return super().do_GET()

    def pull():
        environment = os.environ | {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "0"}
        command = wikis.command("pull", "someone/mboe-ja", "--data", tmp_path / "data")
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False).stderr

    with wikis.serving(split_pack, FailingOnce) as server:
        is_mended = False
        assert "run the same command again" in pull()
        is_mended = True
        server.requests.clear()
        assert "ja: pulled jawiki" in pull()
    fetched = [Path(path).name for method, path, _ in server.requests if method == "GET" and path.endswith(".bin")]
    assert fetched == names[2:]
