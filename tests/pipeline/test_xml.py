import bz2
import gzip
import random
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from hypothesis import given, strategies as st

import mboe
from mboe import MboeError
from mboe_pipeline.dumps import files, xml_dump
from mboe_pipeline.dumps.files import Range
from mboe_pipeline.dumps.xml_pages import read_pages
from tests import wikis
from tests.fuzz import XML_PIECES, check_xml

END = b"</mediawiki>"


def noisy_pages(count, words=300):
    generator = random.Random(0)
    return {f"P{n}": " ".join(f"{generator.random():.6f}" for _ in range(words)) for n in range(count)}


def titles(path, ranges):
    header = xml_dump.read_header(path)
    batches = (batch for part in ranges for batch in xml_dump.page_batches(part, header))
    return [title for batch in batches for title in read_pages(batch)["title"].to_pylist()]


def built(tmp_path, data, lang="en", name="dump"):
    (tmp_path / name).write_bytes(data)
    return mboe.build(lang, data=tmp_path / "data", dumps=[tmp_path / name])


@given(st.lists(st.text(st.characters(min_codepoint=32, codec="utf-8", exclude_characters="\ufffe\uffff")), max_size=4))
def test_pages_read_as_elementtree_reads_them(texts):
    data = wikis.xml({f"{number}{text}": text for number, text in enumerate(texts)})
    theirs = [
        (p.findtext("{*}id"), p.findtext("{*}title"), p.findtext(".//{*}text"))
        for p in ElementTree.fromstring(data)[1:]
    ]
    assert [(row["id"], row["title"], row["text"]) for row in read_pages(data).to_pylist()] == theirs


@given(st.lists(st.sampled_from(XML_PIECES), max_size=30).map(b"".join))
def test_any_bytes_give_pages_or_an_error(data):
    assert check_xml(data)


def test_cdata_comments_references_and_crlf_follow_xml():
    data = (
        b"<page><title>&#x41;&#66;</title><revision><text>a\r\nb<![CDATA[<&>]]><!-- <c> -->d</text></revision></page>"
    )
    assert read_pages(data).select(["title", "text"]).to_pylist() == [{"title": "AB", "text": "a\nb<&>d"}]


@pytest.mark.parametrize("compress", [bz2.compress, gzip.compress])
def test_every_stream_of_a_compressed_file_is_read(tmp_path, compress):
    parts = (wikis.header().encode(), wikis.page(1, "Oak", "[[Elm]]").encode(), END)
    assert built(tmp_path, b"".join(map(compress, parts))).sql("select title from pages").rows() == [("Oak",)]


