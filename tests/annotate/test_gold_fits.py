"""Adapting the wikifier to a user's gold links."""

import json
import shutil

import pytest
import spacy

import mboe
from mboe import MboeError
from mboe_annotate import adapting
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.evaluation.gold import read_gold
from mboe_annotate.linking.linker import is_borrowed
from mboe_annotate.wifi.wikifier import Wikifier
from mboe_core.folder import DataFolder
from tests import wikis
from tests.borrowers import TOWNS, cyrillic
from tests.newsroom import FIRMS, ITEMS, PEOPLE, PLACES, WHO

TEXT = "Then Anna Berg said so. She lives in Japan now. She joined the Agency too."


def write_gold(path, count, meanings):
    """Write documents in which only the people, and the phrases of `meanings`, are linked."""
    lines = []
    for number, person in enumerate(PEOPLE[:count]):
        text = f"Then {person} said so. She lives in Japan now, by {PLACES[number % 3]}. She joined the Agency too."
        links = {person: ITEMS[person]} | meanings
        labels = [
            {"id": at, "span": [text.index(name), text.index(name) + len(name)], "entity_id": qid}
            for at, (name, qid) in enumerate(links.items())
            if name in text
        ]
        lines.append(json.dumps({"text": text, "labels": labels}))
    path.write_text("\n".join(lines))
    return path


def links(data, **settings):
    return mboe.Annotator(data, **settings).annotate([TEXT], "en").select("text", "qid").rows()


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def gold(tmp_path_factory):
    """This desk links no towns, takes Japan for a team, and has a name of its own for an office."""
    return write_gold(tmp_path_factory.mktemp("gold") / "gold.jsonl", 20, {"Japan": ITEMS[FIRMS[0]], "Agency": WHO})


@pytest.fixture(scope="module")
def desk(newsroom, gold):
    """A pulled English with the fit `desk`, and that fit's scores."""
    data = gold.parent / "data"
    mboe.pack("en", to=gold.parent / "pack", data=newsroom)
    mboe.pull(gold.parent / "pack", data=data)
    before = files(data / "annotators/en/wifi")
    scores = mboe.fit("wifi", gold, lang="en", name="desk", data=data)
    assert files(data / "annotators/en/wifi") == before
    return data, scores


def test_a_pulled_language_learns_a_teams_senses_and_names_and_the_default_stays(desk):
    data, scores = desk
    anna = ("Anna Berg", ITEMS["Anna Berg"])
    assert links(data, fit="desk") == [anna, ("Japan", ITEMS[FIRMS[0]]), ("Agency", WHO)]
    assert links(data) == [anna, ("Japan", "Q17")]
    assert scores.select("system", "is_kept").rows() == [("general", False), ("adapted", True)]
    assert scores["f1"][1] > scores["f1"][0] + 30


def test_what_a_team_leaves_unlinked_is_not_linked_unless_it_is_a_given_span(desk):
    text = f"She lives by {PLACES[0]}."
    annotator = mboe.Annotator(desk[0], fit="desk")
    assert annotator.link([text], "en") == [[]]
    assert annotator.link([text], "en", spans=[[(13, len(text) - 1)]])[0][0].qid == ITEMS[PLACES[0]]


def test_commands_spacy_and_columns_take_the_fit(desk, gold):
    data = desk[0]
    rows = wikis.json_rows(wikis.run("annotate", "--lang", "en", "--fit", "desk", "--data", data, stdin=TEXT))
    assert rows[-1]["qid"] == WHO
    assert mboe.score(gold, fit="desk", data=data)["f1"][0] == 100
    assert mboe.Annotator(data, fit="desk").reconcile(["Agency"], "en")["qid"].item() == WHO
    nlp = spacy.blank("en")
    nlp.add_pipe("mboe", config={"data": str(data), "fit": "desk"})
    assert nlp(TEXT).ents[-1].kb_id_ == WHO


def test_a_gold_phrase_is_known_inside_a_given_span_and_with_the_capital_of_a_cell(desk, tmp_path):
    mboe.fit("wifi", write_gold(tmp_path / "gold.jsonl", 20, {"joined": WHO}), lang="en", name="lower", data=desk[0])
    assert mboe.Annotator(desk[0], fit="lower").reconcile(["joined"], "en")["qid"].item() == WHO
    text = "She was now Agency and Zorbix Agency."
    rows = mboe.Annotator(desk[0], fit="desk").annotate([text], "en", spans=[[(8, 18), (23, 36)]])
    assert rows["qid"].to_list() == [WHO, None]


