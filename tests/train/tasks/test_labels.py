from collections import Counter

import pytest

from mboe import MboeError
from mboe_core.readers.documents import Document, Layout
from mboe_train.tasks.labelled import read_labelled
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


@pytest.mark.parametrize("mark", ["-1", "-100", "nan", "<NA>", "\\N", "__label__a __label__b"])
def test_what_is_no_class_is_refused_with_its_cause(tmp_path, mark):
    with pytest.raises(MboeError, match=r"missing label|fastText"):
        read(tmp_path, "a.csv", f"text,label\na,0\nb,2\nc,{mark}")


def test_an_empty_cell_of_entities_means_the_same_in_any_format(tmp_path):
    table = read(tmp_path, "a.csv", "text,label,entities\na,x,\nb,x,[]")
    lines = read(
        tmp_path, "a.jsonl", '{"text":"a","label":"x","entities":null}\n{"text":"b","label":"x","entities":[]}'
    )
    assert [document.entities for document in table] == [document.entities for document in lines] == [None, []]


@pytest.mark.parametrize("rare", ["b", ["a", "b"]])
def test_a_rare_class_is_in_the_development_data(rare):
    _, dev = hold_out([Document("", "", "en", label) for label in ["a"] * 196 + [rare] * 4])
    assert Counter(str(document.label) for document in dev) == {"a": 20, str(rare): 1}
