"""A hardened container, a forked process, and a process that has torch."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import mboe
from tests import senses, wikis

ROOT = Path(__file__).parents[2]
USES = """
import mboe, sys
from fastapi.testclient import TestClient
from mboe.explorer.routes import make_app
from mboe_core.folder import DataFolder
assert mboe.__file__.startswith(sys.argv[1])
print(mboe.KnowledgeBase().dictionary("en").detect(["Omar Diaz"])["title"].item())
print(mboe.Annotator().annotate(["Then Anna Berg said so."], "en")["type"].item())
print(len(mboe.Classifier.load("sorts").explain(["Vexara and Zenix"])["entities"][0]))
client = TestClient(make_app(DataFolder.at(), ["localhost"]), "http://localhost")
print(client.post("/api/entities", json={"keys": ["Norton"]}).json()["entities"][0]["type"])
"""
FORKED = """
import mboe, multiprocessing, sys
kb = mboe.KnowledgeBase(sys.argv[1])
kb.lookup("Norton", "en")
def child():
    print(len(kb.dictionary("en").detect(["Norton"])), flush=True)
    for use in (lambda: mboe.Annotator(kb).annotate(["Norton"], "en"), lambda: kb.sql("from pages"), lambda: kb.lookup("Norton"), kb.info):
        try:
            use()
        except mboe.MboeError as error:
            print("spawn" in str(error), flush=True)
process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
process.start()
process.join(60)
"""


def test_nothing_need_be_writable_but_the_temporary_folder(newsroom, encoder):
    mboe.Annotator(newsroom).annotate(["Then Anna Berg said so."], "en")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for package in (ROOT / "mboe", *ROOT.glob("[!.]*/mboe_*")):
            shutil.copytree(package, root / package.name)
        data = shutil.copytree(newsroom.path, root / "data", symlinks=True)
        model = mboe.Classifier(data, recipe="entities", sentence_encoder=encoder)
        model.fit(["Japan", "Norton", "Omar Diaz", "Anna Berg"], ["place", "place", "person", "person"]).save("sorts")
        subprocess.run(["chmod", "-R", "a+rX,a-w", root], check=True)
        environment = {"HOME": scratch, "PYTHONPATH": scratch, "MBOE_DATA": str(data), "PATH": os.environ["PATH"]}
        # Modes bind root only once it has given up the right to override them.
        bound = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.getuid() == 0 else []
        try:
            assert subprocess.run([*bound, "touch", data / "new"], capture_output=True, check=False).returncode == 1
            command = [*bound, sys.executable, "-c", USES, scratch]
            result = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True, check=False)
        finally:
            subprocess.run(["chmod", "-R", "u+w", root], check=True)
    assert result.stdout.splitlines() == ["Omar Diaz", "PER", "2", "LOC"], result.stderr[-3000:]


def test_a_forked_child_detects_and_refuses_what_would_hang(newsroom):
    result = subprocess.run([sys.executable, "-c", FORKED, newsroom.path], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["1", *["True"] * 4]


def test_fitting_never_loads_lightgbm_into_the_users_process(tmp_path):
    kb = wikis.build(tmp_path, *senses.pages("en", 3000))
    script = "import mboe, sys; mboe.fit('wifi', lang='en', data=sys.argv[1]); print('lightgbm' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", script, kb.path], capture_output=True, text=True, check=True)
    assert result.stdout == "False\n"
    assert (kb.path / "annotators/en/wifi/tree_value").exists()


def test_compiling_says_what_the_wait_is(tmp_path):
    script = "import numpy as np; from mboe_core.native.spans import select_greedily; select_greedily(np.arange(2), np.arange(1, 3))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
        for _ in "12"
    )
    assert ("Compiling" in first.stderr, second.stderr) == (True, "")
