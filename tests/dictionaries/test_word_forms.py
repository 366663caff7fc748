import unicodedata

import pytest

import mboe
from tests import wikis

CITIES = ["Лондон", "Париж", "Мадрид", "Дублин"]
RUSSIAN = (
    dict.fromkeys([*CITIES, "Берлин", "Берлинов", "Московский университет", "Крымский мост", "Невский проспект"], "")
    | dict.fromkeys(
        ["Большой театр", "Петров, Иван Ильич", "Орлов, Пётр", "Дон", "Дону (фильм)", "Кит", "Бомбардир (жук)"], ""
    )
    | {
        "Ссылки": " ".join(f"[[{city}]]{ending}" for city in CITIES for ending in ("а", "е", "у", "ом"))
        + " [[Крымский мост|Крымского моста]] [[Невский проспект|Невского проспекта]] [[Орлов, Пётр|Пётр Орлов]] [[Дон]]"
    }
    | {f"Страница {number}": "кита" + " бомбардира" * (number < 9) for number in range(120)}
)


@pytest.fixture(scope="module")
def russian(tmp_path_factory):
    return wikis.build(tmp_path_factory.mktemp("ru"), RUSSIAN, lang="ru")


def found(dictionary, text, **options):
    rows = dictionary.detect([text], **options)
    assert rows["text"].to_list() == [text[start:stop] for start, stop in rows["start", "stop"].rows()]
    return rows["text", "title", "is_word_form"].rows()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("в Берлине и Лондоне", [("Берлине", "Берлин", True), ("Лондоне", "Лондон", False)]),
        ("у Московского университета", [("Московского университета", "Московский университет", True)]),
        (unicodedata.normalize("NFD", "Московский университетом"), [("Московскии\u0306 университетом", "Московский университет", True)]),
        ("Бер\u00adли\u0301ном", [("Бер\u00adли\u0301ном", "Берлин", True)]),
        ("Ивана Петрова, И. И. Петрову", [("Ивана Петрова", "Петров, Иван Ильич", True), ("И. И. Петрову", "Петров, Иван Ильич", True)]),
        ("Берлинец Берли", []),
        ("Дону", [("Дону", "Дону (фильм)", False)]),
        ("Доне доне", [("Доне", "Дон", True)]),
        ("кита", []),
        ("бомбардира", []),
    ],
    ids=["word", "phrase", "decomposed", "spelling", "turned", "unlearned", "exact wins", "capital", "common word", "qualified"],
)  # fmt: skip
def test_a_name_is_found_with_endings_that_links_gave_other_names(russian, text, expected):
    assert found(russian.dictionary("ru"), text) == expected


def test_the_learned_endings_are_a_table(russian):
    rows = russian.sql("select affix, stems from affixes where kind = 'ending' and replaces = '' order by all").rows()
    assert rows == [("а", 6), ("е", 4), ("ом", 4), ("у", 4)]


def test_a_flag_turns_word_forms_off(russian):
    assert found(russian.dictionary("ru"), "Берлине Лондоне", word_forms=False) == [("Лондоне", "Лондон", False)]
    command = ["detect", "--lang", "ru", "--data", russian.path]
    assert [row["is_word_form"] for row in wikis.json_rows(wikis.run(*command, stdin="Берлине"))] == [True]
    assert wikis.json_rows(wikis.run(*command, "--no-word-forms", stdin="Берлине")) == []


def test_a_long_text_has_the_word_forms_of_its_parts(russian):
    rows = russian.dictionary("ru").detect(["у Московского университета " * 1000], overlap="all")
    assert rows["start"].to_list() == list(range(2, 27_000, 27))


def test_word_forms_outlast_new_items(tmp_path):
    kb = wikis.build(tmp_path, RUSSIAN, lang="ru")
    (tmp_path / "items.json").write_text('{"id":"Q64","sitelinks":{"ruwiki":{"title":"Берлин"}}}')
    mboe.wikidata(tmp_path / "items.json", data=kb, workers=1)
    assert kb.dictionary("ru").detect(["Берлине"])["qid"].to_list() == ["Q64"]
    assert kb.sql("select count(*) from affixes").item() > 0


@pytest.mark.parametrize(
    ("lang", "names", "link", "text", "name"),
    [
        ("he", ["חיפה", "אילת", "נתניה", "ירושלים"], "ב[[{0}]] וב[[{0}]]", "גר וּבִירושלים", "ירושלים"),
        ("he", ["חיפה", "אילת", "נתניה", "תל אביב"], "ב[[{0}]] ל[[{0}]]", "נסע לתל אביב", "תל אביב"),
        ("ar", ["الكويت", "اليمن", "المغرب", "العراق"], "و[[{0}]]", "مصر والعراق", "العراق"),
    ],
)
def test_a_prefix_is_learned_from_inside_or_outside_links(tmp_path, lang, names, link, text, name):
    kb = wikis.build(tmp_path, dict.fromkeys(names, "") | {"A": " ".join(map(link.format, names[:-1]))}, lang=lang)
    assert found(kb.dictionary(lang), text) == [(name, name, True)]


def test_a_language_in_which_few_anchors_have_endings_gets_none(tmp_path):
    pages = {title: f"[[{title}|it]] [[{title}|this]] [[{title}|that]] [[{title}]]s" for title in ("Otter", "Badger")}
    assert wikis.build(tmp_path, pages).sql("from affixes").is_empty()


def test_no_word_form_runs_across_a_blank_line(russian):
    assert found(russian.dictionary("ru"), "у Московского\n\nуниверситета") == []


def test_a_form_of_a_fallback_name_does_not_take_the_place_of_a_name_in_the_dictionary(tmp_path):
    dictionary = wikis.build(tmp_path, RUSSIAN | {"НАТА": ""}, lang="ru").dictionary("ru")
    (names := tmp_path / "names.csv").write_text("name,id,action\nНат,c-1,fallback\n")
    rows = dictionary.detect(["в НАТА и с Натом"], names=names)
    assert rows["text", "title"].rows() == [("НАТА", "НАТА"), ("Натом", "Нат")]
