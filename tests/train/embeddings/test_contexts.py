"""The default entity vectors, which come from the words around links."""

import numpy as np
import pytest

import mboe
from mboe_core.folder import DataFolder
from mboe_core.native import strings
from mboe_dictionaries.entities.arrays import string_column
from mboe_dictionaries.entities.opening import open_index
from mboe_train.embeddings.link_contexts import (
    BUDGET_RANGE,
    MAX_CONTEXTS_PER_PAGE,
    contexts_per_root,
    open_link_contexts,
)
from mboe_train.embeddings.static import StaticEncoder, unit_length
from tests import wikis

SEA = "waves salt tide boats harbour"
SKY = "stars orbit comet planets moon"
ITEMS = {"Ab": "Q1", "Cd": "Q2", "Ef": "Q3", "Gh": "Q4", "Lonely": "Q5"}


def prose(topic, title):
    return f"{topic} {topic} [[{title}|it]] {topic} {topic}"


@pytest.fixture
def kb(tmp_path):
    """The entities' own pages are empty. Two are linked among words of the sea, two among those of the sky."""
    topics = {"Ab": SEA, "Cd": SEA, "Ef": SKY, "Gh": SKY}
    pages = dict.fromkeys(ITEMS, "") | {f"About {title}": prose(topic, title) for title, topic in topics.items()}
    pages["Again"] = f"{prose(SEA, 'Ab')} gulls {'far ' * 60}lighthouse"
    return wikis.build(tmp_path, pages, ITEMS)


def counted(kb, item):
    folder = DataFolder.at(kb)
    contexts = open_link_contexts(folder, "en")
    (row,) = open_index(folder, "en").by_item(np.array([item]))
    entries = slice(*contexts["starts"][row : row + 2])
    terms = strings.to_arrow(string_column(contexts, "term")).take(contexts["entries"][entries]).to_pylist()
    return dict(zip(terms, contexts["counts"][entries].tolist(), strict=True)), contexts["contexts"][row]


def test_a_term_counts_once_for_each_link_that_it_is_near(kb):
    counts, contexts = counted(kb, 1)
    assert (contexts, counts["salt"], counts["gulls"]) == (2, 2, 1)
    assert not {"lighthouse", "stars"} & set(counts)
    assert counted(kb, 5) == ({}, 0)


def test_entities_that_are_linked_among_the_same_words_are_neighbours(kb, encoder):
    table = mboe.embed("en", encoder=encoder, min_links=2, data=kb)
    kb.vectors(["Q3"], embeddings=table)  # now only Q1 and Q3 have vectors
    assert kb.lookup("Q2", "en")["neighbours"][0][0]["qid"] == "Q1"
    assert kb.lookup("Q4", "en", embeddings="contexts")["neighbours"][0][0]["qid"] == "Q3"


def test_a_lookup_never_waits_for_a_wikis_contexts_to_be_counted(kb, encoder):
    mboe.embed("en", encoder=encoder, min_links=1, data=kb)
    wikis.build(kb.path.parent, {"New": ""}, {"New": "Q9"}, "gd")
    assert kb.lookup("Q9", "gd")["neighbours"].to_list() == [None]
    assert not (DataFolder.at(kb).current("gd") / "contexts").exists()


def test_an_entity_with_no_links_has_the_vector_of_its_title(kb, encoder):
    name = mboe.embed("en", encoder=encoder, data=kb, min_links=1)
    table = kb.path / "embeddings" / name
    (vector,) = kb.vectors(["Q5"], "en", embeddings=name)
    (centre_file,) = table.glob("terms/en-*/centre")
    (title,) = StaticEncoder(table / "tokens", 64).encode(["Lonely"])
    assert vector == pytest.approx(unit_length(title - np.fromfile(centre_file, np.float32)), abs=1e-3)


def test_a_later_language_changes_no_vector_of_a_table_and_joins_the_next_one(kb, encoder):
    first = mboe.embed("en", encoder=encoder, min_links=2, data=kb)
    before = kb.vectors(["Q2"], embeddings=mboe.embed("en", encoder=encoder, min_links=1, name="whole", data=kb))
    pages = {"Cd": "", "New": "", "About": prose(SKY, "Cd")}
    wikis.build(kb.path.parent, pages, {"Cd": "Q2", "New": "Q9"}, "gd")
    assert np.array_equal(kb.vectors(["Q2"], "gd", embeddings=first), before)
    assert kb.vectors(["Q9"], "gd", embeddings=first).any()
    with pytest.raises(mboe.MboeError, match="--name"):
        mboe.embed("en", "gd", encoder=encoder, min_links=1, name="whole", data=kb)
    second = mboe.embed("en", encoder=encoder, min_links=1, data=kb)
    assert not np.allclose(kb.vectors(["Q2"], embeddings=second), before, atol=0.01)


def test_a_huge_wiki_keeps_to_the_budget_of_contexts():
    links = np.array([1, 100, 1_000_000])
    pages = np.array([50_000_000, 3_000_000, 100])
    per_page = np.minimum(np.minimum(links, MAX_CONTEXTS_PER_PAGE), contexts_per_root(links, pages) * np.sqrt(links))
    assert per_page @ pages == pytest.approx(BUDGET_RANGE[1], rel=0.03)
    assert per_page[-1] == MAX_CONTEXTS_PER_PAGE
