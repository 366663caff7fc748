"""Fitting a wikifier: count the whole wiki, then learn from a sample of its articles, each held out in turn."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np

from mboe_annotate.batches.columns import Columns
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.fits.fitting import Job, Manifest, Rows, keep_store, wiki_identity
from mboe_annotate.fits.saved import open_saved
from mboe_annotate.fits.stages import Stages
from mboe_annotate.wifi import features, models
from mboe_annotate.wifi.articles import Articles
from mboe_annotate.wifi.candidates import CandidateIndex
from mboe_annotate.wifi.counting import count_bytes, count_wiki, open_counts
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.graph import build_graph, count_links, open_graph, sample_nodes
from mboe_annotate.wifi.holding_out import Examples, Sample, split
from mboe_annotate.wifi.trees import Trees
from mboe_annotate.wifi.validation import is_sense_example, judged_links, validate
from mboe_annotate.wifi.wikifier import DETECTOR, DISAMBIGUATOR
from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.languages import wiki_codes
from mboe_core.runtime.progress import inform, progress
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.drafts import Draft
from mboe_core.tables.database import open_database
from mboe_dictionaries.lexicon import Lexicon

RULES = 4
NO_POOL = "none"
MAX_TRAINING_ROWS = 1_000_000
_TREES = Kind("trees", 1)
_GRAPH_BYTES_PER_LINK = 12


def _examples(
    sample: Sample,
    folds: list[Array],
    step: str,
    wanted: Callable[[Columns], Array],
    pick: Callable[[Examples], Columns],
) -> Columns:
    """Every other fold is read as if the wiki had no pages for its rarest names."""
    rows: list[Columns] = []
    with progress(f"{sample.counts.lexicon.lang}: {step}", sum(map(len, folds)), "articles") as advance:
        for number, fold in enumerate(folds):
            with sample.without(fold), sample.forgetting(fold[: len(fold) * (number % 2)]):
                rows += map(pick, sample.examples(fold, True, wanted, advance))
            if sum(part.size for part in rows) > MAX_TRAINING_ROWS:
                break
    return Columns.joined(rows)


def _trees(stages: Stages, model: str, learn: Callable[[], Trees]) -> Trees:
    def save(folder: Path) -> None:
        draft = _TREES.draft(folder)
        learn().save(draft, model)
        draft.finish()

    return Trees.load(_TREES.open(stages.run(model, save), "Remove its folder, and fit again."), model)


def _train(sample: Sample, folds: list[Array], stages: Stages) -> tuple[Trees, Trees]:
    def compact(rows: Columns, names: Sequence[str], kept: Array) -> Columns:
        return Columns({name: rows[name][kept].astype(np.float32) for name in names}, is_right=rows["is_right"][kept])

    def ambiguous(examples: Examples) -> Columns:
        senses = examples.senses
        mention = examples.senses["mention"]
        senses["is_right"] = senses["entity"] == examples.mentions.rows["gold"][mention]
        has_gold = np.bincount(mention, senses["is_right"])[mention] > 0
        return compact(senses, features.OF_SENSE, (senses["senses"] > 1) & has_gold)

    def winners(examples: Examples) -> Columns:
        rows = judged_links(sample.counts, examples, models.with_certainty(disambiguator, examples.senses))
        return compact(rows, [*features.OF_LINK, "say"], rows["say"] > 0)

    def learn_senses() -> Trees:
        rows = _examples(sample, folds, "learning senses", is_sense_example, ambiguous)
        return models.fit_disambiguator(rows, stages.lang)

    def learn_links() -> Trees:
        rows = _examples(sample, folds, "learning what to link", itemgetter("is_linkable"), winners)
        return models.fit_detector(rows, stages.lang)

    disambiguator = _trees(stages, DISAMBIGUATOR, learn_senses)
    return disambiguator, _trees(stages, DETECTOR, learn_links)


def _is_scored(mentions: Columns) -> Array:
    return np.asarray(is_sense_example(mentions) | mentions["is_linkable"])


def _working_copy(lexicon: Lexicon, types: EntityTypes, counted: Path, linked: Path, scratch: Path) -> Sample:
    """Holding out changes the counts, and a run that is stopped must leave its stages as they were."""
    with progress(f"{lexicon.lang}: copying the counts", None, "B"):
        shutil.copytree(counted, scratch, dirs_exist_ok=True)
    graph = open_graph(linked)
    graph = graph._replace(hidden=graph.hidden.copy())
    return Sample(Counts(lexicon, open_counts(scratch), types), graph, Articles.load(counted), sample_nodes(linked))


def _write(job: Job, pool: list[str], draft: Draft, stages: Stages) -> Manifest:
    wikis = [stages.pin(lang) for lang in (job.lang, *pool)]
    resources = job.options.resources
    groups = wikis[0].texts()
    lexicon = keep_store(wikis[0], draft)
    job.needs("types", job.lang)
    types = EntityTypes.of(open_saved(job.folder, job.lang, "types"))
    text_bytes = sum(group.size for group in groups)
    stages.check_space(
        2 * count_bytes(lexicon, count_links(wikis[:1]), text_bytes) + _GRAPH_BYTES_PER_LINK * count_links(wikis)
    )
    page_ids = np.concatenate([group.read(["page_id"])["page_id"].to_numpy() for group in groups])
    folds, dev, test = split(page_ids, text_bytes / len(page_ids))
    chosen = np.concatenate([*folds, dev, test])

    def link(folder: Path) -> None:
        enough = resources.for_wiki(sum(wiki.manifest["totals"]["pages"] for wiki in wikis))
        with stages.scratch() as scratch, open_database(lexicon.lang, enough, scratch) as database:
            build_graph(database, lexicon, wikis, chosen, folder)

    def count(folder: Path) -> None:
        with stages.scratch() as scratch:
            count_wiki(CandidateIndex(lexicon, scratch), wikis[0], groups, chosen, folder, resources)

    linked = stages.run("graph", link)
    counted = stages.run("counts", count)
    with stages.scratch() as scratch:
        sample = _working_copy(lexicon, types, counted, linked, scratch)
        with sample.without(np.concatenate([dev, test])):
            disambiguator, detector = _train(sample, folds, stages)
            with progress(f"{lexicon.lang}: scoring held-out articles", len(dev) + len(test), "articles") as advance:
                on_dev, on_test = (
                    validate(sample.counts, sample.examples(ids, False, _is_scored, advance), disambiguator, detector)
                    for ids in (dev, test)
                )
    if disambiguator.is_empty or detector.is_empty:
        inform(
            f"{lexicon.lang}: this wiki has few links to learn from, so mboe links by commonness and link probability."
        )
    disambiguator.save(draft, DISAMBIGUATOR)
    detector.save(draft, DETECTOR)
    for stage, arrays in ((counted, sample.counts.arrays), (linked, sample.graph._asdict())):
        for name, array in arrays.items():
            draft.share(stage / name, array.dtype)
    thresholds = on_dev.best_thresholds()
    return {
        "pool": pool,
        "uses_types": True,
        "articles": {"all": len(page_ids), "sampled": sum(map(len, folds)), "dev": len(dev), "test": len(test)},
        "thresholds": thresholds,
        "scores": [*on_dev.rows("dev", thresholds), *on_test.rows("test", thresholds)],
    }


def _pool(job: Job) -> list[str]:
    """The languages to borrow from: those that are given, or else those of the earlier fit."""
    if given := job.options.pool:
        return [] if given in (NO_POOL, [NO_POOL], (NO_POOL,)) else sorted(set(wiki_codes(given)) - {job.lang})
    kept: list[str] = earlier["pool"] if (earlier := job.earlier()) else []
    if gone := [lang for lang in kept if not job.folder.is_built(lang)]:
        raise MboeError(
            f"The earlier fit of '{job.lang}' pools '{gone[0]}', which is no longer built. "
            f"Run {job.folder.command(f'build {gone[0]}')}, or fit without it: --pool {NO_POOL}."
        )
    if kept:
        inform(f"{job.lang}: pooling {', '.join(kept)}, as the earlier fit did. To stop, give --pool {NO_POOL}.")
    return kept


def fit_wikifier(job: Job) -> Rows:
    pool = _pool(job)
    lexicons = [job.lexicon(lang) for lang in (job.lang, *pool)]
    if pool and not lexicons[0].has_items:
        raise MboeError(
            f"--pool joins wikis by QID, and '{job.lang}' has none. Build it with its page_props, or give --pool none."
        )
    identity = wiki_identity(RULES, lexicons)
    # Types follow the items, so they may be out of date when the rest is not.
    if job.is_done(identity):
        job.needs("types", job.lang)
    return list(job.save(identity, partial(_write, job, pool))["scores"])
