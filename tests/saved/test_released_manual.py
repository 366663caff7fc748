"""The examples of the released manual, against today's code.

Bash reads each page's script with programs that only note how they were called. The calls are then made in this
process, which spares a start-up for each. The miniature wiki is the mirror, and a tiny encoder has the real ones' names.
"""

import bz2
import gzip
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import duckdb
import polars as pl
import pytest
import spacy
from fastapi.testclient import TestClient
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from typer.main import get_command
from typer.testing import CliRunner

import mboe
from mboe.cli import command_line
from mboe.explorer.routes import make_app
from mboe_core.folder import DataFolder
from tests import senses, wikis

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]
MANUAL = Path(__file__).with_name("released-manual.txt").read_text("utf-8")
PAGES = dict(re.findall(r"(?ms)^## (\S+)\n(.*?)(?=^## |\Z)", MANUAL))
# test_examples.py runs today's text of these.
RUN_WHOLE = ("README.md", "docs/tutorial.md", "docs/monitoring.md")
# Commands that need a download, a cluster, a port, a data set or a wiki that the mirror lacks.
ONLY_PARSED = re.compile(
    r"^serve|--scheduler|^wikidata$|--tagger dslim/|you/reviews|^train (ted|shinra)|^build en fr de|^adapt .* gd"
    r"|--min-links 20"
)
ENCODERS = ("xlm-roberta-base", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "MODEL")

NOTE_CALL = """#!/bin/sh
printf '%s\\0' "${0##*/}" "$MBOE_DATA" "$(cat)" "$@" >> calls
printf '\\036' >> calls
"""
PROGRAMS = {
    **dict.fromkeys(("mboe", "curl", "duckdb"), NOTE_CALL),
    **dict.fromkeys(("activate", "dask", "hf", "python"), "#!/bin/sh\n"),
    "accelerate": '#!/bin/sh\nwhile [ "$1" != mboe ]; do shift; done; exec "$@"\n',
    "tail": '#!/bin/sh\nexec cat "$2"\n',
}

TEXTS = ["Japan is in the World Cup", "Mars and Jupiter", "Tennis in Paris, France", "NASA saw the Moon"] * 3
LABELS = ["sport", "space"] * 6
JAPANESE = ["日本はワールドカップに出た。", "火星と木星"]
FRENCH = ["Le Japon a battu la France à Paris.", "Mars et Jupiter"]


def write_inputs(folder):
    """The files that the examples name."""
    news = pl.DataFrame(
        {
            "id": ["article-1", "article-2", "article-12", "article-13", "article-20", "article-21"],
            "lang": ["en", "en", "fr", "fr", "ja", "ja"],
            "text": [*TEXTS[:2], *FRENCH, *JAPANESE],
        }
    )
    news.write_csv(folder / "news.csv")
    news.write_ndjson(folder / "news.jsonl")
    (folder / "CORPUS").mkdir()
    reviews = pl.DataFrame({"text": TEXTS, "label": LABELS})
    japanese = pl.DataFrame({"text": JAPANESE, "label": LABELS[:2]})
    for name, rows in {
        "reviews.csv": reviews,
        "test.csv": reviews.with_columns(lang=pl.lit("en")),
        "reviews-ja.csv": japanese,
    }.items():
        rows.write_csv(folder / name)
    for home in ("path/to/sib200", "data/datasets/sib200"):
        for name, rows in {"eng_Latn/train": reviews, "eng_Latn/test": reviews, "jpn_Jpan/test": japanese}.items():
            (path := folder / home / f"{name}.tsv").parent.mkdir(parents=True, exist_ok=True)
            rows.rename({"label": "category"}).write_csv(path, separator="\t")
    for name in ("train.conll", "test.conll"):
        senses.write_names(folder / name)

    label = {"id": 0, "span": [0, 5], "entity_id": "Q17", "name": "Japan", "parent": None, "children": []}
    item = {
        "id": "Q17",
        "sitelinks": {"jawiki": {"title": "日本"}},
        "labels": {"gd": {"value": "Iapan"}},
        "claims": {"P31": [{"mainsnak": {"datavalue": {"value": {"id": "Q6256"}}}}]},
    }
    files = {
        "news.txt": "Japan, or Iapan, beat France.",
        "texts.txt": "\n".join(JAPANESE),
        "titles.txt": "Japan\nMars",
        "names.csv": "name,qid,id,type,title,lang,action\nAcme,,client-7,ORG,Acme Ltd,,\nReuters,,,,,,block",
        "CORPUS/news.en.txt": "Japan beat France in Paris.\nMars and Jupiter",
        "CORPUS/news.fr.txt": "\n".join(FRENCH),
        "gold.jsonl": json.dumps({"text": TEXTS[0], "evaluation_span": [0, len(TEXTS[0])], "labels": [label]}),
        "wikidata5m_transductive_train.txt": "\n".join(f"Q{at}\tP{at % 3}\tQ{at % 7 + 1}" for at in range(1, 40)),
    }
    for name, text in files.items():
        (folder / name).write_text(text + "\n", "utf-8")
    (folder / "latest-all.json.gz").write_bytes(gzip.compress(f"[\n{json.dumps(item)}\n]\n".encode()))
    vectors = b"3 2\nENTITY/Japan 1 0\nENTITY/Mars 0 1\nthe 1 1\n"
    (folder / "enwiki_20180420_300d.txt.bz2").write_bytes(bz2.compress(vectors))


