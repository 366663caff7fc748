"""The released manual's own Dask program, as it was written, on worker processes."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl

import mboe

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "tests/saved/released-manual.txt").read_text("utf-8")
(SCRIPT,) = (block for block in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL) if "dask.distributed" in block)
TEXTS = ["日本とフランス", None, "火星と日本", "なし", "パリで", "アップルは東京に", "フランスのパリ"]


def test_the_dask_example_gives_the_rows_of_one_process(kb, encoder, tmp_path):
    kb = mboe.KnowledgeBase(shutil.copytree(kb.path, tmp_path / "data", symlinks=True))
    mboe.fit("wifi", lang="ja", data=kb, workers=1)
    model = mboe.Classifier(kb, encoder=encoder, epochs=2).fit(["Japan", "Mars"] * 20, ["place", "space"] * 20)
    model.save("topics")
    news = pl.DataFrame({"id": [f"n{at}" for at in range(len(TEXTS))], "text": TEXTS})
    (tmp_path / "news").mkdir()
    # One partition has no mention, and one has no document.
    for number, part in enumerate([news[:3], news[3:4], news[:0], news[4:]]):
        part.write_parquet(tmp_path / f"news/{number}.parquet")

    (tmp_path / "example.py").write_text(SCRIPT, "utf-8")
    command = [sys.executable, "example.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, timeout=600)
    assert result.returncode == 0, result.stderr[-3000:]

    texts = news["text"].fill_null("")
    plain = {"candidates": kb.dictionary("ja").detect(texts), "links": mboe.Annotator(kb).annotate(texts, "ja")}
    for name, rows in plain.items():
        expected = rows.select("start", "stop", "qid", id=pl.format("n{}", "doc")).rows()
        assert pl.read_parquet(tmp_path / name / "*.parquet").rows() == expected != []
    labels = pl.read_parquet(tmp_path / "labels/*.parquet")
    assert labels.rows() == list(zip(news["id"], model.predict(texts, "ja"), strict=True))
