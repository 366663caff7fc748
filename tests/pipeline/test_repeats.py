import pytest

import mboe
from mboe import MboeError
from tests import wikis

PAGES = [(1, "A", "[[B]] [[B]] {{box|[[C]]}}"), (2, "B", "text"), (3, "C", "")]


def build(folder, pages):
    folder.mkdir()
    (folder / "nl.xml").write_text(wikis.header("nl") + "".join(wikis.page(*page) for page in pages) + "</mediawiki>")
    return mboe.build("nl", data=folder / "data", dumps=[folder / "nl.xml"])


def test_a_page_that_comes_again_is_kept_once(tmp_path, capsys):
    repeated = build(tmp_path / "repeated", [PAGES[0], *PAGES, PAGES[2], PAGES[0]])
    assert "repeats 2 of its pages, such as page 1" in capsys.readouterr().err
    assert wikis.all_rows(repeated) == wikis.all_rows(build(tmp_path / "clean", PAGES))


@pytest.mark.parametrize("other", [(2, "B", "other"), (2, "D", "text"), (2, "B", ""), (2, "B", "text{{a|[[A]]}}")])
def test_two_versions_of_a_page_are_refused(tmp_path, other):
    with pytest.raises(MboeError, match="1 page comes twice, with different contents, such as page 2"):
        build(tmp_path / "two", [*PAGES, other])


def test_pages_without_their_root_are_told_what_they_lack(tmp_path):
    (tmp_path / "pages.xml").write_text(wikis.page(*PAGES[0]))
    with pytest.raises(MboeError, match="lacks the <mediawiki> element"):
        mboe.build("nl", data=tmp_path / "data", dumps=[tmp_path / "pages.xml"])
