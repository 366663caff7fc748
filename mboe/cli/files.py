"""Which of a command's arguments are files that it reads or writes. They are checked before the command begins."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_type_hints

from mboe_core.folder import DataFolder
from mboe_core.user_files import STANDARD_INPUT, STANDARD_OUTPUT, Named, check_outputs

# In an argument's `Annotated`, this marks a path that is written. Every other path is taken to be read.
WRITTEN = "written"
_STORED = ("builds", "wikidata", "tables", "stores", "annotators", "embeddings", "catalog.duckdb")


def written_arguments(function: Callable[..., Any]) -> list[str]:
    hints = get_type_hints(function, include_extras=True)
    return [name for name, hint in hints.items() if WRITTEN in getattr(hint, "__metadata__", ())]


def _named(parameter: Any, value: Any) -> Iterator[Named]:
    """A value such as `ja=test.csv` has a language in front."""
    for one in filter(None, value if isinstance(value, list | tuple) else [value]):
        label = f"{parameter.opts[0]} {one}" if parameter.opts[0].startswith("-") else str(one)
        text = str(one).rpartition("=")[2] if "L=" in (parameter.metavar or "") else str(one)
        yield Named(label, Path(os.path.expanduser(text)))  # noqa: PTH111 (Path's raises for an unknown user)


def is_path(parameter: Any) -> bool:
    """By what its help shows in the place of a value."""
    return bool(re.search("FILE|DIR|INPUT|CORPUS|GOLD|MODEL", parameter.metavar or ""))


def _files_in_query(query: str) -> Iterator[Named]:
    """SQL names a file, or a pattern of files, in quotes or after `from`."""
    for parts in re.findall(r"""'([^']*)'|"([^"]*)"|(?i:from|join)\s+([^\s'"(),;]+)""", query):
        pattern = os.path.expanduser("".join(parts))  # noqa: PTH111
        if re.search(r"\.\w+$", pattern):
            yield from (Named(name, Path(name)) for name in glob.iglob(pattern) if os.path.isfile(name))  # noqa: PTH113, PTH207


def check_files(command: Any, values: Mapping[str, Any]) -> None:
    written, folder = written_arguments(command.callback), DataFolder.at(values.get("data"))
    outputs, inputs = list[Named](), [Named("standard input", STANDARD_INPUT)]
    stored = [Named(str(folder.root / name), folder.root / name) for name in _STORED]
    for parameter in command.params:
        value = values.get(parameter.name)
        if parameter.name in written:
            outputs += _named(parameter, value)
        elif parameter.name != "data" and is_path(parameter):
            inputs += (named for named in _named(parameter, value) if os.path.exists(named.path))  # noqa: PTH110
        elif parameter.metavar == "QUERY":
            inputs += _files_in_query(str(value))
        if parameter.metavar == "MODEL" and value in folder.names("models"):
            stored.append(Named(f"the model {value}", folder.model(value)))
    if "format" in values and not values.get("output"):
        outputs.append(Named("Standard output", STANDARD_OUTPUT))
    check_outputs(outputs, inputs, stored)
