import csv
import json
from collections import Counter

import pytest

import mboe
from mboe import MboeError
from mboe_annotate.evaluation.corpus import documents_of, read_corpus
from mboe_annotate.evaluation.gold import read_gold
from mboe_annotate.evaluation.scoring import judge
from mboe_core.readers.documents import Layout
from tests import senses

TEXTS = {
    "en": {"a": "of Venus and Saturn.\nwith Pluto & Jupiter.", "b": "of Guitar."},
    "fr": {"a": "de Vénus et Saturne.\navec Camembert.", "b": "de Guitare et Clavier."},
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def by_line(folder):
    files = {"news-src.eng.txt": "en", "news-ref.fra-CA.txt": "fr"}
    files = {name: "\n".join(TEXTS[lang].values()).replace("\n", "\r\n") + "\r\n" for name, lang in files.items()}
    return write(folder, files | {"DOCUMENT_IDS.tsv": "a\na\nb\n\n"})


def tei(folder, wrap="{}"):
    for lang, texts in TEXTS.items():
        for name, text in texts.items():
            head, *lines = text.replace("&", "&amp;").replace("é", "%eacute%").split("\n")
            body = f"<head>{head}</head>" + wrap.format("".join(f"<p>{line}</p>" for line in lines))
            xml = f'<TEI.2 n="{name}" lang="{lang}"><teiHeader><p>x</p></teiHeader><text><body>{body}</body></text></TEI.2>'
            write(folder, {f"{lang}/1999/jrc{name}-{lang}.xml": xml})
    return folder


def table(folder):
    rows = [{"id": name, "lang": lang, "text": text} for lang in TEXTS for name, text in TEXTS[lang].items()]
    return write(folder, {"corpus.jsonl": "\n".join(map(json.dumps, rows))}) / "corpus.jsonl"


@pytest.mark.parametrize("layout", [by_line, tei, lambda folder: tei(folder, '<div type="body">{}</div>'), table])
def test_every_layout_gives_the_same_documents(tmp_path, layout):
    corpus = read_corpus(layout(tmp_path), Layout())
    assert {lang: {doc.id: doc.text for doc in documents_of(corpus, lang, ["a", "b"])} for lang in corpus} == TEXTS


def test_overlap_is_the_share_of_the_hubs_links_that_are_found_again(wiki, tmp_path):
    rows = mboe.compare(table(tmp_path), data=wiki, plots=tmp_path / "plots")
    french = rows.filter(method="wifi", lang="fr")
    assert french["links", "hub_links", "common", "overlap", "jaccard", "chance"].row(0) == (2, 2.5, 1.5, 60, 50, 0)
    assert (
        rows.filter(method="nea", lang="fr")["note"][0]
        == f"not fitted; run `mboe fit ner --lang fr --data {wiki.path}`"
    )
    assert sorted(path.name for path in (tmp_path / "plots").iterdir()) == ["links.png", "overlap.png"]
    assert mboe.compare(table(tmp_path), data=wiki, methods=["esa"], shared=True)["overlap"][1] > rows["overlap"][-1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"c.en": "a\nb\n", "c.fr": "a\n"}, "not aligned.*c.en has 2, c.fr has 1"),
        ({"c.fr": "a\n", "c.ja": "a\n"}, "no documents in 'en'.*--hub"),
        ({"notes.txt": "a"}, "has a language in its name"),
        ({"c.csv": "id,lang,text\n1,en,a\n2,fr,b\n"}, "not aligned"),
        ({"c.csv": "id,lang,text\n1,en,a\n1,en,b\n"}, "twice"),
        ({"c.csv": "lang,text\nen,a\n"}, "has no id"),
        ({"a.xml": '<TEI.2 n="1" lang="en"><text>'}, "not whole XML"),
        ({"a.xml": '<?xml version="1.0" encoding="Shift_JIS"?><TEI.2/>'}, "not whole XML in UTF-8"),
    ],
)
def test_a_misaligned_corpus_is_refused_with_its_cause(wiki, tmp_path, files, message):
    with pytest.raises(MboeError, match=message):
        mboe.compare(write(tmp_path, files) / ("c.csv" if "c.csv" in files else ""), data=wiki)


