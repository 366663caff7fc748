"""Which of a command's arguments are files that it reads or writes. They are checked before the command begins."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from mboe_core.flags import Flag
from mboe_core.folder import DataFolder
from mboe_core.user_files import STANDARD_INPUT, STANDARD_OUTPUT, Named, check_outputs

_STORED = ("builds", "wikidata", "tables", "stores", "annotators", "embeddings", "catalog.duckdb")


def is_path(flag: Flag) -> bool:
    return bool(re.search("FILE|DIR|INPUT|MODEL", flag.metavar or ""))


def _named(flag: Flag, label: str | None, value: Any) -> Iterator[Named]:
    """A value such as `ja=test.csv` has a language in front."""
    for one in value if isinstance(value, list) else [value]:
        text = one.rpartition("=")[2] if "L=" in (flag.metavar or "") else one
        # Path's own raises for an unknown user.
        yield Named(f"{label} {one}" if label else one, Path(os.path.expanduser(text)))  # noqa: PTH111


def _files_in_query(query: str) -> Iterator[Named]:
    """SQL names a file, or a pattern of files, in quotes or after `from`."""
    for parts in re.findall(r"""'([^']*)'|"([^"]*)"|(?i:from|join)\s+([^\s'"(),;]+)""", query):
        pattern = os.path.expanduser("".join(parts))  # noqa: PTH111
        if re.search(r"\.\w+$", pattern):
            yield from (Named(name, Path(name)) for name in glob.iglob(pattern) if os.path.isfile(name))  # noqa: PTH113, PTH207


def check_files(flags: Mapping[str, Flag], label: Callable[[str], str | None], given: Mapping[str, Any]) -> None:
    folder = DataFolder.at(given.get("data"))
    outputs, inputs = list[Named](), [Named("standard input", STANDARD_INPUT)]
    stored = [Named(str(folder.root / name), folder.root / name) for name in _STORED]
    for name, value in given.items():
        flag = flags[name]
        if flag.is_written:
            outputs += _named(flag, label(name), value)
        elif name != "data" and is_path(flag):
            inputs += (file for file in _named(flag, label(name), value) if os.path.exists(file.path))  # noqa: PTH110
        elif flag.metavar == "QUERY":
            inputs += _files_in_query(value)
        if flag.metavar == "MODEL" and value in folder.names("models"):
            stored.append(Named(f"the model {value}", folder.model(value)))
    if "output" in flags and "output" not in given:
        outputs.append(Named("Standard output", STANDARD_OUTPUT))
    check_outputs(outputs, inputs, stored)
