import random

import polars as pl
import pytest

from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_dictionaries import streaming
from mboe_dictionaries.finding import NameFinder
from mboe_dictionaries.lexicon import open_lexicon
from mboe_dictionaries.thresholds import Detection

STRETCHED = "Apple" + " " * 3 * streaming.CONTEXT_CHARACTERS + "Inc."
WORDS = {
    "en": ["Apple Inc.", "APPLE\n\nInc", "Japan", "Japanese", "xJapan", "😀", "Paris,", "the", " "],
    "ja": ["日本", "フランス", "ハイパリ", "東京", "ｱｯﾌﾟﾙ", "の", "。"],
}


@pytest.mark.parametrize("overlap", ["longest", "all"])
@pytest.mark.parametrize("lang", WORDS)
def test_a_document_in_pieces_has_the_rows_of_the_whole(kb, monkeypatch, lang, overlap):
    monkeypatch.setattr(streaming, "PIECE_CHARACTERS", 211)
    words = random.Random(0).choices(WORDS[lang], k=2000)
    text = (" " if lang == "en" else "").join([*words[:1000], STRETCHED, *words[1000:]])
    texts = [WORDS[lang][0], text, WORDS[lang][0]]
    settings = {"overlap": overlap}
    documents = [Document(str(at), text, lang) for at, text in enumerate(texts)]
    assert (
        len(list(streaming.cuts(NameFinder(open_lexicon(DataFolder.at(kb), lang)), text, Detection(**settings)))) > 10
    )
    rows = pl.concat(streaming.detect_documents(DataFolder.at(kb), documents, Detection(**settings), None))
    assert rows.equals(kb.dictionary(lang).detect(texts, **settings))
    assert len(rows) > 500


def test_a_long_script_is_not_cut(kb, monkeypatch):
    monkeypatch.setattr(streaming, "PIECE_CHARACTERS", 3000)
    text = f"Japan <script defer>{'Then Japan won again. ' * 500}</script> Japan"
    rows = pl.concat(streaming.detect_documents(DataFolder.at(kb), [Document("0", text, "en")], Detection(), None))
    assert set(rows["start"]) == {0, len(text) - 5}


def test_a_text_with_no_harmless_place_stays_whole(kb, monkeypatch):
    monkeypatch.setattr(streaming, "PIECE_CHARACTERS", 1000)
    monkeypatch.setattr(streaming, "PLACES_TRIED", 2)
    assert list(
        streaming.cuts(NameFinder(open_lexicon(DataFolder.at(kb), "en")), " " + "Japan the " * 500, Detection())
    ) == [1000, 2000, 3000, 4000]
    assert (
        list(
            streaming.cuts(
                NameFinder(open_lexicon(DataFolder.at(kb), "en")), "the the Japan" + " the Japan" * 500, Detection()
            )
        )
        == []
    )
