import sys
import tracemalloc

import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from polars.testing import assert_frame_equal

import mboe
from mboe import Annotator
from mboe_annotate.batches.sections import SECTION_CHARACTERS
from tests import newsroom as news, senses

PEOPLE = news.ITEMS


@pytest.mark.parametrize(
    ("lang", "text", "form", "qid"),
    [
        ("en", "Donald Trump spoke on Monday. Trump said that Japan was cheating.", "Trump", news.TRUMP),
        ("en", "Mr. Diaz said so. Then Omar Diaz left.", "Diaz", PEOPLE["Omar Diaz"]),
        ("en", "Then Omar Diaz and Anna Diaz met, and Diaz left.", "Diaz", PEOPLE["Anna Diaz"]),
        (
            "en",
            "Then Omar Diaz left. " + "so and so. " * (SECTION_CHARACTERS // 5) + "Then Diaz came.",
            "Diaz",
            PEOPLE["Omar Diaz"],
        ),
        ("en", "The GHO said so. She joined Global Health Office too.", "GHO", news.WHO),
        ("en", "Then President Trump said so.", "Trump", news.TRUMP),
        ("en", "It was a trump. Then Donald Trump said so.", "trump", news.CARDS),
        ("en", "Then Omar Diaz met Zelda Diaz there.", "Diaz", None),
        ("en", "It was on Monday.", "Monday", None),
        ("ja", "トランプ氏が来た。ドナルド・トランプは語った。", "トランプ", news.TRUMP),
        ("ja", "トランプ大統領は語った。", "トランプ", news.TRUMP),
        ("ja", "トランプで遊ぶ。", "トランプ", news.CARDS),
        ("ja", "日本は月曜日に勝った。", "月曜日", None),
    ],
    ids=range(13),
)
def test_a_short_form_follows_its_full_name(newsroom, lang, text, form, qid):
    # A link must be likelier than not. The generated Japanese has too few links to be much surer than that.
    rows = Annotator(newsroom, threshold=0.5).annotate([text], lang)
    assert rows.filter(text=form)["qid"].to_list() == ([qid] if qid else [])
    assert [text[start:stop] for start, stop in rows["start", "stop"].rows()] == rows["text"].to_list()
    assert (rows["start"][1:] >= rows["stop"][:-1]).all()


def test_a_name_does_not_reach_into_another_document(newsroom):
    rows = Annotator(newsroom).annotate(["Then Omar Diaz said so.", "Then Omar said so."], "en")
    assert rows["doc"].to_list() == ["0"]


def test_nea_keeps_to_pages_of_the_taggers_type_and_its_confidence_covers_the_link(newsroom, tmp_path):
    lines = [
        "Then O",
        "Kim B-PER",
        "said O",
        "so O",
        "",
        "She O",
        "read O",
        "Kim B-MISC",
        "",
        "Then O",
        "Lena B-PER",
        "Kim I-PER",
        "said O",
        "",
    ]
    (tmp_path / "kim.conll").write_text("\n".join(lines * 40))
    mboe.fit("ner", tmp_path / "kim.conll", lang="fr", data=newsroom, force=True)
    texts = ["Then Kim said so", "She read Kim", "Then Lena Kim said so\nThen Kim said so"]
    rows = Annotator(newsroom, "nea").annotate(texts, "fr")
    assert rows["type", "qid"].rows() == [("PER", None), ("MISC", news.KIM_NOVEL), *[("PER", PEOPLE["Lena Kim"])] * 2]


WORDS = ["Mercury", "Venus", "Marie Curie", "Curie", "Guitar", "and", "of", "Then", "orbit", ".", "\n", "Piano", "saw"]
TEXTS = st.lists(st.lists(st.sampled_from(WORDS), max_size=14).map(" ".join), min_size=2, max_size=5)


@pytest.mark.parametrize("method", ["wifi", "nea", "esa"])
@settings(max_examples=12)
@given(texts=TEXTS)
def test_a_texts_links_do_not_depend_on_the_others_in_its_batch(wiki, method, texts):
    annotator = Annotator(wiki, method, threshold=0)
    alone = [annotator.annotate([text], "en").with_columns(doc=pl.lit(str(at))) for at, text in enumerate(texts)]
    assert_frame_equal(annotator.annotate(texts, "en"), pl.concat(alone), rel_tol=1e-9)


def test_the_same_text_twice_gets_the_same_confidence(wiki):
    rows = Annotator(wiki, threshold=0).annotate(["Mercury and Venus of Guitar with Mercury"] * 2, "en")
    first, second = (part["confidence"].to_list() for part in rows.partition_by("doc"))
    assert first == second
    assert rows["qid"][0] in (senses.PLANET, senses.SINGER)


def test_a_title_that_ends_in_an_exclamation_mark_does_not_claim_the_bare_word(newsroom, tmp_path):
    (names := tmp_path / "names.csv").write_text("name,id,type\nZorp!,album-1,MISC\n")
    rows = Annotator(newsroom, names=names).annotate(["She saw Zorp! in the end. Then Zorp said so."], "en")
    assert rows["text", "qid"].rows() == [("Zorp!", "album-1")]


def test_an_own_name_is_linked_inside_a_longer_name_that_has_no_page(newsroom, tmp_path):
    (names := tmp_path / "names.csv").write_text("name,id,type\nZorp,firm-1,ORG\n")
    text = "Then Anna Zorp said so."
    assert Annotator(newsroom, unlinked=True).annotate([text], "en")["text"].to_list() == ["Anna Zorp"]
    assert Annotator(newsroom, names=names).annotate([text], "en")["text", "qid"].rows() == [("Zorp", "firm-1")]


def temporary_bytes(work):
    """Return about how many bytes `work` allocates and frees again. Unlike its time, that is the same on every run."""
    total = 0

    def add_peak(*_):
        nonlocal total
        current, peak = tracemalloc.get_traced_memory()
        total += peak - current
        tracemalloc.reset_peak()

    tracemalloc.start()
    sys.setprofile(add_peak)
    try:
        work()
    finally:
        sys.setprofile(None)
        tracemalloc.stop()
    return total


def test_a_short_form_with_a_particle_costs_the_same_however_late_it_comes(newsroom, tmp_path):
    (names := tmp_path / "names.csv").write_text("name,id,type\nAnna de Zorp,person-1,PER\n")
    annotator = Annotator(newsroom, names=names)
    short_forms = "Then Anna de Zorp said so. " + "Then de Zorp said so. " * 200
    filler = ("o" * 60 + " ") * 3000
    assert annotator.annotate([short_forms], "en")["text"].to_list() == ["Anna de Zorp", *["de Zorp"] * 200]
    early = temporary_bytes(lambda: annotator.annotate([short_forms + filler], "en"))
    late = temporary_bytes(lambda: annotator.annotate([filler + short_forms], "en"))
    assert late < 1.25 * early


@pytest.mark.parametrize(
    "neighbours",
    [["ß", "é", "ü", "я", "then", "saw", "was", "5", "so."], [". Then Mr", ". Then President"]],
    ids=["last bytes", "honorific"],
)
def test_names_without_a_page_do_not_depend_on_the_documents_before_them(newsroom, neighbours):
    annotator = Annotator(newsroom, unlinked=True)

    def names_in_last(texts):
        rows = annotator.annotate(texts, "en").filter(doc=str(len(texts) - 1))
        return rows.select("text", "type", pl.col("confidence").round(6)).rows()

    alone = {text: names_in_last([text]) for text in ("Ger", "Li", "Ion", "Ara", "Zorpwick")}
    assert [name for name, _, _ in alone["Zorpwick"]] == ["Zorpwick"]
    for neighbour in neighbours:
        assert {text: names_in_last([neighbour, text]) for text in alone} == alone