@pytest.mark.parametrize("layout", ["one stream", "streams that split pages"])
def test_ranges_of_a_bzip2_file_share_out_each_page_once(tmp_path, layout):
    pages = noisy_pages(300)
    path = tmp_path / "dump.bz2"
    data = wikis.xml(pages)
    step = len(data) if layout == "one stream" else 33_333
    path.write_bytes(b"".join(bz2.compress(data[at : at + step], 1) for at in range(0, len(data), step)))
    size = path.stat().st_size
    for count in (1, 2, 7, 40):
        assert titles(
            path, [Range(path, *pair) for pair in pairwise(size * n // count for n in range(count + 1))]
        ) == list(pages)


def test_a_plain_file_can_be_split_at_any_byte(tmp_path):
    path = tmp_path / "dump.xml"
    size = path.write_bytes(wikis.xml({"A": "a", "B": "<page>"}))
    for cut in range(1, size):
        assert titles(path, [Range(path, 0, cut), Range(path, cut, size)]) == ["A", "B"], cut


def test_no_flipped_bit_in_a_bzip2_file_loses_a_page_silently(tmp_path):
    pages = {"A": "a", "B": "b"}
    path = tmp_path / "dump.bz2"
    parts = [wikis.header().encode(), wikis.page(1, "A", "a").encode(), wikis.page(2, "B", "b").encode(), END]
    whole = b"".join(map(bz2.compress, parts))
    refused = 0
    for at in range(3, len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        try:
            assert titles(path, [Range.whole(path)]) == list(pages), at
        except MboeError:
            refused += 1
    assert refused > len(whole) * 0.8


@pytest.mark.parametrize("version", [f"0.{minor}" for minor in range(3, 12)])
def test_every_schema_gives_namespaces_and_redirects(tmp_path, version):
    modern = version not in ("0.3", "0.4", "0.5")
    marker = '<redirect title="Oak" />' if modern else "<redirect />" * (version != "0.3")
    pages = [
        ("Oak", 0, "", "[[Elm]]"),
        ("Talk:Oak", 1, "", "[[Ash]]"),
        ("Quercus", 0, marker, "#redirect [[oak#Uses]]"),
    ]
    body = "".join(
        f"<page><title>{title}</title>{f'<ns>{ns}</ns>' * modern}<id>{n}</id>{mark}<revision><text>{text}</text></revision></page>"
        for n, (title, ns, mark, text) in enumerate(pages, 1)
    )
    kb = built(tmp_path, (wikis.header(version=version) + body).encode() + END)
    assert kb.sql("select title, redirect_to from pages").rows() == [("Oak", None), ("Quercus", 1)]
    assert kb.sql("select target from links").rows() == [("Elm",)]


@pytest.mark.parametrize("batch", [xml_dump.BATCH_BYTES, 100])
def test_a_history_file_gives_its_newest_revision_and_main_slot(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(xml_dump, "BATCH_BYTES", batch)
    monkeypatch.setattr(files, "CHUNK_BYTES", batch)
    revisions = "".join(
        f"<revision><timestamp>{year}-01-01T00:00:00Z</timestamp><text>in {year}</text><content><text>slot</text></content></revision>"
        for year in (2003, 2001, 2020, *range(2004, 2019))
    )
    path = tmp_path / "dump.xml"
    path.write_bytes(f"{wikis.header()}<page><title>A</title><ns>0</ns><id>1</id>{revisions}</page>".encode() + END)
    (xml,) = xml_dump.page_batches(Range.whole(path), xml_dump.read_header(path))
    assert read_pages(xml)["text"].to_pylist() == ["in 2020"]
    assert batch > 100 or len(xml) < 600


def test_an_enormous_text_is_skipped_without_being_held(tmp_path, capsys):
    path = tmp_path / "dump.gz"
    path.write_bytes(gzip.compress(wikis.xml({"A": "[[B]]", "Huge": "é" * 40_000_000, "B": "[[A]]"}), 1))
    assert max(map(len, xml_dump.page_batches(Range.whole(path), xml_dump.read_header(path)))) < 40_000_000
    kb = mboe.build("en", data=tmp_path / "data", dumps=[path])
    assert kb.sql("select page_id from texts").rows() == [(1,), (3,)]
    assert "1 text over 8 MiB" in capsys.readouterr().err


def test_utf16_reads_like_utf8(tmp_path):
    kb = built(tmp_path, bz2.compress(wikis.xml({"Дъб": "[[Бряст]]"}, "bg").decode().encode("utf-16")), "bg")
    assert kb.sql("select title, text from pages join texts using (page_id)").rows() == [("Дъб", "Бряст")]


GOOD = wikis.xml(noisy_pages(50))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (GOOD[:-20], "cut off"),
        (GOOD[:-13], "cut off"),
        (bz2.compress(GOOD[:-13]), "cut off"),
        (bz2.compress(GOOD, 1)[:-500], "cut off"),
        (bz2.compress(GOOD)[:200], "cut off"),
        (gzip.compress(GOOD)[:-500], "cut off"),
        (b"<!DOCTYPE html><html><title>403 Forbidden</title>", "HTML page .'403 Forbidden'"),
        (b"", "is empty"),
        (b"7z\xbc\xaf", "no dump that mboe reads"),
        (wikis.xml({"A": "b"}, "de"), "dump of dewiki, not of enwiki"),
        (GOOD.replace(b"enwiki", b"enwikivoyage"), "only Wikipedias"),
        (wikis.sql("pagelinks", [(1, 0, 2)]), "pagelinks table"),
        (b'<!DOCTYPE mediawiki [<!ENTITY a "b">]>' + GOOD, "expands no entities"),
        (GOOD.replace(b"<text>", b"<text>&a;", 1), "malformed"),
        (GOOD.replace(b"</text>", b"</txet>", 1), "malformed"),
        (GOOD.replace(b"<text>", b"<text>\xff", 1), "damaged"),
        (GOOD.replace(b"<id>1</id>", b"<id>one</id>"), "damaged"),
        (GOOD.replace(b"<id>1</id>", b"<id>2</id>"), "comes twice, with different contents"),
        (wikis.xml({"Talk:A": "b"}), "no articles"),
    ],
)
def test_a_bad_dump_is_refused_with_its_cause_and_the_earlier_build_stays(tmp_path, data, message):
    kb = wikis.build(tmp_path, {"Oak": "[[Oak]]"})
    with pytest.raises(MboeError, match=message):
        built(tmp_path, data, name="dump.xml.bz2")
    assert kb.dictionary("en").detect(["an oak"])["title"].to_list() == ["Oak"]
    assert kb.sql("select title from pages").rows() == [("Oak",)]
