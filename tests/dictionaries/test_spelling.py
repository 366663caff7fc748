import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from mboe import mention_key
from mboe_core.languages import language_prefixes
from mboe_dictionaries.matcher.boundaries import build_boundaries
from mboe_dictionaries.matcher.index import forms_of
from mboe_dictionaries.spelling import spelling_of
from tests import wikis

TITLES = {
    "en": ["Microsoft", "Coca-Cola", "Cola", "Don", "Obama", "O'Brien", "Brien", "T", "São Paulo", "Hawaiʻi", "Allemagne"],
    "fr": ["Allemagne", "L", "Côte", "Cote", "Côté", "Thé", "Cœur", "Côte d'Ivoire"],
    "de": ["München", "Grün"],
    "es": ["México", "Año"],
    "el": ["Αθήνα"],
    "ro": ["Timișoara"],
    "vi": ["Việt Nam", "Má"],
    "tr": ["İzmir", "De"],
    "uk": ["Мар'їнка", "Мар", "Ґданськ"],
    "ru": ["Королёв", "Всё", "Все", "Йод", "«Спартак»"],
    "sr": ["Београд", "Љубљана", "Ђоковић", "Чачак", "Novi Sad"],
    "fa": ["ایران", "کرمان", "ایران‌زمین", "۱۳۵۷"],
    "ar": ["محمد", "العراق", "ألمانيا", "القاهرة"],
    "he": ["ירושלים", 'ארה"ב'],
    "hi": ["फ़्रांस", "चाँद"],
    "ja": ["ドナルド・トランプ", "ジャン＝ポール・サルトル", "米国", "ホセア", "小・中学校"],
    "zh": ["唐纳德·特朗普"],
    "ko": ["한국", "서울", "인도"],
    "th": ["กา", "มา", "ลง", "ไทย", "จัน", "สเปน", "เม", "กร", "ลาว"],
    "km": ["ក", "រុង"],
}  # fmt: skip


@pytest.fixture(scope="module")
def detect(tmp_path_factory):
    @cache
    def dictionary(lang):
        pages = dict.fromkeys(TITLES[lang], "")
        if lang == "fr":
            pages |= {f"Page {number}": "the end" for number in range(120)}
        return wikis.build(tmp_path_factory.mktemp(lang), pages, lang=lang, workers=1).dictionary(lang)

    return lambda lang, text: dictionary(lang).detect([text], overlap="all" if lang == "th" else "longest")


