import shutil

import duckdb
import pytest

import mboe
from mboe_core.folder import DataFolder
from mboe_core.tables.catalog import catalog_fault, mend_catalog
from tests import wikis


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return wikis.build(tmp_path_factory.mktemp("original"), {"Oak": "[[Oak]]"}).path


@pytest.fixture
def copy(original, tmp_path):
    return DataFolder(shutil.copytree(original, tmp_path / "it's [a] copy?", symlinks=True))


def views(folder, scratch):
    with duckdb.connect(shutil.copyfile(folder.catalog, scratch / "views.duckdb"), read_only=True) as connection:
        return [sql for (sql,) in connection.sql("select sql from duckdb_views() where not internal").fetchall()]


def test_info_reports_a_copied_catalog_and_a_build_with_nothing_to_do_mends_it(original, copy, tmp_path, capsys):
    mboe.KnowledgeBase(copy.root).info()
    assert "copied or moved from" in capsys.readouterr().err
    mboe.build("en", data=copy.root, dumps=list((original.parent / "dumps").iterdir()))
    assert all("copy" in sql and "struct_pack" not in sql for sql in views(copy, tmp_path))
    capsys.readouterr()
    mboe.KnowledgeBase(copy.root).info()
    assert "catalog" not in capsys.readouterr().err


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_catalog_is_mended_once(copy, is_damaged):
    if is_damaged:
        copy.catalog.write_bytes(b"damaged")
    mend_catalog(copy)
    assert catalog_fault(copy) is None
    mended = copy.catalog.stat().st_ino
    mend_catalog(copy)
    assert copy.catalog.stat().st_ino == mended


def test_a_folder_without_a_catalog_is_left_alone(tmp_path):
    mend_catalog(DataFolder(tmp_path))
    mend_catalog(DataFolder(tmp_path / "missing"))
    assert not list(tmp_path.iterdir())
