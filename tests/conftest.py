import os

import pytest
from hypothesis import HealthCheck, settings

import mboe
from mboe.demo.mirror import LANGS, write_mirror
from mboe_core.runtime import progress
from tests import borrowers as borrowing, newsroom as news
from tests.encoders import write_encoder

os.environ["HF_HUB_OFFLINE"] = "1"
for variable in ("MBOE_DATA", "MBOE_MIRROR"):
    os.environ.pop(variable, None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if item.path.parent.name == "system":
        item.add_marker("system")


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of ids: gzip's hold the time, and a run fails when its workers collect different ids."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session", autouse=True)
def user_cache(tmp_path_factory):
    """What mboe keeps for read-only folders stays out of the real cache, in child processes too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def kb(tmp_path_factory):
    """The demo's wiki, built in its three languages."""
    folder = tmp_path_factory.mktemp("miniature")
    write_mirror(folder / "mirror")
    return mboe.build(*LANGS, data=folder / "data", mirror=folder / "mirror")


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def newsroom(tmp_path_factory):
    return news.build(tmp_path_factory.mktemp("newsroom"))


@pytest.fixture(scope="session")
def borrowers(tmp_path_factory):
    return borrowing.build(tmp_path_factory.mktemp("borrowers"))


@pytest.fixture(autouse=True)
def as_in_a_new_process():
    progress._warn_if_new.cache_clear()