@pytest.mark.parametrize(
    ("lang", "text", "expected"),
    [
        ("en", "\u200eMicro\u00adsoft\u200f and Mic\u200bro\u2060soft", {"Micro\u00adsoft": "Microsoft", "Mic\u200bro\u2060soft": "Microsoft"}),
        ("en", "Coca\u2011Cola, Coca–Cola", {"Coca\u2011Cola": "Coca-Cola", "Coca–Cola": "Coca-Cola"}),
        ("en", "I don't know, DON’T, donʼt don´t 70't", {}),
        ("en", "Obamaʼs 'Don' l'Allemagne", {"Obama": "Obama", "Don": "Don", "Allemagne": "Allemagne"}),
        ("en", "O´Brien O`Brien McO'Brien", {"O´Brien": "O'Brien", "O`Brien": "O'Brien"}),
        ("en", "Sao Paulo, Hawai'i", {"Sao Paulo": "São Paulo", "Hawai'i": "Hawaiʻi"}),
        ("fr", "l’Allemagne, coeur, Cote d’Ivoire", {"Allemagne": "Allemagne", "coeur": "Cœur", "Cote d’Ivoire": "Côte d'Ivoire"}),
        ("fr", "cote côte co\u0302te\u0301", {"cote": "Cote", "côte": "Côte", "co\u0302te\u0301": "Côté"}),
        ("fr", "the thé", {"thé": "Thé"}),
        ("de", "Muenchen Mu\u0308nchen grun", {"Muenchen": "München", "Mu\u0308nchen": "München"}),
        ("es", "Mexico ano an\u0303o", {"Mexico": "México", "an\u0303o": "Año"}),
        ("el", "ΑΘΗΝΑ", {"ΑΘΗΝΑ": "Αθήνα"}),
        ("ro", "Timişoara", {"Timişoara": "Timișoara"}),
        ("vi", "Vie\u0302\u0323t Nam, Viê\u0323t Nam, ma mà", {"Vie\u0302\u0323t Nam": "Việt Nam", "Viê\u0323t Nam": "Việt Nam"}),
        ("tr", "İzmir'de", {"İzmir": "İzmir"}),
        ("uk", "Марʼїнка, Мар’яна, Гданськ", {"Марʼїнка": "Мар'їнка", "Гданськ": "Ґданськ"}),
        ("ru", 'Королев, Королё\u0301в, "Спартак"', {"Королев": "Королёв", "Королё\u0301в": "Королёв", '"Спартак"': "«Спартак»"}),
        ("ru", "все всё иод и\u0306од", {"все": "Все", "всё": "Всё", "и\u0306од": "Йод"}),
        ("sr", "Beograd, LJUBLJANA, Djoković, Нови Сад", {"Beograd": "Београд", "LJUBLJANA": "Љубљана", "Djoković": "Ђоковић", "Нови Сад": "Novi Sad"}),
        ("sr", "Čačak Цацак", {"Čačak": "Чачак"}),
        ("fa", "ايران، كرمان، ایران زمین، 1357", {"ايران": "ایران", "كرمان": "کرمان", "ایران زمین": "ایران‌زمین", "1357": "۱۳۵۷"}),
        ("ar", "محمّدٌ العـــراق المانيا القاهره", {"محمّدٌ": "محمد", "العـــراق": "العراق", "المانيا": "ألمانيا", "القاهره": "القاهرة"}),
        ("he", "יְרוּשָׁלַיִם ארה״ב", {"יְרוּשָׁלַיִם": "ירושלים", "ארה״ב": 'ארה"ב'}),
        ("hi", "फ्रांस चांद", {"फ्रांस": "फ़्रांस", "चांद": "चाँद"}),
        ("ja", "ドナルド トランプとドナルドトランプ", {"ドナルド トランプ": "ドナルド・トランプ", "ドナルドトランプ": "ドナルド・トランプ"}),
        ("ja", "ジャン・ポール・サルトルは米・国の小･中学校とホセ・アルセ", {"ジャン・ポール・サルトル": "ジャン＝ポール・サルトル", "小･中学校": "小・中学校"}),
        ("zh", "唐納德‧特朗普和唐纳德特朗普", {"唐納德‧特朗普": "唐纳德·特朗普", "唐纳德特朗普": "唐纳德·特朗普"}),
        ("ko", "서울에서부터는 한국어 한국인 인도네시아 인도입니다", {"서울": "서울", "인도": "인도"}),
        ("th", "การเมือง หมา เพลง จันทร์ เมื่อ เกราะ", {}),
        ("th", "ประเทศไทยไปลาวและสเปน", {"ไทย": "ไทย", "ลาว": "ลาว", "สเปน": "สเปน"}),
        ("km", "ក្រុង", {}),
    ],
)  # fmt: skip
def test_a_name_is_found_as_people_write_it(detect, lang, text, expected):
    rows = detect(lang, text)
    assert [(text[start:stop], title) for start, stop, title in rows["start", "stop", "title"].rows()] == [
        *expected.items()
    ]
    assert rows["text"].to_list() == list(expected)
    assert not rows["is_word_form"].any()


def test_a_variant_does_not_count_against_the_exact_spelling(detect):
    assert detect("fr", "thé")["link_probability"].to_list() == [1]


def test_a_link_in_either_serbian_alphabet_reaches_the_page(tmp_path):
    kb = wikis.build(tmp_path, {"Љубљана": "[[Нови Сад]]", "Novi Sad": "[[Ljubljana]] [[Niš]]"}, lang="sr")
    assert kb.sql("select target, target_id from links").rows() == [("Нови Сад", 2), ("Ljubljana", 1), ("Niš", None)]


@given(
    st.text("aeEоиЙёüÜệșşčЧђåأيئ '´-\u00ad\u0301\u0308\u0306\u0323\u064e", max_size=8), st.sampled_from(sorted(TITLES))
)
def test_a_text_has_the_form_of_its_key_however_it_is_composed(text, lang):
    key = mention_key(f"x{unicodedata.normalize('NFC', text)}", lang)
    texts = [key, spelling_of(lang).loosen(key), *(unicodedata.normalize(form, f"x{text}") for form in ("NFC", "NFD"))]
    assert len(set(forms_of(lang, pa.array(texts)).to_pylist())) == 1


def test_every_languages_rules_compile():
    with_rules = [lang for lang in language_prefixes() if spelling_of(lang).no_start + spelling_of(lang).no_end]
    assert {"en", "lo", "my", "bo"} <= set(with_rules)
    for lang in with_rules:
        masks = build_boundaries(lang).masks.reshape(8, -1)
        every_rule = np.bitwise_or.reduce(masks, axis=1)
        assert len(set(every_rule)) == 1, f"a rule of {lang} can never apply"
