"""Learning from editors' links which parts of a name stand for the whole: Curie, Orbán, 安倍, United."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from mboe_annotate.entity_types.kinds import LOC, NAMES, ORG, PER
from mboe_annotate.entity_types.name_parts import Part, Patterns, parts_of, shapes_of, stems_of
from mboe_annotate.entity_types.rules import BRACKETS
from mboe_core.mapped import Array
from mboe_core.walking import table_batches
from mboe_dictionaries.lexicon import Lexicon

# These bound the time and the memory. A shape's shares settle with a few hundred entities.
MAX_BATCHES, MAX_ENTITIES, MAX_NAMES = 100, 20_000, 12


def _names(lexicon: Lexicon, tables: Path, kinds: Array) -> pl.DataFrame:
    """For entities that have several, the title and the most common anchors."""
    parts = [pl.DataFrame(schema={"entity": pl.Int32, "anchor": pl.String, "len": pl.UInt32})]
    for batch in islice(table_batches(tables / "links", ["anchor", "target_id"]), MAX_BATCHES):
        entities = lexicon.entities_of(batch["target_id"].fill_null(-1).to_numpy())
        links = pl.DataFrame({"entity": entities, "anchor": pl.Series(batch["anchor"])})
        is_named = np.isin(np.append(kinds, -1)[entities], (PER, ORG, LOC))
        parts.append(links.filter(is_named).group_by("entity", "anchor").len())
    links = pl.concat(parts).group_by("entity", "anchor").sum().sort("entity", -pl.col("len").cast(pl.Int64), "anchor")
    named = links.group_by("entity", maintain_order=True).agg(pl.col("anchor").head(MAX_NAMES))
    titles = lexicon.describe(named["entity"].to_numpy())["title"].str.replace(BRACKETS, "")
    named = named.select("entity", names=pl.concat_list(titles, "anchor").list.unique(maintain_order=True))
    named = named.filter(pl.col("names").list.len() > 1)
    return named.gather_every(len(named) // MAX_ENTITIES + 1)


def _pattern(whole: list[Part], short: list[Part], is_inflected: bool) -> str | None:
    places = []
    for word, _ in short:
        stems = set(stems_of(word, is_inflected))
        found = [at for at, part in enumerate(whole) if stems.intersection(stems_of(part.word, is_inflected))]
        if len(found) != 1 or str(found[0]) in places:
            return None
        places.append(str(found[0]))
    is_shorter = len(places) < len(whole) or places == ["1", "0"]
    return " ".join(places) if is_shorter and len(places) <= 2 else None


def _sightings(kind: str, names: list[str], is_inflected: bool) -> Iterator[tuple[str, str]]:
    parts = {name: parts_of(name) for name in names}
    for whole in names:
        shapes = shapes_of(kind, whole, parts[whole])
        for short in names if shapes else ():
            if len(parts[whole]) > 1:
                pattern = _pattern(parts[whole], parts[short], is_inflected)
            else:
                pattern = f":{len(short)}" if 0 < len(short) < len(whole) and whole.startswith(short) else None
            yield from ((shape, pattern) for shape in shapes if pattern)


def learn_patterns(lexicon: Lexicon, tables: Path, kinds: Array) -> Patterns:
    """An entity counts once for each shape and pattern."""
    counts = Counter[tuple[str, str]]()
    for entity, names in _names(lexicon, tables, kinds).iter_rows():
        counts.update(set(_sightings(str(NAMES[kinds[entity]]), names, lexicon.is_inflected)))
    patterns: dict[str, dict[str, float]] = defaultdict(dict)
    for (shape, pattern), count in sorted(counts.items()):
        patterns[shape][pattern] = count
    return dict(patterns)
