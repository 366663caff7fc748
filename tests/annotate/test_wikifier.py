import json
import math
import multiprocessing
import pickle
import shutil

import lightgbm
import numpy as np
import polars as pl
import pytest
from mboe_annotate.wifi.labels import labelled
from mboe_annotate.wifi.trees import MAX_LEAVES, Trees

import mboe
from mboe import Annotator, MboeError
from mboe_annotate.batches.columns import Columns
from mboe_annotate.wifi import judging
from mboe_annotate.wifi.relatedness import relatedness
from mboe_annotate.wifi.training.graph import Graph
from mboe_dictionaries.lexicon import Lexicon
from tests import senses, wikis

SPACE = "with Venus and Mercury of Saturn and Pluto."
MUSIC = "with Guitar and Mercury of Piano and Cello."


def links(annotator, text, lang="en"):
    return annotator.annotate([text], lang).select("text", "qid").rows()


def test_the_context_chooses_the_sense(wiki):
    assert ("Mercury", senses.PLANET) in links(Annotator(wiki), SPACE)
    assert ("Mercury", senses.SINGER) in links(Annotator(wiki), MUSIC)


@pytest.mark.parametrize("line", ["Japan\n", "Norton\nJapan\n", "in Japan now.\n"])
def test_lines_of_boilerplate_count_once_and_leave_a_name_whole(newsroom, monkeypatch, line):
    score = judging.with_confidence
    seen = []
    monkeypatch.setattr(judging, "with_confidence", lambda trees, rows: seen.append(rows) or score(trees, rows))
    assert links(Annotator(newsroom), "She lives in Japan now.\n" + line * 150)[0] == ("Japan", "Q17")
    assert [seen[0][name][0] for name in ("frequency", "entity_frequency", "is_whole_name")] == [2, 2, True]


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


def test_a_link_labels_its_repeats_in_its_own_article_and_case(tmp_path):
    lexicon = Lexicon(wikis.build(tmp_path, {"Apple": "", "Apple pie": "", "Pie": ""}).dictionary("en").path)
    texts = ["an apple, a pie", "Apple pie. Apple and apple and Apple", "an apple"]
    parts = pl.DataFrame({"page_id": [7, 7, 3], "offset": [0, 100, 0]})
    made = [(3, None, None, 9), (7, 3, 8, 0), (7, 12, 15, 2), (7, 100, 109, 1)]
    linked = pl.DataFrame(made, ["page_id", "start", "stop", "entity"], orient="row").cast({"entity": pl.Int32})
    scan = lexicon.scan(pl.Series(texts))
    rows = pl.DataFrame(dict(labelled(scan, parts, linked))).hstack(scan.spans(*scan.occurrences[:2]))
    assert rows.with_columns(first=scan.occurrences.first).sort("first", "stop")[
        "text", "gold", "is_anchor", "is_overlapped"
    ].rows() == [
        ("apple", 0, True, False),
        ("pie", 2, True, False),
        ("Apple", -1, False, True),
        ("Apple pie", 1, True, False),
        ("pie", -1, False, True),
        ("Apple", 0, False, False),  # its capital only opens a sentence
        ("apple", 0, False, False),
        ("Apple", -1, False, False),
        ("apple", -1, False, False),
    ]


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


def test_trees_predict_what_lightgbm_does():
    random = np.random.default_rng(0)
    matrix = np.column_stack([random.normal(size=(3000, 3)), random.integers(0, 3, 3000)]).astype(np.float32)
    target = np.sin(3 * matrix[:, 0]) * matrix[:, 1] + matrix[:, 3]
    booster = lightgbm.train({"num_leaves": MAX_LEAVES, "verbosity": -1}, lightgbm.Dataset(matrix, target), 20)
    trees = Trees.of(list("abcd"), booster.dump_model()["tree_info"])
    assert trees.predict(matrix.T.copy()) == pytest.approx(booster.predict(matrix))


def test_relatedness_is_milne_and_wittens_without_the_hidden_articles():
    random = np.random.default_rng(1)
    articles = 200
    lists = [np.sort(random.choice(articles, random.integers(5, 60), replace=False)) for _ in range(12)]
    hidden = random.random(articles) < 0.2
    sizes = np.array(list(map(len, lists)), np.int32)
    graph = Graph(np.concatenate(lists).astype(np.int32), np.append(0, sizes.cumsum()), sizes, hidden)

    def rows(first, last):
        numbers = np.arange(first, last, dtype=np.int32)
        return Columns(entity=numbers, key=numbers, passage=0 * numbers, prior=np.ones(len(numbers)))

    def naive(a, b):
        first, second = (set(lists[n][~hidden[lists[n]]]) for n in (a, b))
        small, large = sorted((len(first), len(second)))
        both = len(first & second)
        return max(1 - math.log(large / both) / math.log(articles / small), 0) if both else 0

    found = relatedness(graph, rows(0, 4), rows(4, 12), np.int32([[0, -1]] * 8))
    assert found["related_before"].tolist() == pytest.approx([naive(n, 0) for n in range(4, 12)], abs=1e-6)
    most = [max(naive(n, term) for term in range(4)) for n in range(4, 12)]
    assert found["most_related"].tolist() == pytest.approx(most, abs=1e-6)
