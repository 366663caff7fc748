"""What only a large wiki reaches, reached by lowering its limit and compared with the plain result."""

import shutil
from collections import Counter
from itertools import product

import numba
import numpy as np
import polars as pl
import pytest

import mboe
from mboe_annotate.batches import sections
from mboe_annotate.batches.columns import first_indexes
from mboe_annotate.batches.counters import borrowed_zeros
from mboe_annotate.esa import indexing, postings
from mboe_annotate.fits.saved import open_fitted
from mboe_annotate.fits.stages import Stages
from mboe_annotate.wifi.counts import LEFT, NEIGHBOUR_COUNT, RIGHT, Counts, links_beside
from mboe_annotate.wifi.settings import SETTINGS
from mboe_annotate.wifi.training import articles, counting, graph, learning
from mboe_core.folder import DataFolder
from mboe_core.native.random_access import clipped_searchsorted
from tests import wikis


@pytest.fixture
def refit(wiki, tmp_path):
    """Fit French again, in a copy, and return the plain fit and the new one."""
    data = shutil.copytree(wiki.path, tmp_path / "data", symlinks=True)

    def run(method):
        mboe.fit(method, lang="fr", data=data, force=True)
        return (open_fitted(DataFolder.at(path), "fr", method) for path in (wiki.path, data))

    return run


def lists(starts, values):
    return [part.tolist() for part in np.split(values, starts[1:-1])]


@pytest.mark.parametrize("method", ["wifi", "esa"])
def test_small_batches_and_mapped_counters_give_the_same_fit(refit, monkeypatch, method):
    monkeypatch.setattr(sections, "SLICE_BYTES", 300)
    monkeypatch.setattr(articles, "KEYS_AT_ONCE", 3)
    monkeypatch.setattr(graph, "BATCH_ROWS", 7)
    monkeypatch.setattr(postings, "TEXT_BYTES_PER_FILE", 200)
    monkeypatch.setattr(postings, "BUFFERED_POSTINGS", 20)
    for module in (counting, indexing):
        monkeypatch.setattr(
            module, "counting_into", lambda path, sizes, _, into=module.counting_into: into(path, sizes, 0)
        )
    plain, lowered = refit(method)
    assert plain.manifest == lowered.manifest
    assert all(np.array_equal(array, lowered.arrays[name]) for name, array in plain.arrays.items())


def test_a_hub_keeps_the_head_of_its_inlinks_and_its_whole_degree(refit, monkeypatch):
    monkeypatch.setattr(graph, "SETTINGS", SETTINGS._replace(context_inlinks=5))
    plain, lowered = (fit.arrays for fit in refit("wifi"))
    assert plain["degree"].max() > 5
    assert np.array_equal(lowered["degree"], plain["degree"])
    heads = [nodes[:5] for nodes in lists(plain["inlink_starts"], plain["inlinks"])]
    assert lists(lowered["inlink_starts"], lowered["inlinks"]) == heads


def test_words_beside_links_count_the_same_in_their_own_array(refit, monkeypatch):
    monkeypatch.setattr(counting, "SLOTS_PER_LINK", 1 << 14)  # so that no two pairs share a slot
    _, hashed = refit("wifi")
    monkeypatch.setattr(counting, "MAX_HASHED_LINKS", 0)
    _, apart = refit("wifi")
    assert len(apart["neighbours"]) > len(hashed["neighbours"]) == 0
    assert apart.manifest["scores"] == hashed.manifest["scores"]
    words = hashed.lexicon.scan(pl.Series(["et avec de inconnu"])).tokens.word
    pairs = list(product(words, (LEFT, RIGHT), range(len(hashed.lexicon.page_ids))))
    compiled = numba.njit(lambda counts, word, side, entity: links_beside(counts, word, side, entity))
    plain, exact = ([compiled(Counts.of(fit.arrays), *pair) for pair in pairs] for fit in (hashed, apart))
    assert sum(plain) > 100
    assert exact == plain


