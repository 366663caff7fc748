"""A command is one typed function."""

from dataclasses import dataclass
from inspect import signature
from typing import Annotated

import typer
from typer.testing import CliRunner

from mboe.cli.parsing import Command
from mboe_core.flags import Flag, with_groups, with_reference


@dataclass(frozen=True, kw_only=True)
class Style:
    is_polite: Annotated[bool, Flag("Say please.", name="polite")] = True
    times: Annotated[int, Flag("How often.")] = 2


@with_reference
@with_groups
def greet(
    word: Annotated[str, Flag("What to say.", "WORD")], *whom: Annotated[str, Flag("Whom.", "NAME")], style: Style
):
    """Greet someone.

    Returns:
        This part is for Python.
    """
    print(word, whom, style.is_polite, style.times)


def test_flags_help_and_python_arguments_come_from_one_declaration(capsys):
    (app := typer.Typer(rich_markup_mode=None)).command()(Command(greet).for_typer())
    assert CliRunner().invoke(app, ["hi", "a", "b", "--no-polite"]).stdout == "hi ('a', 'b') False 2\n"
    assert CliRunner().invoke(app, ["hi", "--times", "0"]).stdout == "hi () True 0\n"
    shown = CliRunner().invoke(app, ["--help"]).stdout
    assert ("How often. [default: 2]" in shown, "for Python" in shown) == (True, False)
    greet("hi", "a", times=3)
    assert capsys.readouterr().out == "hi ('a',) True 3\n"
    assert list(signature(greet).parameters) == ["word", "whom", "is_polite", "times"]
