"""What must hold for any input to the scanners. The property tests use it, and so does a longer run:

NUMBA_BOUNDSCHECK=1 python -m tests.fuzz wikitext|sql|xml|text SECONDS
"""

import math
import random
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from mboe import MboeError
from mboe_dictionaries.cleaning.steps import plain_texts
from mboe_pipeline.dumps.sql_dump import COLUMNS, read_table
from mboe_pipeline.dumps.xml_pages import read_pages
from mboe_pipeline.site import Site
from mboe_pipeline.templates import load_templates
from mboe_pipeline.wikitext.scanner import Scanner
from tests import wikis

WIKITEXT_PIECES = [
    *[
        "[",
        "]",
        "{",
        "}",
        "|",
        "=",
        "'",
        "<",
        ">",
        "&",
        "#",
        ":",
        ";",
        "*",
        "!",
        "_",
        "%",
        "(",
        ")",
        ",",
        ".",
        "-",
        "/",
        "a",
        "é",
        "日",
        "😀",
        "ك",
        "（",
        "）",
        "\n",
        "\t",
        "\x01",
        "\x02",
        "\x7f",
    ],
    *[
        "[[",
        "]]",
        "{{",
        "}}",
        "{{{",
        "}}}",
        "[[a]]",
        "[[a|",
        "[[File:a|",
        "[[Category:",
        "[[de:",
        "[[en:",
        "[[#a",
        "[[:",
        "{{!}}",
        "{{ill|",
        "{{nowrap|",
        "{{lang|a|",
        "{{le|",
    ],
    *[
        "<ref>",
        "</ref>",
        "<ref/>",
        "<nowiki>",
        "</nowiki>",
        "<gallery>",
        "</gallery>",
        "<references>",
        "</references>",
        "<pre>",
        "</pre>",
        "<poem>",
    ],
    *[
        "<!--",
        "-->",
        "<table>",
        "</table>",
        "<br>",
        "<includeonly>",
        "''",
        "'''",
        "&amp;",
        "&nGt;",
        "&#x",
        "&#10;",
        "&#32;",
        "%C3%A9",
        "%C3",
        "%20",
        "%7F",
        "__TOC__",
    ],
    *["-{", "}-", "R|", "H|", "zh-hans:", "=>", "[http://a", "lt=", "{{formatnum:", "{{lang-de|", "{{'}}", "{{snd}}"],
    *(" ", "\n{|", "\n|}", "\n==", "==\n", "\n|", "\n----"),
]
SQL_PIECES = [
    *(b"INSERT INTO `langlinks` VALUES ", b"(1,'de','Ulm')", b"(", b")", b",", b";", b"'", b"''", b"\\", b"\\'"),
    *(b"\n", b" ", b"NULL", b"1e20", b"a", b"\xd0", b"\xc3\xa9", b"\0", b"-- note\n", b"),(", b"VALUES"),
]
XML_PIECES = [
    *(
        f"<{slash}{name}>".encode()
        for name in ("page", "title", "id", "revision", "text", "timestamp")
        for slash in ("", "/")
    ),
    *(
        b"<redirect title=",
        b'"',
        b"/>",
        b"<",
        b">",
        b"&lt;",
        b"&",
        b"&#x",
        b"9;",
        b"<![CDATA[",
        b"]]>",
        b"<!--",
        b"-->",
    ),
    *(b"\r", b"\n", b"a", b"\xd0", b"<page><title>a</title><revision><text>", b"</text></revision></page>"),
]
TEXT_PIECES = [
    *("<", ">", "</", "/>", "<a", "<b>", "</b>", "<p>", "<br", "<script>", "</script>", "<rt>", "</rt>", "<!--", "-->"),
    *("<![CDATA[", "<!DOCTYPE ", "<?x", "?>", " x=", '"', "'", "&", "&amp;", "&lt;", "&#233;", "&#x", "&nGt;", ";"),
    *("[", "]", "](", "(", ")", "[b]", "[/b]", "[url=", "http://", "www.", "a.b", ".com", "/", "/usr/", "C:\\", "@"),
    *("#", "_", "-", "-\n", ".", ":", " ", "\n", "\n\n", "\r", "\n> ", "> ", "\xad", "\u200b", "\u2028", "\u2029"),
    *("From: a@b.c\n", "Subject: x\n", "Message-ID: <1@a>\n", "=", "=\n", "=C3=A9", "a long line that goes on and on"),
    *("New", "Mexico", "newmexico", "FRANCE", "2020", "é", "İ", "ß", "日本", "😀"),
]


