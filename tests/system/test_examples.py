"""The manual's examples, as they are written. The miniature wiki is the mirror, and a tiny encoder has the real ones' names."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import mboe
from mboe.demo.mirror import write_mirror
from mboe_train.model.settings import MINILM, Settings
from tests import wikis

ROOT = Path(__file__).parents[2]


@pytest.fixture
def options(tmp_path, encoder):
    """A checkout that is already installed."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt", "mboe"):
        (tmp_path / name).symlink_to(ROOT / name)
    for name, target in {".venv/bin": Path(sys.executable).parent, Settings.encoder: encoder, MINILM: encoder}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(target)
    for stamp in ("core", "train", "serve"):
        (tmp_path / f".venv/.{stamp}").touch()
    write_mirror(tmp_path / "mirror")
    wikis.add_run(tmp_path / "mirror", "20260101", wikis.articles_job({"Alba": "[[Alba]]"}, "gd"), "gd")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    return {"cwd": tmp_path, "env": environment | {"MBOE_MIRROR": str(tmp_path / "mirror")}, "text": True}


def run_page(name, options):
    """Run the shell blocks as one script, then the Python blocks as another, and return what they print."""
    page = (ROOT / name).read_text("utf-8")
    shell, python = ("\n".join(re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL)) for kind in ("sh", "python"))
    serve = re.search(r"(?m)^make serve[^#\n]*", shell)
    # The task `ted` downloads its talks. `tests/train/tasks` runs that against a local server.
    script = re.sub(r"(?m)^make (test|serve|train TASK=ted)\b.*", "", shell)
    printed = ""
    for command in (["bash", "-eo", "pipefail", "-c", script], [sys.executable, "-c", python]):
        result = subprocess.run(command, capture_output=True, check=False, **options)
        assert result.returncode == 0, result.stderr[-3000:]
        printed += result.stdout
    if not serve:
        return printed
    command = ["bash", "-c", f"{serve[0]} ARGS='--port 0'"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True, **options) as server:
        try:
            url = re.search(r"http://[\d.:]+\d", server.stderr.readline())[0]
            return printed + httpx.get(f"{url}/api/info", trust_env=False, timeout=60).text
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def test_the_readme(options):
    printed = run_page("README.md", options)
    for part in ("5. Classify", '"qid":"Q312"', '"hub_title":"France"', '"scores":{', '"models":["topics"]'):
        assert part in printed


def test_the_tutorial(options):
    printed = run_page("docs/tutorial.md", options)
    for part in ('"en":"Japan","ja":"日本"', '"hub_title":"France"', '"qid":"Q111"', "['space']", '"models":["news"]'):
        assert part in printed


def test_following_the_news(options):
    options["env"]["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = run_page("docs/monitoring.md", options)
    for part in (
        '"qid":"jane-roe","title":"Jane Roe","documents":2',
        '"date":"2026-03-09","qid":"Q17"',
        '"mentions":2',
        "Le Matin",
    ):
        assert part in printed
    assert '"qid":"Q90"' not in printed
    assert "4,de,,,,,,,,,,,2026-03-11,Kurier" in (options["cwd"] / "links.csv").read_text()
    assert (options["cwd"] / "places.png").exists()


def test_training_under_hugging_faces_trainer(options):
    mboe.build("en", "ja", data=options["cwd"] / "data", mirror=options["env"]["MBOE_MIRROR"])
    assert re.search(r"label \[[01]\]", run_page("docs/pytorch.md", options))