def test_verdicts_on_a_sample_come_back_as_precision(wiki, tmp_path):
    corpus = table(tmp_path)
    sample = tmp_path / "sample.csv"
    mboe.compare(corpus, data=wiki, methods=["wifi"], sample=sample, sample_size=4)
    rows = list(csv.DictReader(sample.read_text("utf-8-sig").splitlines()))
    assert Counter(row["lang"] for row in rows) == {"en": 4, "fr": 4}
    with pytest.raises(MboeError, match="no verdicts are lost"):
        mboe.compare(corpus, data=wiki, sample=sample)
    with sample.open("w") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(
            row | {"verdict": v} for row, v in zip(rows, ["Yes", "no", "1.0", "y", "", "", "N", "TRUE"], strict=True)
        )
    judged = mboe.compare(corpus, data=wiki, methods=["wifi"], verdicts=sample, plots=tmp_path)
    assert judged["lang", "judged", "precision", "correct"].rows() == [("en", 4, 75, 1.875), ("fr", 2, 50, 1)]
    assert (tmp_path / "precision.png").exists()
    with pytest.raises(MboeError, match="No verdict is on a link of this comparison"):
        mboe.compare(corpus, data=wiki, methods=["esa"], verdicts=sample)


def test_verdicts_are_utf8_whatever_the_corpus_is(wiki, tmp_path):
    corpus = table(tmp_path)
    sample = tmp_path / "sample.csv"
    corpus.write_text(corpus.read_text(), "utf-16")
    settings = {"data": wiki, "methods": ["wifi"], "encoding": "utf-16"}
    mboe.compare(corpus, sample=sample, sample_size=1, **settings)
    judged = sample.read_text("utf-8-sig").replace(",\n", ",yes\n")
    sample.write_text(judged)
    assert mboe.compare(corpus, verdicts=sample, **settings)["precision"].to_list() == [100, 100]
    sample.write_text(judged, "utf-16")
    with pytest.raises(MboeError, match="Save it as UTF-8") as error:
        mboe.compare(corpus, verdicts=sample, **settings)
    assert "--encoding" not in str(error.value)


def test_of_two_files_in_a_language_the_one_named_like_the_others_is_read(tmp_path, capsys):
    corpus = read_corpus(write(tmp_path, {"a.en.txt": "other", "b.en.txt": "yes", "b.fr.txt": "oui"}), Layout())
    assert corpus == {"en": {"0": "yes"}, "fr": {"0": "oui"}}
    assert "Left out a.en.txt" in capsys.readouterr().err


LABELS = [
    {"id": 0, "span": [0, 9], "entity_id": "Q1"},
    {"id": 1, "span": [0, 4], "entity_id": "Q2", "parent": 0},
    {"id": 2, "span": [5, 9], "entity_id": "Q3", "parent": 0},
    {"id": 3, "span": [10, 11], "entity_id": "Q4", "optional": True},
    {"id": 4, "span": [12, 13], "entity_id": "<NIL>"},
    {"id": 5, "span": [14, 15], "entity_id": "DATETIME"},
    {"id": 6, "span": [30, 31], "entity_id": "Q5"},
]


