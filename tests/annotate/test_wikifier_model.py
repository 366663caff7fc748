"""The wikifier's kernels and its objective, each beside a naive version."""

import math

import lightgbm
import numpy as np
import polars as pl
import pytest

import mboe
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.wifi import relatedness
from mboe_annotate.wifi.candidates import CANDIDATE, Evidence, merged
from mboe_annotate.wifi.counts import Graph
from mboe_annotate.wifi.model import MAX_LEAVES, Forest, confidences, tree_scores
from mboe_annotate.wifi.settings import SETTINGS
from mboe_annotate.wifi.training.articles import Articles, SenseIndex
from mboe_annotate.wifi.training.boosting import Examples, gradients
from mboe_annotate.wifi.training.labels import DISPUTED, Proposed, labels_of
from mboe_annotate.wifi.training.validation import calibration_error
from mboe_annotate.wifi.words import blank_text
from mboe_core.folder import DataFolder
from tests import wikis


def candidates_on(spans, entities):
    candidates = np.zeros(len(spans), CANDIDATE)
    candidates["first"], candidates["last"] = np.transpose(spans)
    candidates["entity"] = entities
    return candidates


def test_trees_predict_what_lightgbm_does():
    random = np.random.default_rng(0)
    matrix = np.column_stack([random.normal(size=(3001, 3)), random.integers(0, 3, 3001)]).astype(np.float32)
    target = np.sin(3 * matrix[:, 0]) * matrix[:, 1] + matrix[:, 3]
    booster = lightgbm.train({"num_leaves": MAX_LEAVES, "verbosity": -1}, lightgbm.Dataset(matrix, target), 20)
    forest = Forest.of_dump(booster.dump_model()["tree_info"])
    assert tree_scores(forest, matrix) == pytest.approx(booster.predict(matrix))


def test_two_generators_give_one_candidate_with_the_evidence_of_both():
    known = candidates_on([(3, 4), (1, 3)], [7, 8])
    known["prior"] = known["evidence"][:, Evidence.DICTIONARY] = 0.25
    short = candidates_on([(3, 4), (3, 4)], [8, 7])
    short["prior"] = short["evidence"][:, Evidence.SHORT_FORM] = 0.5
    both = merged([known, short])
    assert both[["first", "entity", "prior"]].tolist() == [(1, 8, 0.25), (3, 7, 0.5), (3, 8, 0.5)]
    assert both["evidence"][1, [Evidence.DICTIONARY, Evidence.SHORT_FORM]].tolist() == [0.25, 0.5]


def test_a_span_is_a_link_only_so_far_as_no_longer_one_over_it_is():
    candidates = candidates_on([(1, 2), (1, 3), (1, 3), (2, 3), (4, 5)], range(5))
    calibrated = confidences(candidates, np.array([0.5, 0.6, 0.2, 1, 0.5]), 6)
    best = calibrated[[0, 1, 3, 4]]
    odds = best / (1 - best) / SETTINGS.calibration
    assert odds / (1 + odds) == pytest.approx([0.1, 0.6, 0.2, 0.5])
    assert calibrated[2] == pytest.approx((1 - calibrated[1]) / 2)


def test_a_short_form_has_the_sense_that_its_full_name_has():
    candidates = candidates_on([(1, 3), (1, 3), (5, 6), (5, 6), (5, 6)], [7, 8, 7, 8, 9])
    candidates["antecedent"][2:4] = 1
    calibrated = confidences(candidates, np.array([0.1, 0.3, 0.5, 0.3, 0.1]), 7)
    assert calibrated[2:] / calibrated[4] == pytest.approx([2, 6 * SETTINGS.calibration, 1])


def test_a_short_form_is_no_link_so_far_as_its_full_name_has_no_page():
    candidates = candidates_on([(1, 3), (1, 3), (5, 6), (7, 8)], [7, -1, 7, 8])
    candidates["antecedent"][2] = 1
    calibrated = confidences(candidates, np.array([0.2, 0.6, 0.8, 0.2]), 9)
    assert calibrated[2] == pytest.approx(calibrated[3])


def test_the_gradient_is_that_of_the_likelihood_of_the_editors_labels():
    span = np.array([0, 0, 1, 1, 1])
    is_right = np.array([False, True, False, False, False])
    link_rate = np.array([1, 1, 0.5, 0.1, 1])
    examples = Examples(None, None, None, is_right, link_rate, np.array([2, 2, 3, 3, 3]))

    def loss(scores):
        labelled, silent = (np.exp(part) / (1 + np.exp(part).sum()) for part in (scores[:2], scores[2:]))
        return -2 * math.log(labelled[1]) - 3 * math.log(1 - silent @ link_rate[2:])

    scores = np.random.default_rng(0).normal(size=5)
    numerical = [(loss(scores + step) - loss(scores - step)) / 2e-6 for step in 1e-6 * np.eye(5)]
    assert gradients(examples, span, scores, None)[0] == pytest.approx(numerical, abs=1e-6)


def test_calibration_error_weighs_each_bins_gap_by_its_links():
    confidence = np.array([0.65, 0.65, 0.95, 0.95, 0.95, 1])
    is_right = np.array([True, False, True, True, True, True])
    assert calibration_error(confidence, is_right) == pytest.approx((2 * 0.15 + 3 * 0.05) / 6)


