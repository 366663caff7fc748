"""An annotator that is kept, as in a user's server, answers as a new one would after the data folder changes."""

import spacy

import mboe
from mboe import Annotator
from tests import wikis

PAGES = {"Oak": "A tree. [[Category:Living people]]", "Elm": "A plant.", "Forest": "It has an [[Oak]], an [[Elm]]."}


def test_an_annotator_and_a_spacy_pipeline_follow_a_rebuild(tmp_path):
    kb = wikis.build(tmp_path, PAGES, {"Oak": "Q1"})
    annotator = Annotator(kb, "detect")
    nlp = spacy.blank("en")
    nlp.add_pipe("mboe", config={"data": str(kb.path), "method": "detect"})

    def qids():
        tracked = annotator.track(["Oak"], "en", ["Oak"])
        return [annotator.annotate(["Oak"], "en")["qid"].item(), tracked["qid"].item(), nlp("Oak").ents[0].kb_id_]

    assert qids() == ["Q1"] * 3
    wikis.build(tmp_path, PAGES, {"Oak": "Q2"})
    assert qids() == ["Q2"] * 3


def test_an_annotator_follows_a_first_fit_of_types_and_a_refit(tmp_path):
    kb = wikis.build(tmp_path, PAGES, {"Oak": "Q1"})
    detector = Annotator(kb, "detect")
    assert detector.annotate(["Oak"], "en")["type"].to_list() == [None]
    mboe.fit("types", lang="en", data=kb, workers=1)
    assert detector.annotate(["Oak"], "en")["type"].to_list() == ["PER"]

    mboe.fit("esa", lang="en", data=kb, workers=1)
    concepts = Annotator(kb, "esa")
    wikis.build(tmp_path, PAGES | {"Ash": "A timber."}, {"Oak": "Q1"})
    assert concepts.annotate(["timber"], "en").is_empty()
    mboe.fit("esa", lang="en", data=kb, workers=1)
    assert concepts.annotate(["timber"], "en")["title"].to_list() == ["Ash"]


def test_an_annotator_follows_the_language_that_it_shares_entities_with(tmp_path):
    kb = wikis.build(tmp_path, PAGES, {"Oak": "Q1", "Elm": "Q2"})
    annotator = Annotator(kb, "detect", shared=["fr"])
    for qid in ("Q1", "Q2"):
        wikis.build(tmp_path, {"Arbre": "[[Arbre]]"}, {"Arbre": qid}, "fr")
        assert annotator.annotate(["Oak and Elm"], "en")["qid"].to_list() == [qid]


def test_an_own_name_takes_its_type_from_a_language_that_is_built_later(tmp_path):
    kb = wikis.build(tmp_path, {"Orme": "[[Orme]]"}, {"Orme": "Q2"}, "fr")
    (names := tmp_path / "names.csv").write_text("name,qid\nZorp,Q1\n")
    annotator = Annotator(kb, "detect", names=names)
    assert annotator.annotate(["Zorp"], "fr")["type"].to_list() == [None]
    wikis.build(tmp_path, PAGES, {"Oak": "Q1"})
    mboe.fit("types", lang="en", data=kb, workers=1)
    assert annotator.annotate(["Zorp"], "fr")["type"].to_list() == ["PER"]
