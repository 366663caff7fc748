"""`mboe fit types`: give each entity of a wiki a type, and learn the statistics of names that linking needs.

A *kind* is the number of a type (see `kinds.py`). The *teacher* is the one wiki whose types all the others take over,
by Wikidata item. The result is a *fit*: the arrays that `saved.py` describes, and a Parquet table that SQL sees as
`types`. The *lexicon* is the language's dictionary, and numbers the entities that these arrays are indexed by.

A fit's *identity* is a hash of all that it depends on. `job.save` skips the work if the saved fit has the same one, and
`job.needs` brings another fit up to date and returns its manifest.
"""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mboe_annotate.entity_types import kinds as k
from mboe_annotate.entity_types.assigning import TypeAssignment, assign_kinds
from mboe_annotate.entity_types.evidence import LINK_CONTEXT, EntityBatch, LinkContexts, entity_batches
from mboe_annotate.entity_types.from_wikidata import kinds_from_wikidata
from mboe_annotate.entity_types.name_parts import ShortNames
from mboe_annotate.entity_types.name_statistics import NaiveBayesCounts, PersonNameCounts, learn_patterns
from mboe_annotate.entity_types.rules import all_rules
from mboe_annotate.entity_types.saved import EntityTypes, names_of, open_types
from mboe_annotate.fits.fitting import Job, Manifest, Rows
from mboe_annotate.fits.stages import Stages
from mboe_annotate.methods import TYPES
from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import inform, warn
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import fingerprint, link
from mboe_core.tables.catalog import BUILD, SITELINKS, STORE_FILE, write_catalog
from mboe_dictionaries.lexicon import Lexicon

TABLE = "table"  # the folder of the Parquet table, inside the fit
_TEXT = pa.large_string()
_SCHEMA = pa.schema(
    {"page_id": pa.int64()} | dict.fromkeys(("title", "qid", "type", "source"), _TEXT) | {"confidence": pa.float64()}
)


def _teacher(folder: DataFolder) -> str:
    """Return the language whose types the others take over: English, or else the built one with the most QIDs."""
    totals = {lang: BUILD.read(folder.current(lang))["totals"] for lang in folder.languages()}
    return max(totals, key=lambda lang: (lang == "en", totals[lang]["articles_with_qid"]))


def _table_rows(batch: EntityBatch, assignment: TypeAssignment) -> pa.Table:
    """Return a batch's rows of the table `types`. `source` names the evidence that gave the type, such as "infobox"."""
    entities = batch.entities  # a slice of entity numbers, with a row of `batch.pages` for each
    return (
        batch.pages.select(
            "page_id",
            "title",
            "qid",
            type=names_of(assignment.kinds[entities]),
            source=pl.Series(k.SOURCES).gather(assignment.sources[entities]),
            confidence=assignment.confidence[entities].astype(np.float64).round(4),
        )
        .to_arrow()
        .cast(_SCHEMA)
    )


def _summary(assignment: TypeAssignment) -> list[dict[str, Any]]:
    """Return a row for each type, with its number of entities, and how many of them each source gave.

    The last row, "none", is for the pages that are not named entities: common concepts, and calendar terms.
    """
    rows = []
    for name in (*TYPES, None):
        has_type = np.isin(assignment.kinds, [kind for kind in k.KINDS if k.NAMES[kind] == name])
        counts = np.bincount(assignment.sources[has_type], minlength=len(k.SOURCES)).tolist()
        rows.append({"type": name or "none", "entities": sum(counts), **dict(zip(k.SOURCES, counts, strict=True))})
    return rows


def _item_index(items: Array) -> dict[str, Array]:
    """Return the saved arrays that find an entity by its Wikidata item, given each entity's item or 0."""
    without_item = np.count_nonzero(items == 0)  # these sort first, and are left out
    entities = np.argsort(items, kind="stable").astype(np.int32)[without_item:]
    return {"items": items[entities], "item_rows": entities}


