"""Fitting a language's types, step by step."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mboe_annotate.entity_types import kinds as k
from mboe_annotate.entity_types.assigning import Typed, assign_kinds
from mboe_annotate.entity_types.evidence import USE, EntityBatch, LinkContexts, entity_batches
from mboe_annotate.entity_types.from_wikidata import kinds_from_wikidata
from mboe_annotate.entity_types.name_parts import ShortNames
from mboe_annotate.entity_types.name_statistics import People, WordKinds, learn_patterns
from mboe_annotate.entity_types.rules import all_rules
from mboe_annotate.entity_types.saved import EntityTypes, names_of, open_types
from mboe_annotate.fits.fitting import Job, Manifest, Rows
from mboe_annotate.fits.stages import Stages
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import say, warn
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import fingerprint, link
from mboe_core.tables.catalog import BUILD, SITELINKS, STORE_FILE, write_catalog
from mboe_dictionaries.lexicon import Lexicon

TABLE = "table"
_TEXT = pa.large_string()
_SCHEMA = pa.schema(
    {"page_id": pa.int64()} | dict.fromkeys(("title", "qid", "type", "source"), _TEXT) | {"confidence": pa.float64()}
)


def _teacher(folder: DataFolder) -> str:
    """The wiki whose types the others take over: English, or else the one with the most items."""
    totals = {lang: BUILD.read(folder.current(lang))["totals"] for lang in folder.languages()}
    return max(totals, key=lambda lang: (lang == "en", totals[lang]["articles_with_qid"]))


def _rows(part: EntityBatch, typed: Typed) -> pa.Table:
    entities = part.entities
    return (
        part.pages.select(
            "page_id",
            "title",
            "qid",
            type=names_of(typed.kinds[entities]),
            source=pl.Series(k.SOURCES).gather(typed.sources[entities]),
            confidence=typed.confidence[entities].astype(np.float64).round(4),
        )
        .to_arrow()
        .cast(_SCHEMA)
    )


def _summary(typed: Typed) -> list[dict[str, Any]]:
    """For each type, its entities, and how many of them each source gave."""
    rows = []
    for name in dict.fromkeys((*k.NAMES[1:], None)):
        has_type = np.isin(typed.kinds, [kind for kind in k.KINDS if k.NAMES[kind] == name])
        counts = np.bincount(typed.sources[has_type], minlength=len(k.SOURCES)).tolist()
        rows.append({"type": name or "none", "entities": sum(counts), **dict(zip(k.SOURCES, counts, strict=True))})
    return rows


def _write(job: Job, shared: EntityTypes | None, draft: Draft, stages: Stages) -> Manifest:
    folder = job.folder
    lang = job.lang
    wiki = stages.pin(job.lang)
    groups = wiki.texts()
    if not (wiki.tables / "categories").exists():
        command = folder.command(f"build {lang}")
        warn(f"'{lang}' was built without categories, so its types are less sure. {command} adds them.")
    say(f"{lang}: giving each entity a type.")
    stages.check_space(wiki.manifest["totals"]["links"] * USE.itemsize // 2)
    lexicon = Lexicon(wiki.path / STORE_FILE)
    with stages.scratch() as scratch:
        contexts = LinkContexts(len(lexicon.page_ids), scratch)
        contexts.collect(lexicon, wiki.tables, groups, job.options.resources.workers)
        parts = partial(entity_batches, lexicon, wiki.tables, contexts)
        from_wikidata = kinds_from_wikidata(folder.wikidata / "current" / "tables", lexicon.items)
        typed = assign_kinds(lang, parts, lexicon.items, contexts.links, from_wikidata, shared)
        fame = contexts.links + (shared.of_items("links", lexicon.items, 0) if shared else 0)
        describes_people = contexts.share_in_leads(typed.kinds == k.PER)
        patterns = learn_patterns(lexicon, wiki.tables, typed.kinds)
        people = People(lexicon, ShortNames(patterns))
        word_kinds = WordKinds(lexicon)
        (draft.path / TABLE).mkdir()
        with pq.ParquetWriter(
            draft.path / TABLE / "part-0.parquet", _SCHEMA, compression="zstd", store_schema=False
        ) as table:
            for part in parts("writing types"):
                table.write_table(_rows(part, typed))
                people.add(part, typed, contexts.links, fame)
                word_kinds.add(part, typed.kinds)
    by_item = np.argsort(lexicon.items, kind="stable").astype(np.int32)[np.count_nonzero(lexicon.items == 0) :]
    arrays = {
        "page_ids": lexicon.page_ids,
        "items": lexicon.items[by_item],
        "item_rows": by_item,
        "links": contexts.links,
        "describes_people": describes_people,
    }
    draft.add(arrays | vars(typed) | people.arrays() | word_kinds.arrays())
    return lexicon.source | {"summary": _summary(typed), "short_names": patterns}


def fit_types(job: Job) -> Rows:
    """The teacher's types are fitted first, so the order of the languages does not matter."""
    folder = job.folder
    lexicon = job.lexicon(job.lang)
    teacher = _teacher(folder)
    load = folder.wikidata / "current"
    is_taught = teacher != job.lang and lexicon.has_items and BUILD.read(folder.current(teacher))["totals"]["texts"]
    identity = fingerprint(
        all_rules(),
        lexicon.origin,
        lexicon.item_checksum(),
        is_taught and job.needs(job.fit.name, teacher)["identity"],
        (load / "tables" / "instance_of").exists() and SITELINKS.read(load)["identity"],
    )
    was_done = job.is_done(identity)
    manifest = job.save(identity, partial(_write, job, open_types(folder, teacher) if is_taught else None))
    if not was_done:
        link(folder.table(job.fit.name, job.lang), job.path / TABLE)
        write_catalog(folder)
    return list(manifest["summary"])
