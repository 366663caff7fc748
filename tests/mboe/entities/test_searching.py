import random

import pytest

from mboe import MboeError
from mboe_dictionaries.entities import indexing, search
from tests import wikis

LINKS = {
    "Angela Merkel": 9, "Merkel, Texas": 2, "Angela Davis": 3, "Barack Obama": 8, "Ehud Barak": 4, "Zürich": 1,
    "Путин, Владимир Владимирович": 5, "Владимир (город)": 6, "アンゲラ・メルケル": 2, "東京タワー": 2, "Angela": 0, "Albert Einstein": 2,
}  # fmt: skip


@pytest.fixture(scope="module")
def wiki(tmp_path_factory):
    pages = dict.fromkeys(LINKS, "") | {"Merkel": "", "Chancellor Kasner": "#REDIRECT [[Angela Merkel]]"}
    pages["Notes"] = " ".join(f"[[{title}]]" * count for title, count in LINKS.items()) + " [[Barack Obama|POTUS]]"
    return wikis.build(tmp_path_factory.mktemp("search"), pages, {"Merkel": "disambiguation", "Angela Merkel": "Q567"})


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("Angela Merk", "Angela Merkel"), ("Barak Obama", "Barack Obama"), ("Angela Merkle", "Angela Merkel"),
        ("Владимир Пут", "Путин, Владимир Владимирович"), ("zurich", "Zürich"), ("kasner", "Angela Merkel"),
        ("メルケ", "アンゲラ・メルケル"), ("京タワ", "東京タワー"), ("東京タアー", "東京タワー"), ("Ainstein", "Albert Einstein"),
        ("potus", "Barack Obama"), ("OBAMA, barack", "Barack Obama"),
    ],
)  # fmt: skip
def test_a_partial_or_misspelt_name_finds_its_entity_first(wiki, text, title):
    assert wiki.search(text, "en")["title"][0] == title


def test_a_word_before_punctuation_is_finished(tmp_path):
    kb = wikis.build(tmp_path, {"C++": "", "Cairo": "", "Notes": "[[Cairo]] [[Cairo]] [[C++]]"})
    assert [kb.search(text)["title"].to_list() for text in ("C", "C++")] == [["Cairo", "C++"], ["C++"]]


def test_the_most_linked_is_first_each_entity_once_and_no_disambiguation_page(wiki):
    assert wiki.search("Merkel")["title", "qid", "links"].rows() == [
        ("Angela Merkel", "Q567", 9),
        ("Merkel, Texas", None, 2),
    ]


def test_a_match_comes_before_a_more_linked_near_one_and_the_very_title_is_listed(wiki):
    assert wiki.search("Barak", "en")["title"].to_list() == ["Ehud Barak", "Barack Obama"]
    assert wiki.search("Angela", "en", top=2)["title"].to_list() == ["Angela Merkel", "Angela"]


@pytest.mark.parametrize("text", ["", " ?! ", "Qqqqqq", "Angela Qqqqqq", "'; drop table pages"])
def test_nothing_near_gives_no_rows(wiki, text):
    assert wiki.search(text, "en").is_empty()


def test_a_whole_text_is_refused(wiki):
    with pytest.raises(MboeError, match="mboe detect"):
        wiki.search("a " * 1000)


def test_small_batches_and_a_short_head_give_what_a_naive_search_does(tmp_path, monkeypatch):
    generator = random.Random(0)
    words = ["".join(generator.choices("abc", k=3)) for _ in range(20)]
    titles = list(dict.fromkeys(" ".join(generator.sample(words, 3)).capitalize() for _ in range(80)))
    pages = dict.fromkeys(titles, "") | {"Z": " ".join(f"[[{title}|z]]" * count for count, title in enumerate(titles))}
    monkeypatch.setattr(indexing, "BATCH_ROWS", 7)
    monkeypatch.setattr("mboe_core.tables.database.BATCH_ROWS", 7)
    monkeypatch.setattr(search, "TITLES_PER_ROW", 3)
    kb = wikis.build(tmp_path, pages)
    for whole, start in zip(words, [word[:2] for word in reversed(words)], strict=True):
        having = [
            t
            for t in titles[::-1]
            if whole in t.lower().split() and any(w.startswith(start) for w in t.lower().split())
        ]
        assert kb.search(f"{whole} {start}", "en", top=2)["title"].to_list() == having[:2]
