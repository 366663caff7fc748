import gzip
import json

import pytest

import mboe
from mboe import MboeError
from mboe.papers import shinra, task_settings
from mboe.papers.mldoc import read_mldoc
from tests.towns import CLASSES, NAMES, rows

TOPICS = dict(zip(CLASSES, ["CCAT", "ECAT", "MCAT"], strict=True))


def write_mldoc(folder):
    for name, lang, count in (
        ("english.train.1000", "en", 200),
        ("english.train.10000", "en", 3),
        ("english.dev", "en", 20),
        ("japanese.test", "ja", 30),
        ("spanish-latam.test", "en", 1),
    ):
        made = rows(lang, count)
        (folder / name).write_text("".join(f"{TOPICS[row['label']]}\t{row['text'].encode()}\n" for row in made))
        (folder / f"{name}.entities").write_text(
            "".join(f"{row['entities'][0]} {row['entities'][0]}\n" for row in made)
        )


def test_mldoc_trains_with_the_papers_settings_and_with_an_outside_linker(towns, encoder, tmp_path):
    write_mldoc(tmp_path)
    table = mboe.train("mldoc", data=towns, dataset=tmp_path, encoder=encoder, recipes=["paper", "linker"])
    scored = table.filter(split="test").select("recipe", "lang", "documents", "entities_per_document", "score")
    assert scored.rows() == [("paper", "ja", 30, 1, 100), ("linker", "ja", 30, 2, 100)]
    manifest = json.loads((towns.path / "models/mldoc-paper/manifest.json").read_text())
    assert (manifest["settings"]["batch_size"], manifest["settings"]["learning_rate"]) == (32, 2e-5)
    assert manifest["training"]["documents"] == 200

    (tmp_path / "english.dev.entities").write_text("Q1\n")
    with pytest.raises(MboeError, match=r"has 1 lines.*each of the 20"):
        mboe.train("mldoc", data=towns, dataset=tmp_path, encoder=encoder, recipes=["linker"])


def test_table_2_depends_on_the_encoder():
    assert task_settings("shinra", "xlm-roberta-base") == {"batch_size": 64, "learning_rate": 2e-5}
    assert task_settings("shinra", "bert-base-multilingual-cased") == {"batch_size": 128, "learning_rate": 5e-5}


def test_mldoc_reads_both_kinds_of_quote_and_plain_text_under_any_name(tmp_path):
    texts = ["Grüße.\nSecond\tline", "It's fine.", 'plain "ü"']
    (tmp_path / "en").mkdir()
    lines = f"\ufeffCCAT\t{texts[0].encode()}\r\n\r\necat\t{texts[1].encode()}\r\nCCAT\t{texts[2]}"
    for name in ("en/train.tsv", "en/dev.tsv", "German_test.txt"):
        (tmp_path / name).write_text(lines)
    read = read_mldoc(tmp_path, "en").tests["test", "de"]
    assert [(document.text, document.label) for document in read] == list(
        zip(texts, ["CCAT", "ECAT", "CCAT"], strict=True)
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("19970308-428849newsML", "generate_documents"),
        ("CCAT\tb'cut", "cut off"),
        ("CCAT\tb'whole'\tchecked", "a column after its text"),
        ("", "is empty"),
    ],
)
def test_a_bad_mldoc_file_is_explained(tmp_path, line, message):
    (tmp_path / "english.train.1000").write_text(line)
    with pytest.raises(MboeError, match=message):
        read_mldoc(tmp_path, "en")


def write_shinra(folder):
    for lang, count in (("en", 300), ("ja", 30)):
        (folder / lang).mkdir()
        labels = [{"pageid": 9999, "ENEs": [{"ENE_id": "0"}]}]
        pages = [{"index": {"_id": "8888"}}, {"text": "no label"}]
        for page_id, row in enumerate(rows(lang, count), 1):
            labels += [
                {"pageid": page_id, "ENEs": [{"ENE_id": name}]} for name in ("0", f"1.{CLASSES.index(row['label'])}")
            ]
            title = NAMES[lang][int(row["entities"][0][1:]) - 1].capitalize()
            page = {"title": "A page", "text": row["text"], "outgoing_link": [title, "No_such_page", title]}
            pages += [{"index": {"_type": "page", "_id": str(page_id)}}, page]
        (folder / lang / f"{lang}_ENEW_LIST.json").write_text("\n".join(map(json.dumps, labels)))
        dump = "".join(json.dumps(line) + "\n" for line in pages)
        (folder / lang / f"{lang}wiki-20190121-cirrussearch-content.json.gz").write_bytes(gzip.compress(dump.encode()))


