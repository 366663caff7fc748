"""Linking a user's own spans, and the cells of a column."""

import json

import numpy as np
import polars as pl
import pytest
import spacy
from hypothesis import given, settings, strategies as st

import mboe
from mboe import MboeError
from mboe_annotate.uses import reconciling
from mboe_annotate.wifi.given.placing import placed_cells
from mboe_annotate.wifi.settings import SETTINGS
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_dictionaries.finding import NameFinder
from mboe_dictionaries.lexicon import open_lexicon
from tests import senses, wikis
from tests.newsroom import CARDS, FIRMS, ITEMS, TRUMP, WHO


def span_of(text, phrase, *tag):
    return (text.index(phrase), text.index(phrase) + len(phrase), *tag)


def linked(kb, text, phrase, *tag, **settings):
    [[link]] = mboe.Annotator(kb, **settings).link([text], "en", spans=[[span_of(text, phrase, *tag)]])
    return link


@pytest.mark.parametrize(
    ("text", "phrase", "qid"),
    [
        ("She joined the Global Health Office too.", "the Global Health Office", WHO),
        ("It was Donald Trump's turn.", "Donald Trump's", TRUMP),
        ("She joined Global Haelth Office too.", "Global Haelth Office", WHO),
        ("She joined Vexión too.", "Vexión", ITEMS["Vexion"]),
        ("Then Anna Berg said so. Then Ms Berg left.", "Ms Berg", ITEMS["Anna Berg"]),
        ("<p>😀 She lives in&nbsp;<b>Japan</b> now.</p>", "Japan", "Q17"),
        ("She loves #visitJapan now.", "Japan", "Q17"),
        ("She loves Japan\u0940x now.", "Japan", "Q17"),
        ("SHE LIVES IN JAPAN NOW.", "JAPAN", "Q17"),
        ("Then Zxqv Wrtp said so.", "Zxqv Wrtp", None),
        ("See <b>this</b>.", "<b>", None),
    ],
)
def test_a_span_need_not_be_a_key_and_keeps_its_offsets(newsroom, text, phrase, qid):
    link = linked(newsroom, text, phrase)
    assert (link.start, link.stop, link.text, link.qid) == (*span_of(text, phrase), phrase, qid)
    assert (link.confidence is None) == (qid is None)


def test_the_given_type_is_evidence_and_stays_on_a_span_without_a_link(newsroom):
    text = "It was a trump."
    assert linked(newsroom, text, "trump").qid == CARDS
    assert linked(newsroom, text, "trump", "PERSON").qid != CARDS
    assert linked(newsroom, "She lives in Japan now.", "Japan", "GPE").qid == "Q17"
    as_date = linked(newsroom, "She lives in Japan now.", "Japan", "DATE")
    assert (as_date.qid, as_date.type) == (None, "DATE")


def test_a_span_that_cuts_a_word_does_not_change_a_span_that_has_it_whole(newsroom):
    text = "She lives in Norton now."
    [alone], [*_, beside] = mboe.Annotator(newsroom).link(
        [text] * 2, "en", spans=[[(13, 19)], [(13, 16), (17, 19), (13, 19)]]
    )
    assert (beside.doc, beside.qid, beside.confidence) == ("1", ITEMS["Norton"], alone.confidence)


TEXT = "<i>Then</i> Donald Trump's 😀 aide &amp; ANNA BERG left Japan.\n\nIt was a trump, http://x.org/Japan"
SPAN = st.lists(st.integers(0, len(TEXT)), min_size=2, max_size=2, unique=True).map(sorted)


@settings(max_examples=40)
@given(st.lists(st.lists(SPAN, max_size=6), max_size=3))
def test_every_span_gets_exactly_one_row_in_the_order_given(newsroom, spans):
    annotator = mboe.Annotator(newsroom)
    rows = annotator.annotate([TEXT] * len(spans), "en", spans=spans)
    wanted = [(str(doc), start, stop, TEXT[start:stop]) for doc, of_text in enumerate(spans) for start, stop in of_text]
    assert rows.select("doc", "start", "stop", "text").rows() == wanted
    records = annotator.link([TEXT] * len(spans), "en", spans=spans)
    assert [link[: rows.width] for links in records for link in links] == rows.rows()


