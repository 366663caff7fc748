from dataclasses import replace
from functools import cache

import mwparserfromhell
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from mboe import MboeError
from mboe_pipeline.site import Site
from mboe_pipeline.templates import load_templates
from mboe_pipeline.wikitext.page import MAX_DEPTH, MAX_PAGE_BYTES
from mboe_pipeline.wikitext.scanner import Scanner
from mboe_pipeline.wikitext.syntax import is_pattern
from tests.fuzz import WIKITEXT_PIECES, check_wikitext


@cache
def scanner(lang):
    return Scanner(replace(Site.bundled(lang), templates=load_templates(lang)))


def scan(text, lang="en"):
    return scanner(lang).scan(pa.array([text]))


def links(text, lang="en"):
    return [(row["anchor"], row["target"]) for row in scan(text, lang).links.to_pylist()]


@pytest.mark.parametrize(
    ("lang", "text", "expected"),
    [
        ("en", "two [[otter]]s", [("otters", "Otter")]),
        ("zh", "two [[otter]]s", [("otter", "Otter")]),
        ("en", "[[otter]]S [[a]]&amp;b [[b]]<nowiki/>s [[c]]<!-- -->s", [("otter", "Otter"), ("a", "A"), ("b", "B"), ("cs", "C")]),
        ("ru", "[[остров]]а", [("острова", "Остров")]),
        ("fr", "[[class]]ée", [("classée", "Class")]),
        ("ca", "[[a]]'s [[b]]''c''", [("a's", "A"), ("b", "B")]),
        ("ar", "في ال[[كتاب]] {{x|و[[قلم]]}}", [("الكتاب", "كتاب"), ("وقلم", "قلم")]),
        ("ar", "é [http://a.org/x[[b]]", [("b", "B")]),
        ("en", "un[[link]]", [("link", "Link")]),
        ("es", "[[Imagen:B.png|90px]] [[Categoría:Ríos]] [[fr:Èbre]] [[Ebro]]", [("Ebro", "Ebro")]),
        ("en", "[[De:Haus]] [[wikt:foo]] [[:fr:Paris]] [[:Category:X]] [[ wp : X]] [[#here]]", []),
        ("en", "[[en:Oak]] [[w:oak|it]] [[:Oak]] [[Star Trek: Voyager|V]]", [("en:Oak", "Oak"), ("it", "Oak"), ("Oak", "Oak"), ("V", "Star Trek: Voyager")]),
        ("no", "[[nb:Oslo|by]]", [("by", "Oslo")]),
        ("en", "[[Paris#History|old Paris]]", [("old Paris", "Paris")]),
        ("en", "[[d''e]] [[A#<b1>]] [[B|[http://c.org d]]]", [("d''e", "D''e"), ("A#<b1>", "A"), ("[http://c.org d]", "B")]),
        ("en", '[[A|<span title="[[b]]">c</span>]] <i [[D]] >', [("c", "A")]),
        ("en", "[[A|]] [[[A]]] [[http://a.org]] [[a\nb]] [[a<b]] [[../a]] [[a~~~]] [[%ff]] [[::a]] [[a&bad;]]", []),
        ("en", "[[A|[[B]]]] [[C{{!}}d]] [[E|f|g]]", [("B", "B"), ("d", "C"), ("f|g", "E")]),
        ("en", "[[A|''b'' <b>c</b> &eacute;]] [[D|[e]]]", [("b c é", "A"), ("[e]", "D")]),
        ("en", "<!-- [[a]] --><nowiki>[[b]]</nowiki><pre>[[c]]</pre><math>[[d]]</math><!-- [[e]]", []),
        ("en", "<nowiki>[[a]] <ref>[[b]]", [("a", "A"), ("b", "B")]),
        ("en", "[[caf%C3%A9]] [[e&#769;_ \u00a0x\u200e|y]] [[C++]]", [("café", "Café"), ("y", "É x"), ("C++", "C++")]),
        ("en", "[[ßa]] [[ǆ]] [[ანა]]", [("ßa", "ßa"), ("ǆ", "ǅ"), ("ანა", "ანა")]),
        ("tr", "[[istanbul]]", [("istanbul", "İstanbul")]),
        ("jbo", "[[lojban]]", [("lojban", "lojban")]),
        ("en", f"[[{'é' * 128}]] [[{'a' * 255}|b]]", [("b", "A" + "a" * 254)]),
        ("en", "{{ill|Lake Foo|de|Foosee|lt=the lake}}", [("the lake", "Lake Foo")]),
        ("en", "{{Interlanguage_link|de|Lake Foo|Foosee}}", [("Lake Foo", "Lake Foo")]),
        ("ja", "{{仮リンク|湖|en|Lake|label=その湖}}", [("その湖", "湖")]),
        ("zh", "{{link-en|湖|Lake}}{{tsl|en|Sea|海|大海}}{{le|河|River}}", [("湖", "湖"), ("大海", "海"), ("河", "河")]),
        ("zh", "[[A|-{zh-hans:甲;zh-hant:乙}-]][[B|-{R|丙}-]][[C|丁-{H|zh-cn:戊;}-]][[D|-{己-{庚}-}-]]", [("甲", "A"), ("丙", "B"), ("丁", "C"), ("己庚", "D")]),
        ("fr", "[[Louis XIV|Louis {{XIV}}]] [[Jean II|Jean {{inconnu}}]] [[A|b<nowiki/>c]]", [("Louis XIV", "Louis XIV"), ("", "Jean II"), ("bc", "A")]),
        ("pt", "[[Imagem:A.jpg|thumb|200px|A [[lua]]]] [[:Imagem:B.PNG|b]] [[Node.js: guia]]", [("Node.js: guia", "Node.js: guia"), ("lua", "Lua")]),
        ("kk", "[[Алматы]]да [[Астана]]東京", [("Алматыда", "Алматы"), ("Астана", "Астана")]),
        ("en", "[[isv:A]] [[bol:A]] [[kai:A]] [[mag:A]] {{HMS|Hood|51|2}}", [("Hood", "HMS Hood (51)")]),
        ("en", "[[{{PAGENAME}} II|x]] [[A#{{anchor}}|y]]", [("y", "A")]),
    ],
)  # fmt: skip
def test_links_are_read_as_mediawiki_reads_them(lang, text, expected):
    assert links(text, lang) == expected


