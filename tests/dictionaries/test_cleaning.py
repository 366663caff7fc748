"""Whatever is changed before matching, every way of finding names gives offsets into the user's own string."""

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings, strategies as st

import mboe
from mboe_core.native import strings
from mboe_core.native.edits import Edits, apply_edits
from mboe_core.native.strings import arrow_strings
from mboe_dictionaries.cleaning.cleaned import Cleaned
from mboe_dictionaries.cleaning.mail import decoded_quoted_printable
from mboe_dictionaries.cleaning.steps import plain_texts
from tests import fuzz, wikis

NAMES = ["New Mexico", "Times New Roman", "France", "Japan", "Germany", "Port-au-Prince", "AT&T", "Amazon.com", "G20"]
FULL_LINE = "The talks went on for a long time in"


@pytest.fixture(scope="module")
def dictionary(tmp_path_factory):
    pages = dict.fromkeys([*NAMES, "Mexico", "MeToo"], "") | {"Words": f"{FULL_LINE} it, as they said."}
    # Wikipedia has a redirect for nearly every sign, and none may be found in the place of markup.
    pages |= {"Vertical bar": "", "¦": "#REDIRECT [[Vertical bar]]"}
    return wikis.build(tmp_path_factory.mktemp("web"), pages).dictionary("en")