def related(wiki, inlinks, hidden, term_count):
    """Return the features of one candidate for each list of inlinks. The first few are the context's terms."""
    degree = np.array(list(map(len, inlinks)), np.int32)
    heads = [nodes[: SETTINGS.context_inlinks] for nodes in inlinks]
    starts = np.cumsum([0, *map(len, heads)])
    graph = Graph.of({"inlinks": np.concatenate(heads), "inlink_starts": starts, "degree": degree, "hidden": hidden})
    hidden.flags.writeable = False
    lexicon = Engine(DataFolder.at(wiki), Linking()).linker("en").lexicon
    text = blank_text(lexicon.scan(pl.Series([" ".join("abcdefghijkl")])))
    candidates = candidates_on([(token, token + 1) for token in range(1, len(inlinks) + 1)], range(len(inlinks)))
    candidates["evidence"][:term_count, [Evidence.DICTIONARY, Evidence.COMMONNESS]] = 1
    out = np.zeros(len(candidates), [(name, np.float32) for name in relatedness.RELATEDNESS_FEATURES])
    relatedness.add_relatedness(graph._replace(hidden=hidden), text, candidates, out)
    return out[term_count:]


def naive_relatedness(one, other, hidden):
    first, second = (set(nodes[~hidden[nodes]]) for nodes in (one, other))
    small, large = sorted((len(first), len(second)))
    both = len(first & second)
    return max(1 - math.log(large / both) / math.log(len(hidden) / small), 0) if both else 0


def test_relatedness_is_milne_and_wittens_without_the_hidden_articles(wiki):
    random = np.random.default_rng(1)
    lists = [np.sort(random.choice(200, random.integers(5, 60), replace=False)).astype(np.int32) for _ in range(12)]
    hidden = random.random(200) < 0.2
    found = related(wiki, lists, hidden, 4)
    naive = np.array([[naive_relatedness(nodes, term, hidden) for term in lists[:4]] for nodes in lists[4:]])
    assert found["related_beside"] == pytest.approx(naive[:, -1], abs=1e-6)
    assert found["most_related"] == pytest.approx(naive.max(1), abs=1e-6)


def test_relatedness_from_the_heads_of_inlinks_is_near_that_from_all(wiki):
    random = np.random.default_rng(0)
    topic = random.random(50_000) < 0.1
    hidden = random.random(len(topic)) < 0.05
    chances = (np.where(topic, share, 0.02) for share in (0.9, 0.8, 0.7, 0.6))
    lists = [np.flatnonzero(random.random(len(topic)) < chance).astype(np.int32) for chance in chances]
    assert min(map(len, lists)) > SETTINGS.context_inlinks
    found = related(wiki, lists, hidden, 1)
    naive = [naive_relatedness(nodes, lists[0], hidden) for nodes in lists[1:]]
    assert found["most_related"] == pytest.approx(naive, rel=0.1)
    assert found["generality"] == pytest.approx([np.sum(~hidden[nodes]) for nodes in lists[1:]], rel=0.1)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Return a function from the title of an article to its labels, as pairs of a text and a title."""
    folder = tmp_path_factory.mktemp("labels")
    pages = dict.fromkeys(("Apple", "Apple pie", "Jordan"), "")
    pages |= dict.fromkeys(("Michael Jordan", "Marie Curie"), "[[Category:Living people]]")
    pages |= {
        "Repeats": "It is an [[apple]] in an [[apple pie]], so an apple is in an apple pie.",
        "Short form": "So [[Marie Curie]] won, and Curie left.",
        "Both": "So [[Michael Jordan]] flew to [[Jordan]], and Jordan won.",
        "Silence": "So Marie Curie left.",
    }
    mboe.fit("wifi", lang="en", data=(kb := wikis.build(folder, pages)), workers=1)
    wiki = Engine(DataFolder.at(kb), Linking()).linker("en").wiki
    index = SenseIndex(wiki.lexicon, folder)

    def labels(title):
        page_id = kb.lookup(title, "en")["page_id"][0]
        texts = kb.sql(f"select page_id, text from texts where page_id = {page_id}")
        links = kb.sql(f"from links where source_id = {page_id} order by start")
        articles = Articles.of(index, texts.to_arrow(), links.to_arrow())
        found = sorted(zip(*labels_of(Proposed.of_whole(wiki, articles), articles), strict=True))
        return [
            (texts["text"][0][start:stop], wiki.lexicon.page_of(entity)[1] if entity >= 0 else entity)
            for start, stop, entity in found
        ]

    return labels


@pytest.mark.parametrize(
    ("title", "labels"),
    [
        ("Repeats", [("apple", "Apple"), ("apple pie", "Apple pie")] * 2),
        ("Short form", [("Marie Curie", "Marie Curie"), ("Curie", "Marie Curie")]),
        ("Both", [("Michael Jordan", "Michael Jordan"), ("Jordan", "Jordan"), ("Jordan", DISPUTED)]),
        ("Silence", []),
    ],
)
def test_labels_come_from_the_links_of_the_same_article(labelled, title, labels):
    assert labelled(title) == labels
