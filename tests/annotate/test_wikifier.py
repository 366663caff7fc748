import json
import multiprocessing
import pickle
import shutil
import tracemalloc

import numpy as np
import polars as pl
import pytest

import mboe
from mboe import Annotator, Link, MboeError
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.wifi.model import BORROWED_NAMES, general_model
from mboe_annotate.wifi.settings import SETTINGS
from mboe_core.folder import DataFolder
from tests import senses, wikis

SPACE = "with Venus and Mercury of Saturn and Pluto."
MUSIC = "with Guitar and Mercury of Piano and Cello."


def links(annotator, text, lang="en"):
    return annotator.annotate([text], lang).select("text", "qid").rows()


def test_the_context_chooses_the_sense(wiki):
    assert ("Mercury", senses.PLANET) in links(Annotator(wiki), SPACE)
    assert ("Mercury", senses.SINGER) in links(Annotator(wiki), MUSIC)


@pytest.mark.parametrize("line", ["Japan\n", "Norton\nJapan\n", "in Japan now.\n"])
def test_lines_of_boilerplate_leave_a_name_whole(newsroom, line):
    assert links(Annotator(newsroom), "She lives in Japan now.\n" + line * 150)[0] == ("Japan", "Q17")


def test_a_wiki_adds_its_own_trees_to_the_general_model_if_it_has_enough_links(wiki):
    engine = Engine(DataFolder.at(wiki), Linking())
    english, french = (engine.linker(lang).model for lang in ("en", "fr"))
    general = general_model()
    assert np.array_equal(french.value, general.then(general_model(BORROWED_NAMES)).value)
    assert len(general.value) >= 100
    assert len(english.value) == len(general.value) + SETTINGS.trees
    assert np.array_equal(english.value[: len(general.value)], general.value)


def test_it_beats_the_most_common_sense_on_held_out_articles(wiki):
    scores = dict(mboe.fit("wifi", lang="en", data=wiki).filter(split="test")["system", "ambiguous_accuracy"].rows())
    assert scores["most common sense"] < 75
    assert scores["wifi"] > 95


def test_an_articles_own_links_do_not_leak_into_its_features(tmp_path):
    """Only the article itself tells which sense it means, so held out there is nothing to know."""
    pages = {f"Sense {n}": "" for n in range(100)} | {f"Page {n}": f"See [[Sense {n}|thing]]." for n in range(100)}
    pages |= {f"Other {n}": f"See [[Sense {n}|word{n}]]." for n in range(100)}
    scores = mboe.fit("wifi", lang="en", data=wikis.build(tmp_path, pages), workers=1)
    assert scores["links"].to_list() == [0] * 4
    assert scores["recall"].to_list() == [0] * 4


def test_offsets_count_code_points_in_long_and_empty_documents(wiki):
    texts = ["", "😀 İ " + SPACE, (MUSIC + " 😀\n") * 23_000, " \n"]
    rows = Annotator(wiki).annotate(texts, "en")
    assert dict(rows["doc"].value_counts().rows()) == {"1": 4, "2": 92_000}
    assert all(texts[int(doc)][a:b] == text for doc, a, b, text in rows["doc", "start", "stop", "text"].iter_rows())


def test_a_document_has_the_same_links_in_any_batch(wiki):
    together = Annotator(wiki).annotate([SPACE, "Mercury", MUSIC], ["en", "fr", "en"])
    assert together.filter(doc="2").drop("doc").equals(Annotator(wiki).annotate([MUSIC], "en").drop("doc"))


def test_the_threshold_trades_links_for_confidence(wiki):
    text = f"{SPACE} Note 3 and A page of Curie"
    every = Annotator(wiki, threshold=0).annotate([text], "en")
    threshold = every["confidence"].median()
    surest = Annotator(wiki, threshold=threshold).annotate([text], "en")
    assert len(every) > len(surest) > 0
    assert surest.equals(every.filter(pl.col("confidence") >= threshold))


def test_dates_are_not_linked_and_numbered_names_are(wiki):
    assert [text for text, _ in links(Annotator(wiki), "of May 13 and 1998 with Apollo 13.")] == ["Apollo 13"]


def test_a_name_may_start_with_a_digit(tmp_path):
    pages = {"3M": "", "1990s": ""} | {f"Page {number}": "It joined [[3M]] in the [[1990s]]." for number in range(20)}
    mboe.fit("wifi", lang="en", data=(kb := wikis.build(tmp_path, pages)))
    assert [text for text, _ in links(Annotator(kb), "It joined 3M in the 1990s.")] == ["3M"]


def test_the_hub_adds_titles_and_an_entity_without_one_keeps_its_qid(wiki):
    rows = Annotator(wiki, hub="en").annotate(["de Vénus et Camembert."], "fr")
    assert rows["qid", "title", "hub_title", "hub_url"].rows() == [
        ("Q1", "Vénus", "Venus", "https://en.wikipedia.org/wiki/Venus"),
        (senses.ONLY_FRENCH, "Camembert", None, None),
    ]
    assert links(Annotator(wiki, shared=["en"]), "de Vénus et Camembert.", "fr") == [("Vénus", "Q1")]


