"""How the scanner's time grows on unclosed and nested markup, at two sizes of page.

python -m benchmarks.markup
"""

import time
from dataclasses import replace

import pyarrow as pa

from mboe_pipeline.site import Site
from mboe_pipeline.templates import load_templates
from mboe_pipeline.wikitext.scanner import Scanner

HOSTILE = [
    *[
        "{{a|",
        "[[a|",
        "[[",
        "[[File:a|",
        "[[File:a|[[b]]",
        "{{",
        "}}",
        "]]",
        "<ref>",
        "<nowiki>",
        "<!--",
        "<b",
        "<table>",
        "&",
        "[http://a",
        "'''",
        "__A",
        "-{a",
    ],
    *(
        "[[a|{{b}}",
        "[[a]]",
        "{{ill|a}}",
        "\n{|",
        "\n==a==",
        "[[a|[",
        "({{a}}",
        "{{a}},",
        "<b> ",
        "[[a#<",
        "%",
        "-{zh:a;}-",
    ),
    "{{nowrap|" * 900 + "a" + "}}" * 900,
    "{{a|[[b]]" * 900 + "}}" * 900,
]


def main() -> None:
    scanner = Scanner(replace(Site.bundled("zh"), templates=load_templates("en")))
    scanner.scan(pa.array(["[[a]]"]))
    for piece in HOSTILE:
        times = []
        for size in (1 << 19, 1 << 22):
            page = pa.array([piece * (size // len(piece))])
            began = time.process_time()
            dropped = scanner.scan(page).dropped
            times.append(time.process_time() - began)
        skipped = "skipped" if any("texts" in reason for reason in dropped) else ""
        print(f"{piece[:20]!r:26} 0.5 MiB {times[0] * 1e3:6.1f} ms   4 MiB {times[1] * 1e3:6.1f} ms   {skipped}")


if __name__ == "__main__":
    main()
