"""Fitting a language's types, or finding them already fitted."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mboe_annotate import saved_fits
from mboe_annotate.entity_types import kinds as k
from mboe_annotate.entity_types.assigning import Typed, assign_kinds
from mboe_annotate.entity_types.from_wikidata import kinds_from_wikidata
from mboe_annotate.entity_types.parts import Part, parts_of
from mboe_annotate.entity_types.people import People
from mboe_annotate.entity_types.rules import all_rules
from mboe_annotate.entity_types.saved import EntityTypes, names_of, open_types
from mboe_annotate.entity_types.usage import USE, Usage
from mboe_annotate.stages import Stages, in_stages
from mboe_core.catalog import BUILD, SITELINKS, STORE_FILE, write_catalog
from mboe_core.folder import DataFolder
from mboe_core.progress import say, warn
from mboe_core.resources import Resources
from mboe_core.saving.files import fingerprint, link
from mboe_core.saving.old import damaged_files
from mboe_dictionaries.lexicon import Lexicon, open_lexicon

METHOD, TABLE = "types", "table"
_TEXT = pa.large_string()
_SCHEMA = pa.schema(
    {"page_id": pa.int64()} | dict.fromkeys(("title", "qid", "type", "source"), _TEXT) | {"confidence": pa.float64()}
)


def _teacher(folder: DataFolder) -> str:
    """The wiki whose types the others take over: English, or else the one with the most items."""
    totals = {lang: BUILD.read(folder.current(lang))["totals"] for lang in folder.languages()}
    return max(totals, key=lambda lang: (lang == "en", totals[lang]["articles_with_qid"]))


def _rows(part: Part, typed: Typed) -> pa.Table:
    own = part.entities
    return (
        part.pages.select(
            "page_id",
            "title",
            "qid",
            type=names_of(typed.kinds[own]),
            source=pl.Series(k.SOURCES).gather(typed.sources[own]),
            confidence=typed.confidence[own].astype(np.float64).round(4),
        )
        .to_arrow()
        .cast(_SCHEMA)
    )


def _summary(typed: Typed) -> list[dict[str, Any]]:
    """For each type, its entities, and how many of them each source gave."""
    rows = []
    for name in dict.fromkeys((*k.NAMES[1:], None)):
        is_own = np.isin(typed.kinds, [kind for kind in k.KINDS if k.NAMES[kind] == name])
        counts = np.bincount(typed.sources[is_own], minlength=len(k.SOURCES)).tolist()
        rows.append({"type": name or "none", "entities": sum(counts), **dict(zip(k.SOURCES, counts, strict=True))})
    return rows


def _fit(
    folder: DataFolder, stages: Stages, shared: EntityTypes | None, draft: Path, resources: Resources, identity: str
) -> dict[str, Any]:
    lang, wiki = stages.lang, stages.pin(folder.current(stages.lang), stages.lang)
    groups = wiki.texts()
    if not (wiki.tables / "categories").exists():
        warn(f"'{lang}' was built without categories, so its types are less sure. `mboe build {lang}` adds them.")
    stages.check_space(wiki.manifest["totals"]["links"] * USE.itemsize // 2)
    lexicon = Lexicon(wiki.path / STORE_FILE)
    with stages.scratch() as scratch:
        usage, people = Usage(len(lexicon.page_ids), scratch), People(lexicon)
        usage.collect(lexicon, wiki.tables, groups, resources.workers)
        parts = partial(parts_of, lexicon, wiki.tables, usage)
        from_wikidata = kinds_from_wikidata(folder.wikidata / "current" / "tables", lexicon.items)
        typed = assign_kinds(lang, parts, lexicon.items, usage.links, from_wikidata, shared)
        fame = usage.links + (shared.of_items("links", lexicon.items, 0) if shared else 0)
        (draft / TABLE).mkdir()
        with pq.ParquetWriter(
            draft / TABLE / "part-0.parquet", _SCHEMA, compression="zstd", store_schema=False
        ) as table:
            for part in parts("writing types"):
                table.write_table(_rows(part, typed))
                people.add(part, typed, usage.links, fame)
    by_item = np.argsort(lexicon.items, kind="stable").astype(np.int32)[np.count_nonzero(lexicon.items == 0) :]
    arrays = {"page_ids": lexicon.page_ids, "items": lexicon.items[by_item], "item_rows": by_item, "links": usage.links}
    arrays |= vars(typed) | people.arrays()
    for name, array in arrays.items():
        array.tofile(draft / name)
    fields = saved_fits.provenance(lexicon) | {"identity": identity, "summary": _summary(typed)}
    return saved_fits.finish(draft, METHOD, fields, arrays)


def fit_types(folder: DataFolder, lang: str, resources: Resources, force: bool = False) -> dict[str, Any]:
    """Return the manifest. The teacher's types are fitted first, so the order of the languages does not matter."""
    if not folder.is_built(lang):
        raise folder.not_built(lang, "build")
    lexicon, teacher, load = open_lexicon(folder, lang), _teacher(folder), folder.wikidata / "current"
    is_taught = teacher != lang and lexicon.has_items and BUILD.read(folder.current(teacher))["totals"]["texts"]
    identity = fingerprint(
        all_rules(),
        lexicon.origin,
        lexicon.item_checksum(),
        is_taught and fit_types(folder, teacher, resources)["identity"],
        (load / "tables" / "instance_of").exists() and SITELINKS.read(load)["identity"],
    )
    path = folder.annotator(lang, METHOD)

    def current() -> dict[str, Any]:
        manifest = {} if force else saved_fits.manifest_of(folder, lang, METHOD)
        return manifest if manifest.get("identity") == identity and not damaged_files(path, manifest) else {}

    if manifest := current():
        return manifest
    with saved_fits.fitting_alone(folder, lang, METHOD):
        # A process that this one waited for may have done the work.
        if manifest := current():
            return manifest
        say(f"{lang}: giving each entity a type.")
        with saved_fits.drafting(path) as draft, in_stages(saved_fits.home_of(path), identity, lang) as stages:
            shared = open_types(folder, teacher) if is_taught else None
            manifest = _fit(folder, stages, shared, draft, resources, identity)
        say(f"Saved {path}.")
        link(folder.table(METHOD, lang), path / TABLE)
        write_catalog(folder)
    return manifest