@pytest.mark.parametrize("method", ["detect", "wifi", "nea"])
def test_cleaned_text_is_matched_and_the_offsets_are_the_users(newsroom, method):
    texts = ["Then Anna Berg said so.", "<p>Then <b>Omar&nbsp;Diaz</b> said so."]
    if method == "detect":
        rows = newsroom.dictionary("en").detect(texts)
    else:
        rows = mboe.Annotator(newsroom, method).annotate(texts, "en")
    assert rows["doc", "start", "stop", "text", "title"].rows() == [
        ("0", 5, 14, "Anna Berg", "Anna Berg"),
        ("1", 11, 25, "Omar&nbsp;Diaz", "Omar Diaz"),
    ]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Mail france.sales@example.com or follow @japan_fan at https://example.com/Germany", {}),
        ("See WWW.FRANCE.COM or Www.Japan.org", {}),
        ("See wWw.Japan.org", {}),
        ("See www.example.org/France, example.org/Japan, /srv/Germany/x and C:\\France\\a.txt", {}),
        ("France/Germany on Amazon.com.", {name: name for name in ("France", "Germany", "Amazon.com")}),
        ('<p style="font-family: Times New Roman">Rain in New&nbsp;Mexico</p>', {"New&nbsp;Mexico": "New Mexico"}),
        ("<TD>New</TD><TD>Mexico</TD>", {"Mexico": "Mexico"}),
        ("😀 <i>New</i> <a title='a > France'>Mexico</a>", {"New</i> <a title='a > France'>Mexico": "New Mexico"}),
        ("<script>let France</script><style>.Japan{}</style><!-- Germany --> Mexico", {"Mexico": "Mexico"}),
        ('<script>a = "France"; write("<script src=a.js></scr" + "ipt>")</script>Japan', {"Japan": "Japan"}),
        ("Message-ID: <1@a.org>\nUser-Agent: France\n\nJapan", {"Japan": "Japan"}),
        ("The <script> tag, a < b, and the film <France> in Japan", {"France": "France", "Japan": "Japan"}),
        ("AT&amp;T and Fran&#x63;e", {"AT&amp;T": "AT&T", "Fran&#x63;e": "France"}),
        ("[France](maps/Japan.html) [url=Germany]it[/url]", {"France": "France"}),
        ("Go #NewMexico, #new_mexico", {"NewMexico": "New Mexico", "new_mexico": "New Mexico"}),
        ("Go #newmexico #G20 #MeToo", {"newmexico": "New Mexico", "G20": "G20", "MeToo": "MeToo"}),
        ("Talks in Ger-\nmany and Port-\nau-Prince", {"Ger-\nmany": "Germany", "Port-\nau-Prince": "Port-au-Prince"}),
        ("In Ger\xadmany and Ja\u200bpan", {"Ger\xadmany": "Germany", "Ja\u200bpan": "Japan"}),
        ("Content-Type: text/plain; name=France\n\n> Rain in New\n> Mexico", {"New\n> Mexico": "New Mexico"}),
        ("If x<y in Germany and France, y>z", {"Germany": "Germany", "France": "France"}),
        ("<a>Germany</a><a href='/'>France</a>", {"Germany": "Germany", "France": "France"}),
        ("<span>Japan</span><span>Fran</span><span>ce", {"Japan": "Japan", "Fran</span><span>ce": "France"}),
        ("Content-Transfer-Encoding: quoted-printable\n\nIn Fran=C3=A7e", {"Fran=C3=A7e": "France"}),
        (
            'Content-Type: text/plain;\n charset="ISO-8859-1"\nContent-Transfer-Encoding: quoted-printable\n\nFran=E7e',
            {"Fran=E7e": "France"},
        ),
        (f"{'x' * 75}=\r\n{'x' * 71} Ger=\r\nmany", {"Ger=\r\nmany": "Germany"}),
        ("From: a@example.com\nSubject: Japan\nX-Mailer: France\n 2.0 Germany\n\nHello", {"Japan": "Japan"}),
        ("<video controls data-x src=France.mp4>Japan</video><img alt=Germany>", {"Japan": "Japan"}),
        ('<font face="Times New Roman";"France>Japan</font>', {"Japan": "Japan"}),
        ("<font face=Times New Roman>Japan</font><input checked name=France>", {"Japan": "Japan"}),
        ('<div _ngcontent-c1 class="France"><p (click)="go(Germany)">Japan</div>', {"Japan": "Japan"}),
        ("<style scoped>.France {}</style>Japan<script nonce>Germany</script>", {"Japan": "Japan"}),
        ('<?xml version="1.0"\nx="France"?><!DOCTYPE a [<!ENTITY c "Germany">]><a>Japan</a>', {"Japan": "Japan"}),
        ("&lt;p class=France&gt;New&amp;nbsp;Mexico&lt;/p&gt;", {"New&amp;nbsp;Mexico": "New Mexico"}),
        ("If a<b in New&nbsp;Mexico, age>18", {"New&nbsp;Mexico": "New Mexico"}),
        ("出典: https://example.jp/ニュース/France?q=Japan を参照", {}),
        ("See BBC.co.uk/news/France, S3://bucket/Japan and /Volumes/Germany/x", {}),
        ("<Story place='France'><Place>Japan</Place>", {"Japan": "Japan"}),
        ("See https://fr.example.org/wiki/État_de_France or JAPAN@EXAMPLE.COM", {}),
    ],
)
def test_markup_addresses_and_layout_hide_no_name_and_give_none(dictionary, text, found):
    rows = dictionary.detect(["Plain", text])
    assert dict(rows["text", "title"].rows()) == found
    assert [text[start:stop] for start, stop in rows["start", "stop"].rows()] == rows["text"].to_list()


@pytest.mark.parametrize(
    "text",
    [
        "Mortality was lower (p<alpha in France and Japan; n=200, age>65).",
        "If a<b in a sample of n=40 France beat Japan at age>18",
        "<p>If a<b n=40 France beat Japan at age>18, <b>so be it</b>.</p>",
        "<p>a<b n=40でFranceとJapanが年齢>18</p>",
        "Il visite <<la France>> et <<le Japan>>.",
        "<france> beat <japan>",
        "Who won <!France or Japan>? x<?y",
        "詳細はhttps://example.com/aを見てFranceとJapanの試合を応援しよう。",
        "请看www.example.com/a了解France和Japan",
        "In Francehttps://example.com/a—Japan",
        "X-Men: filmed in France\n> They met in Japan.",
        "Content-Type: France\nReceived: from Japan\n> Yes",
        "Message-ID: <1@example.com>\n\nX-Men: filmed in France and Japan",
        "Skills: Node.js/France/Japan",
        "skills: node.js/france/japan",
        "France@Japan",
        "<p>Write &lt;img alt=France&gt; for Japan</p>",
        'Where score<cutoff method="exact" in France and Japan, and age>18',
        "Put a <script> tag on the page for France.\n\nJapan ends it with </script>.",
        "https://example.com/を見てFranceとJapan",
        "Spain /France/Japan",
        "France=\nJapan",
        "The winner [sic](France) beat Japan",
    ],
)
def test_prose_that_looks_like_markup_an_address_or_a_header_keeps_its_names(dictionary, text):
    assert dictionary.detect([text])["title"].to_list() == ["France", "Japan"]


