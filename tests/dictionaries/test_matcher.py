import re
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from mboe import MboeError, mention_key
from mboe_dictionaries.matcher.bulk_keys import mention_keys
from mboe_dictionaries.matcher.index import forms_of
from tests import wikis

NAMES = [
    "İzmir", "Paris", "NYC", "C++", "Washington, D.C.", "New York", "York", "New York Times", "Café", "Straße", "Apple",
    "東京", "東京大学", "京都", "イラン", "サッカー", "ガス", "애플", "กรุงเทพ", "भारत", "Côte d'Ivoire", "Việt", "A" * 100,
    "B" * 101, "a", "a b", "b a b", "b.", "a-b", "日", "日本", "本a",
]  # fmt: skip
PAGES = {name[0].upper() + name[1:]: "" for name in NAMES} | {
    "World Health Organization": "",
    "Yahoo": "",
    "Links": "[[World Health Organization|WHO]] [[Yahoo|x!]] [[Yahoo|x!]] [[Paris|x !]] [[York|Paris]]"
    + "[[Paris]] " * 48,
    **{f"Filler {number}": "who is there" for number in range(150)},
}


@pytest.fixture(scope="module")
def dictionary(tmp_path_factory):
    return wikis.build(tmp_path_factory.mktemp("names"), PAGES).dictionary("en")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("İzmir is not Paris 😀 or ＮＹＣ", ["İzmir", "Paris", "ＮＹＣ"]),
        ("İzmir".lower() + " izmir", ["i̇zmir", "izmir"]),
        ("C++ in Washington, D.C.", ["C++", "Washington, D.C."]),
        ("c + + in washington , d . c .", ["c + +", "washington , d . c ."]),
        ("the new\n york  times in New York", ["new\n york  times", "New York"]),
        ("Parisian NewYork Yorks cafe", ["cafe"]),
        (
            "cafe\u0301 STRASSE Vie\u0302\u0323t Apple™ Paris…",
            ["cafe\u0301", "STRASSE", "Vie\u0302\u0323t", "Apple", "Paris"],
        ),
        ("la Côte d’Ivoire, l'Apple", ["Côte d’Ivoire", "Apple"]),
        ("東京都の東京大学、東京 大学でAppleを", ["東京", "東京大学", "東京 大学", "Apple"]),
        ("ハイランドのサッカークラブとイランのｶﾞｽ", ["サッカー", "イラン", "ｶﾞｽ"]),
        ("애플은 파인애플", ["애플"]),
        ("ฉันไปกรุงเทพเมื่อวาน भारत भारती", ["กรุงเทพ", "भारत"]),
        ("A" * 100 + " " + "B" * 101, ["A" * 100]),
        ("WHO knows who, Who?", ["WHO"]),
        ("", []),
    ],
)
def test_mentions_are_found_with_offsets_into_the_users_string(dictionary, text, expected):
    rows = dictionary.detect([text]).unique("start", maintain_order=True)
    assert (
        rows["text"].to_list() == [text[start:stop] for start, stop in rows.select("start", "stop").rows()] == expected
    )


def test_thresholds_and_overlap_are_the_callers(dictionary):
    assert dictionary.detect(["Paris"])["title"].to_list() == ["Paris"]
    assert dictionary.detect(["Paris"], min_commonness=0).select("title", "commonness").rows() == [
        ("Paris", 0.98),
        ("York", 0.02),
    ]
    assert dictionary.detect(["who"], min_link_probability=0)["link_probability"].to_list() == [1 / 151]
    assert dictionary.detect(["New York Times"], overlap="all")["text"].to_list() == [
        "New York Times",
        "New York",
        "York",
    ]


def test_keys_that_differ_only_in_spacing_keep_their_own_candidates(dictionary):
    rows = dictionary.detect(["x!", "x !", "", "X  !"])
    assert rows.select("doc", "title").rows() == [("0", "Yahoo"), ("1", "Paris"), ("3", "Paris")]


def test_a_long_document_gives_the_rows_of_its_parts(dictionary):
    rows = dictionary.detect(["日a" * 250_000])
    assert len(rows) == 500_000
    assert rows["stop"][-1] == 500_000


def test_more_rows_than_expected_are_all_returned(dictionary):
    assert len(dictionary.detect(["a b " * 500], overlap="all")) == 500 + 500 + 499


@pytest.mark.parametrize(
    ("texts", "options"),
    [("Paris", {}), ([None], {}), ([1], {}), ([], {"overlap": "x"}), ([], {"min_commonness": 3})],
)
def test_bad_arguments_are_explained(dictionary, texts, options):
    with pytest.raises(MboeError):
        dictionary.detect(texts, **options)


@given(st.text("ab. -日本", max_size=14))
def test_all_matches_equal_a_naive_search(dictionary, text):
    def tokens(phrase):
        return list(re.finditer(r"[a-z]+|\S", phrase))

    keys = {tuple(token[0] for token in tokens(name)) for name in NAMES[-8:]}
    found = tokens(text)
    spans = {
        (i, j) for i in range(len(found)) for j in range(i, len(found)) if tuple(t[0] for t in found[i : j + 1]) in keys
    }
    expected = {(found[i].start(), found[j].end()) for i, j in spans}
    assert set(dictionary.detect([text], overlap="all").select("start", "stop").rows()) == expected


@pytest.mark.parametrize(
    ("text", "lang", "key"),
    [
        (" ＮＹＣ\u00a0 Straße ", "en", "nyc strasse"),
        ("İZMİR", "en", "izmir"),
        ("IŞIK ışık", "tr", "işik işik"),
        ("ışık", "en", "ışık"),
        ("ｶﾞス हिंदी", "ja", "ガス हिंदी"),
        ("計算機", "zh-Hant", "计算机"),
        ("計算機", "ja", "計算機"),
    ],
)
def test_mention_keys_fold_case_and_width_and_keep_marks(text, lang, key):
    assert mention_key(text, lang) == key


tricky = st.text(
    st.sampled_from("aAİIıßǰΣς ™´½ﬁ\u0301\u0323\u0307\u00a0ｶﾞ각\u1100\u1161計ﷺ.\x1cＩ（ㅏㄱ"), max_size=6
) | st.text(max_size=6)


@given(st.lists(tricky, max_size=20), st.sampled_from(["en", "tr", "zh"]))
def test_keys_in_bulk_equal_the_definition(texts, lang):
    assert mention_keys(pa.array(texts, pa.string()), lang).to_pylist() == [mention_key(text, lang) for text in texts]


@pytest.mark.parametrize("lang", ["en", "tr", "zh", "ja", "sr", "de", "vi", "fa"])
def test_every_character_hashes_and_folds_like_its_key(lang):
    texts = [
        f"x{chr(point)}y" for point in range(0x30000) if unicodedata.category(chr(point)) not in ("Cn", "Cs", "Co")
    ]
    keys = [mention_key(text, lang) for text in texts]
    assert mention_keys(pa.array(texts), lang).to_pylist() == keys
    ours, theirs = (forms_of(lang, pa.array(column)).to_pylist() for column in (texts, keys))
    assert [text for text, one, other in zip(texts, ours, theirs, strict=True) if one != other] == []
