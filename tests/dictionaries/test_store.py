import copy
import gc
import json
import multiprocessing
import pickle
import shutil
from operator import methodcaller

import lmdb
import numpy as np
import pytest

import mboe
from mboe import Dictionary, MboeError
from mboe_core.saving.artifacts import Kind
from mboe_dictionaries import store
from mboe_dictionaries.store import lmdb_values
from tests import wikis

TEXT = ["Tokyo is in Japan"]


def qids(dictionary):
    return dictionary.detect(TEXT)["qid"].to_list()


def test_a_store_works_when_copied_alone_and_creates_nothing(kb, tmp_path):
    (tmp_path / "stores").mkdir()
    shutil.copy(kb.path / "stores/en.lmdb", tmp_path / "stores")
    assert (
        qids(mboe.KnowledgeBase(tmp_path).dictionary("en"))
        == qids(Dictionary(tmp_path / "stores/en.lmdb"))
        == ["Q1490", "Q17"]
    )
    assert [path.name for path in tmp_path.rglob("*")] == ["stores", "en.lmdb"]


def test_a_store_can_be_opened_twice_and_again_after_closing(kb, tmp_path):
    path = shutil.copy(kb.path / "stores/en.lmdb", tmp_path)
    first = Dictionary(path)
    second = Dictionary(path)
    rows = first.detect(TEXT)
    del second
    gc.collect()
    assert qids(first) == ["Q1490", "Q17"]
    del first
    gc.collect()
    assert rows["title"].to_list() == ["Tokyo", "Japan"]
    assert qids(Dictionary(path)) == ["Q1490", "Q17"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_give_the_parents_answers(kb, method):
    dictionary = kb.dictionary("en")
    expected = dictionary.detect(TEXT).rows()
    with multiprocessing.get_context(method).Pool(2) as pool:
        frames = pool.map_async(methodcaller("detect", TEXT), [dictionary] * 4).get(60)
    assert [frame.rows() for frame in frames] == [expected] * 4


def test_handles_copy_and_pickle_as_their_paths(kb):
    assert len(pickle.dumps(kb.dictionary("en"))) < 500
    assert pickle.loads(pickle.dumps(kb)) == copy.deepcopy(kb) == kb


def test_a_reader_keeps_working_through_a_rebuild(tmp_path):
    old = wikis.build(tmp_path, {"Japan": ""}, {"Japan": "Q17"}).dictionary("en")
    new = wikis.build(tmp_path, {"Tokyo": ""}, {"Tokyo": "Q1490"}).dictionary("en")
    assert (qids(old), qids(new)) == (["Q17"], ["Q1490"])


@pytest.mark.parametrize("size", [0, 100, 4096, 8192, 100_000, -4096])
def test_a_truncated_store_is_an_error_not_a_crash(kb, tmp_path, size):
    (tmp_path / "en.lmdb").write_bytes((kb.path / "stores/en.lmdb").read_bytes()[:size])
    for _ in range(2):
        with pytest.raises(MboeError, match="not a whole mboe store"):
            Dictionary(tmp_path / "en.lmdb")


def test_a_change_to_any_array_of_a_store_that_is_alone_is_refused(kb, tmp_path):
    file = np.fromfile(kb.path / "stores/en.lmdb", np.uint8)
    for name, value in lmdb_values(file).items():
        if len(value) and name not in (b"manifest", b"stamp"):
            value[-1] ^= 1
            file.tofile(path := tmp_path / name.decode())
            value[-1] ^= 1
            with pytest.raises(MboeError, match=f"its {name.decode()} is not what was written"):
                Dictionary(path)


def test_only_a_copy_is_read_through_and_only_once(tmp_path, monkeypatch):
    written = (wikis.build(tmp_path, {"Japan": ""}).path / "stores/en.lmdb").resolve()
    (tmp_path / "linked").hardlink_to(written)
    shutil.copy2(written, tmp_path / "copied")
    checksum = store._checksum
    read = []
    monkeypatch.setattr(store, "_checksum", lambda array: read.append(array) or checksum(array))
    monkeypatch.setattr(store, "SMALL_FILE_BYTES", 0)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    for name, is_read in ((written, False), ("linked", False), ("copied", True), ("copied", False)):
        read.clear()
        Dictionary(tmp_path / name)
        assert bool(read) == is_read


def test_building_again_repairs_a_truncated_store(tmp_path):
    kb = wikis.build(tmp_path, {"Japan": ""}, {"Japan": "Q17"})
    (kb.path / "stores/en.lmdb").write_bytes(b"")
    assert qids(wikis.build(tmp_path, {"Japan": ""}, {"Japan": "Q17"}).dictionary("en")) == ["Q17"]


def test_a_store_from_a_newer_format_asks_for_an_upgrade(kb, tmp_path):
    path = shutil.copy(kb.path / "stores/en.lmdb", tmp_path)
    with lmdb.open(path, subdir=False, lock=False) as environment, environment.begin(write=True) as transaction:
        transaction.put(b"manifest", json.dumps(Kind("store", 99).stamp({})).encode())
    with pytest.raises(MboeError, match=r"format 99.*Upgrade"):
        Dictionary(path)


def test_a_failed_write_leaves_the_earlier_store(tmp_path, monkeypatch):
    kb = wikis.build(tmp_path, {"Japan": ""}, {"Japan": "Q17"})
    monkeypatch.setattr(store, "_OVERHEAD", -500_000)
    with pytest.raises(MboeError, match="could not be written"):
        wikis.build(tmp_path, {"Tokyo": ""}, {"Tokyo": "Q1490"})
    assert qids(kb.dictionary("en")) == ["Q17"]


def test_an_array_outlives_its_store_and_its_file(tmp_path):
    fields = dict.fromkeys(("lang", "wiki", "date", "inputs", "settings"))
    store.write_store(tmp_path / "store", fields, {"ones": np.ones(10_000), "none": np.ones(0)})
    part = store.open_store(tmp_path / "store").arrays["ones"][1:]
    (tmp_path / "store").unlink()
    gc.collect()
    assert (part.sum(), part.flags.writeable) == (9_999, False)


@pytest.mark.parametrize("count", [1, 30, 3000])
def test_values_are_those_that_lmdb_reads(tmp_path, count):
    random = np.random.default_rng(count)
    arrays = {
        f"array {n}": random.integers(255, size=random.choice([0, 3, 1900, 9000]), dtype="u1") for n in range(count)
    }
    with lmdb.open(
        str(tmp_path / "file"), subdir=False, lock=False, sync=False, map_size=1 << 26, lib_version=0
    ) as file:
        with file.begin(write=True) as transaction:
            for name, array in arrays.items():
                transaction.put(name.encode(), array.tobytes())
        values = lmdb_values(np.fromfile(tmp_path / "file", np.uint8))
        assert {key: value.tobytes() for key, value in values.items()} == dict(file.begin().cursor())


def test_a_store_may_be_open_through_lmdb_too(kb, tmp_path):
    path = shutil.copy(kb.path / "stores/en.lmdb", tmp_path)
    with lmdb.open(path, subdir=False, readonly=True, lock=False):
        assert qids(Dictionary(path)) == ["Q1490", "Q17"]