@pytest.fixture(scope="module")
def checkout(tmp_path_factory, kb, encoder):
    """An installed clone, with what the pages take for granted."""
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(kb.path, folder / "data", symlinks=True)
    wikis.build(folder, {"Берлин": "Город. [[Королёв]]", "Королёв": "Был в [[Берлин]]е."}, {"Берлин": "Q64"}, "ru")
    pages = {"Angela Merkel": "[[Iapan]]", "Iapan": "[[Angela Merkel]] " * 20}
    wikis.build(folder, pages, {"Angela Merkel": "Q567"}, "gd")
    for lang in ("en", "fr", "ja", "gd"):
        mboe.fit("wifi", lang=lang, data=folder / "data", workers=1)
    write_inputs(folder)
    links = {name: ROOT / name for name in ("Makefile", "pyproject.toml", "constraints.txt", "mboe")}
    for name, target in (links | dict.fromkeys(ENCODERS, encoder)).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(target)
    (folder / ".venv/bin").mkdir(parents=True)
    for name, script in PROGRAMS.items():
        (folder / ".venv/bin" / name).write_text(script)
        (folder / ".venv/bin" / name).chmod(0o755)
    for stamp in ("core", "train", "serve", "dev"):
        (folder / f".venv/.{stamp}").touch()
    return folder


def blocks(text, kind):
    return re.findall(rf"```{kind}\n(.*?)```", text, re.DOTALL)


def noted_calls(script):
    """Each is a program, MBOE_DATA, the input and the arguments."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    environment["PATH"] = f"{Path('.venv/bin').absolute()}{os.pathsep}{os.environ['PATH']}"
    Path("calls").touch()
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=environment, stdin=subprocess.DEVNULL, check=True)
    return [call.split("\0")[:-1] for call in Path("calls").read_text("utf-8").split("\x1e")[:-1]]


def run_mboe(arguments, data, stdin):
    line = " ".join(arguments)
    if ONLY_PARSED.search(line):
        get_command(command_line()).commands[arguments[0]].make_context(arguments[0], arguments[1:])
        return
    if "--verdicts" in arguments:
        pl.read_csv("links.csv").with_columns(verdict=pl.lit("yes")).write_csv("links.csv")
    result = CliRunner().invoke(
        command_line(), arguments, stdin, env={"MBOE_DATA": data or None}, catch_exceptions=False
    )
    assert result.exit_code == 0, f"mboe {line}\n{result.output}"


def run_curl(arguments):
    url = urlsplit(f"http://{arguments[-1]}")
    body = json.loads(arguments[arguments.index("-d") + 1])
    client = TestClient(make_app(DataFolder.at("data"), ["localhost"]), base_url=f"http://{url.netloc}")
    assert "Q90" in client.post(url.path, json=body).raise_for_status().text


def run_duckdb(flag, value):
    if flag == "-c":
        assert duckdb.connect().sql(value).fetchall()
    else:
        duckdb.connect(value, read_only=True).close()


@pytest.mark.parametrize("page", PAGES)
def test_a_page_of_the_released_manual_runs(page, checkout, kb, tmp_path, monkeypatch):
    released = PAGES[page]
    today = (ROOT / page).read_text("utf-8") if (ROOT / page).exists() else ""
    if page in RUN_WHOLE and all(block in today for block in blocks(released, r"\w+")):
        return
    monkeypatch.chdir(shutil.copytree(checkout, tmp_path / "checkout", symlinks=True))
    monkeypatch.setenv("MBOE_MIRROR", str(kb.path.parent / "mirror"))
    kb = mboe.KnowledgeBase("data")
    if page == "docs/ecosystem.md":
        mboe.train("reviews.csv", lang="en", epochs=1, name="reviews")

    for program, data, stdin, *arguments in noted_calls("\n".join(blocks(released, "sh"))):
        if program == "mboe":
            run_mboe(arguments, data, stdin)
        elif program == "curl":
            run_curl(arguments)
        else:
            run_duckdb(*arguments)

    if page == "docs/training.md":
        # Its commands and its Python are two ways to make the one model.
        shutil.rmtree("data/models/reviews")
    names = {"mboe": mboe, "spacy": spacy, "kb": kb, "texts": TEXTS, "labels": LABELS, "langs": ["en"] * len(TEXTS)}
    names["japanese_texts"] = JAPANESE
    names |= {tool.__name__: tool for tool in (GridSearchCV, LogisticRegression, TfidfTransformer, make_pipeline)}
    for block in blocks(released, "python"):
        # test_released_dask_program.py runs the example that starts a cluster.
        if "dask.distributed" not in block:
            exec(block, names)
    # test_docs.py runs today's queries.
    for query in blocks(released, "sql"):
        assert query in today or len(kb.sql(query)) > 0
