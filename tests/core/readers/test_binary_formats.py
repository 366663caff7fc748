"""A workbook or another binary file is refused as what it is, by every reader."""

import gzip
import io
import os
import zipfile

import polars as pl
import pytest

from mboe import MboeError
from mboe_core.readers.documents import Layout
from mboe_core.readers.records import json_lines, reading
from mboe_core.readers.sources import keys_in, read_documents, read_table
from mboe_train.tasks.user_files import zero_shot_task


def workbook():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("xl/workbook.xml"), "<workbook/>")
    return content.getvalue()


def parquet():
    content = io.BytesIO()
    pl.DataFrame({"text": ["Japan won"]}).write_parquet(content)
    return content.getvalue()


READERS = {
    "documents": lambda path: list(read_documents(path, Layout("en"))),
    "documents with columns": lambda path: list(read_documents(path, Layout(keep=("date",)))),
    "folder": lambda path: list(read_documents(path.parent, Layout("en"))),
    "examples": lambda path: list(read_table(path, Layout("en"), labelled=True)),
    "keys": lambda path: list(keys_in(path, Layout("en", "key"))),
    "labels": lambda path: zero_shot_task(path, Layout("en"), []),
    "gold links": lambda path: list(json_lines(path, "utf-8", "labels")),
}


@pytest.mark.parametrize("reader", READERS)
def test_every_reader_names_a_workbook(tmp_path, reader):
    path = tmp_path / "news.XLSX"
    path.write_bytes(workbook())
    with pytest.raises(MboeError, match=r"news\.XLSX is an Excel workbook.*Save it as CSV"):
        READERS[reader](path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("news.csv", workbook(), r"such as \.xlsx.*Renaming it is not enough"),
        ("news.csv.gz", gzip.compress(workbook()), r"such as \.xlsx"),
        ("news.doc", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", r"such as \.xls or \.doc"),
        ("news.ods", workbook(), "a spreadsheet"),
        ("news.odt", workbook(), "a word processor's document"),
        ("news", b"%PDF-1.7\n1 0 obj\n", "a PDF document"),
        ("news.jsonl", gzip.compress(b'{"text": "Japan won"}'), "a compressed file"),
        ("part-00000", parquet(), "a Parquet file"),
    ],
)
def test_a_binary_file_is_named_even_under_an_encoding_that_takes_any_bytes(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(MboeError, match=cause):
        list(read_documents(tmp_path / name, Layout("en", encoding="latin-1")))


def test_a_piped_workbook_is_named():
    source, sink = os.pipe()
    os.write(sink, workbook())
    os.close(sink)
    with pytest.raises(MboeError, match="Standard input is an Office file"), reading(source, "utf-8") as stream:
        stream.read()
    os.close(source)


@pytest.mark.parametrize("text", ["PK is a film", "PAR1 is a gene", "%PDF-files are large", "BZh is no word"])
def test_text_that_begins_almost_like_a_binary_file_is_read(tmp_path, text):
    (tmp_path / "README.doc").write_text(text)
    assert [document.text for document in read_documents(tmp_path, Layout("en"))] == [text]