def test_each_link_knows_its_context():
    text = (
        "[[P]] {{box|[[T]]|[[File:a.png|[[C1]]]]}}<ref>{{cite|[[R]]}}</ref>\n{|\n|[[Ta]]\n|}\n"
        "[[File:b.png|thumb|a [[C2]] b]]<gallery>\nc.png|[[C3]]\n</gallery><imagemap>\nFile:d.png\nrect 0 0 1 1 [[C4]]\n"
        "</imagemap><table><tr><td>[[Tb]]</table>{{nowrap|[[Q]]|[[U]]}}"
    )
    contexts = {row["target"]: row["context"] for row in scan(text).links.to_pylist()}
    assert contexts == {
        **dict.fromkeys(["P", "Q"], "prose"),
        **dict.fromkeys(["T", "U"], "template"),
        **dict.fromkeys(["Ta", "Tb"], "table"),
        **dict.fromkeys(["C1", "C2", "C3", "C4"], "caption"),
        "R": "ref",
    }


def test_a_prose_link_has_offsets_in_code_points():
    assert scan("See [[Paris|the city]].").links.select(["start", "stop"]).to_pylist() == [{"start": 4, "stop": 12}]
    assert scan("😀 [[a]]").links.select(["start", "stop"]).to_pylist() == [{"start": 2, "stop": 3}]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{Infobox|a=b}}\n'''Oak''' ({{IPAc|o}}; old) is<ref>x</ref> a tree {{cn}}.__NOTOC__", "Oak (old) is a tree."),
        ("A ({{x}}) b, f() 東（{{x}}）京", "A b, f() 東京"),
        ("a\n\n== H ==\n* b\n# c\n== Empty ==\n=== Also ===\n* {{cite}}.\n== Last ==\nd\n==Refs==\n{{reflist}}", "a\nH\nb\nc\nLast\nd"),
        ("[http://a.org the site] [http://b.org] a<br>b &lt;c&gt; <foo>", "the site a b <c> <foo>"),
        ("à l'''eau'' et '''gras''' ''''a'''", "à l'eau et gras 'a"),
        ("{{convert|5|km|mi}} to {{lang|fr|la gare}}", "5 km to la gare"),
        ("a\n{|\n|b\n{|\n|c\n|}\n|d\n|}\ne\n{|\n|never closed\n== H ==\nf", "a\ne\nH\nf"),
        ("<nowiki>[[a]] ''b''</nowiki> {{nowrap|<nowiki>c|d</nowiki>}}", "[[a]] ''b'' c|d"),
        ("a.</ref> b", "a. b"),
    ],
)  # fmt: skip
def test_prose_is_what_a_reader_sees(text, expected):
    assert scan(text).texts.to_pylist() == [expected]


