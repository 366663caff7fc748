"""Fitting a message to its reader. Messages are written for the command line, with the default data folder."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

# The flags whose argument in Python has another name.
_ARGUMENTS = {"import": "import_file", "dump": "dumps", "allow-host": "allow_hosts", "type": "types"}
# A command, or a user's own text in quotes, is matched first so that it stays as it is.
_PARTS = re.compile(
    r"""(?P<command>`[^`\n]*`)|(?<!\w)'[^'\n]*'(?!\w)|"[^"\n]*"|"""
    r"(?<![^\s(])--(?P<flag>[a-z][a-z-]*[a-z])(?![\w/=]|\.\w)"
    # The next word is the flag's value if it ends the phrase. One in capitals only stands for a value.
    r"(?: [A-Z]+\b| (?!(?:too|again|first|out|alone)\b)(?P<value>\w[\w=,/-]*?)(?=[.,;)](?!\w)| or --|$))?"
)


@dataclass
class _Reader:
    is_at_command_line: bool = False
    data: Path | None = None  # the data folder that was opened last


reader = _Reader()


def default_data() -> Path:
    return Path(os.environ.get("MBOE_DATA") or "data").expanduser().resolve()


def _command(quoted: str) -> str:
    """A command that is only named, as in "`mboe train` makes one", is not meant to be copied."""
    is_whole = re.fullmatch(r"`mboe (\w+ [^`]+|info|wikidata|demo)`", quoted) and "--data" not in quoted
    if is_whole and reader.data and reader.data != default_data():
        return f"{quoted[:-1]} --data {shlex.quote(str(reader.data))}`"
    return quoted


def _part(match: re.Match[str]) -> str:
    if match["command"]:
        return _command(match["command"])
    if not match["flag"] or reader.is_at_command_line:
        return match[0]
    name = _ARGUMENTS.get(match["flag"], match["flag"].replace("-", "_"))
    if value := match["value"]:
        return f"`{name}={value if value.isdigit() else repr(value)}`"
    return "`force=True`" if name == "force" else f"`{name}`"


def worded(message: str) -> str:
    """Commands gain `--data` where they need it. For a caller in Python, flags become the arguments that they are."""
    return _PARTS.sub(_part, message)
