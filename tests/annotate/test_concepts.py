import json

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import mboe
from mboe import Annotator
from tests import senses, wikis


def test_confidence_is_the_cosine_of_tf_idf_vectors(tmp_path):
    pages = {"A": "red red fox den", "B": "red wine glass", "C": "glass house den den den", "D": "other words"}
    mboe.fit("esa", lang="en", data=(kb := wikis.build(tmp_path, pages)))
    vectorizer = TfidfVectorizer(sublinear_tf=True).fit(pages.values())
    vectorizer.idf_ = np.log(5 / (vectorizer.transform(pages.values()) > 0).sum(0).A1)
    cosines = (vectorizer.transform(pages.values()) @ vectorizer.transform(["Red den den"]).T).toarray()[:, 0]
    rows = Annotator(kb, "esa").annotate(["Red den den unheard"], "en")
    assert dict(rows["title", "confidence"].rows()) == pytest.approx(dict(zip("ABC", cosines, strict=False)), abs=1e-6)


def test_a_document_becomes_its_hundred_strongest_concepts(wiki):
    rows = Annotator(wiki, "esa").annotate(["orbit comet " * 90_000, "", "unheard"], "en")
    assert rows["doc"].to_list() == ["0"] * 100
    assert rows["confidence"].is_sorted(descending=True)


def test_it_reads_a_script_without_spaces_and_maps_to_the_hub(wiki):
    rows = Annotator(wiki, "esa", hub="en", shared=["en"]).annotate(["今夜の演奏会は旋律と合唱"], "ja")
    assert rows["hub_title"][0] in (*senses.SUBJECTS["en"][1], senses.MERCURY[1])


def test_clesa_carries_a_classifier_over_the_shared_concepts(wiki, encoder, tmp_path):
    def write(lang, code):
        words = senses.WORDS[lang]
        rows = [
            {"text": f"{a} {b}", "label": side, "lang": code}
            for side in (0, 1)
            for a in words[side]
            for b in words[side]
        ]
        (tmp_path / f"{code}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return tmp_path / f"{code}.jsonl"

    tests = [write("fr", "fr"), write("ja", "ja"), write("en", "de")]
    scores = mboe.train(write("en", "en"), data=wiki, test=tests, recipes=["clesa"]).filter(split="test")
    assert scores["lang", "score", "note"].rows() == [
        ("fr", 100, "clesa: 13 shared concepts"),
        ("ja", 100, "clesa: 12 shared concepts"),
        ("de", None, f"clesa: not built; run `mboe build de --data {wiki.path}`"),
    ]
    mboe.train(tmp_path / "en.jsonl", data=wiki, test=tests[:2], recipes=["text", "clesa"], encoder=encoder, epochs=1)
    assert "| clesa | 100.0 | 100.0 | 100.0 | 100.0 |" in (wiki.path / "reports/en/report.md").read_text()
