import json

import numpy as np
import pytest
from scipy import sparse

import mboe
from mboe import Annotator, MboeError
from mboe.papers import adaboost
from mboe_annotate.entity_types.saved import open_types
from mboe_annotate.nea.wiki_sentences import wiki_sentences
from mboe_core.folder import DataFolder
from mboe_core.tables.row_groups import row_groups
from mboe_dictionaries.lexicon import Lexicon
from tests import senses, wikis


def test_a_tagger_from_the_wiki_alone_finds_names_that_the_wiki_lacks(newsroom):
    rows = Annotator(newsroom, "nea").annotate(["Then Zelda Quinn said so. She lives in Dunford now."], "en")
    assert rows["text", "type", "qid"].rows() == [("Zelda Quinn", "PER", None), ("Dunford", "LOC", None)]


def test_a_tagger_from_the_wiki_works_in_japanese(newsroom):
    mboe.fit("ner", lang="ja", data=newsroom)
    rows = Annotator(newsroom, "nea").annotate(["安倍晋三首相は語った。日本は月曜日に勝った。"], "ja")
    assert rows["text", "type"].rows() == [("安倍晋三", "PER"), ("日本", "LOC")]


def test_a_sentence_is_kept_only_if_all_its_names_are_known(tmp_path):
    text = "Here [[Ada Byron]] saw [[France]] then. Here Byron was a [[France|French]] guest. Here Zork saw France then, here."
    kb = wikis.build(
        tmp_path, {"Note": text, "Ada Byron": "[[Category:1815 births]]", "France": ""}, {"France": "Q142"}
    )
    mboe.fit("types", lang="en", data=kb)
    tables = kb.path / "builds/en/current/tables"
    types = open_types(DataFolder.at(kb), "en")
    sentences = wiki_sentences(Lexicon(kb.dictionary("en").path), types, tables, row_groups(tables / "texts"))
    assert sorted([(own.text[start:stop], kind) for start, stop, kind in own.names] for own in sentences) == [
        [("Ada Byron", "PER"), ("France", "LOC")],
        [("Byron", "PER"), ("French", "MISC")],
    ]


def test_boosting_learns_what_no_single_feature_tells_and_scores_as_a_plain_walk_does():
    features = np.random.default_rng(0).random((400, 12)) < 0.5
    examples = sparse.csr_matrix(features, dtype=np.float32)
    labels = (features[:, 3] ^ features[:, 7]) & ~features[:, 1]
    ensemble = adaboost.boost(examples, labels, 40)

    def walk(row, tests, values):
        node = 0
        for _ in range(adaboost.DEPTH):
            node = 2 * node + 1 + row[tests[node]]
        return values[node - adaboost.TESTS]

    scores = adaboost.scores(ensemble, examples)
    assert scores[:50] == pytest.approx(
        [sum(walk(row, *tree) for tree in zip(*ensemble, strict=True)) for row in features[:50]]
    )
    assert ((scores > 0) == labels).all()


def test_adaboost_is_trained_as_the_crf_is_and_replaces_it_only_by_force(tmp_path, monkeypatch):
    monkeypatch.setattr(adaboost, "ROUNDS_FOR_A_TYPE", 20)
    monkeypatch.setitem(adaboost.ROUNDS, adaboost.INSIDE, 20)
    names = senses.write_names(tmp_path / "names.conll")
    options = {"lang": "en", "data": tmp_path / "data"}
    mboe.fit("ner", names, **options)
    with pytest.raises(MboeError, match=r"crf on names\.conll"):
        mboe.fit("ner", names, algorithm="adaboost", **options)
    scores = mboe.fit("ner", names, algorithm="adaboost", test=names, force=True, **options)
    assert scores["type", "f1"].rows() == [("LOC", 100), ("PER", 100), ("all", 100)]
    mboe.fit("ner", names, force=True, **options)
    assert json.loads((tmp_path / "data/annotators/en/ner/manifest.json").read_text())["algorithm"] == "adaboost"


def test_sentences_of_another_language_get_a_warning(tmp_path, capsys):
    words = [
        "The",
        "government",
        "of",
        "France",
        "said",
        "on",
        "Monday",
        "that",
        "it",
        "would",
        "not",
        "change",
        "the",
        "law",
        "this",
        "year",
    ]
    (tmp_path / "en.conll").write_text("\n".join(f"{word} {'B-LOC' if word == 'France' else 'O'}" for word in words))
    mboe.fit("ner", tmp_path / "en.conll", lang="ja", data=tmp_path / "data")
    assert "look like 'en', and the tagger is for 'ja'" in capsys.readouterr().err