@pytest.mark.parametrize("text", ["[s]he said [i]t", "R&regional; x", ">65 years", "a<b if c>d", "the <b> tag"])
def test_doubtful_text_is_kept_as_it_is(text):
    assert plain_texts([text]) == [text]


SIGNS = ["<", ">", "=", "@", "/", ":", "<<", ">>", "<=", "->", "</", "/>"]
WORDS = ["a", "b", "p", "i", "n", "40", "age", "in", "and", "style", "table", "X-Men", "Note", "Node.js", "the"]
EXPRESSION = st.tuples(*(st.sampled_from(parts) for parts in ([*WORDS, ""], SIGNS, [*WORDS, ""]))).map("".join)
PROSE = st.lists(EXPRESSION | st.sampled_from([*WORDS, "\n", "\n\n"]), max_size=5).map(" ".join)
DOCUMENTS = [
    "{} France {} Japan {} Germany {}",
    "{}\nFrance\n{}\nJapan\n\n{} Germany\n{}",
    '<div class="body"><p>{} France {}</p><p><b>Japan</b> {} Germany {}</p><style>a {{}}</style></div>',
    "Message-ID: <1@example.com>\n\n{} France\n> {} Japan\n{} Germany {}",
]


@settings(max_examples=400)
@given(st.sampled_from(DOCUMENTS), st.lists(PROSE, min_size=4, max_size=4))
@example(DOCUMENTS[0], ["a<b n=40", "", "", "age>40"])
def test_prose_with_signs_never_removes_a_mention_elsewhere(dictionary, document, prose):
    assert dictionary.detect([document.format(*prose)])["title"].to_list() == ["France", "Japan", "Germany"]


@pytest.mark.parametrize("blank", ["\n\n", "\r\n\r\n", " \n\t\n ", "\u2029", "\r\r", "\n>\n> "])
def test_no_name_runs_across_a_blank_line(dictionary, newsroom, tmp_path, blank):
    (names := tmp_path / "names.csv").write_text("name,id\nAcme Works,c-1\n")
    rows = dictionary.detect([f"Rain in New{blank}Mexico, by Acme{blank}Works", "Rain in New\nMexico"], names=names)
    assert rows["title"].to_list() == ["Mexico", "New Mexico"]
    links = mboe.Annotator(newsroom, unlinked=True).annotate([f"Then she met Omar{blank}Diaz said so."], "en")
    assert [text for text in links["text"] if len(text.split()) > 1] == []


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(fuzz.TEXT_PIECES), max_size=20).map("".join), min_size=1, max_size=3))
def test_any_text_gives_its_own_offsets_whatever_is_beside_it(dictionary, texts):
    assert fuzz.check_text(dictionary, texts)


def test_a_name_in_capitals_is_found_although_editors_never_link_it_so(tmp_path):
    pages = {"France": "", "Song": "It is called VIVE LA FRANCE there.", "Paris": "It lies in [[France]]."}
    rows = wikis.build(tmp_path, pages).dictionary("en").detect(["A great win for FRANCE, as they said."])
    assert rows["title"].to_list() == ["France"]


def test_many_distinct_tags_take_linear_time():
    """At this length, work for each tag over all the names would not finish."""
    page = "".join(f"<Tag{number}></Tag{number}>" for number in range(100_000))
    assert plain_texts([f"{page}France"]) == ["France"]


