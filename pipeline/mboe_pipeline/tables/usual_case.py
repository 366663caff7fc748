"""The usual case of words and pairs, from a sample of the texts."""

from pathlib import Path

import numpy as np

from mboe_core.native.buffers import reusing_buffers
from mboe_core.progress import progress
from mboe_core.walking import in_threads, row_groups
from mboe_dictionaries.casing.learning import learn_casing, sightings_in
from mboe_dictionaries.casing.words import Casing, letter_table

# It bounds the time, the scratch file (under twice this) and the tables, however large the wiki.
SAMPLE_BYTES = 200_000_000


def usual_case(lang: str, tables: Path, scratch: Path, workers: int) -> Casing:
    groups, letters = row_groups(tables / "texts"), letter_table(lang)
    sample = groups[:: int(np.ceil(sum(group.size for group in groups) / SAMPLE_BYTES)) or 1]
    with reusing_buffers(), progress(f"{lang}: learning the case of words", None, "B"):
        sightings = in_threads(lambda group: sightings_in(letters, group.read(["text"])["text"]), sample, workers)
        return learn_casing(letters, sightings, scratch)
