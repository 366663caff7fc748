import polars as pl
import pytest

from mboe import MboeError
from mboe_core.languages import database_name, wiki_code
from mboe_core.readers.documents import Layout
from mboe_core.readers.sources import read_documents, read_table

EXPECTED = [("7", 'One, "two"', "1"), ("8", "Été\nsoon", "2")]
CSV = 'id,text,label\n7,"One, ""two""",1\n8,"Été\nsoon",2\n'


def labelled(path, content, **layout):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(doc.id, doc.text, doc.label) for doc in read_table(path, Layout("en", **layout), labelled=True)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("A.CSV", "\ufeff" + CSV.replace("id,text,label\n", "ID, Text ,LABEL\r\n")),
        ("a.csv", "My data\n\nText\n" + CSV + "\n,,\n"),
        ("a.csv", 'id;text;label;\n7;"One, ""two""";1;\n\n8;"Été\nsoon"; 2 ;\n'),
        ("a.csv", CSV.replace("7,", "7.0,").replace("8,", "\ufeffID,Text,Label\n8.0,")),
        ("a.tsv", '"Unclosed title\nid\ttext\tlabel\n7\t"One, ""two"""\t1\n8\t"Été\nsoon"\t2\n'),
        ("a.tsv", 'id\ttext\tlabel\n7\t"One, ""two"""\t1\n8\t"Été\nsoon"\t2\n'),
        (
            "a.jsonl",
            '{"id": 7, "text": "One, \\"two\\"", "label": 1}\n\n{"ID": 8.0, "Text": "Été\\nsoon", "label": 2.0}',
        ),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, name, content):
    assert labelled(tmp_path / name, content) == EXPECTED


def test_parquet_and_named_columns_and_encodings_read_alike(tmp_path):
    pl.DataFrame(EXPECTED, ["id", "body", "topic"], orient="row").write_parquet(tmp_path / "a.parquet")
    content = (tmp_path / "a.parquet").read_bytes()
    assert labelled(tmp_path / "a.parquet", content, text_column="Body", label_column="topic") == EXPECTED
    assert labelled(tmp_path / "a.csv", CSV.encode("utf-16"), encoding="utf-16") == EXPECTED
    assert labelled(tmp_path / "a.jsonl", '\ufeff{"id": "1.0", "text": "x", "label": 1}', encoding="UTF_8") == [
        ("1.0", "x", "1")
    ]


def test_leading_spaces_belong_to_the_text_unless_the_header_is_padded_too(tmp_path):
    assert labelled(tmp_path / "a.csv", "label,text\na,  x") == [("0", "  x", "a")]
    assert labelled(tmp_path / "a.csv", 'label, text\na, "x, y"') == [("0", "x, y", "a")]
    assert labelled(tmp_path / "a.csv", 'label,text,"b, c"\na,  x,') == [("0", "  x", "a")]


def test_tsv_without_quoting_keeps_its_quotes(tmp_path):
    assert labelled(tmp_path / "a.tsv", 'text\tlabel\n"Hi," he said\ta\n"open\tb\n') == [
        ("0", '"Hi," he said', "a"),
        ("1", '"open', "b"),
    ]


def test_a_quotation_that_spans_two_whole_rows_of_tsv_does_not_join_them(tmp_path):
    assert labelled(tmp_path / "a.tsv", 'text\tlabel\n"It began.\ta\nIt ended."\tb\n') == [
        ("0", '"It began.', "a"),
        ("1", 'It ended."', "b"),
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "['a' 'b c']",
        "\"('a', 'b c')\"",
        "\"{'a', 'b c'}\"",
        '"[""a"", ""b c""]"',
        "\"['a', 'b c']\"",
        "a;b c",
        "a|b c",
        '"a, b c"',
    ],
)
def test_a_list_of_labels_fits_in_a_cell(tmp_path, cell):
    assert [label for _, _, label in labelled(tmp_path / "a.csv", f"text,labels\nx,{cell}\ny,\n")] == [["a", "b c"], []]


