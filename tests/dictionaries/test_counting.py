import random

import numpy as np
import pyarrow as pa

from mboe_dictionaries.matcher.boundaries import build_boundaries
from mboe_dictionaries.matcher.counting import RECENT, DocumentCounter
from mboe_dictionaries.matcher.index import build_index, forms_of
from mboe_dictionaries.matcher.matching import Matcher
from mboe_dictionaries.matcher.stems import no_word_forms


def rows(texts_by_page):
    return pa.Table.from_pylist([{"page_id": page, "text": text} for page, texts in texts_by_page for text in texts])


def test_counts_equal_those_of_sets_when_keys_outnumber_the_recent_sightings():
    chance = random.Random(0)
    words = [f"key{number}" for number in range(2 * RECENT)]
    keys = [word for _, word in sorted(zip(forms_of("en", pa.array(words)).to_pylist(), words, strict=True))]
    written = [*words, *map(str.upper, words), "unknown"]
    prose, linked = ([(page, chance.choices(written, k=size)) for page in (3, 5, 8)] for size in (20_000, 700))

    counts = np.zeros((len(keys), 6), np.int32)
    index = build_index("en", len(keys), [pa.array(keys)], np.zeros)
    counter = DocumentCounter(Matcher.of(index._asdict() | build_boundaries("en")._asdict() | no_word_forms()), counts)
    counter.add(rows((page, [" ".join(text)]) for page, text in prose), rows(linked))

    expected = np.zeros_like(counts)
    for (_, text), (_, anchors) in zip(prose, linked, strict=True):
        held = {*text, *anchors}
        links = set(anchors)
        for row, key in zip(expected, keys, strict=True):
            capitals = key.upper()
            row[:4] += [
                key in held or capitals in held,
                key in links or capitals in links,
                capitals in held,
                capitals in links,
            ]
    assert counts.tolist() == expected.tolist()
