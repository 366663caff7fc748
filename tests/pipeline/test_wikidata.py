import bz2
import gzip
import hashlib
import json
import random
from itertools import pairwise

import pytest
from hypothesis import given, strategies as st

import mboe
from mboe import MboeError
from mboe_pipeline.dumps import entities, files
from mboe_pipeline.dumps.files import Range
from mboe_pipeline.dumps.sitelinks import sitelink_columns
from mboe_pipeline.shards import ArticleShard
from mboe_pipeline.wikidata import shards
from tests import wikis


def item(qid, **titles):
    return {
        "type": "item",
        "id": qid,
        "claims": {"P1": [{"id": "x"}]},
        "sitelinks": {site: {"site": site, "title": title} for site, title in titles.items()},
    }


ENTITIES = [
    item("Q17", enwiki="Japan", jawiki="日本", be_x_oldwiki="Японія", commonswiki="Japan", enwikivoyage="Japan"),
    {"type": "property", "id": "P31"},
    {"sitelinks": [], "id": "Q5"},
    item("Q1490", jawiki="東京/都"),
]
ROWS = [("be-tarask", "Q17", "Японія"), ("en", "Q17", "Japan"), ("ja", "Q1490", "東京/都"), ("ja", "Q17", "日本")]


def dump(found):
    return ("[\n" + ",\n".join(map(json.dumps, found)) + "\n]\n").encode()


def load(tmp_path, data, **options):
    (tmp_path / "wikidata").write_bytes(data)
    return mboe.wikidata(tmp_path / "wikidata", data=tmp_path / "data", **options)


def sitelinks(kb):
    return kb.sql("from sitelinks order by all").rows()


@pytest.mark.parametrize(
    "data",
    [
        dump(ENTITIES),
        gzip.compress(dump(ENTITIES)),
        bz2.compress(dump(ENTITIES)),
        b"".join(gzip.compress(part) for line in dump(ENTITIES).split(b",\n") for part in (b",\n"[: 2 * (line[0] != 91)], line)),
        dump(ENTITIES).replace(b"\n", b"\r\n"),
        "\n".join(map(json.dumps, ENTITIES)).encode(),
        json.dumps(ENTITIES).encode(),
        json.dumps(ENTITIES, indent=1).encode(),
        "".join(json.dumps(entity, indent=1) for entity in ENTITIES).encode(),
        json.dumps({"entities": {entity["id"]: entity for entity in ENTITIES}}).encode(),
        gzip.compress(wikis.sql("wb_items_per_site", [(1, int(e["id"][1:]), site, link["title"]) for e in (ENTITIES[0], ENTITIES[3]) for site, link in e["sitelinks"].items()])),
    ],
    ids=["plain", "gz", "bz2", "members", "crlf", "lines", "one line", "indented", "concatenated", "api", "table"],
)  # fmt: skip
def test_every_framing_and_compression_gives_the_same_rows(tmp_path, data, capsys):
    kb = load(tmp_path, data)
    assert sitelinks(kb) == kb.sql("select lang, qid, title from interlanguage order by all").rows() == ROWS
    assert "2 sitelinks to other projects" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (dump(ENTITIES)[:-20], "cut off"),
        (dump(ENTITIES)[:-2], "cut off"),
        (json.dumps(ENTITIES)[:-20].encode(), "cut off"),
        (gzip.compress(dump(ENTITIES))[:-20], "cut off"),
        (dump(ENTITIES).replace(b'"P31"', b"P31"), "damaged"),
        (b'[{"text": "a"}]', "not Wikidata's"),
        (gzip.compress(b"[\n]\n"), "no sitelinks"),
        (wikis.xml({}), "not sitelinks"),
    ],
)
def test_a_bad_file_is_refused_and_the_earlier_sitelinks_stay(tmp_path, data, message):
    kb = load(tmp_path, dump(ENTITIES))
    with pytest.raises(MboeError, match=message):
        load(tmp_path, data)
    assert sitelinks(kb) == ROWS


def test_a_sample_replaces_a_whole_load_only_by_force(tmp_path, monkeypatch):
    monkeypatch.setattr("mboe_pipeline.wikidata.load.PROTECTED_SITELINKS", 100)
    kb = load(tmp_path, dump(many(100)))
    with pytest.raises(MboeError, match="--force"):
        load(tmp_path, dump(ENTITIES))
    assert len(sitelinks(kb)) == 100
    assert sitelinks(load(tmp_path, dump(ENTITIES), force=True)) == ROWS