def test_shinra_is_streamed_once_and_has_an_oracle(towns, encoder, tmp_path, capsys, monkeypatch):
    write_shinra(tmp_path)
    options = {"data": towns, "dataset": tmp_path, "encoder": encoder, "batch_size": 8}
    table = mboe.train("shinra", recipes=["paper", "oracle"], epochs=6, **options)
    scored = table.filter(split="test").select("recipe", "lang", "documents", "entities_per_document", "metric")
    assert scored.rows() == [("paper", "ja", 30, 1, "micro-F1"), ("oracle", "ja", 30, 2, "micro-F1")]
    assert table["score"].min() > 90
    assert table.filter(split="dev")["documents"].to_list() == [15, 15]
    assert "test (ja): 1 labelled pages are not in the dump" in capsys.readouterr().err

    monkeypatch.setattr(shinra._Files, "pages", lambda *_: pytest.fail("the dump was read again"))
    assert len(mboe.train("shinra", recipes=["cosine"], epochs=1, **options)) == 2


def test_shinra_prefers_a_persons_labels_and_then_the_newest(tmp_path):
    def stamped(*stamps):
        return {stamp: [{"prob": 0.9, "ENE_id": stamp}] for stamp in stamps}

    lines = [
        {"pageid": 1, "ENEs": stamped("AUTO.TOHOKU.202001", "HAND.AIP.201910", "HAND.LC.201811")},
        {"pageid": "2", "ENEs": stamped("AUTO.TOHOKU.201906", "AUTO.AIP.202001")},
    ]
    (tmp_path / "labels.json").write_text("\n".join(map(json.dumps, lines)))
    assert shinra.read_labels(tmp_path / "labels.json") == {1: ("HAND.AIP.201910",), 2: ("AUTO.AIP.202001",)}


def test_a_page_whose_id_is_no_number_is_passed_over(tmp_path):
    write_shinra(tmp_path)
    dump = next(tmp_path.glob("ja/*.gz"))
    dump.write_bytes(gzip.compress(b'{"index": {"_id": "AVQXnGmF62ewIKYZMTMQ"}}\n{}\n') + dump.read_bytes())
    pages = shinra.read_shinra(tmp_path, "en").tests["test", "ja"]
    assert [page.id for page in pages] == [str(number) for number in range(1, 31)]


def test_a_cut_off_cirrus_dump_is_refused(tmp_path):
    write_shinra(tmp_path)
    dump = next(tmp_path.glob("ja/*.gz"))
    dump.write_bytes(dump.read_bytes()[:-40])
    with pytest.raises(MboeError, match="cut off"):
        list(shinra.read_shinra(tmp_path, "en").tests["test", "ja"])


def test_mldoc_reads_a_spreadsheets_quotes_counts_empty_texts_and_refuses_a_second_test_set(tmp_path, capsys):
    write_mldoc(tmp_path)
    (tmp_path / "french.test").write_text('CCAT\t"b""l\'\\xc3\\xa9t\\xc3\\xa9"""\nECAT\tb\'\'\n')
    assert [document.text for document in read_mldoc(tmp_path, "en").tests["test", "fr"]] == ["l'été", ""]
    assert "1 of the 2 documents" in capsys.readouterr().err
    (tmp_path / "french.test.1000").write_text("CCAT\ta\n")
    with pytest.raises(MboeError, match="are the same split"):
        read_mldoc(tmp_path, "en")


def test_mldoc_drops_a_spreadsheets_quotes_and_keeps_a_texts_own(tmp_path):
    write_mldoc(tmp_path)
    (tmp_path / "french.test").write_text('"CCAT"\t"a, b"\nECAT\t"a ""b"""\t\nGCAT\t"a b"\n')
    assert [document.text for document in read_mldoc(tmp_path, "en").tests["test", "fr"]] == ["a, b", 'a "b"', '"a b"']
