import re
from pathlib import Path

import pytest
import spacy
from typer.main import get_command

import mboe
from mboe.cli import command_line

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