def test_a_list_in_brackets_is_one_in_any_label_column_and_spaces_separate_qids(tmp_path):
    (tmp_path / "a.csv").write_text("text,tags,entities\nx,[1 2],Q1 q2\ny,[draft],['Q3' 'Q4']\n")
    documents = read_table(tmp_path / "a.csv", Layout("en", label_column="tags"), labelled=True)
    assert [(doc.label, doc.entities) for doc in documents] == [(["1", "2"], ["Q1", "Q2"]), ("[draft]", ["Q3", "Q4"])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("My data\ntext,label\nx,a", "line 2 is read as the header"),
        ("text,label,label\nx,a,b", "two columns named 'label'"),
        ("text,labels\nx,a\nExported today", "line 3 has 1 values"),
    ],
)
def test_a_doubtful_reading_is_reported(tmp_path, capsys, content, message):
    labelled(tmp_path / "a.csv", content)
    assert message in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "My data\n\nbody;label\nx;a", "It has 'body', 'label'.*--text-column"),
        ("a.csv", 'text,labels\nx,"{a,b}"', "is not a list"),
        ("a.jsonl", '{"text": "x", "labels": [{"name": "a"}]}', "is not a label"),
        ("a.csv", "body,label\nx,a", "no 'text' column. It has 'body', 'label'"),
        ("a.csv", "", "It is empty"),
        ("a.csv", "type,body\ntext,hello\ntext,second", "no 'text' column. It has 'type', 'body'"),
        ("a.csv", "kind\ntext\nimage", "no 'text' column. It has 'kind'"),
        ("a.csv", "text,topic\nx,a", "--label-column"),
        ("a.csv", "text,label\nx,a\ny,", "line 3 has no label"),
        ("a.csv", "text,label\nx,y,a", "line 2 has 3 values"),
        ("a.csv", 'text,label\n"x,a\ny,b', "Close every quote"),
        ("a.csv", CSV.encode("cp1252"), "--encoding"),
        ("a.csv", "text,label,lang\nx,a,xx", "line 2: Unknown language"),
        ("a.csv", "text,label,entities\nx,a,Japan", "not a QID"),
        ("a.jsonl", '[{"text": "x"}]', "line 1 is not a JSON object"),
        ("a.jsonl", "[" * 100_000, "line 1 is not a JSON object"),
        ("a.parquet", "text", "not a whole Parquet file"),
        ("a.xlsx", "PK", "Save it as"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(MboeError, match=message):
        labelled(tmp_path / name, content)


def test_a_text_file_has_a_document_a_line_and_a_folder_one_a_file(tmp_path):
    (tmp_path / "a.txt").write_bytes("one\r\n\nthree\u2028more".encode())
    (tmp_path / ".hidden").write_bytes(b"\xff")
    assert [doc.text for doc in read_documents(tmp_path / "a.txt", Layout("en"))] == ["one", "", "three\u2028more"]
    assert [(doc.id, doc.text[:5]) for doc in read_documents(tmp_path, Layout("en"))] == [("a.txt", "one\r\n")]


@pytest.mark.parametrize(
    ("name", "code"),
    [("JA", "ja"), ("pt-BR", "pt"), ("zh-Hans", "zh"), ("jpn_Jpan", "ja"), ("nob_Latn", "no"), ("yue_Hant", "zh-yue"),
     ("als", "als"), ("als_Latn", "sq"), ("simple", "simple"), ("zh_min_nan", "zh-min-nan"), ("tgl_Latn", "tl")],
)  # fmt: skip
def test_languages_are_named_by_subdomain(name, code):
    assert wiki_code(name) == code


@pytest.mark.parametrize("name", ["xx", "jp", "english", "", "../en"])
def test_an_unknown_language_is_refused(name):
    with pytest.raises(MboeError, match="Unknown language"):
        wiki_code(name)


@pytest.mark.parametrize(("name", "hint"), [("jp", "mean ja"), ("CN", "mean zh"), ("xx", "'xx'. Use"), ("!?", ". Use")])
def test_a_countrys_code_suggests_its_language(name, hint):
    with pytest.raises(MboeError, match=hint):
        wiki_code(name)


def test_database_names_follow_wikimedia():
    assert [database_name(lang) for lang in ("ja", "zh-yue", "be-tarask")] == ["jawiki", "zh_yuewiki", "be_x_oldwiki"]


@pytest.mark.parametrize(
    ("first", "warns"),
    [("id\tBody", True), ('"id";"body"', True), ('{"body": "a"}', True), ("body", False), ("A body, at rest", False)],
)
def test_a_table_that_is_read_as_lines_gets_a_warning(tmp_path, capsys, first, warns):
    (tmp_path / "a.txt").write_text(f"{first}\n1\tbody\n")
    assert [doc.text for doc in read_documents(tmp_path / "a.txt", Layout("en", "body"))] == [first, "1\tbody"]
    assert capsys.readouterr().err.count("begins like a table") == warns


def test_the_first_line_is_the_header_whenever_it_can_be(tmp_path):
    (tmp_path / "a.tsv").write_text("text\nIt sends audio, text, and video\n")
    assert [doc.text for doc in read_documents(tmp_path / "a.tsv", Layout("en"))] == ["It sends audio, text, and video"]
