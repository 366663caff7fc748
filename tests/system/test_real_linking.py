"""The wikifier on the real samples: its published F1, and texts that stand for kinds of fault."""

import re
from pathlib import Path

import pytest

import mboe
from benchmarks import fair
from mboe_annotate.engine import Engine, Linking
from mboe_core.folder import DataFolder
from tests.wikis import SHARED, needs_real_data

pytestmark = needs_real_data

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """The data folder, with the wikifier's scores on each language's test articles."""
    kb = mboe.build("en", "ru", data=tmp_path_factory.mktemp("sample"), mirror=SHARED / "mirror")
    scores = {lang: mboe.fit("wifi", lang=lang, data=kb).filter(split="test", system="wifi") for lang in kb.languages}
    return kb, scores


def published_f1(name):
    """The figure in bold in the results page's row for a set."""
    page = (HERE.parents[1] / "docs/results.md").read_text("utf-8")
    return float(re.search(rf"(?im)^\| {name.replace('-', '.')}\b.*?\*\*([\d.]+)\*\*", page)[1])


@pytest.mark.parametrize("name", fair.SETS)
def test_f1_is_within_two_points_of_the_published_figure(sample, name):
    engine = Engine(DataFolder.at(sample[0]), Linking())
    assert fair.scores(engine, SHARED / "linking", name)["mboe"]["f1"] == pytest.approx(published_f1(name), abs=2)


def test_confidence_is_calibrated_on_the_editors_links(sample):
    assert max(scores["calibration_error"].item() for scores in sample[1].values()) < 0.05


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("we had turkey for dinner and used the good china", []),
        ("did you polish your shoes", []),
        ("argentina is well known for its polo teams", ["Argentina"]),
        ("the president of turkey flew to china", ["Turkey", "China"]),
        ("The U.S and the U.K signed a deal with China.", ["United States", "United Kingdom", "China"]),
        ("Target Corp. and Microsoft Corp. rose.", ["Target Corporation", "Microsoft"]),
        ("We opened a shop in Birmingham, AL.", ["Birmingham, Alabama"]),
        ("The Italian prime minister met the Spanish king.", ["Italy", "Spain"]),
        ("RT the talks in Oslo cost $40 and were ok", ["Oslo"]),
        ("Anton said that he would come. We met Anton in Berlin.", ["Berlin"]),
        ("Morgan Stanley said profits rose. Morgan will hire.", ["Morgan Stanley"] * 2),
        ("Arsenal, Chelsea and Liverpool all won the league.", ["Arsenal F.C.", "Chelsea F.C.", "Liverpool F.C."]),
        ("Trump said so.", ["Donald Trump"]),
        ("The World Health Organization met. The WHO said so.", ["World Health Organization"] * 2),
    ],
)
def test_a_text_has_exactly_these_links(sample, text, titles):
    assert [link.title for link in mboe.Annotator(sample[0]).link([text], "en")[0]] == titles


@pytest.mark.parametrize(
    ("text", "title", "mentions"),
    [
        ("Whitney Houston sang. The mayor of Houston spoke.", "Whitney Houston", 1),
        ("Barack Obama was in New York. Obama left York on Tuesday.", "New York", 1),
        ("Barack Obama was in New York. Obama left York on Tuesday.", "Barack Obama", 2),
        ("George Washington University is in Washington.", "George Washington University", 1),
        ("Tony Blair spoke in London. Nora Blair, a nurse, listened. Blair said her ward was full.", "Tony Blair", 1),
        ("Goldman Sachs Group said profits rose. Goldman will hire in London.", "Goldman Sachs", 2),
    ],
)
def test_a_part_of_a_name_stands_for_it_only_where_that_fits(sample, text, title, mentions):
    assert [link.title for link in mboe.Annotator(sample[0]).link([text], "en")[0]].count(title) == mentions


@pytest.mark.parametrize(
    ("name", "text", "mentions"),
    [
        ("Zorbix Dynamics", "Zorbix Dynamics made a loss on Monday. Zorbix said that the plan would work.", 2),
        ("World Health Organization", "The World Health Organization met. The WHO said no.", 2),
        ("Boston Widgets", "Boston Widgets made a loss. It has 200 workers in Boston.", 1),
    ],
)
def test_a_short_form_of_an_own_name_gets_its_id(sample, tmp_path, name, text, mentions):
    (tmp_path / "names.csv").write_text(f"name,id,type\n{name},ours,ORG\n")
    links = mboe.Annotator(sample[0], names=tmp_path / "names.csv").link([text], "en")[0]
    assert [link.qid for link in links].count("ours") == mentions


def test_a_name_is_respelled_where_a_word_joins_it_to_the_next(sample):
    spans = mboe.Annotator(sample[0], explain=True).annotate(["He left the U.S for China."], "en")
    best = spans.filter(text="U.S")["candidates"].item()[0]
    assert best["title"] == "United States"


def test_given_spans_resolve_though_they_are_no_keys(sample):
    text = "Mr Blair told the United Nations that Barack Obama's visit to Microsoft Corp. in the Untied States was off."
    titles = {"Mr Blair": "Tony Blair", "the United Nations": "United Nations", "Barack Obama's": "Barack Obama"}
    titles |= {"Microsoft Corp.": "Microsoft", "Untied States": "United States"}
    spans = [(text.index(name), text.index(name) + len(name)) for name in titles]
    annotator = mboe.Annotator(sample[0])
    assert annotator.annotate([text], "en", spans=[spans])["title"].to_list() == list(titles.values())
    city, person = annotator.link(["Paris said hello."], "en", spans=[[(0, 5), (0, 5, "PER")]])[0]
    assert (city.title, person.type) == ("Paris", "PER")


def test_a_given_pronoun_gets_no_link(sample):
    spans = [(18, 20, "PER"), (25, 27), (29, 32)]
    links = mboe.Annotator(sample[0]).link(["Tony Blair spoke. He saw it. She left."], "en", spans=[spans])[0]
    assert [link.title for link in links] == [None] * 3


@pytest.mark.parametrize(
    "titles",
    [
        {"Apple": "Apple Inc.", "Microsoft Corp.": "Microsoft", "Nestle": "Nestlé", "7203": None, "SONY": "Sony"},
        {"Apple": "Apple", "Banana": "Banana", "Orange": "Orange (fruit)"},
        {"Georgia": "Georgia (U.S. state)", "Texas": "Texas", "Ohio": "Ohio"},
        {"Georgia": "Georgia (country)", "Armenia": "Armenia", "Turkey": "Turkey"},
        {"Spain": "Spain", "Germny": "Germany", "N/A": None, "Norway": "Norway", "Japan": "Japan", "India": "India"},
        {city: city for city in ("Paris", "London", "Berlin", "Rome")},
    ],
)
def test_a_column_is_reconciled_by_what_its_cells_share(sample, titles):
    assert mboe.Annotator(sample[0]).reconcile(list(titles), "en")["title"].to_list() == list(titles.values())


def test_russian_borrows_a_name_with_an_ending_from_english(sample):
    [link] = mboe.Annotator(sample[0]).link(["Он говорил об этом с Селеной Гомес."], "ru")[0]
    assert (link.title, link.type, link.page_id) == ("Selena Gomez", "PER", None)


def test_everyday_chat_has_almost_no_names(sample):
    lines = (HERE / "chat.txt").read_text("utf-8").splitlines()
    assert len(lines) == 100
    assert sum(map(bool, mboe.Annotator(sample[0], types=["PER", "ORG", "LOC"]).link(lines, "en"))) <= 3
