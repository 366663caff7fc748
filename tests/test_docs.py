import inspect
import pydoc
import re
from pathlib import Path

import pytest
import spacy
from typer.main import get_command
from typer.testing import CliRunner

import mboe
from mboe.cli import COMMAND_GROUPS, COMMANDS, command_line

DOCS = Path(__file__).parents[1] / "docs"
QUERIES = re.findall(r"```sql\n(.*?)```", (DOCS / "tables.md").read_text("utf-8"), re.DOTALL)


def test_the_reference_has_every_public_name():
    page = (DOCS / "api.md").read_text("utf-8")
    assert [name for name in mboe.__all__ if f"`{name}" not in page] == []


def test_the_reference_has_every_command_and_flag():
    page = (DOCS / "commands.md").read_text("utf-8")
    rows = dict(re.findall(r"(?m)^\| \[`(\w+)(.*)", page))
    common = page.partition("| Common flag")[2]
    commands = get_command(command_line()).commands
    assert set(rows) == set(commands)
    flags = [(name, parameter.opts[0]) for name, command in commands.items() for parameter in command.params]
    assert [(name, flag) for name, flag in flags if flag[0] == "-" and f"`{flag}`" not in rows[name] + common] == []


def public_callables():
    """Every function and class in `mboe`, and each method that the reference lists for a class."""
    page = (DOCS / "api.md").read_text("utf-8")
    for name in mboe.__all__:
        yield pytest.param(getattr(mboe, name), id=name)
        for row in re.findall(rf"(?m)^\| \[?`{name}\(.*?\|(.*)", page) if name[0].isupper() else []:
            for method in re.findall(r"`(\w+)\(", row):
                yield pytest.param(getattr(getattr(mboe, name), method), id=f"{name}.{method}")


@pytest.mark.parametrize("function", list(public_callables()))
def test_help_explains_every_argument_and_gives_an_example(function):
    text = inspect.getdoc(function)
    arguments = [] if function is mboe.MboeError else inspect.signature(function).parameters.values()
    named = [argument.name for argument in arguments if argument.kind is not argument.VAR_KEYWORD]
    assert [name for name in named if name != "self" and not re.search(rf"(?m)^ +\*?{name}: ", text)] == []
    assert "Example:" in text


def test_help_gives_a_signature_without_the_flags_declarations():
    assert "build(*langs, mirror=None, " in pydoc.plain(pydoc.render_doc(mboe.build))


def test_the_commands_are_listed_in_groups_with_a_whole_line_each():
    lines = CliRunner().invoke(command_line(), ["--help"], terminal_width=78).stdout.splitlines()
    assert [f"{heading}:" for heading in COMMAND_GROUPS] == [line for line in lines if line.endswith(":")][1:]
    listed = [line.split(maxsplit=1) for line in lines]
    assert [command.name for command in COMMANDS if [command.name, command.summary] not in listed] == []


@pytest.mark.parametrize("command", ["fit", "annotate", "track", "topics", "similar", "compare"])
def test_the_abbreviated_methods_are_explained_where_they_are_offered(command):
    text = " ".join(CliRunner().invoke(command_line(), [command, "--help"]).stdout.split())
    assert "wifi (wikification" in text
    assert "esa (explicit semantic analysis" in text


def test_the_manual_has_ten_queries():
    assert len(QUERIES) == 10


@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
def test_each_query_in_the_manual_gives_rows(kb, query):
    assert len(kb.sql(query)) > 0


def test_every_link_in_the_manual_leads_somewhere():
    root = Path(__file__).parents[1]
    broken = []
    for page in (root / "README.md", *root.glob("docs/*.md")):
        for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
            anchors = ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]
            broken += [(page.name, name, anchor)] * (not target.exists() or anchor not in anchors)
    assert broken == []


def test_the_manual_fills_spacys_knowledge_base(kb):
    page = (DOCS / "ecosystem.md").read_text("utf-8")
    names = {"kb": kb, "nlp": spacy.blank("en")}
    exec(re.search(r"```python\n(from spacy\.kb .*?)```", page, re.DOTALL)[1], names)
    assert names["spacy_kb"].get_prior_prob("Q17", "Japan") == 1
