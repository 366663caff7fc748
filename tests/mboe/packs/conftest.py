import shutil

import pytest

import mboe


@pytest.fixture(scope="session")
def packs(newsroom, tmp_path_factory):
    """Japanese and English without their tables, and French with them."""
    folder = tmp_path_factory.mktemp("packs")
    for lang in ("ja", "en", "fr"):
        mboe.pack(lang, to=folder / lang, tables=lang == "fr", data=newsroom)
    return folder


@pytest.fixture
def pack(packs, tmp_path):
    """A copy of the Japanese one, to damage."""
    return shutil.copytree(packs / "ja", tmp_path / "pack")