def test_pairs_are_counted_and_taken_out_again(tmp_path):
    distinct = np.sort(np.random.default_rng(0).integers(0, 1 << 64, 50, np.uint64))
    times = np.arange(50) % 4 + 1
    np.repeat(distinct, times).tofile(tmp_path / "pairs")
    counting.count_pairs(tmp_path / "pairs")
    pairs = np.fromfile(tmp_path / "pairs", np.uint64)
    assert np.array_equal(pairs[:-1] & NEIGHBOUR_COUNT, times)
    counting.add_tally({"neighbours": pairs}, [("neighbours", np.repeat(distinct, times // 2))], -1)
    assert np.array_equal(pairs[:-1] & NEIGHBOUR_COUNT, times - times // 2)


def test_a_capped_word_table_is_the_plain_one_folded(refit, monkeypatch):
    monkeypatch.setattr(counting, "MAX_WORD_BITS", 6)
    plain, capped = (fit.arrays["words"] for fit in refit("wifi"))
    assert np.array_equal(capped, plain.reshape(64, -1).sum(1))


def test_a_large_wiki_is_trained_on_a_bounded_part_of_the_same_order(wiki, tmp_path):
    english = Stages(DataFolder.at(wiki), "en", tmp_path).pin("en")
    plain = learning.Split.of(english, SETTINGS.training_characters)
    lowered = learning.Split.of(english, 10_000)
    assert len(set(plain.page_ids)) == len(plain.page_ids) == english.manifest["totals"]["texts"]
    assert np.array_equal([lowered.dev, lowered.test], [plain.dev, plain.test])
    all_folds, some_folds = (np.concatenate(split.folds) for split in (plain, lowered))
    assert 10 < len(some_folds) < len(all_folds) / 2
    assert np.array_equal(some_folds, all_folds[: len(some_folds)])


def test_a_phrase_with_many_candidates_counts_all_and_offers_the_heaviest(tmp_path):
    links = {number: number * 7 % 23 + 1 for number in range(2 * SETTINGS.max_senses)}
    pages = {f"Sense {number}": "" for number in links}
    pages["Page"] = " ".join(f"see [[Sense {number}|Thing]]" for number in Counter(links).elements())
    mboe.fit("wifi", lang="en", data=(kb := wikis.build(tmp_path, pages)))
    (offered,) = mboe.Annotator(kb, explain=True).annotate(["see Thing"], "en")["candidates"]
    commonness = {sense["title"]: sense["commonness"] for sense in offered if sense["source"] == "dictionary"}
    heaviest = Counter(links).most_common(SETTINGS.max_senses)
    assert commonness == pytest.approx({f"Sense {number}": count / sum(links.values()) for number, count in heaviest})

    lexicon = open_fitted(DataFolder.at(kb), "en", "wifi").lexicon
    keys, entities = (grid.ravel().astype(np.int32) for grid in np.mgrid[-1 : len(pages) + 1, -1 : len(pages)])
    found = articles.SenseIndex(lexicon, tmp_path).find(keys, entities)
    assert np.array_equal(found, lexicon.candidates_of(keys, entities))


def weights(fit):
    """The rows of term, weight and entity, in the index's order."""
    terms = np.repeat(fit.arrays["terms"], np.diff(fit.arrays["starts"]))
    return pl.DataFrame({"term": terms, "weight": fit.arrays["weight"], "entity": fit.arrays["entity"]})


@pytest.mark.parametrize("floor_slots", [2, 1024])
def test_a_term_keeps_its_strongest_articles(refit, monkeypatch, floor_slots):
    monkeypatch.setattr(sections, "SLICE_BYTES", 200)
    monkeypatch.setattr(postings, "MAX_POSTINGS", 3)
    monkeypatch.setattr(postings, "BUFFERED_POSTINGS", 10)
    monkeypatch.setattr(postings, "FLOOR_SLOTS", floor_slots)
    plain, lowered = map(weights, refit("esa"))
    assert plain.equals(plain.sort("term", -pl.col("weight"), "entity"))
    assert len(lowered) < len(plain)
    assert lowered.equals(plain.filter(pl.int_range(pl.len()).over("term") < 3))


def test_an_article_keeps_its_strongest_terms(refit, monkeypatch):
    monkeypatch.setattr(indexing, "MAX_ARTICLE_TERMS", 4)
    plain, lowered = (weights(fit).sort("entity", -pl.col("weight")) for fit in refit("esa"))
    assert lowered.join(plain, plain.columns, "anti").is_empty()
    assert lowered.drop("term").equals(plain.drop("term").filter(pl.int_range(pl.len()).over("entity") < 4))


def test_terms_that_share_a_slot_only_lose_idf(refit, monkeypatch):
    monkeypatch.setattr(indexing, "MAX_SLOT_BITS", 4)
    plain, lowered = (fit.arrays for fit in refit("esa"))
    assert np.array_equal(lowered["terms"], plain["terms"])
    assert ((lowered["idf"] > 0) & (lowered["idf"] <= plain["idf"])).all()
    assert lowered["idf"].sum() < plain["idf"].sum()


def test_zeros_are_lent_again_unless_the_block_failed():
    with borrowed_zeros(10, np.float64) as first:
        pass
    with pytest.raises(KeyboardInterrupt), borrowed_zeros(5, np.uint64) as second:  # noqa: PT012
        second[0] = 1
        raise KeyboardInterrupt
    assert np.shares_memory(first, second)
    with borrowed_zeros(5, np.uint64) as third:
        assert not third.any()


def test_the_searching_kernels_agree_with_plain_searches():
    random = np.random.default_rng(0)
    values = random.integers(0, 60, 700)
    bounds = np.array([0, 0, 1, 40, 650, 700])
    runs = zip(bounds, lists(bounds, values), strict=False)
    assert first_indexes(values, bounds).tolist() == [start + run.index(value) for start, run in runs for value in run]
    for size in (1, 2, 37):
        ordered = np.sort(random.integers(5, 55, size))
        assert np.array_equal(
            clipped_searchsorted(ordered, values), np.searchsorted(ordered, values).clip(max=size - 1)
        )
