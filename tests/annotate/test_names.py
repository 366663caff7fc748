import gzip

import pytest

import mboe
from mboe import Annotator, MboeError
from mboe_annotate.nea.sentences import Sentence, read_sentences
from tests import senses

LAYOUTS = {
    "iob1.txt": "-DOCSTART- -X- O O\n\nAda NNP I-NP I-PER\nKing NNP I-NP I-PER\nEve NNP I-NP B-PER\nsaw VBD I-VP O\nRome NNP I-NP I-LOC\n",
    "iob2.conllu.gz": "0\tAda\tB-PER\n1\tKing\tI-PER\n2\tEve\tB-PER\n3\tsaw\tO\n4\tRome\tB-LOC\n\n\n",
    "quoted.tsv": '# sent_id = 0\n"0.0"\t"Ada"\t"B-PER"\n1\tKing\tI-PER\n2\tEve\tB-PER\n3\tsaw\tO\n4\tRome\tB-LOC\n',
    "saved.tsv": "\ufeff# a comment\r\nAda\tb-per\r\nKing\te-per\r\nEve\ts-per\r\nsaw\to\r\nRome\ts-loc",
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_names(tmp_path, name):
    data = LAYOUTS[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert read_sentences(tmp_path / name, "utf-8") == [
        Sentence("Ada King Eve saw Rome", [(0, 8, "PER"), (9, 12, "PER"), (17, 21, "LOC")])
    ]


def test_numbers_are_tokens_in_a_file_that_has_no_indices(tmp_path):
    (tmp_path / "a").write_text("1996 CD O\n\nRome NNP B-LOC\n10\u00a0000 CD O\n# # O\n")
    assert [sentence.text for sentence in read_sentences(tmp_path / "a", "utf-8")] == ["1996", "Rome 10\u00a0000 #"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", b"Ada B-PER\nplain words here\n", "line 2.*does not end in a tag"),
        ("a.txt", b"the O\n", "no named entities"),
        ("a.gz", gzip.compress(b"Ada B-PER\n" * 99)[:-9], "not a whole gzip"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(MboeError, match=message):
        mboe.fit("ner", tmp_path / name, lang="en", data=tmp_path / "data")
    assert not (tmp_path / "data").exists()


def test_rows_carry_the_type_and_keep_a_name_that_has_no_page(wiki):
    rows = Annotator(wiki, "nea", hub="ja").annotate(["", "😀 Then Anna Berg saw Venus there."], "en")
    assert rows["doc", "start", "text", "type", "qid", "hub_title"].rows() == [
        ("1", 7, "Anna Berg", "PER", None, None),
        ("1", 21, "Venus", "LOC", "Q1", "金星"),
    ]


def test_a_tagger_is_scored_and_is_replaced_only_by_force(tmp_path):
    names = senses.write_names(tmp_path / "names.txt")
    (other := tmp_path / "other.txt").write_text("Then O\nMarie B-PER\nCurie O\nsaw O\nVenus B-LOC\nthere O\n")
    scores = mboe.fit("ner", names, lang="en", data=tmp_path, test=other)
    assert scores["type", "names", "f1"].rows() == [("LOC", 1, 100), ("PER", 1, 0), ("all", 2, 50)]
    with pytest.raises(MboeError, match=r"names.txt.*--force"):
        mboe.fit("ner", other, lang="en", data=tmp_path)
    assert mboe.fit("ner", other, lang="en", data=tmp_path, force=True).rows() == [(1, 2)]


def test_a_hugging_face_tagger_reads_past_its_window(wiki, encoder, tmp_path):
    import torch
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    with pytest.raises(MboeError, match="not trained to tag"):
        Annotator(wiki, "nea", tagger=encoder).annotate(["Venus"], "en")
    model = AutoModelForTokenClassification.from_pretrained(encoder, id2label={0: "O", 1: "B-LOC"})
    with torch.no_grad():
        model.classifier.bias[1] = 100
    model.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(encoder).save_pretrained(tmp_path)
    rows = Annotator(wiki, "nea", tagger={"en": tmp_path}).annotate(["a " * 100 + "Venus", ""], "en")
    assert rows.drop_nulls("qid")["start", "qid", "type"].rows() == [(200, "Q1", "LOC")]
    assert Annotator(wiki, "nea", tagger=tmp_path, device="cpu").annotate(["Venus"], "en")["qid"].to_list() == ["Q1"]


def test_a_tagger_runs_on_the_device_that_is_named(wiki, encoder):
    with pytest.raises(MboeError, match="The device 'cuda:99' is not available"):
        Annotator(wiki, "nea", tagger=encoder, device="cuda:99").annotate(["Venus"], "en")
    with pytest.raises(MboeError, match="--device goes with --tagger"):
        Annotator(wiki, device="cpu")
