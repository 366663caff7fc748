import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import spacy
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import mboe
from mboe import EntityVectorizer, MboeError
from tests import towns

COLUMNS = [
    list,
    tuple,
    np.array,
    lambda values: pd.Series(values, [7, 3]),
    pl.Series,
    pa.array,
    lambda values: pa.chunked_array([values]),
]


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.fixture(scope="module")
def fitted(kb, tmp_path_factory):
    data = shutil.copytree(kb.path, tmp_path_factory.mktemp("fitted") / "data", symlinks=True)
    for lang in ("en", "fr"):
        mboe.fit("wifi", lang=lang, data=data, workers=1)
    return data


@pytest.mark.parametrize("column", COLUMNS)
def test_every_kind_of_column_is_taken(kb, fitted, column):
    texts = column(["Japan", "le Japon"])
    langs = column(["en", "fr"])
    assert kb.dictionary("en").detect(texts)["doc", "qid"].rows() == [("0", "Q17")]
    assert mboe.Annotator(fitted).annotate(texts, langs)["doc", "qid"].rows() == [("0", "Q17"), ("1", "Q17")]
    assert EntityVectorizer(kb).fit_transform(texts, lang=langs).toarray().tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("Japan", "single one"),
        (pd.DataFrame({"text": ["a"]}), "whole table"),
        (pd.Series(["a", None]), "Text 1 is nan"),
    ],
)
def test_what_is_not_a_column_of_texts_is_explained(kb, texts, message):
    with pytest.raises(MboeError, match=message):
        EntityVectorizer(kb).fit(texts)


def test_the_vectorizer_sums_commonness_under_qids(kb, capsys):
    vectorizer = EntityVectorizer(kb)
    matrix = vectorizer.fit_transform(["Japan, Japan and an apple", ""])
    assert vectorizer.get_feature_names_out().tolist() == ["Q17", "Q312", "Q89"]
    assert (matrix[0, 0], matrix[0, 1:].sum(), matrix[1].nnz) == (2, pytest.approx(1), 0)
    assert pickle.loads(pickle.dumps(vectorizer)).transform(["日本と火星"], "ja").toarray().tolist() == [[1, 0, 0]]
    assert list(EntityVectorizer(kb, min_df=2).fit(["Japan, Paris", "Japan"]).vocabulary_) == ["Q17"]
    assert list(EntityVectorizer(kb, min_df=0.6).fit(["Japan, Paris", "Japan"]).vocabulary_) == ["Q17"]
    assert vectorizer.transform(["日本"]).nnz == 0
    assert "give `lang`" in capsys.readouterr().err
    with pytest.raises(MboeError, match="Check `lang`"):
        EntityVectorizer(kb).fit(["日本"])


def test_a_pipeline_trained_in_english_classifies_japanese(tmp_path):
    pipeline = make_pipeline(EntityVectorizer(towns.build(tmp_path)), LogisticRegression())
    assert cross_val_score(pipeline, *towns.examples("en", 150)).min() == 1
    pipeline.fit(*towns.examples("en", 150)).set_params(entityvectorizer__lang="ja")
    assert pipeline.score(*towns.examples("ja", 50)) == 1


def test_the_vectorizer_needs_no_torch(kb):
    code = (
        "import sys, mboe; print(mboe.EntityVectorizer(sys.argv[1]).fit(['Japan']).vocabulary_, 'torch' in sys.modules)"
    )
    assert python(code, kb.path) == "{'Q17': 0} False"


def test_spacy_spans_have_qids_and_earlier_entities_keep_their_labels(fitted):
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns(
        [{"label": "GPE", "pattern": "Japan"}, {"label": "X", "pattern": "to Paris"}]
    )
    nlp.add_pipe("mboe", config={"data": str(fitted)})
    empty, doc = nlp.pipe(["", "😀 Japan met France and went to Paris."])
    assert [(span.text, span.kb_id_, span.id_) for span in doc.spans["mboe"]] == [
        ("Japan", "Q17", "Japan"),
        ("France", "Q142", "France"),
        ("Paris", "Q90", "Paris"),
    ]
    assert [(ent.label_, ent.kb_id_) for ent in doc.ents] == [("GPE", "Q17"), ("LOC", "Q142"), ("X", "")]
    assert not empty.ents


def test_a_token_that_is_a_whole_sentence_is_not_one_entity(kb):
    nlp = spacy.blank("xx")
    nlp.add_pipe("mboe", config={"data": str(kb.path), "lang": "ja", "method": "detect"})
    with pytest.warns(UserWarning, match="small part of one token"):
        assert [ent.text for ent in nlp("日本とフランスは来週にも会談を行う予定だ パリで").ents] == ["パリで"]


@pytest.mark.system
def test_a_saved_spacy_pipeline_loads_elsewhere_and_runs_in_processes(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(fitted.parent)
    nlp = spacy.blank("fr")
    nlp.add_pipe("mboe", config={"data": "data"})
    nlp.to_disk(tmp_path / "pipeline")
    code = """
import spacy
nlp = spacy.load("pipeline")
print(nlp("le Japon").ents[0].kb_id_, {doc.ents[0].kb_id_ for doc in nlp.pipe(["à Paris"] * 8, n_process=2, batch_size=2)})
"""
    assert python(code, cwd=tmp_path) == "Q17 {'Q90'}"


def test_a_multilingual_spacy_pipeline_is_asked_for_its_language():
    with pytest.raises(MboeError, match="no language of its own"):
        spacy.blank("xx").add_pipe("mboe")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_in_place_of_a_file_is_refused(frame, tmp_path):
    table = frame({"text": ["a"], "label": ["b"]})
    for function, path, others in [
        (mboe.compare, table, {}),
        (mboe.compare, "a.csv", {"verdicts": table}),
        (mboe.score, table, {}),
        (mboe.train, table, {}),
        (mboe.train, "a.csv", {"dev": table}),
        (mboe.train, "a.csv", {"test": table}),
    ]:
        with pytest.raises(MboeError, match="A path is needed, and this is a DataFrame"):
            function(path, data=tmp_path, **others)


def test_a_mask_is_not_taken_for_positions(fitted):
    with pytest.raises(MboeError, match="Give positions"):
        mboe.Annotator(fitted).similar(["Japan", "Paris"], "en", read=np.array([True, False]))
