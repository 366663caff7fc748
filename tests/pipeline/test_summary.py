import pytest

from mboe_pipeline.summary import amount
from tests import wikis


@pytest.mark.parametrize(
    ("plural", "singular"),
    [
        ("links", "link"),
        ("links to other wikis", "link to other wikis"),
        ("links with no text of their own (kept in links)", "link with no text of its own (kept in links)"),
        ("redirects that lead to no article", "redirect that leads to no article"),
        ("rows of langlinks that are not UTF-8", "row of langlinks that is not UTF-8"),
        ("language links of pages that are not articles", "language link of a page that is not an article"),
        ("categories whose name is invalid", "category whose name is invalid"),
        ("entities without a sitelink", "entity without a sitelink"),
    ],
)
def test_only_a_count_of_one_is_singular(plural, singular):
    assert [amount(count, plural) for count in (0, 1, 1000)] == [f"0 {plural}", f"1 {singular}", f"1,000 {plural}"]


def test_the_summary_of_a_wiki_with_one_of_everything(tmp_path, capsys):
    wikis.build(tmp_path, {"Oak": "[[Oak]] [[File:Oak.png]]"}, {"Oak": "Q1"})
    assert [line.strip() for line in capsys.readouterr().err.splitlines()[-5:]] == [
        "1 page: 1 article and 0 redirects; 100.0% of the articles have a QID",
        "1 link; 100.0% reach a QID",
        "1 mention, with 1 candidate",
        "Dropped:",
        "1 link to files",
    ]
