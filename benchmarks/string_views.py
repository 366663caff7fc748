"""Detection with mboe's string views, and with Arrow's `take` in their place, in CPU seconds.

python -m benchmarks.string_views --data DIR en fr ja
"""

import argparse
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pyarrow as pa

import mboe
from benchmarks.speed import PARAGRAPHS, cpu_seconds
from mboe_dictionaries import finding, lexicon


def _take(data, offsets, rows, is_null=None):
    column = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
    return column.take(pa.array(rows, mask=is_null))


def taken_by_arrow(column, rows, empty_is_null=False):
    return _take(*column, rows, column.offsets[rows] == column.offsets[1:][rows] if empty_is_null else None)


def spans_by_arrow(data, starts, stops):
    """Arrow has no kernel for spans. Its quickest way is to take every other row of a column that it never checks."""
    edges = np.append(np.column_stack([starts, stops]), len(data))
    return _take(data, edges, np.arange(0, 2 * len(starts), 2))


def compare(kb: mboe.KnowledgeBase, lang: str) -> None:
    paragraphs = kb.sql(f"""
        from (select unnest(string_split(text, chr(10))) as paragraph from texts where lang = '{lang}')
        where length(paragraph) >= 100 order by hash(paragraph) limit {PARAGRAPHS}
    """)["paragraph"].to_list()
    dictionary = kb.dictionary(lang)
    megabytes = sum(len(text.encode()) for text in paragraphs) / 1e6
    batches = [paragraphs[start : start + 1000] for start in range(0, len(paragraphs), 1000)]
    expected = dictionary.detect(batches[0])
    for way in ("views", "Arrow"):
        with ExitStack() as stack:
            for module in (finding, lexicon) if way == "Arrow" else ():
                stack.enter_context(patch.multiple(module, taken_views=taken_by_arrow, string_views=spans_by_arrow))
            assert dictionary.detect(batches[0]).equals(expected)
            in_batches = cpu_seconds(lambda: [len(dictionary.detect(batch)) for batch in batches])
            singly = cpu_seconds(lambda: [len(dictionary.detect([text])) for text in batches[0]], 1)
        print(
            f"{lang}, {way}: {in_batches:.3f} s for {megabytes:.1f} MB, which is {megabytes / in_batches:.1f} MB/s; "
            f"{1000 * singly / len(batches[0]):.2f} ms for a call with one paragraph"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("langs", nargs="*", default=["en"])
    parser.add_argument("--data", required=True, help="a data folder in which the languages are built")
    arguments = parser.parse_args()
    for code in arguments.langs:
        compare(mboe.KnowledgeBase(arguments.data), code)