def test_lines_can_be_split_at_any_byte(tmp_path):
    path = tmp_path / "dump"
    size = path.write_bytes(dump([{"id": "Q1"}, {"id": "Q2"}, {"id": "Q3"}]))
    for cut in range(1, size - 3):
        ranges = [Range(path, *pair) for pair in pairwise((0, cut, cut + 3, size))]
        assert [entity.id for part in ranges for entity in entities.decode_lines(path, entities.lines(part))] == [
            "Q1",
            "Q2",
            "Q3",
        ]


def many(count):
    generator = random.Random(0)
    return [item(f"Q{number}", enwiki=generator.randbytes(100).hex()) for number in range(1, count + 1)]


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_worker_processes_share_a_compressed_file(tmp_path, monkeypatch, compress):
    monkeypatch.setattr(files, "MIN_RANGE_BYTES", 20_000)
    data = dump(many(1000))
    kb = load(tmp_path, b"".join(compress(data[at : at + 9999]) for at in range(0, len(data), 9999)), workers=2)
    assert len(files.split(tmp_path / "wikidata")) > 3
    assert kb.sql("select count(*), count(distinct qid) from sitelinks").row(0) == (1000, 1000)


def test_an_interrupted_load_keeps_its_finished_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(shards, "CHUNKS_PER_PIECE", 5)
    data = gzip.compress(dump(many(100)))
    run = shards.Piece.run
    calls = []

    def failing(piece):
        calls.append(piece.folder.name)
        if len(calls) == 3:
            raise KeyboardInterrupt
        run(piece)

    monkeypatch.setattr(shards.Piece, "run", failing)
    with pytest.raises(KeyboardInterrupt):
        load(tmp_path, data)
    assert len(sitelinks(load(tmp_path, data))) == 100
    assert calls[:5] == ["00000", "00001", "00002", "00002", "00003"]


def test_the_newest_folder_that_has_the_json_is_chosen_unless_there_is_the_table(tmp_path, capsys):
    mirror = tmp_path / "mirror"
    data = gzip.compress(dump(ENTITIES))
    for date in ("20261201", "20261208"):
        (folder := mirror / "wikidatawiki/entities" / date).mkdir(parents=True)
        (folder / f"wikidata-{date}-sha1sums.txt").write_text(
            f"{hashlib.sha1(data).hexdigest()}  wikidata-{date}-all.json.gz\n"
        )
    (mirror / "wikidatawiki/entities/20261215").mkdir()
    (mirror / "wikidatawiki/entities/20261201/wikidata-20261201-all.json.gz").write_bytes(data)
    with wikis.serving(mirror) as server:
        assert sitelinks(mboe.wikidata(data=tmp_path / "data", mirror=server.url)) == ROWS
        assert "of 20261201" in capsys.readouterr().err
        table = gzip.compress(wikis.sql("wb_items_per_site", [(1, 90, "frwiki", "Paris")]))
        wikis.add_run(mirror, "20261101", {"wbitemspersitetable": {"wb_items_per_site.sql.gz": table}}, "wikidata")
        assert sitelinks(mboe.wikidata(data=tmp_path / "data", mirror=server.url)) == [("fr", "Q90", "Paris")]
    assert all(headers["User-Agent"].startswith("mboe/") for _, _, headers in server.requests)
    assert "HEAD" in {method for method, _, _ in server.requests}


JAPANESE = {"日本": "[[東京]]は[[日本]]の首都。", "東京": "", "日本国": "#REDIRECT [[日本]]"}


def test_sitelinks_give_the_same_tables_before_or_after_a_build_with_no_second_scan(tmp_path, monkeypatch):
    (before := tmp_path / "before").mkdir()
    load(before, dump(ENTITIES))
    expected = wikis.all_rows(wikis.build(before, JAPANESE, lang="ja"))
    kb = wikis.build(tmp_path, JAPANESE, lang="ja")
    assert kb.dictionary("ja").detect(["日本国"])["qid"].to_list() == [None]
    monkeypatch.setattr(ArticleShard, "batches", None)
    load(tmp_path, dump(ENTITIES))
    assert kb.dictionary("ja").detect(["日本国"])["qid"].to_list() == ["Q17"]
    assert wikis.all_rows(kb) == expected


def test_page_props_outrank_sitelinks(tmp_path):
    wikis.build(tmp_path, JAPANESE, {"日本": "Q99", "東京": "Q1490"}, "ja")
    rows = (
        load(tmp_path, dump(ENTITIES))
        .sql("select qid, title, source from interlanguage where lang = 'ja' order by 1")
        .rows()
    )
    assert rows == [("Q1490", "東京", "page_props"), ("Q99", "日本", "page_props")]


