"""Whatever is changed before matching, every way of finding names gives offsets into the user's own string."""

import re

import polars as pl
import pytest
from hypothesis import given, strategies as st

import mboe
from mboe_dictionaries import cleaning
from mboe_dictionaries.cleaning import Edit, Edited


def replacing(pattern, replacement):
    def edits(_, texts):
        for doc, text in enumerate(texts.to_pylist()):
            yield from (Edit(doc, *found.span(), replacement) for found in re.finditer(pattern, text))

    return edits


@pytest.mark.parametrize("method", ["detect", "wifi", "nea"])
def test_cleaned_text_is_matched_and_the_offsets_are_the_users(newsroom, monkeypatch, method):
    monkeypatch.setattr(cleaning, "CLEANERS", [replacing("<[^>]*>", ""), replacing("&nbsp;", " ")])
    texts = ["Then Anna Berg said so.", "<p>Then <b>Omar&nbsp;Diaz</b> said so."]
    if method == "detect":
        rows = newsroom.dictionary("en").detect(texts)
    else:
        rows = mboe.Annotator(newsroom, method).annotate(texts, "en")
    assert rows["doc", "start", "stop", "text", "title"].rows() == [
        ("0", 5, 14, "Anna Berg", "Anna Berg"),
        ("1", 11, 25, "Omar&nbsp;Diaz", "Omar Diaz"),
    ]


PIECE = st.tuples(st.text("ab", max_size=3), st.none() | st.text("XY", max_size=3))


@given(st.lists(st.lists(PIECE, max_size=5), min_size=1, max_size=3))
def test_each_character_leads_back_to_where_it_came_from(documents):
    texts, edits, expected = [], [], []
    for doc, pieces in enumerate([*documents, [("a", "X")]]):
        text, origins = "", []
        for piece, replacement in pieces:
            start, text = len(text), text + piece
            if replacement is None:
                origins += [(at, at + 1) for at in range(start, len(text))]
            else:
                edits.append(Edit(doc, start, len(text), replacement))
                origins += [(start, len(text))] * len(replacement)
        texts.append(text)
        expected += [(doc, at, *origin) for at, origin in enumerate(origins)]
    edited = Edited(texts, edits)
    assert sum(map(len, edited.texts().to_pylist())) == len(expected)
    rows = pl.DataFrame([(doc, at, at + 1) for doc, at, *_ in expected], ["doc", "start", "stop"], orient="row")
    assert edited.restore(rows).rows() == [(doc, a, b, texts[doc][a:b]) for doc, _, a, b in expected]
