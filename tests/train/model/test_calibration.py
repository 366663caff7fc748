import numpy as np
import pytest

from mboe_train.error_analysis import calibration_error
from mboe_train.model.calibration import Calibrator, Scores
from mboe_train.model.labels import LabelSet
from mboe_train.training.calibrating import HeldOut, calibrated_stacking, fit_distance, fit_fallback

LABELS = LabelSet([0, 1, 2], multi_label=False)
WIDTH = 20


def text_scores(vectors):
    """Far too confident."""
    return 10 * vectors[:, :3]


def documents(random, count, is_readable=True):
    """A readable text's first dimensions lean towards its label. An unreadable one is noise, twice as wide."""
    gold = random.integers(3, size=count)
    vectors = random.normal(size=(count, WIDTH))
    vectors = vectors + 1.5 * np.eye(WIDTH)[gold] if is_readable else 2 * vectors
    bags = np.eye(3)[gold] + random.normal(size=(count, 3))
    return gold, Scores(text_scores(vectors), bags, vectors)


@pytest.fixture(scope="module")
def calibrator():
    random = np.random.default_rng(0)
    gold, scores = documents(random, 600)
    held_out = HeldOut(LABELS, scores, np.eye(3)[gold], np.ones(600))
    scrambled = documents(random, 100, is_readable=False)[1]._replace(bag=scores.bag[:100])
    stacking = calibrated_stacking(held_out)
    fallback = fit_fallback(held_out, stacking, scrambled, scores.text_vectors)
    return Calibrator.from_arrays(Calibrator(stacking, fallback).arrays())


@pytest.mark.parametrize("is_readable", [True, False])
def test_confidence_matches_accuracy_whether_or_not_the_text_can_be_read(calibrator, is_readable):
    gold, scores = documents(np.random.default_rng(1), 5000, is_readable)
    probabilities = LABELS.probabilities(calibrator.logits(scores))
    is_right = probabilities.argmax(1) == gold
    assert calibration_error(probabilities.max(1), is_right) < 0.06
    better_source = scores.text if is_readable else scores.bag
    assert is_right.mean() > (better_source.argmax(1) == gold).mean() - 0.02


def test_new_vectors_are_at_a_distance_of_one_even_with_fewer_documents_than_dimensions():
    random = np.random.default_rng(0)
    distance, leave_one_out = fit_distance(random.normal(size=(60, 100)))
    assert leave_one_out.mean() == pytest.approx(1)
    assert distance.of(random.normal(size=(500, 100))).mean() == pytest.approx(1, abs=0.1)


def test_calibrating_a_network_of_text_alone_changes_its_confidence_and_no_label():
    gold, scores = documents(np.random.default_rng(0), 600)
    scores = scores._replace(text=scores.text + np.array([3, 0, 0]), bag=0 * scores.bag)
    logits = calibrated_stacking(HeldOut(LABELS, scores, np.eye(3)[gold], np.ones(600)), refits_bias=False).logits(
        scores
    )
    assert np.array_equal(logits.argmax(1), scores.text.argmax(1))
    assert calibration_error(LABELS.probabilities(logits).max(1), logits.argmax(1) == gold) < 0.06


def test_the_text_keeps_a_say_though_the_bag_explains_every_held_out_label():
    gold, scores = documents(np.random.default_rng(0), 30)
    scores = scores._replace(text=-scores.text, bag=np.eye(3)[gold])
    stacking = calibrated_stacking(HeldOut(LABELS, scores, np.eye(3)[gold], np.ones(30)), refits_bias=False)
    assert np.array_equal(stacking.logits(scores._replace(bag=0 * scores.bag)).argmax(1), scores.text.argmax(1))
