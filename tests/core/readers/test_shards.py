"""Folders of tables, and compressed files."""

import gzip

import polars as pl
import pyarrow as pa
import pytest

from mboe import MboeError
from mboe_core.readers.documents import Layout
from mboe_core.readers.sources import read_documents

ROWS = pl.DataFrame({"text": ["Japan won", 'a "b"\nc'], "source": ["France", "Spain"]})
TABLES = {"jsonl": ROWS.write_ndjson(), "csv": ROWS.write_csv(), "tsv": ROWS.write_csv(separator="\t")}


def read(path, **layout):
    return [(document.id, document.text, *document.kept) for document in read_documents(path, Layout("en", **layout))]


def test_each_row_of_a_folder_of_shards_is_a_document(tmp_path):
    for kind, text in TABLES.items():
        (tmp_path / f"a.{kind}").write_text(text)
    ROWS.write_parquet(tmp_path / "b.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read(tmp_path, keep=("source",)) == [
        (f"{name}:{at}", *row)
        for name in ("a.csv", "a.jsonl", "a.tsv", "b.parquet")
        for at, row in enumerate(ROWS.rows())
    ]
    (tmp_path / "c.txt").write_text("one\ndocument")
    assert read(tmp_path)[-1] == ("c.txt", "one\ndocument")


@pytest.mark.parametrize(("suffix", "codec"), [("gz", "gzip"), ("ZST", "zstd"), ("bz2", "bz2")])
@pytest.mark.parametrize("kind", [*TABLES, "txt"])
def test_a_compressed_file_reads_as_the_plain_one_and_a_cut_one_is_refused(tmp_path, kind, suffix, codec):
    plain = tmp_path / f"news.{kind}"
    packed = tmp_path / f"news.{kind}.{suffix}"
    plain.write_text(TABLES.get(kind, "one\ntwo\n"))
    with pa.CompressedOutputStream(str(packed), codec) as file:
        file.write(plain.read_bytes())
    assert read(packed) == read(plain)
    packed.write_bytes(packed.read_bytes()[:-12])
    with pytest.raises(MboeError, match=f"is not a whole {codec} file"):
        read(packed)


def test_compressed_files_that_were_joined_are_read_whole(tmp_path):
    (tmp_path / "news.jsonl.gz").write_bytes(2 * gzip.compress(TABLES["jsonl"].encode()))
    assert [text for _, text in read(tmp_path / "news.jsonl.gz")] == 2 * ROWS["text"].to_list()


@pytest.mark.parametrize(("name", "cause"), [("part-00000", "begins like JSON Lines"), ("a.jsonl.xz", "compressed")])
def test_a_shard_that_is_not_known_by_its_name_is_not_read_as_prose(tmp_path, name, cause):
    (tmp_path / name).write_text(TABLES["jsonl"])
    with pytest.raises(MboeError, match=cause):
        read(tmp_path)
