"""Stores that have no checksums."""

import json
import multiprocessing
import tarfile
import zlib
from pathlib import Path

import lmdb
import numpy as np
import polars as pl
import pytest

from mboe import Dictionary, MboeError
from mboe_core.saving.files import fingerprint
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.store import lmdb_values
from tests import wikis
from tests.dictionaries.test_word_forms import RUSSIAN

TEXTS = [
    "в Берлине и у Московского университета, И. И. Петрову",
    "Бер\u00adли\u0301ном ﷺ™ Japan's 東京 Tokyo ハイランド",
]
DAMAGES_PER_ARRAY = 12


def released(archive, folder):
    with tarfile.open(Path(__file__).parents[1] / "saved" / archive) as file:
        member = next(member for member in file if member.name.endswith("export/stores/ja.lmdb"))
        (path := folder / "ja.lmdb").write_bytes(file.extractfile(member).read())
    return path


def in_format_2(source, path):
    path.write_bytes(source.read_bytes())
    with lmdb.open(str(path), subdir=False, lock=False) as file, file.begin(write=True) as transaction:
        manifest = json.loads(transaction.get(b"manifest"))
        del manifest["checksums"], manifest["manifest_checksum"]
        transaction.put(b"manifest", json.dumps(manifest | {"format": 2}).encode())
    return path


@pytest.mark.parametrize("archive", ["format-1.tar.xz", "format-4.tar.xz"])
def test_a_released_store_answers_and_keeps_its_bytes_and_its_identity(archive, tmp_path):
    before = (path := released(archive, tmp_path)).read_bytes()
    values = lmdb_values(np.frombuffer(before, np.uint8))
    lexicon = Lexicon(path)
    manifest = json.loads(values[b"manifest"].tobytes())
    assert lexicon.identity == fingerprint(manifest, zlib.crc32(values[b"qid"]), len(values[b"commonness"]) // 8)
    titles = lexicon.describe(np.arange(len(lexicon.page_ids)))["title"]
    assert set(Dictionary(path).detect(titles, min_link_probability=0)["title"]) == set(titles)
    assert path.read_bytes() == before


def use_damaged_copies(path):
    """Each is refused or answers. It runs in a process of its own, which a crash would end."""
    whole = np.fromfile(path, np.uint8)
    chance = np.random.default_rng(0)
    outcomes = set()
    for name in [name for name, value in lmdb_values(whole).items() if len(value)]:
        for _ in range(DAMAGES_PER_ARRAY):
            value = lmdb_values(file := whole.copy())[name]
            start = chance.integers(len(value))
            if name in (b"alphabet", b"exact") and chance.random() < 0.7:
                start = 4 * ord(chance.choice(list("".join(TEXTS)))) + chance.integers(4)
            span = value[start : start + chance.choice([1, 1, 4, 4096])]
            span[:] = [0, 0x7F, 0xFF, chance.integers(256, size=len(span))][chance.integers(4)]
            (damaged := path.with_name("damaged.lmdb")).unlink(missing_ok=True)
            file.tofile(damaged)
            try:
                lexicon = Lexicon(damaged)
            except MboeError:
                outcomes.add("refused")
                continue
            Dictionary(lexicon).detect(TEXTS, overlap="all", min_link_probability=0).rows()
            lexicon.scan(pl.Series(TEXTS))
            lexicon.keys_of(pl.Series(["Берлин", "東京"]))
            outcomes.add("answered")
    assert outcomes == {"refused", "answered"}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.system
def test_no_damage_crashes_or_hangs_the_matcher(version, tmp_path):
    if version == 1:
        path = released("format-1.tar.xz", tmp_path)
    else:
        path = in_format_2(wikis.build(tmp_path, RUSSIAN, lang="ru").path / "stores/ru.lmdb", tmp_path / "ru.lmdb")
    process = multiprocessing.get_context("spawn").Process(target=use_damaged_copies, args=[path])
    process.start()
    process.join(300)
    process.kill()
    assert process.exitcode == 0