def _write(job: Job, teacher: EntityTypes | None, draft: Draft, stages: Stages) -> Manifest:
    """Learn the types and the statistics of names, write them to `draft`, and return the manifest's fields."""
    folder = job.folder
    lang = job.lang
    # Pinning hard-links the build's files, so that a rebuild during the fit does not remove them.
    wiki = stages.pin(job.lang)
    text_row_groups = wiki.texts()  # of the Parquet table. This raises an error if there is no prose to fit on
    if not (wiki.tables / "categories").exists():
        command = folder.command(f"build {lang}")
        warn(f"'{lang}' was built without categories, so its types are less sure. {command} adds them.")
    inform(f"{lang}: giving each entity a type.")
    # A link's *context* is its neighbouring words and links. A LINK_CONTEXT record is kept on disk for only the first
    # few links to each entity, which are estimated here as half of all links.
    stages.check_space(wiki.manifest["totals"]["links"] * LINK_CONTEXT.itemsize // 2)
    lexicon = Lexicon(wiki.path / STORE_FILE)
    with stages.scratch() as scratch:
        contexts = LinkContexts(len(lexicon.page_ids), scratch)
        contexts.collect(lexicon, wiki.tables, text_row_groups, job.options.resources.workers)
        # Each call is a pass over all the entities and their evidence. Its argument is the progress bar's label.
        read_batches = partial(entity_batches, lexicon, wiki.tables, contexts)
        from_wikidata = kinds_from_wikidata(folder.wikidata / "current" / "tables", lexicon.items)
        link_counts = contexts.link_counts
        # Wikidata's classes come first, then the teacher's sure kinds, then rules, and last a learned classifier.
        assignment = assign_kinds(lang, read_batches, lexicon.items, link_counts, from_wikidata, teacher)

        # With every kind settled, one more pass writes the table and counts the statistics of names.
        links_in_teacher = teacher.of_items("links", lexicon.items, missing=0) if teacher else 0
        popularity = link_counts + links_in_teacher
        # For each entity, the share of its links that are in the openings of people's articles.
        describes_people = contexts.share_in_leads(assignment.kinds == k.PER)
        patterns = learn_patterns(lexicon, wiki.tables, assignment.kinds)  # how this wiki shortens names
        people = PersonNameCounts(lexicon, ShortNames(patterns))  # short forms, given names and context words
        naive_bayes = NaiveBayesCounts(lexicon)  # for each kind, the words in its names and beside them
        (draft.path / TABLE).mkdir()
        with pq.ParquetWriter(
            draft.path / TABLE / "part-0.parquet", _SCHEMA, compression="zstd", store_schema=False
        ) as table:
            for batch in read_batches("writing types"):
                table.write_table(_table_rows(batch, assignment))
                people.add(batch, assignment, link_counts, popularity)
                naive_bayes.add(batch, assignment.kinds)
    arrays = {
        "page_ids": lexicon.page_ids,
        **_item_index(lexicon.items),
        "links": link_counts,
        "describes_people": describes_people,
    }
    # `vars(assignment)` is the arrays `kinds`, `sources` and `confidence`.
    draft.add(arrays | vars(assignment) | people.arrays() | naive_bayes.arrays())
    # `lexicon.source` names the wiki, the date and the files of its dump.
    return lexicon.source | {"summary": _summary(assignment)}


def fit_types(job: Job) -> Rows:
    """Fit a language's types unless they are up to date, and return a row of counts for each type.

    The teacher's types are fitted first, so the order in which languages are fitted does not matter.
    """
    folder = job.folder
    lexicon = job.lexicon(job.lang)
    teacher = _teacher(folder)
    wikidata = folder.wikidata / "current"
    # Types carry over by item, and the teacher needs texts to be fitted on.
    is_taught = teacher != job.lang and lexicon.has_items and BUILD.read(folder.current(teacher))["totals"]["texts"]
    # Each of the next two is a hash, or a false value if that source is not used. Changing which false value would
    # change the identity, and make saved fits look out of date. SITELINKS reads the manifest of the Wikidata load.
    teacher_identity = is_taught and job.needs(job.fit.name, teacher)["identity"]
    classes_identity = SITELINKS.read(wikidata)["identity"] if (wikidata / "tables" / "instance_of").exists() else False
    # The rules are those of `rules.toml`, and `origin` is the build's dump and settings.
    identity = fingerprint(all_rules(), lexicon.origin, lexicon.item_checksum(), teacher_identity, classes_identity)
    was_done = job.is_done(identity)
    teacher_types = open_types(folder, teacher) if is_taught else None
    manifest = job.save(identity, partial(_write, job, teacher_types))
    if not was_done:
        # Make the new table visible to SQL, by a symbolic link among the data folder's tables and a new catalog.
        link(folder.table(job.fit.name, job.lang), job.path / TABLE)
        write_catalog(folder)
    return list(manifest["summary"])
