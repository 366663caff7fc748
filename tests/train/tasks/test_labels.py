import json
from collections import Counter

import pytest

from mboe import Classifier, MboeError
from mboe_core.readers.documents import Document, Layout
from mboe_train.tasks.labelled import is_matrix, normalise_labels, read_labelled, warn_of_labels
from mboe_train.tasks.task import hold_out


def read(folder, name, text):
    (folder / name).write_text(text)
    return read_labelled(folder / name, Layout("en"))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", 'text,labels\na,"[1, 0, 0]"\nb,"[0, 1, 1]"', [["0"], ["1", "2"]]),
        ("a.csv", "text,label\na,[1. 0.]\nb,[False  True]", [["0"], ["1"]]),
        ("a.jsonl", '{"text":"a","labels":[true,false]}\n{"text":"b","labels":[0.0,0.0]}', [["0"], []]),
        ("a.jsonl", '{"text":"a","labels":[0,1]}\n{"text":"b","labels":[1]}', [["0", "1"], ["1"]]),
        ("a.jsonl", '{"text":"a","label":{"x":1.0,"y":0.0}}', [["x"]]),
        ("a.tsv", "text\tlabels\na\t{'x': False, 'y': True}\nb\t{\"x\": true}", [["y"], ["x"]]),
        ("a.csv", "text,label\na,-1\nb,0\nc,1", ["-1", "0", "1"]),
    ],
)
def test_labels_are_read_as_other_libraries_write_them(tmp_path, name, text, expected):
    assert [document.label for document in read(tmp_path, name, text)] == expected


@pytest.mark.parametrize("mark", ["-1", "-100", "nan", "<NA>", "\\N"])
def test_what_is_no_class_is_refused_with_its_cause(tmp_path, mark):
    with pytest.raises(MboeError, match="missing label"):
        read(tmp_path, "a.csv", f"text,label\na,0\nb,2\nc,{mark}")


@pytest.mark.parametrize("odd", ["[0, 1, -1]", "[0.1, 0.9, 0]", "[0, null, 1]", "[0, 2, 0]", "[0, 1]"])
def test_the_values_of_a_matrix_never_become_classes(tmp_path, odd):
    with pytest.raises(MboeError, match="each of 3 classes, and document 2 has"):
        read(tmp_path, "a.csv", f'text,labels\na,"[1, 0, 0]"\nb,"[0, 0, 1]"\nc,"{odd}"')
    assert is_matrix([[1, 0, 0], [0, 0, 1], json.loads(odd)])


@pytest.mark.parametrize(
    "labels", [[[0, 1], [1, 2]], [[0], [1]], [[0, 1], [1]], [[3, 3], [1, 2, 2]], [["a", "a"]], [[]]]
)
def test_lists_of_classes_are_no_matrix(labels):
    assert not is_matrix(labels)


@pytest.mark.parametrize(
    ("labels", "doubt"),
    [([0, 2, -1], "missing label"), ([[0], [1, -100]], "missing label"), (["sports", "Sports "], "spell them alike")],
)
def test_labels_from_python_are_kept_and_get_the_same_doubts(towns, encoder, capsys, labels, doubt):
    model = Classifier(towns, encoder=encoder, recipe="quick-text").fit(["a"] * 2 * len(labels), labels * 2)
    assert doubt in capsys.readouterr().err
    assert len(model.classes_) == (2 if doubt == "spell them alike" else 3)


def test_an_empty_cell_of_entities_means_the_same_in_any_format(tmp_path):
    table = read(tmp_path, "a.csv", "text,label,entities\na,x,\nb,x,[]")
    lines = read(
        tmp_path, "a.jsonl", '{"text":"a","label":"x","entities":null}\n{"text":"b","label":"x","entities":[]}'
    )
    assert [document.entities for document in table] == [document.entities for document in lines] == [None, []]


@pytest.mark.parametrize("rare", ["b", ["a", "b"]])
def test_a_rare_class_is_in_the_development_data(rare):
    _, dev = hold_out([Document("", str(n), "en", label) for n, label in enumerate(["a"] * 196 + [rare] * 4)])
    assert Counter(str(document.label) for document in dev) == {"a": 20, str(rare): 1}


@pytest.mark.parametrize(
    ("joined", "separator"),
    [
        ("politics#sport", "#"),
        ("sport / politics", "/"),
        ("Politics_sport", "_"),
        ("sport::sci-fi::politics", "::"),
        ("sport politics", " "),
        ("sport and politics", "and"),
        ("sport[SEP]politics", "[SEP]"),
        ("sport、politics", "、"),
    ],
)
def test_a_label_that_joins_others_gets_a_warning_with_its_separator(tmp_path, capsys, joined, separator):
    normalise_labels([read(tmp_path, "a.tsv", f"text\tlabels\na\tsport\nb\tpolitics\nc\tsci-fi\nd\t{joined}")])
    assert f"{joined!r} is other labels joined by {separator!r}" in " ".join(capsys.readouterr().err.split())


def test_joined_labels_from_python_get_the_warning_too(capsys):
    warn_of_labels([Document("", "text", "en", label) for label in ("sport", "politics", "{politics,sport}")])
    assert "joined by ','" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("labels", [["1", "1.5", "5"], ["sport", "sport/tennis"], ["a", "#a"], ["1", "-1", "0"]])
def test_a_label_that_only_has_a_sign_in_it_gets_none(capsys, labels):
    warn_of_labels([Document("", "text", "en", label) for label in labels])
    assert "joined" not in capsys.readouterr().err