@pytest.mark.parametrize("spans", [None, [[(19, 26)]]])
def test_alternatives_are_the_other_senses_with_less_confidence(wiki, spans):
    rows = mboe.Annotator(wiki, alternatives=2).annotate(["Venus, Saturn with Mercury."], "en", spans=spans)
    row = rows.row(-1, named=True)
    [other] = row["alternatives"]
    assert (row["qid"], other["qid"]) == (senses.PLANET, senses.SINGER)
    assert 0 < other["confidence"] <= min(row["confidence"], 1 - row["confidence"] + 1e-6)


def test_a_span_under_the_threshold_lists_its_best_sense_as_an_alternative(newsroom):
    link = linked(newsroom, "She lives in Japan now.", "Japan", threshold=1, alternatives=1)
    assert (link.qid, [other["qid"] for other in link.alternatives]) == (None, ["Q17"])


def test_own_names_add_and_block_in_given_spans_and_cells(newsroom, tmp_path):
    (tmp_path / "names.csv").write_text("name,id,type,action\nZorbix,z1,ORG,\nJapan,,,block\n")
    settings = {"names": tmp_path / "names.csv"}
    assert linked(newsroom, "She joined the Zorbix too.", "the Zorbix", **settings).qid == "z1"
    assert linked(newsroom, "She lives in Japan now.", "Japan", **settings).qid is None
    assert mboe.Annotator(newsroom, **settings).reconcile(["zorbix", "Japan"], "en")["qid"].to_list() == ["z1", None]


def test_each_span_gets_its_own_name_whatever_overlaps_it_unless_it_is_a_date(newsroom, tmp_path):
    (tmp_path / "names.csv").write_text("name,id\nAcme,a1\nAcme Works,a2\nBerg,a3\n")
    text = "Anna Berg saw Acme Works."
    spans = [span_of(text, *span) for span in (["Acme"], ["Acme Works"], ["Acme", "DATE"], ["Berg"], ["Anna Berg"])]
    rows = mboe.Annotator(newsroom, names=tmp_path / "names.csv").annotate([text], "en", spans=[spans])
    assert rows["qid"].to_list() == ["a1", "a2", None, "a3", ITEMS["Anna Berg"]]


@pytest.mark.parametrize(
    ("settings", "spans", "message"),
    [
        ({}, [[(0, 9)]], r"Text 0: the span \[0, 9\] is outside its text"),
        ({}, [[], []], "lists of spans"),
        ({"method": "nea"}, [[(0, 5)]], "goes with --method wifi"),
        ({"explain": True}, [[(0, 5)]], "--alternatives lists the candidates"),
    ],
)
def test_what_cannot_be_linked_as_given_is_explained(newsroom, settings, spans, message):
    with pytest.raises(MboeError, match=message):
        mboe.Annotator(newsroom, **settings).annotate(["Japan"], "en", spans=spans)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_the_command_takes_spans_from_a_column(newsroom, tmp_path, suffix):
    spans = [[{"start": 0, "stop": 5}, {"start": 6, "stop": 9}], [], [{"start": 0, "stop": 2}]]
    cells = list(map(json.dumps, spans)) if suffix == "csv" else spans
    table = pl.DataFrame({"text": ["Japan won", "Japan", "日本"], "lang": ["en", "en", "ja"], "found": cells})
    getattr(table, f"write_{suffix.replace('jsonl', 'ndjson')}")(tmp_path / f"docs.{suffix}")
    rows = wikis.json_rows(
        wikis.run("annotate", tmp_path / f"docs.{suffix}", "--spans", "found", "--data", newsroom.path)
    )
    assert [(row["doc"], row["qid"]) for row in rows] == [("0", "Q17"), ("0", None), ("2", "Q17")]


def test_spacy_links_an_earlier_components_entities_and_no_others(newsroom, tmp_path):
    nlp = spacy.blank("en")
    patterns = [("ORG", "the Global Health Office"), ("PERSON", "Zxqv")]
    nlp.add_pipe("entity_ruler").add_patterns([{"label": label, "pattern": name} for label, name in patterns])
    nlp.add_pipe("mboe", config={"data": str(newsroom.path), "spans": "ents"})
    nlp.to_disk(tmp_path / "pipeline")
    for pipeline in (nlp, spacy.load(tmp_path / "pipeline")):
        doc, empty = pipeline.pipe(["Zxqv joined the Global Health Office in Japan.", "Japan"])
        assert [(ent.label_, ent.kb_id_) for ent in doc.ents] == [("PERSON", ""), ("ORG", WHO)]
        assert ([span.id_ for span in doc.spans["mboe"]], empty.ents) == (["Global Health Office"], ())


