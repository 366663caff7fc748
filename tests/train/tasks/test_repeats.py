import pytest

from mboe import Classifier
from mboe_core.readers.documents import Document
from mboe_train.tasks.task import Task
from tests import towns as made

REPEATED = "a quiet evening with nothing else to report"


def weights_of(rows):
    documents = [Document(str(at), text, "en", label, weight=weight) for at, (text, label, weight) in enumerate(rows)]
    return [(row.text, row.label, row.weight) for row in Task("t", "en", documents, []).deduplicated().train]


def test_a_repeated_text_counts_once_and_its_labels_keep_their_shares(capsys):
    rows = [("<p>Won</p>", "politics", 1), *[("won ", "sports", 1)] * 4, ("Lost", "sports", 1), ("Lost", "sports", 3)]
    assert weights_of(rows) == [("<p>Won</p>", "politics", 0.25), ("won ", "sports", 1), ("Lost", "sports", 3)]
    told = " ".join(capsys.readouterr().err.split())
    assert "Texts with conflicting labels: 1. The rows of 'won ' have 'sports' in 4, 'politics' in 1." in told


def test_repeats_that_agree_are_no_conflict(capsys):
    assert weights_of([("Won", ["a", "b"], 1), ("Won", ["b", "a"], 1), ("Won", ["c"], 0)]) == [("Won", ["a", "b"], 1)]
    assert "conflicting" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "endings", [[""] * 10, list("0123456789"), ["1", *[""] * 9]], ids=["exactly", "nearly", "both"]
)
@pytest.mark.parametrize(("majority", "minority"), [("red", "blue"), ("blue", "red")])
def test_the_majority_label_of_a_repeated_text_is_predicted(towns, encoder, majority, minority, endings):
    texts, labels = made.examples("en", 30, [0, 2, 3, 5])
    repeats = [f"{REPEATED} {ending}" for ending in endings]
    model = Classifier(towns, recipe="entities", sentence_encoder=encoder)
    entities = [None] * len(texts) + [["Q2"]] * len(repeats)
    model.fit(texts + repeats, [*labels, minority, *[majority] * 9], entities=entities)
    assert model.predict(repeats[:1], entities=[["Q2"]]).tolist() == [majority]
