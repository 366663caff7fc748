import pytest

from mboe_pipeline.site import Site
from mboe_pipeline.templates import learn_templates
from tests import wikis

HELPERS = {
    "Template:Named": '[[{{{2}}} language|{{{2}}}]]: <span lang="{{lc:{{{1}}}}}">{{{3}}}</span>',
    "Template:Loop": "{{loop}}{{loop}}",
}


@pytest.mark.parametrize(
    ("source", "pattern"),
    [
        ("{{named|lv|Latvian|''{{{1}}}''}}<noinclude>\n[[Category:A]]", "[[Latvian language|Latvian]]: ''{1}''"),
        ("{{{1}}}{{#if:{{{unit|}}}|&nbsp;{{{unit}}}|!}}", "{1}{unit?&nbsp;{unit}}{~unit?!}"),
        ("doc<onlyinclude>[[File:F.svg|20px]] [[{{{1|France}}}]]</onlyinclude>", "[[{1}{~1?France}]]"),
        ('<span style="display: none">{{padleft:{{{1}}}|9}}</span>{{{1}}}', "{1}"),
        ("{{#if:{{{2|}}}|<span lang=x>}}{{{1}}}</span>", "{2?}{1}"),
        ("{{#invoke:Date|main}}", None),
        ("{{{1}}} {{missing}}", None),
        ("{{loop}}", None),
        ("{{" * 3000, None),
        ("<sup>[[Help:Cite|source?]]</sup>", None),
        (":''See [[{{{1}}}]]''", None),
        ("{|\n|{{{1}}}\n|}", None),
        ("''This article is a [[stub]]. You can help by adding to it.''", None),
    ],
    ids=range(13),
)
@pytest.mark.parametrize("has_c_extension", [True, False])
def test_only_a_template_that_belongs_in_a_sentence_gets_a_pattern(monkeypatch, source, pattern, has_c_extension):
    monkeypatch.setattr("mwparserfromhell.parser.use_c", has_c_extension)
    pages = [(title, text, None) for title, text in (HELPERS | {"Template:T": source}).items()]
    assert learn_templates(pages, Site.bundled("en")).get("t") == pattern


def test_markup_that_would_stall_the_parser_is_left_out_and_counted(capsys):
    pages = [("Template:Open", "{{a|" * 2000, None), ("Template:T", "({{{1}}})", None)]
    assert learn_templates(pages, Site.bundled("en")) == {"t": "({1})"}
    assert "left out 1 template with" in capsys.readouterr().err


def test_a_build_expands_the_templates_that_its_dump_defines(tmp_path):
    pages = {"Riga": "Riga ({{In_latvian|Rīga}}; {{nowrap|a}}) is.", "Latvian language": ""} | HELPERS
    pages |= {"Template:Lv": "{{named|lv|Latvian|{{{1}}}}}", "Template:Nowrap": "b"}
    kb = wikis.build(tmp_path, pages | {"Template:In latvian": "#REDIRECT [[Template:Lv]]"}, {"Riga": "Q1"}, "lv")
    assert kb.sql("select text from texts").item() == "Riga (Latvian: Rīga; a) is."
    assert kb.sql("select anchor, target_id, context from links").rows() == [("Latvian", 2, "prose")]
    assert kb.sql("select title from pages where qid = 'Q1'").item() == "Riga"