def test_scoring_given_spans_counts_each_label_once(newsroom, tmp_path):
    text = "She joined the Global Health Office in Japan, by Zxqv."
    labels = {"the Global Health Office": WHO, "Japan": "Q17", "Zxqv": "Q999"}
    gold = [{"id": at, "span": span_of(text, name), "entity_id": qid} for at, (name, qid) in enumerate(labels.items())]
    (tmp_path / "gold.jsonl").write_text(json.dumps({"text": text, "labels": gold}))
    scores = mboe.score(tmp_path / "gold.jsonl", given_spans=True, data=newsroom)
    assert scores.select("entities", "system", "gold", "correct").rows() == [
        ("all", "wifi", 3, 2),
        ("all", "most common sense", 3, 1),
        ("held", "wifi", 2, 2),
        ("held", "most common sense", 2, 1),
    ]


@pytest.mark.parametrize(("side", "qid"), [(0, senses.PLANET), (1, senses.SINGER)])
def test_a_columns_cells_are_each_others_context(wiki, side, qid):
    cells = ["Mercury", *senses.SUBJECTS["en"][side]]
    assert mboe.Annotator(wiki, threshold=0).reconcile(cells, "en")["qid"][0] == qid


def test_each_cell_gets_one_row_and_a_number_is_no_page_id(newsroom):
    cells = [FIRMS[0], None, 1, "", FIRMS[1].upper(), f" {FIRMS[0]} ", "word " * 100, *FIRMS[2:]]
    rows = mboe.Annotator(newsroom).reconcile(cells, "en")
    first, second, *others = (ITEMS[firm] for firm in FIRMS)
    assert rows["qid"].to_list() == [first, None, None, None, second, first, None, *others]
    assert rows["doc"].to_list() == [str(position) for position in range(len(cells))]


def test_reconcile_keeps_columns_and_takes_a_type(newsroom, tmp_path):
    (tmp_path / "firms.csv").write_text(f"id;Name\n007;{FIRMS[0]}\n008;\n009;Japan\n010;{FIRMS[1]}\n")
    flags = ("--text-column", "name", "--lang", "en", "--keep", "id", "--type", "ORG", "--data", newsroom.path)
    rows = wikis.json_rows(wikis.run("reconcile", tmp_path / "firms.csv", *flags))
    assert [(row["id"], row["title"]) for row in rows] == [
        ("007", FIRMS[0]),
        ("008", None),
        ("009", None),
        ("010", FIRMS[1]),
    ]


def test_the_rows_line_up_with_a_lone_column_that_has_missing_values(tmp_path):
    pages = {"NULL": "A [[NULL]] in [[Japan]].", "Japan": "It is [[Japan]].", "Note": "See [[NULL]] and [[Japan]]."}
    kb = wikis.build(tmp_path, pages, {"NULL": "Q1", "Japan": "Q17"})
    mboe.fit("wifi", lang="en", data=kb, workers=1)
    (tmp_path / "column.csv").write_text("text\n\nNULL\n\n\nJapan\n\n")
    flags = ("--lang", "en", "--threshold", 0, "--data", kb.path)
    rows = wikis.json_rows(wikis.run("reconcile", tmp_path / "column.csv", *flags))
    assert [row["qid"] for row in rows] == [None, None, None, None, "Q17"]


@pytest.mark.parametrize("count", [0, 1, 4096, 4100, 9000])
def test_a_long_column_is_read_in_bounded_batches_and_the_last_has_context(count):
    batches = list(reconciling._batches(Document(str(row), "Japan", "en") for row in range(count)))
    assert [cell.id for batch in batches for cell in batch] == list(map(str, range(count)))
    assert all(min(count, 100) <= len(batch) < 4200 for batch in batches)


@pytest.mark.parametrize("cell", ["Norton", "国" * 16, "a " * 90])
def test_a_group_of_cells_fits_in_one_passage(newsroom, cell):
    lexicon = open_lexicon(DataFolder.at(newsroom), "en")
    placed = placed_cells(NameFinder(lexicon), [cell] * 200)
    tokens = lexicon.scan(placed.clean.texts).tokens
    assert np.bincount(tokens.doc).max() <= SETTINGS.passage_tokens
    assert np.bincount(placed.doc).min() > 1
