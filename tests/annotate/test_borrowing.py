"""A small wiki links the names that only a larger one has pages for."""

import json
import shutil

import numba
import numpy as np
import pytest
import spacy
from hypothesis import given, strategies as st

import mboe
from mboe_annotate.wifi.borrowing import transliteration as model
from mboe_annotate.wifi.borrowing.loan import hash_index, rows_of
from tests import wikis
from tests.borrowers import ITEMS, PEOPLE, SHARED, TOWNS, cyrillic

OWN = TOWNS[0]
LENT = TOWNS[SHARED]
TEXT = f"Она живёт в {cyrillic(OWN)}е, а не в {cyrillic(LENT)}е."


def titles(data, **settings):
    return mboe.Annotator(data, **settings).annotate([TEXT], "ru")["title"].to_list()


@pytest.fixture
def data(borrowers, tmp_path):
    return shutil.copytree(borrowers.path, tmp_path / "data", symlinks=True)


def test_a_borrowed_link_has_a_qid_a_type_and_a_title_but_no_page(borrowers):
    annotator = mboe.Annotator(borrowers, hub="en")
    own, lent = annotator.link([TEXT], "ru")[0]
    assert (own.title, own.page_id is None) == (cyrillic(OWN), False)
    assert (lent.qid, lent.type, lent.title, lent.page_id) == (ITEMS[LENT], "LOC", LENT, None)
    assert (lent.text, lent.hub_url) == (f"{cyrillic(LENT)}е", f"https://en.wikipedia.org/wiki/{LENT}")
    assert annotator.annotate([TEXT], "ru").rows() == [own[:-1], lent[:-1]]


def test_the_script_and_the_endings_are_learned_from_the_shared_titles(borrowers):
    texts = [f"Она живёт в {cyrillic(town)}е теперь." for town in TOWNS[SHARED:]]
    texts += [f"Потом {cyrillic(person)} сказал это." for person in PEOPLE[SHARED:]]
    links = mboe.Annotator(borrowers).link(texts, "ru")
    found = [[link.title for link in of_text] for of_text in links]
    wanted = [[title] for title in (*TOWNS[SHARED:], *PEOPLE[SHARED:])]
    assert sum(map(list.__eq__, found, wanted)) >= 0.75 * len(wanted)


@pytest.mark.parametrize("word", ["Жуфхыщ Цюэ", "Лантерн", cyrillic(LENT).lower()])
def test_an_unknown_name_a_common_thing_and_a_word_in_lower_case_are_not_borrowed(borrowers, word):
    assert mboe.Annotator(borrowers).link([f"Потом {word} сказал это."], "ru") == [[]]


def test_explaining_names_the_generator(borrowers):
    rows = mboe.Annotator(borrowers, explain=True).annotate([TEXT], "ru").filter(title=LENT)
    assert rows["candidates"].item()[0]["source"] == "borrowed"


def test_a_borrowed_name_is_tracked_and_covered_but_not_shared(borrowers, capsys):
    annotator = mboe.Annotator(borrowers)
    assert annotator.track([TEXT, "Это статья."], "ru", [ITEMS[LENT]])["doc"].to_list() == ["0"]
    topics = annotator.topics([TEXT, f"She lives in {LENT} now."], ["ru", "en"]).filter(qid=ITEMS[LENT])
    assert topics.select("documents", "coverage").rows() == [(2, {"en": 1.0, "ru": 1.0})]
    assert "Warning" not in capsys.readouterr().err
    assert titles(borrowers, shared=["en"]) == [cyrillic(OWN)]
    assert mboe.Annotator(borrowers, shared=["ru"]).link([f"She lives in {LENT} now."], "en") == [[]]


def test_spacy_and_given_spans_take_a_borrowed_name(borrowers):
    nlp = spacy.blank("xx")
    nlp.add_pipe("mboe", config={"data": str(borrowers.path), "lang": "ru"})
    assert [ent.kb_id_ for ent in nlp(TEXT).ents] == [ITEMS[OWN], ITEMS[LENT]]
    cells = mboe.Annotator(borrowers).reconcile([cyrillic(town) for town in (OWN, LENT, *TOWNS[1:4])], "ru")
    assert cells["qid"].to_list()[:2] == [ITEMS[OWN], ITEMS[LENT]]


def test_english_is_pooled_by_default_until_the_user_says_none(data, capsys):
    mboe.fit("wifi", lang="ru", data=data, workers=1, force=True, pool="ru")
    assert "pooling en, the larger wiki" in capsys.readouterr().err
    mboe.fit("wifi", lang="ru", data=data, workers=1, pool="none")
    mboe.fit("wifi", lang="ru", data=data, workers=1, force=True)
    assert titles(data) == [cyrillic(OWN)]
    mboe.fit("wifi", lang="ru", data=data, workers=1, pool="en")
    assert titles(data) == [cyrillic(OWN), LENT]