@pytest.mark.parametrize("order", [("ja", "en"), ("en", "ja")])
def test_a_language_link_either_way_passes_on_an_item(tmp_path, order):
    inputs = {
        "ja": (JAPANESE | {"京都": ""}, None, "ja", [("日本", "en", "Japan"), ("京都", "en", "Kyoto#History")]),
        "en": (dict.fromkeys(["Japan", "Tokyo", "Kyoto"], ""), {"Japan": "Q17", "Tokyo": "Q1490", "Kyoto": "Q34600"}, "en",
               [("Tokyo", "ja", "東京"), ("Japan", "ja", "日本"), ("Japan", "nb", "Japan")]),
    }  # fmt: skip
    for lang in order:
        kb = wikis.build(tmp_path, *inputs[lang])
    rows = kb.sql("select qid, title, source from interlanguage where lang = 'ja' order by 1").rows()
    assert rows == [("Q1490", "東京", "langlinks"), ("Q17", "日本", "langlinks")]
    assert kb.dictionary("ja").detect(["日本"])["qid"].to_list() == ["Q17"]
    assert "no" in kb.sql("from langlinks")["to_lang"]
    assert kb.info().filter(kind="language links").select("name", "forward", "backward", "merged").rows() == [
        ("en ja", 2, 2, 3)
    ]


TRICKY = st.text(st.one_of(st.sampled_from('"\\/{}[]:,\n😀'), st.characters(codec="utf-8")), max_size=8) | st.just(
    "title"
)


@given(
    st.lists(st.dictionaries(TRICKY, TRICKY, max_size=4), min_size=1, max_size=4),
    st.booleans(),
    st.sampled_from([None, 1]),
)
def test_sitelinks_are_read_as_a_json_parser_reads_them(items, ascii_only, indent):
    def written(titles):
        links = {
            site: {"site": site, "badges": [title, {"title": site}], "title": title, "url": "title"}
            for site, title in titles.items()
        }
        return json.dumps(links or [], ensure_ascii=ascii_only, indent=indent).encode()

    columns, unlinked = sitelink_columns([f"q{at}" for at in range(len(items))], list(map(written, items)))
    assert list(zip(*(column.to_pylist() for column in columns), strict=True)) == [
        (f"Q{at}", site, title) for at, titles in enumerate(items) for site, title in titles.items()
    ]
    assert unlinked == items.count({})


@pytest.mark.parametrize(
    "written",
    [
        b'{"a":{"title":5}}',
        b'{"a":{},"b":{"title":"B"}}',
        b'{"a":"A"}',
        b'[{"title":"A"}]',
        b'"A"',
        b'{"a":{"title":"\xff"}}',
        rb'{"a":{"title":"\ud800"}}',
    ],
)
def test_a_sitelink_without_a_valid_title_is_refused(written):
    with pytest.raises(ValueError, match=r"Q1 has no title|UTF8"):
        sitelink_columns(["Q1"], [written])


def test_labels_are_found_under_every_variant_of_a_language(tmp_path):
    labels = {"crh-cyrl": "Япония", "crh-latn": "Yaponiya", "zh-hant": "東瀛", "zh-hans": "东瀛", "zh-yue": "粵"}
    labels |= {"pt-br": "Japão", "sr-el": "Japan", "sr-ec": "Јапан", "be-tarask": "Японія", "nan-hani": "日本"}
    entity = item("Q17", enwiki="Japan") | {
        "labels": {code: {"value": text} for code, text in labels.items()},
        "aliases": {"pt": [{"value": "Nipão"}], "pt-br": [{"value": "Nipão"}, {"value": "Nippon"}]},
        "descriptions": {"pt-br": {"value": "país"}},
    }
    kb = load(tmp_path, dump([entity]), labels=["crh", "zh", "pt", "sr", "be", "zh-min-nan"], workers=1)
    found = dict(kb.sql("select lang, label from labels").rows())
    assert found == {"crh": "Yaponiya", "zh": "东瀛", "pt": "Japão", "sr": "Јапан", "zh-min-nan": "日本"}
    aliases = kb.sql("select lang, alias from aliases order by all").rows()
    assert aliases == [("crh", "Япония"), ("pt", "Nippon"), ("pt", "Nipão"), ("sr", "Japan"), ("zh", "東瀛")]
    assert kb.sql("select lang, description from descriptions").rows() == [("pt", "país")]
