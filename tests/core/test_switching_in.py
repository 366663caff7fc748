import os

from mboe_core.saving.files import replacing


def test_every_file_is_on_the_disk_before_its_folder_appears(tmp_path, monkeypatch):
    target = tmp_path / "saved"
    flushed = {}
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.update({os.fstat(descriptor).st_ino: target.exists()}))
    with replacing(target) as draft:
        (draft / "inner").mkdir(parents=True)
        (draft / "a").write_text("a")
        (draft / "inner/b").write_text("b")
    assert flushed == {(target / name).stat().st_ino: False for name in ("a", "inner/b")}


def test_the_first_of_two_writers_stays_when_that_is_asked_for(tmp_path):
    for text in ("first", "second"):
        with replacing(tmp_path / "shard", keep_existing=True) as draft:
            draft.mkdir()
            (draft / "rows").write_text(text)
    assert (tmp_path / "shard/rows").read_text() == "first"
    assert [path.name for path in tmp_path.iterdir()] == ["shard"]