def test_pooling_lends_inlinks_by_qid_and_a_fit_outlives_a_rebuild(wiki, tmp_path, capsys):
    data = shutil.copytree(wiki.path, tmp_path / "data", symlinks=True)
    path = data / "annotators/fr/wifi"
    mboe.fit("wifi", lang="fr", data=data, pool="none", workers=1)
    alone = np.fromfile(path / "degree", np.int32)
    mboe.fit("wifi", lang="fr", data=data, pool=["en"], workers=1)
    assert json.loads((path / "manifest.json").read_text())["pool"] == ["en"]
    assert (np.fromfile(path / "degree", np.int32) >= alone).all()
    assert np.fromfile(path / "degree", np.int32).max() > 10 * alone.max()

    wikis.build(tmp_path, {"Autre": "[[Chose]]", "Chose": ""}, lang="fr", force=True)
    assert links(pickle.loads(pickle.dumps(Annotator(data))), "de Vénus.", "fr") == [("Vénus", "Q1")]
    assert "fitted on an earlier build" in capsys.readouterr().err

    (path / "links").write_bytes(b"")
    with pytest.raises(MboeError, match=r"damaged.*mboe fit wifi --lang fr"):
        links(Annotator(data), "", "fr")


def test_a_forked_worker_is_refused_where_it_would_hang(wiki):
    annotator = Annotator(wiki)
    links(annotator, SPACE)
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(MboeError, match="spawn"):
        pool.apply_async(annotator.annotate, ([SPACE], "en")).get(60)


def test_a_wiki_of_a_few_pages_still_gives_a_linker(tmp_path):
    kb = wikis.build(tmp_path, {"Oak": "A tree.", "Forest": "It has an [[oak]]."}, {"Oak": "Q1"})
    for method in ("wifi", "esa"):
        mboe.fit(method, lang="en", data=kb)
    assert links(Annotator(kb), "an oak") == [("oak", "Q1")]
    assert Annotator(kb, "esa").annotate(["tree"], "en")["title"].to_list() == ["Oak"]


@pytest.mark.parametrize(
    ("settings", "lang", "message"),
    [
        ({}, "ja", "mboe fit wifi --lang ja"),
        ({"method": "nea"}, "fr", "mboe fit ner --lang fr"),
        ({}, "de", "mboe build de"),
        ({"hub": "ko"}, "en", "mboe build ko"),
        ({"shared": ["ko"]}, "en", "mboe build ko"),
        ({"threshold": 30}, "en", "from 0 to 1"),
        ({"method": "magic"}, "en", "wifi, nea, esa"),
        ({"tagger": "some/model"}, "en", "--method nea"),
    ],
)
def test_errors_give_the_fix(wiki, settings, lang, message):
    with pytest.raises(MboeError, match=message):
        Annotator(wiki, **settings).annotate(["text"], lang)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"hub": "en"},
        {"unlinked": True},
        {"types": ["PER", "none"], "unlinked": True},
        {"shared": ["fr"]},
        {"method": "esa"},
    ],
)
def test_link_gives_the_rows_of_annotate_as_records(wiki, settings):
    texts = [f"<b>{SPACE}</b> 😀 Then Anna Zork saw Pluto.", None, "de Vénus et Camembert.", "", f"{MUSIC} orbit"]
    langs = ["en", None, "fr", "en", "en"]
    annotator = Annotator(wiki, **settings)
    records = annotator.link(texts, langs)
    rows = annotator.annotate([text or "" for text in texts], [lang or "en" for lang in langs])
    assert len(rows) > 0
    assert records == [[Link(**row) for row in rows.filter(doc=str(doc)).to_dicts()] for doc in range(len(texts))]


def test_link_takes_a_column_with_nulls_and_own_names(wiki, tmp_path):
    (names := tmp_path / "names.csv").write_text("name,id\nZorp,thing-1\n")
    linked, null = Annotator(wiki, names=names).link(pl.Series(["with Zorp of Venus", None]), "en")
    assert [(link.start, link.stop, link.qid) for link in linked] == [(5, 9, "thing-1"), (13, 18, "Q1")]
    assert null == []


def test_link_works_in_a_forked_worker(wiki):
    annotator = Annotator(wiki, hub="en")
    links(annotator, SPACE)
    arguments = ([SPACE, None, "de Vénus."], ["en", "en", "fr"])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        forked = pool.apply_async(annotator.link, arguments).get(60)
    assert forked == annotator.link(*arguments)
    assert forked[2][0].hub_title == "Venus"


@pytest.mark.parametrize("unit", ["A,C,B,", "A C B ", "A.C.B.", "Anna Berg Omar Diaz "])
def test_a_long_list_of_letters_or_names_takes_bounded_memory(tmp_path, unit):
    pages = {f"{letter} ({number})": "" for letter in "ABC" for number in range(30)} | {"Anna Berg": ""}
    pages["Page"] = " ".join(f"see [[{title}|{title.split(' (')[0]}]]" for title in pages)
    mboe.fit("wifi", lang="en", data=(kb := wikis.build(tmp_path, pages)), workers=1)
    annotator = Annotator(kb)
    annotator.link([unit], "en")
    peaks = []
    for length in (25_000, 100_000):
        tracemalloc.start()
        annotator.link([unit * (length // len(unit))], "en")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] < peaks[1] < 4.2 * peaks[0]
    # This counts the buffers for the worst case, most of which are never touched.
    assert peaks[1] < 400e6