@pytest.mark.parametrize(
    ("lang", "text", "expected"),
    [
        ("en", "{{convert|10|to|20|km|mi}} wide, {{cvt|6|ft|2|in|m}}, {{convert|5|-|7|C|0}}", "10 to 20 km wide, 6 ft 2 in, 5–7 °C"),
        ("en", "{{convert|3|x|4|x|5|m}}", "3 by 4 by 5 m"),
        ("en", "{{As of|2020}}, the town, {{as of|2021|3|lc=y}}", "As of 2020, the town, as of March 2021"),
        ("en", "{{chem|H|2|O|link=x}} {{frac|3}} {{IPAc-en|icon|a|b|c|d|e|f|g|h|i|j}}", "H2O 1⁄3 /abcdefghij/"),
        ("fr", "née le {{date de naissance-|17|octobre|1973}} à, le {{date|1|05|2000}}", "née le 17 octobre 1973 à, le 1 mai 2000"),
        ("fr", "au {{XIXe siècle}}, {{s-|XX|e}}, {{52e}}, {{unité|3|km|2}}", "au XIXe siècle, XXe siècle, 52e, 3 km²"),
        ("ru", "родился {{ДатаРождения|21|3|1937}}", "родился 21 марта 1937"),
        ("pt", "[[Imagem:A.jpg|thumb|200px|A lua]]Texto", "Texto"),
    ],
)  # fmt: skip
def test_templates_leave_no_hole_in_a_sentence(lang, text, expected):
    assert scan(text, lang).texts.to_pylist() == [expected]


@pytest.mark.parametrize(
    ("fields", "lead", "targets"),
    [
        (
            "Nome = Anna|Cognome = Rossi|Sesso = F|LuogoNascita = Norwich|LuogoNascitaLink = Norwich (Connecticut)"
            "|GiornoMeseNascita = 22 agosto|AnnoNascita = 1935|LuogoMorte = |AnnoMorte = |Attività = scrittrice"
            "|Nazionalità = statunitense|PostNazionalità = di origini [[Canada|canadesi]]",
            "Anna Rossi (Norwich, 22 agosto 1935) è una scrittrice statunitense di origini canadesi.",
            ["Norwich (Connecticut)", "Canada"],
        ),
        (
            "Nome = Ugo|Cognome = Neri|PostCognomeVirgola = detto il Moro|Sesso = M|LuogoNascita = Pisa"
            "|AnnoNascita = 1265|LuogoMorte = Ravenna|AnnoMorte = 1321|Attività = scultore|Attività2 = poeta"
            "|Attività3 = politico|Nazionalità = italiano",
            "Ugo Neri, detto il Moro (Pisa, 1265 – Ravenna, 1321), è stato uno scultore, poeta e politico italiano.",
            ["Pisa", "Ravenna"],
        ),
        (
            "Nome = Tito|AnnoMorte = 81|Attività = imperatore|FineIncipit = regnò su [[Roma]]",
            "Tito (... – 81) regnò su Roma.",
            ["Roma"],
        ),
    ],
)
def test_an_italian_biography_keeps_its_lead(fields, lead, targets):
    scanned = scan("{{Bio\n|" + fields.replace("|A", "\n|A") + "\n}}\n\nVisse.", "it")
    assert scanned.texts.to_pylist() == [f"{lead}\nVisse."]
    assert [(row["target"], row["context"]) for row in scanned.links.to_pylist()] == [(to, "prose") for to in targets]


