import shutil

import pytest

import mboe
from tests import towns as made


@pytest.fixture(scope="session")
def built_towns(tmp_path_factory):
    return made.build(tmp_path_factory.mktemp("towns"))


@pytest.fixture(scope="module")
def towns(built_towns, tmp_path_factory):
    """A copy for each module, with no embeddings or models yet."""
    return mboe.KnowledgeBase(
        shutil.copytree(built_towns.path, tmp_path_factory.mktemp("copy") / "data", symlinks=True)
    )


@pytest.fixture
def train(towns, encoder, tmp_path):
    files = [made.write(tmp_path / f"{lang}.jsonl", lang, count) for lang, count in (("en", 110), ("ja", 30))]
    return lambda **more: mboe.train(
        files[0], **{"test": files[1:], "data": towns, "encoder": encoder, "epochs": 3} | more
    )