@pytest.mark.parametrize(
    ("links", "held", "counts"),
    [
        ({(0, 9): "Q1"}, "1234", {"gold": 1, "correct": 1}),
        ({(0, 4): "Q2", (5, 9): "Q3"}, "1234", {"gold": 1, "correct": 1}),
        ({(0, 4): "Q2"}, "1234", {"gold": 1, "missed": 1}),
        ({(0, 9): "Q7"}, "1234", {"gold": 1, "wrong_entity": 1}),
        ({(0, 8): "Q1"}, "1234", {"gold": 1, "missed": 1, "spurious": 1}),
        ({(10, 11): "Q4", (30, 31): "Q7"}, "4", {}),
        ({(10, 11): "Q7", (12, 13): "Q7", (14, 15): "Q7"}, "47", {"wrong_entity": 1, "spurious": 2}),
        ({(10, 11): "Q7", (12, 13): "Q7", (14, 15): "Q7"}, "4", {"wrong_entity": 1}),
        ({(0, 9): "Q7"}, "2", {}),
        ({}, "23", {"gold": 1, "missed": 1}),
    ],
)
def test_links_are_judged_by_elevants_rules(tmp_path, links, held, counts):
    line = json.dumps({"text": "x" * 40, "evaluation_span": [0, 20], "labels": LABELS})
    [gold] = read_gold(write(tmp_path, {"gold.jsonl": line}) / "gold.jsonl", "utf-8")
    assert judge(gold, links, {f"Q{digit}" for digit in held}) == counts


def test_gold_keys_may_be_in_any_case_and_offsets_in_any_form(tmp_path):
    line = json.dumps({"Text": "abc", "Labels": [{"Span": ["0", 2.0], "Entity_ID": "Q1", "Optional": True}]})
    [gold] = read_gold(write(tmp_path, {"gold.jsonl": line}) / "gold.jsonl", "utf-8")
    assert [(label.span, label.qid, label.is_optional) for label in gold.labels] == [((0, 2), "Q1", True)]


def test_score_sets_the_wikifier_beside_the_most_common_sense(wiki, tmp_path):
    spans = {(3, 9): "Q6", (14, 21): senses.SINGER, (25, 30): "Q7", (35, 40): "Q999"}
    labels = [{"span": span, "entity_id": qid} for span, qid in spans.items()]
    write(tmp_path, {"gold.jsonl": json.dumps({"text": "of Guitar and Mercury of Piano and Queen.", "labels": labels})})
    rows = mboe.score(tmp_path / "gold.jsonl", data=wiki)
    assert rows["entities", "system", "gold", "correct", "missed", "wrong_entity"].rows() == [
        ("all", "wifi", 4, 3, 1, 0),
        ("all", "most common sense", 4, 2, 1, 1),
        ("held", "wifi", 3, 3, 0, 0),
        ("held", "most common sense", 3, 2, 0, 1),
    ]
    assert rows["f1"].to_list() == pytest.approx([600 / 7, 400 / 7, 100, 200 / 3])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([{"span": [0, 9], "entity_id": "Q1"}], "outside its text"),
        ([{"span": [0, 1]}], "'entity_id' is missing"),
        ([{"id": 0, "span": [0, 1], "entity_id": "Q1", "parent": 0}], "own parents"),
        ([{"span": [0, 1], "entity_id": "Paris"}], "'Paris' is not a QID"),
        ([{"span": [0, float("inf")], "entity_id": "Q1"}], "not two whole numbers"),
        ([{"span": [0, 1], "entity_id": "Q1", "optional": "false"}], "true or false"),
        ([], "no gold links"),
    ],
)
def test_bad_gold_is_refused_with_its_cause(wiki, tmp_path, labels, message):
    with pytest.raises(MboeError, match=message):
        mboe.score(write(tmp_path, {"g": json.dumps({"text": "ab", "labels": labels})}) / "g", data=wiki)


def test_a_few_faulty_labels_are_skipped_with_the_links_on_them(wiki, tmp_path, capsys):
    labels = [{"id": at, "span": [3, 9], "entity_id": "Q6"} for at in range(4)]
    labels += [
        {"id": 4, "span": [14, 19], "entity_id": "QANTITY"},
        {"id": 5, "span": [14, 16], "entity_id": "Q1", "parent": 4},
        {"id": 6, "span": [0, 2], "entity_id": "Q1", "parent": 20},
    ]
    write(tmp_path, {"gold.jsonl": json.dumps({"text": "of Guitar and Piano.", "labels": labels})})
    assert mboe.score(tmp_path / "gold.jsonl", data=wiki)["gold", "correct", "spurious"].row(0) == (4, 4, 0)
    assert "Skipped 3 of 7 labels" in capsys.readouterr().err