@pytest.mark.parametrize("lang", ["en", "de", "es", "fr", "it", "ja", "pt", "ru", "zh"])
def test_the_bundled_patterns_are_valid(lang):
    assert [name for name, pattern in load_templates(lang).items() if not is_pattern(pattern)] == []


def test_every_link_without_a_row_is_counted():
    dropped = scan("[[File:a.png]] [[Category:{{b}}]] [[de:C]] [[wikt:d]] [[Help:E]] [[#f]] [[{{g}}]] [[h|]]").dropped
    assert dropped.total() == 8
    assert dropped["links to other wikis"] == 2


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{{a|" * (MAX_DEPTH + 1), "nesting"),
        ("{{ill|" * 40 + "x" + "}}" * 40, "nesting"),
        ("a" * (MAX_PAGE_BYTES + 1), "MiB"),
    ],
    ids=["deep", "doubling", "large"],
)
def test_a_page_past_the_limits_is_skipped_and_counted(text, reason):
    scanned = scanner("en").scan(pa.array(["[[a]]", text, "[[b]]"]))
    assert scanned.texts.to_pylist() == ["a", "", "b"]
    assert [count for name, count in scanned.dropped.items() if reason in name] == [1]


def test_nesting_up_to_the_limit_keeps_its_links():
    assert links("{{a|" * (MAX_DEPTH - 1) + "[[b]]" + "}}" * (MAX_DEPTH - 1)) == [("b", "B")]


def test_users_can_add_a_template(tmp_path):
    (tmp_path / "more.toml").write_text('[en]\n"ship|vessel" = "[[{1} {2}|{2}]]"')
    own = Scanner(replace(Site.bundled("en"), templates=load_templates("en", tmp_path / "more.toml")))
    assert own.scan(pa.array(["{{Vessel|HMS|Hood}}"])).links["target"].to_pylist() == ["HMS Hood"]


@pytest.mark.parametrize(
    "text", ['[en]\na = "{1"', '[en]\na = "{1?b"', '[en]\na = "{1@}"', 'a = "b"', "[en", "[en]\na = 1"]
)
def test_a_bad_table_of_templates_is_explained(tmp_path, text):
    (tmp_path / "more.toml").write_text(text)
    with pytest.raises(MboeError, match="Write a section"):
        load_templates("en", tmp_path / "more.toml")


@given(
    st.lists(st.lists(st.sampled_from(WIKITEXT_PIECES), max_size=40).map("".join), max_size=4),
    st.sampled_from(["en", "zh", "ar"]),
)
def test_any_markup_gives_valid_rows(texts, lang):
    assert check_wikitext(scanner(lang), texts)


words = st.text("abé日", min_size=1, max_size=3)
well_formed = st.recursive(
    words | st.builds("[[X{}]] ".format, words) | st.builds("[[X{}|{}]] ".format, words, words),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["{} {}", "{{{{box|{}|k={}}}}}", "<ref>{}</ref>{}", "<!--{}-->{}", "<span>{}</span> {}"]),
        inner.filter(lambda text: "<" not in text),
        inner,
    ),
)


@given(well_formed)
def test_well_formed_markup_agrees_with_mwparserfromhell(text):
    theirs = [
        (str(link.text or link.title), str(link.title)) for link in mwparserfromhell.parse(text).filter_wikilinks()
    ]
    assert sorted(links(text)) == sorted(theirs)