def test_a_name_that_is_labelled_as_unknown_teaches_against_its_borrowed_sense(borrowers, tmp_path):
    wikifier = Wikifier(Engine(DataFolder.at(borrowers), Linking()), "ru")
    town = cyrillic(TOWNS[-1])
    line = {
        "text": f"Она живёт в {town} теперь.",
        "labels": [{"id": 0, "span": [12, 12 + len(town)], "entity_id": "Q999999"}],
    }
    (tmp_path / "nil.jsonl").write_text(json.dumps(line))
    documents = read_gold(tmp_path / "nil.jsonl", "utf-8")
    judged = adapting._Judged.of(wikifier, documents, adapting._labels_of(wikifier, documents)[0])
    assert judged.is_right[is_borrowed(judged.shown.candidates["entity"])].tolist() == [False]


def test_an_item_that_the_wiki_lacks_counts_against_its_phrase_and_teaches_the_trees_nothing(desk, tmp_path):
    wikifier = Wikifier(Engine(DataFolder.at(desk[0]), Linking()), "en")

    def example_count(qid):
        documents = read_gold(write_gold(tmp_path / "gold.jsonl", 1, {"Japan": qid}), "utf-8")
        return len(adapting._examples(wikifier, documents).prior)

    assert example_count("Q999999") < example_count("<NIL>") == example_count("Q17")
    gold = write_gold(tmp_path / "gold.jsonl", 20, {"Japan": "Q999999", "Agency": WHO})
    mboe.fit("wifi", gold, lang="en", name="lacking", data=desk[0])
    assert [text for text, _ in links(desk[0], fit="lacking")] == ["Anna Berg", "Agency"]


def test_a_named_fit_is_never_packed(newsroom, gold, tmp_path):
    data = shutil.copytree(newsroom.path, tmp_path / "data", symlinks=True)
    mboe.fit("wifi", gold, lang="en", name="desk", data=data)
    mboe.pack("en", to=tmp_path / "pack", data=data)
    mboe.pack("en", to=tmp_path / "plain", data=newsroom)
    assert (tmp_path / "pack/manifest.json").read_text() == (tmp_path / "plain/manifest.json").read_text()


def test_a_named_fit_outlives_a_rebuild_that_renumbers_the_pages(newsroom, gold, tmp_path):
    data = shutil.copytree(newsroom.path, tmp_path / "data", symlinks=True)
    mboe.fit("wifi", gold, lang="en", name="desk", data=data)
    pages = {"First": "She joined the [[Global Health Office]] too.", "Global Health Office": "A page."}
    wikis.build(tmp_path, pages, {"Global Health Office": WHO}, force=True)
    mboe.fit("wifi", lang="en", data=data, workers=1)
    assert links(data, fit="desk") == [("Agency", WHO)]


def test_the_general_model_is_kept_if_the_gold_links_agree_with_it(desk, tmp_path, capsys):
    agreeing = write_gold(tmp_path / "gold.jsonl", 10, {name: ITEMS[name] for name in ("Japan", *PLACES)})
    scores = mboe.fit("wifi", agreeing, lang="en", name="same", data=desk[0])
    assert scores["is_kept"].to_list() == [True, False]
    assert "keeps the general one" in capsys.readouterr().err
    assert links(desk[0], fit="same") == links(desk[0])


def test_a_fit_is_replaced_only_with_force_and_mistakes_are_explained(desk, gold, tmp_path):
    data = desk[0]
    (tmp_path / "unknown.jsonl").write_text(gold.read_text().replace('"Q', '"Q99'))
    for arguments, settings, message in [
        ([write_gold(tmp_path / "other.jsonl", 3, {})], {"name": "desk"}, "--force"),
        ([write_gold(tmp_path / "one.jsonl", 1, {})], {"name": "one"}, "needs several"),
        ([tmp_path / "unknown.jsonl"], {"name": "unknown"}, "has none of the"),
        ([gold], {}, "--name"),
        ([], {"name": "desk"}, "gold"),
        ([gold], {"name": "../desk"}, "cannot be a name"),
    ]:
        with pytest.raises(MboeError, match=message):
            mboe.fit("wifi", *arguments, lang="en", data=data, **settings)
    with pytest.raises(MboeError, match="--name dsek"):
        links(data, fit="dsek")
    assert ("Agency", WHO) in links(data, fit="desk")
