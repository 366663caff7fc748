import polars as pl
import pytest

from mboe_annotate.engine import Engine, Linking
from mboe_annotate.nea import crf
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_core.readers.streams import in_batches
from mboe_core.results.rows import with_ids
from mboe_core.runtime import parallel
from mboe_dictionaries import streaming
from mboe_dictionaries.finding import candidates_in
from mboe_dictionaries.thresholds import Detection

TEXTS = [
    "Then Anna Berg saw Venus there.",
    "",
    "Mercury and Venus orbit the Sun.",
    "Then Marie Curie saw Mercury there.",
]
DOCUMENTS = [Document(f"d{at}", text * (1 + at % 3), "en") for at, text in enumerate(TEXTS * 6)]


@pytest.fixture(autouse=True)
def three_workers(monkeypatch):
    monkeypatch.setattr(parallel, "stream_workers", lambda: 3)


@pytest.mark.parametrize("method", ["wifi", "esa", "nea"])
def test_batches_on_several_threads_give_the_rows_of_one_call(wiki, method):
    engine = Engine(DataFolder.at(wiki), Linking(method, threshold=0))
    plain = with_ids(engine.annotate(DOCUMENTS), DOCUMENTS)
    assert len(plain) > 10
    assert pl.concat(with_ids(rows, batch) for batch, rows in engine.stream(in_batches(DOCUMENTS, 5))).equals(plain)


def test_detection_on_several_threads_gives_the_rows_of_one_call(wiki, monkeypatch):
    monkeypatch.setattr(streaming, "in_batches", lambda documents: in_batches(documents, 5))
    plain = with_ids(candidates_in(DataFolder.at(wiki), DOCUMENTS, Detection(), None), DOCUMENTS)
    assert len(plain) > 10
    assert pl.concat(streaming.detect_documents(DataFolder.at(wiki), DOCUMENTS, Detection(), None)).equals(plain)


def test_the_crf_finds_the_same_names_in_processes(wiki, monkeypatch):
    engine = Engine(DataFolder.at(wiki), Linking("nea"))
    plain = engine.annotate(DOCUMENTS)
    monkeypatch.setattr(crf, "CHARACTERS_FOR_A_PROCESS", 200)
    monkeypatch.setattr(crf, "stream_workers", lambda: 3)
    monkeypatch.delattr(crf.CrfTagger, "_tag_here")
    assert engine.annotate(DOCUMENTS).equals(plain)
