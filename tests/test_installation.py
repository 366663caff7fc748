"""What the project tells pip."""

import subprocess
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_no_pyarrow_is_allowed_whose_parquet_reader_lacks_binary_type():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    allowed = {need.name: need.specifier for need in map(Requirement, project["dependencies"])}
    assert "20.0.0" not in allowed["pyarrow"]


def test_make_installs_mwparserfromhell_without_needing_a_compiler():
    dry_run = ["make", "--dry-run", "--always-make", ".venv/.core"]
    commands = subprocess.run(dry_run, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    (install,) = (command for command in commands if "pip install" in command)
    assert install.startswith("WITH_EXTENSION=optional ")
