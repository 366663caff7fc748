import pytest

from tests import wikis


@pytest.mark.parametrize(
    "key", ["7", "Red_fox", "red fox", "Q8332", "https://en.wikipedia.org/wiki/Red_fox#Diet", "/wiki/Red%20fox", "Vulpes", "RED FOX",
            "https://en.m.wikipedia.org/w/index.php?curid=7", "https://www.wikidata.org/wiki/Q8332"],
)  # fmt: skip
def test_every_name_of_a_page_gives_the_same_entity(fox, key):
    assert fox.lookup(key, "en")["page_id", "title", "qid"].rows() == [(7, "Red fox", "Q8332")]


@pytest.fixture(scope="module")
def fox(tmp_path_factory):
    pages = dict.fromkeys("ABCDEF", "") | {"Red fox": "", "Vulpes": "#REDIRECT [[Red fox]]"}
    return wikis.build(tmp_path_factory.mktemp("fox"), pages, {"Red fox": "Q8332"})