def test_a_fit_from_before_english_borrows_at_its_next_refit_from_a_pulled_english(borrowers, tmp_path):
    mboe.pack("en", to=tmp_path / "pack", data=borrowers)
    kb = mboe.build("ru", data=tmp_path / "data", dumps=sorted(borrowers.path.parent.glob("dumps/ruwiki*")))
    mboe.fit("wifi", lang="ru", data=kb, workers=1)
    assert LENT not in titles(kb)
    mboe.pull(tmp_path / "pack", data=kb)
    mboe.fit("wifi", lang="ru", data=kb, workers=1)
    assert LENT in titles(kb)


def test_a_smaller_english_lends_nothing(tmp_path):
    wikis.build(tmp_path, {"Japan": "[[Japan]] is."}, {"Japan": "Q17"})
    kb = wikis.build(tmp_path, {"Japon": "Le [[Japon]].", "Note": "Au [[Japon]]."}, {"Japon": "Q17"}, "fr")
    mboe.fit("wifi", lang="fr", data=kb, workers=1)
    assert json.loads((kb.path / "annotators/fr/wifi/manifest.json").read_text())["pool"] == []


def test_a_pack_links_borrowed_names_with_no_english_beside_it(borrowers, tmp_path):
    mboe.pack("ru", to=tmp_path / "pack", data=borrowers)
    mboe.pull(tmp_path / "pack", data=tmp_path / "data")
    rows = [mboe.Annotator(data, hub="en").annotate([TEXT], "ru") for data in (borrowers, tmp_path / "data")]
    assert rows[0].equals(rows[1])
    for name in (LENT, ITEMS[LENT]):
        assert mboe.Annotator(tmp_path / "data").track([TEXT], "ru", [name])["qid"].to_list() == [ITEMS[LENT]]
    assert "| Borrowed names | en |" in (tmp_path / "pack/README.md").read_text()


@pytest.mark.parametrize("has_names", [False, True])
def test_a_small_wikis_bag_gets_borrowed_names_and_so_does_its_export(data, encoder, tmp_path, has_names):
    def examples(titles):
        return [f"She lives in {title} now." for title in titles]

    towns = TOWNS[SHARED : SHARED + 2]
    (tmp_path / "names.csv").write_text(f"name,qid,action\nОна,Q1,\n{cyrillic(TOWNS[-1])},,block\n")
    names = tmp_path / "names.csv" if has_names else None
    classifier = mboe.Classifier(data, encoder=encoder, names=names).fit(examples(towns) * 5, ["a", "b"] * 5)
    mboe.export(classifier.save(tmp_path / "model"), tmp_path / "out", data=data, langs=["ru"])
    texts = [TEXT, f"Она живёт в {cyrillic(TOWNS[-1])} теперь."]
    expected = classifier.predict_proba(texts, "ru")
    bag = classifier.explain(texts, "ru")["entities"].explode().struct.field("qid")
    assert (ITEMS[LENT] in bag, ITEMS[TOWNS[-1]] in bag) == (True, not has_names)
    shutil.rmtree(data)
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}
    exported = mboe.Classifier.load(tmp_path / "out")
    np.testing.assert_allclose(exported.predict_proba(texts, "ru"), expected, atol=1e-3)
    assert set(exported.explain(texts, "ru")["entities"].explode().struct.field("qid")) == set(bag)
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")} == before


def naive_ratio(edits, source, target):
    """Sum the products of the edits over every alignment."""
    if not source and not target:
        return 1.0
    total = 0.0
    for taken, spelled in ((1, 0), (0, 1), (1, 1), (2, 1), (1, 2)):
        if taken <= len(source) and spelled <= len(target):
            if spelled == 2:
                edit = model.split_at.py_func(source[0], *target[:2])
            else:
                edit = model.merge_at.py_func(*[0, 0, *source[:taken]][-2:], target[0] if spelled else 0)
            total += edits[edit] * naive_ratio(edits, source[taken:], target[spelled:])
    return total


# Inlined routines can be called only from compiled code.
@numba.njit
def spelling_ratio(edits, source, target, endings, grid):
    return model.spelling_ratio(edits, source, target, endings, 0.0, grid)


@numba.njit
def rows_with(index, key):
    return list(rows_of(index, np.uint64(key)))


EDITS = np.random.default_rng(0).random(model.EDIT_COUNT).astype(np.float32)
LETTERS = st.lists(st.integers(1, 4), min_size=1, max_size=4)


@given(LETTERS, LETTERS)
def test_a_spellings_ratio_sums_over_every_alignment_and_ending(source, target):
    endings = np.linspace(0.1, 1, len(target) + 1)
    letters = (np.array(word, np.uint8) for word in (source, target))
    ratio = spelling_ratio(EDITS, *letters, endings, model.alignment_grid())
    naive = sum(naive_ratio(EDITS, source, target[:stem]) * ending for stem, ending in enumerate(endings))
    assert ratio == pytest.approx(naive, rel=1e-4)


@given(st.lists(st.integers(0, 20), max_size=30), st.integers(0, 20))
def test_a_hash_index_gives_a_keys_rows_in_their_order(keys, wanted):
    index, order = hash_index(np.array(keys, np.uint64))
    assert order[rows_with(index, wanted)].tolist() == [row for row, key in enumerate(keys) if key == wanted]
