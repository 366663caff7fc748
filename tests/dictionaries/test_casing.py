from functools import cache

import pytest
from hypothesis import given, strategies as st

import mboe
from mboe_core.native import strings
from mboe_core.native.strings import arrow_strings
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.truecasing.restoring import truecase
from tests import wikis

PROSE = {
    "en": "We saw floods hit London and Paris, a new bank, a new road, a new car, and New York. They say NATO is to cut "
    "jobs at the border. We know that nobody was hurt, as the police say. We met Jobs. It makes jobs, and more jobs.",
    "ru": "Он приехал в Москву и видел Чёрное море, чёрное небо и чёрное поле.",
    "tr": "Biz dün İzmir ve Irak için ılık bir gün.",
    "ka": "დღეს თბილისი დიდი ქალაქია.",
}


@pytest.fixture(scope="module")
def restore(tmp_path_factory):
    @cache
    def casing(lang):
        pages = {f"Page {number}": PROSE[lang] for number in range(4)}
        return Lexicon(
            wikis.build(tmp_path_factory.mktemp(lang), pages | {"A": "[[A]]"}, lang=lang).dictionary(lang).path
        ).casing

    def restored(texts, lang="en"):
        return (
            truecase(casing(lang), strings.from_arrow(arrow_strings(texts))).texts or arrow_strings(texts)
        ).to_pylist()

    return restored


@pytest.mark.parametrize(
    ("lang", "text", "usual"),
    [
        ("en", "floods hit london, new york and a new bank", "floods hit London, New York and a new bank"),
        ("en", "FLOODS HIT LONDON AND PARIS", "Floods hit London and Paris"),
        ("en", "Bank To Cut Jobs", "Bank to cut jobs"),
        ("en", "Nobody Was Hurt at the Border, Police Say", "Nobody was hurt at the border, police say"),
        ("en", "Floods hit the Border\nnato is to cut jobs", "Floods hit the Border\nNATO is to cut jobs"),
        ("ru", "ОН ВИДЕЛ ЧЁРНОЕ МОРЕ И ЧЁРНОЕ НЕБО", "Он видел Чёрное море и чёрное небо"),
        ("tr", "dün izmir ve ırak", "dün İzmir ve Irak"),
    ],
)
def test_a_line_whose_case_says_nothing_gets_the_usual_one(restore, lang, text, usual):
    assert restore([text], lang) == [usual]


@pytest.mark.parametrize(
    ("lang", "text"),
    [
        ("en", "We saw the Police in london"),
        ("en", "BANK"),
        ("en", "New Bank"),
        ("en", "Then New Road was hit, as we say"),
        ("en", "東京の london"),
        ("ka", "დღეს თბილისი"),
    ],
)
def test_any_other_line_is_left_alone(restore, lang, text):
    assert restore([text], lang) == [text]


@given(st.lists(st.lists(st.sampled_from(["london", "PARIS", "ß", "İ", "ſ", " ", "\n", "😀", "́", "."])).map("".join)))
def test_only_the_case_changes_and_no_text_depends_on_another(restore, texts):
    together = restore(texts)
    assert [(len(text), mboe.mention_key(text, "en")) for text in together] == [
        (len(text), mboe.mention_key(text, "en")) for text in texts
    ]
    assert together == [restore([text])[0] for text in texts]


@pytest.mark.parametrize("way", [str.lower, str.upper, str.title])
def test_links_survive_and_keep_the_users_text(newsroom, way):
    text = way("Then Omar Diaz said so. She lives in Norton now. Then Diaz said so.")
    rows = mboe.Annotator(newsroom).annotate([text], "en")
    assert rows["text", "title"].rows() == [
        (way("Omar Diaz"), "Omar Diaz"),
        (way("Norton"), "Norton"),
        (way("Diaz"), "Omar Diaz"),
    ]


def test_an_own_name_keeps_its_capitals_in_a_headline(newsroom, tmp_path):
    (tmp_path / "names.csv").write_text("name,id\nEND,c-1\n")
    rows = newsroom.dictionary("en").detect(["SHE JOINED END TOO", "it was the end"], names=tmp_path / "names.csv")
    assert rows["doc", "qid"].rows() == [("0", "c-1")]
