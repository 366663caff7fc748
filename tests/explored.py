"""A data folder with one of everything, and hostile titles, for the explorer's tests."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import mboe
from tests import wikis

MARKUP = "<img src=x onerror=alert(1)>"


def build(kb, encoder, folder):
    # Other tests train in the shared folder.
    others = shutil.ignore_patterns("models", "embeddings", "annotators")
    data = shutil.copytree(kb.path, folder / "data", symlinks=True, ignore=others)
    pages = {
        "اليابان": "عاصمتها [[طوكيو]].",
        "طوكيو": "عاصمة [[اليابان]].",
        MARKUP: "&lt;b&gt;bold&lt;/b&gt; [[طوكيو]]",
    }
    wikis.build(folder, pages, {"اليابان": "Q17", "طوكيو": "Q1490", MARKUP: "Q666"}, "ar", [(MARKUP, "de", MARKUP)])
    for method in ("wifi", "esa"):
        mboe.fit(method, lang="en", data=data, workers=1)
    mboe.train(
        Path(mboe.__file__).parent / "demo/train.tsv",
        data=data,
        lang="en",
        encoder=encoder,
        epochs=2,
        windows=1,
        name="demo",
    )
    return data


@contextmanager
def running(data, *flags):
    """`mboe serve` on a free port. The process has the address as `url`."""
    with subprocess.Popen(
        wikis.command("serve", "--port", 0, "--data", data, *flags), stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            server.url = re.search(r"http://[\d.:]+\d", server.stderr.readline())[0]
            yield server
        finally:
            server.kill()
