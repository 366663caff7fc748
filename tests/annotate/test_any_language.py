"""Each wiki's editors show which part of a name stands for the whole."""

from functools import cache

import pytest

import mboe
from tests import wikis

# The people, each with the form that editors link if they do, and the words after a link.
WIKIS = {
    "hu": ({"Kovács Anna": "Kovács", "Szabó Péter": "Szabó", "Tóth Éva": "Tóth", "Orbán Viktor": None}, " mondta ezt."),
    "ru": (
        {"Орлов, Иван Петрович": "Орлов", "Белова, Анна Ильинична": "Белова", "Зорин, Олег Ильич": None},
        " сказал.",
    ),
    "kk": ({"Болат Далдаұлы Еламанов": "Еламанов", "Мұрат Мұхтарұлы Әуезов": None}, " айтты."),
    "ka": ({"ნინო ბერიძე": "ბერიძე", "ნინო ლომიძე": "ლომიძე", "მიხეილ სააკაშვილი": None}, " თქვა."),
    "ko": ({"안나 베르그": "베르그", "오마르 디아스": "디아스", "도널드 트럼프": None}, " 말했다."),
    "zh": ({"王小明": None, "李大同": None, "习近平": None}, "说了。"),
    "ja": ({"佐藤一郎": "佐藤", "田中花子": "田中", "安倍晋三": None}, "は語った。"),
    "en": (
        {"Bashar al-Assad": None, "Hafez al-Assad": "Assad", "Charles de Gaulle": None, "J. K. Rowling": "Rowling"},
        " said so later.",
    ),
}
# Wikidata's ids of well-known people, from which a wiki's types start.
PEOPLE = ["Q937", "Q692", "Q517", "Q76"]


@pytest.fixture(scope="module")
def annotator(tmp_path_factory):
    @cache
    def fitted(lang):
        people, rest = WIKIS[lang]
        links = [f"[[{name}|{form}]]{rest}" for name, short in people.items() for form in (name, short or name)]
        pages = dict.fromkeys(people, "") | {f"{number}": link for number, link in enumerate(links * 2)}
        kb = wikis.build(tmp_path_factory.mktemp(lang), pages, dict(zip(people, PEOPLE, strict=False)), lang)
        mboe.fit("wifi", lang=lang, data=kb, workers=1)
        return mboe.Annotator(kb)

    return fitted


@pytest.mark.parametrize(
    ("lang", "text", "forms", "title"),
    [
        ("hu", "Orbán Viktor mondta ezt, és Orbán elment.", ["Orbán Viktor", "Orbán"], "Orbán Viktor"),
        ("ru", "Вчера пришёл Олег Зорин, и Зорин сказал.", ["Олег Зорин", "Зорин"], "Зорин, Олег Ильич"),
        ("kk", "Кеше келген Мұрат Әуезов айтты.", ["Мұрат Әуезов"], "Мұрат Мұхтарұлы Әуезов"),
        ("ka", "მიხეილ სააკაშვილი თქვა. სააკაშვილი წავიდა.", ["მიხეილ სააკაშვილი", "სააკაშვილი"], "მიხეილ სააკაშვილი"),
        ("ko", "도널드 트럼프 말했다. 트럼프는 갔다.", ["도널드 트럼프", "트럼프"], "도널드 트럼프"),
        ("zh", "习近平说了。习近来很忙。", ["习近平"], "习近平"),
        ("ja", "安倍晋三は語った。安倍首相は来た。", ["安倍晋三", "安倍"], "安倍晋三"),
        ("en", "Bashar al-Assad spoke. Later Assad left.", ["Bashar al-Assad", "Assad"], "Bashar al-Assad"),
        ("en", "Bashar al-Assad spoke. Later al-Assad left.", ["Bashar al-Assad", "al-Assad"], "Bashar al-Assad"),
        (
            "en",
            "Charles de Gaulle spoke. Later de Gaulle left.",
            ["Charles de Gaulle", "de Gaulle"],
            "Charles de Gaulle",
        ),
        ("en", "A book which JK Rowling wrote.", ["JK Rowling"], "J. K. Rowling"),
    ],
)
def test_a_person_is_found_by_the_part_that_the_wiki_uses(annotator, lang, text, forms, title):
    assert annotator(lang).annotate([text], lang)["text", "title", "type"].rows() == [
        (form, title, "PER") for form in forms
    ]


def test_a_georgian_name_is_not_taken_for_lower_case(tmp_path):
    pages = {"თბილისი": "", "ქალაქი": "დიდი [[თბილისი]] არის."}
    mboe.fit("types", lang="ka", data=(kb := wikis.build(tmp_path, pages, lang="ka")))
    assert "lower case" not in kb.sql("select source from types")["source"].to_list()


def test_bare_numbers_are_no_part_of_the_scores(tmp_path):
    pages = {f"Page {number}": "It was in [[1990]] and [[1990 in art|1990]]." for number in range(40)}
    scores = mboe.fit("wifi", lang="en", data=wikis.build(tmp_path, pages | {"1990": "", "1990 in art": ""}))
    assert scores["links"].to_list() == [0] * 4