def test_an_own_name_may_be_a_handle(dictionary, tmp_path):
    (tmp_path / "names.csv").write_text("name,id\n@acme_corp,c-1\n")
    assert dictionary.detect(["Ask @acme_corp, or @france."], names=tmp_path / "names.csv")["qid"].to_list() == ["c-1"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Then Omar Diaz I said so.", ["Omar Diaz"]),
        ("She lives in Norton Monday now.", ["Norton"]),
        ("She lives in #norton now.", ["norton"]),
        ("Then #omar_diaz said so. Then #annaberg said so.", ["omar_diaz", "annaberg"]),
    ],
)
def test_a_capital_that_tells_of_no_name_or_a_tag_without_one_loses_no_link(newsroom, text, found):
    rows = mboe.Annotator(newsroom, unlinked=True).annotate([text], "en")
    assert (rows["text"].to_list(), rows["qid"].null_count()) == (found, 0)


def test_two_entries_of_a_list_are_not_one_name(newsroom):
    assert "Omar Diaz" not in mboe.Annotator(newsroom).annotate(["Then\nOmar\nDiaz\nsaid so."], "en")["title"]


def test_a_wrapped_paragraph_reads_as_one_line(newsroom):
    text = "Then Omar Diaz said so, and she saw it in\nthe end, when it was on the way to Zelda\nDiaz there."
    assert mboe.Annotator(newsroom).annotate([text], "en")["text"].to_list() == ["Omar Diaz"]


@pytest.mark.parametrize(
    "piece",
    [
        "<script>",
        '"<script>',
        "<!--",
        '<a b="',
        "](",
        "a.",
        "@a",
        "#a",
        "a-\n",
        "> ",
        "&a",
        " \n",
        "A: b\n",
        "<a b=c ",
        "a@a.",
        "<a b='",
        "<b c>",
    ],
)
def test_unclosed_markup_takes_linear_time(dictionary, piece):
    """At this length, a pattern that read on from each repeat would not finish."""
    assert dictionary.detect([piece * 100_000 + "/a @a <b>, France"])["title"].to_list()[-1:] == ["France"]


PIECE = st.tuples(st.text("aé😀", max_size=3), st.none() | st.text("XY", max_size=3))


@given(st.lists(st.lists(PIECE, max_size=5), min_size=1, max_size=3))
def test_each_character_leads_back_to_where_it_came_from(documents):
    texts = []
    edits = []
    expected = []
    for doc, pieces in enumerate([*documents, [("a", "X")]]):
        text = ""
        origins = []
        for piece, replacement in pieces:
            start = len(text)
            text = text + piece
            if replacement is None:
                origins += [(at, at + 1) for at in range(start, len(text))]
            else:
                edits.append((doc, start, len(text), replacement))
                origins += [(start, len(text))] * len(replacement)
        texts.append(text)
        expected += [(doc, at, *origin) for at, origin in enumerate(origins)]
    originals = strings.from_arrow(arrow_strings(texts))
    edited, changes = apply_edits(originals, Edits.of(originals, edits))
    assert sum(map(len, strings.to_arrow(edited).to_pylist())) == len(expected)
    rows = pl.DataFrame([(doc, at, at + 1) for doc, at, *_ in expected], ["doc", "start", "stop"], orient="row")
    clean = Cleaned(arrow_strings([]), arrow_strings(texts), [changes], np.ones(len(texts), np.bool_), np.empty(0))
    rows = clean.restore(rows.with_columns(text=pl.lit("")))
    assert rows.rows() == [(doc, a, b, texts[doc][a:b]) for doc, _, a, b in expected]


def test_each_part_of_a_mail_is_decoded_in_its_own_charset():
    parts = {"utf-8": "=C3=A3", "ISO-8859-1": "=8A=E3", "wındows-1252": "=C3=BC", "koi8-r": "=D1"}
    text = "Content-Transfer-Encoding: quoted-printable\n\n=C3=A9\n" + "".join(
        f"Content-Type: text/plain; charset={charset}\n\n> Content-Type: a/b; charset=cp1251\n{body}\n"
        for charset, body in parts.items()
    )
    assert [decoded for _, _, decoded in decoded_quoted_printable(text)] == ["é", "ã", "Šã", "ü", "я"]