def check_wikitext(scanner, texts):
    """The output is valid, offsets cut out their anchors, and a page reads the same whatever is beside it."""
    scanned = scanner.scan(pa.array(texts, pa.string()))
    scanned.texts.validate(full=True)
    scanned.links.validate(full=True)
    prose = scanned.texts.to_pylist()
    rows = scanned.links.to_pylist()
    for row in rows:
        assert row["target"] == row["target"].strip() != "" or not row["target"].isascii()
        assert not set(row["target"]) & set("[]{}|<>#_\n\x7f")
        if row["context"] == "prose":
            assert 0 <= row["start"] <= row["stop"] <= len(prose[row["page"]])
            assert prose[row["page"]][row["start"] : row["stop"]] == row["anchor"]
    if texts:
        alone = scanner.scan(pa.array(texts[-1:]))
        assert alone.texts.to_pylist() == prose[-1:]
        assert alone.links["anchor"].to_pylist() == [row["anchor"] for row in rows if row["page"] == len(texts) - 1]
    return True


def check_sql(path, data):
    """Any bytes give valid rows, or mboe's own error."""
    path.write_bytes(data)
    try:
        for rows in read_table(path, "langlinks", COLUMNS["langlinks"], Counter()):
            rows.validate(full=True)
    except MboeError as error:
        return str(path) in str(error)
    return True


def check_xml(data):
    try:
        return len(read_pages(data)) <= data.count(b"<page")
    except ValueError:
        return True


def check_text(dictionary, texts):
    """Offsets cut out their mentions, and a text is cleaned and matched in the same way whatever is beside it."""
    rows = dictionary.detect(texts).select("doc", "start", "stop", "text", "page_id")
    for doc, start, stop, text, _ in rows.iter_rows():
        assert 0 <= start < stop <= len(texts[int(doc)])
        assert texts[int(doc)][start:stop] == text
    alone = dictionary.detect(texts[-1:]).select("start", "stop", "text", "page_id")
    assert alone.equals(rows.filter(doc=str(len(texts) - 1)).drop("doc"))
    assert plain_texts(texts[-1:]) == plain_texts(texts)[-1:]
    return True


def fuzz(target, seconds):
    generator = random.Random()
    cases = 0
    deadline = math.inf
    scanners = [
        Scanner(replace(Site.bundled(lang), templates=load_templates(lang))) for lang in ("en", "zh", "ar", "ca", "fr")
    ]

    def drawn(pieces):
        # A few kinds of piece at a time reach deeper than all of them at once.
        few = generator.sample(pieces, generator.randint(2, len(pieces)))
        return pieces[0][:0].join(generator.choices(few, k=generator.choice((3, 10, 30, 100, 400))))

    with tempfile.TemporaryDirectory() as folder:
        pages = dict.fromkeys(["New Mexico", "Mexico", "France", "日本"], "It is a long way from [[New Mexico]].")
        dictionary = wikis.build(Path(folder), pages).dictionary("en")
        while time.monotonic() < deadline:
            if target == "wikitext":
                case = [drawn(WIKITEXT_PIECES) for _ in range(generator.choice((1, 1, 20)))]
                arguments = (generator.choice(scanners), case)
                check = check_wikitext
            elif target == "text":
                case = [drawn(TEXT_PIECES) for _ in range(generator.choice((1, 2, 20)))]
                arguments = (dictionary, case)
                check = check_text
            elif target == "sql":
                case = SQL_PIECES[0] * generator.randint(0, 1) + drawn(SQL_PIECES)
                arguments = (Path(folder, "langlinks.sql"), case)
                check = check_sql
            else:
                case = drawn(XML_PIECES)
                arguments = (case,)
                check = check_xml
            try:
                assert check(*arguments)
            except Exception:
                print(repr(case))
                raise
            # The first case also compiles the kernels.
            deadline = deadline if cases else time.monotonic() + seconds
            cases += 1
    print(f"{target}: {cases:,} cases passed")


if __name__ == "__main__":
    fuzz(sys.argv[1], float(sys.argv[2]))
