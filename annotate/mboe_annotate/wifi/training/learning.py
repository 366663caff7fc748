"""Fit a wikifier: count the whole wiki, then learn from a sample of its articles, each held out in turn."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.fits.fitting import Job, Manifest, Rows, keep_store, wiki_identity
from mboe_annotate.fits.saved import kind_of, open_saved
from mboe_annotate.fits.stages import Stages, Wiki
from mboe_annotate.wifi.borrowing.loan import Loan
from mboe_annotate.wifi.counts import COUNT_TYPES, GRAPH_TYPES, Counts, Graph, Senses
from mboe_annotate.wifi.model import MAX_LEAVES, Forest, general_model_for, model_of, tree_scores
from mboe_annotate.wifi.settings import SETTINGS
from mboe_annotate.wifi.training.articles import Articles, SenseIndex
from mboe_annotate.wifi.training.boosting import Examples, boosted_trees
from mboe_annotate.wifi.training.counting import count_bytes, count_wiki
from mboe_annotate.wifi.training.examples import Sample, examples_of
from mboe_annotate.wifi.training.graph import build_graph, count_links, sample_nodes
from mboe_annotate.wifi.training.lending import Lender, lend
from mboe_annotate.wifi.training.pooling import Pool
from mboe_annotate.wifi.training.validation import validate
from mboe_annotate.wifi.words import Knowledge
from mboe_core.arrays import Array, mapped
from mboe_core.folder import DataFolder
from mboe_core.native.strings import readonly
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import inform, progress
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import fingerprint
from mboe_core.tables.catalog import STORE_FILE
from mboe_core.tables.database import open_database
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.lexicon import Lexicon, open_lexicon

RULES = 6
_MODEL = Kind("trees", 2)
_GRAPH_BYTES_PER_LINK = 12
# The development articles, and the test articles, are each at most this share of the wiki and this much text.
_HELD_OUT_SHARE = 0.1
_HELD_OUT_CHARACTERS = 3_000_000
# A fold is at most this share of the wiki, so that holding it out changes the counts little.
_FOLD_SHARE = 0.05


class Split(NamedTuple):
    """The page ids of the sampled articles."""

    folds: list[Array]  # to train on
    dev: Array
    test: Array

    @classmethod
    def of(cls, wiki: Wiki, training_characters: int) -> "Split":
        """Sample a wiki's articles at random."""
        groups = wiki.texts()
        page_ids = np.concatenate([group.read(["page_id"])["page_id"].to_numpy() for group in groups])
        shuffled = np.random.default_rng(0).permutation(page_ids)
        articles_per_character = len(page_ids) / sum(group.size for group in groups)
        held = int(min(_HELD_OUT_SHARE * len(page_ids), _HELD_OUT_CHARACTERS * articles_per_character))
        train = shuffled[2 * held :][: int(training_characters * articles_per_character) + 1]
        fold_count = min(int(len(train) / len(page_ids) / _FOLD_SHARE) + 1, len(train))
        return cls(np.array_split(train, fold_count), shuffled[:held], shuffled[held : 2 * held])

    @property
    def page_ids(self) -> Array:
        return np.concatenate([*self.folds, self.dev, self.test])


def training_examples(
    sample: Sample, folds: list[Array], collect: Callable[[Knowledge, Articles, int], Examples] = examples_of
) -> Examples:
    """Return the examples in the folds, each of which is held out in turn."""
    parts = []
    article_count = 0
    with progress(f"{sample.wiki.lexicon.lang}: collecting examples", sum(map(len, folds)), "articles") as advance:
        for fold in folds:
            with sample.holding_out(fold) as groups:
                for articles in groups:
                    parts.append(collect(sample.wiki, articles, article_count))
                    article_count += len(articles.texts)
                    advance(len(articles.texts))
    return Examples.joined(parts)


def boosted(forest: Forest, examples: Examples, trees: int, settings: dict[str, Any] | None = None) -> Forest:
    """Return trees to add to a forest, which learn what it gets wrong in the examples."""
    scores = np.log(examples.prior) + tree_scores(forest, examples.features)
    return Forest.of_dump(boosted_trees(examples, scores, trees, {"num_leaves": MAX_LEAVES} | (settings or {})))


def _train(sample: Sample, folds: list[Array], folder: Path) -> None:
    """Save the general model with the wiki's own trees in `folder`, or nothing if the wiki has too few links."""
    draft = _MODEL.draft(folder)
    general = general_model_for(borrows=bool(sample.wiki.loan))
    examples = training_examples(sample, folds)
    if examples.is_right.sum() >= SETTINGS.min_labelled_spans:
        with progress(f"{sample.wiki.lexicon.lang}: boosting", None, "trees"):
            general.then(boosted(general, examples, SETTINGS.trees)).save(draft)
    draft.finish()


class Counted(NamedTuple):
    """The folders of the finished stages that cover the whole wiki."""

    counts: Path
    graph: Path


def count(
    lexicon: Lexicon, types: EntityTypes, wikis: list[Wiki], split: Split, stages: Stages, resources: Resources
) -> Counted:
    """Build the link graph of all the wikis, and count the phrases and words of the first."""

    def link(folder: Path) -> None:
        with stages.scratch() as scratch, open_database(lexicon.lang, resources, scratch) as database:
            build_graph(database, lexicon, wikis, split.page_ids, folder)

    def count_phrases(folder: Path) -> None:
        with stages.scratch() as scratch:
            count_wiki(
                SenseIndex(lexicon, scratch), Senses.of(lexicon, types), wikis[0], split.page_ids, folder, resources
            )

    graph = stages.run("graph", link)
    return Counted(stages.run("counts", count_phrases), graph)


@contextmanager
def working_copy(
    lexicon: Lexicon, types: EntityTypes, loan: Loan | None, counted: Counted, stages: Stages
) -> Iterator[Sample]:
    """Yield the sample with a copy of the counts, since holding out changes them and a stage must stay as it is."""
    with stages.scratch() as scratch:
        with progress(f"{lexicon.lang}: copying the counts", None, "B"):
            shutil.copytree(counted.counts, scratch, dirs_exist_ok=True)
        counts = {name: mapped(scratch / name, dtype) for name, dtype in COUNT_TYPES.items()}
        graph = Graph.of(
            {name: mapped(counted.graph / name, dtype, writable=False) for name, dtype in GRAPH_TYPES.items()}
        )
        hidden = np.zeros(graph.node_count, np.bool_)
        wiki = Knowledge.of(lexicon, Counts.of(counts), graph._replace(hidden=readonly(hidden)), types, loan)
        yield Sample(wiki, counts, hidden, Articles.load(counted.counts), sample_nodes(counted.graph))


def borrow(folder: DataFolder, lender: str, wiki: Wiki, types: EntityTypes, counted: Counted) -> Loan:
    """Return the names that a wiki borrows from the `lender`, whose types must be fitted."""
    lent = Lender(
        open_index(folder, lender), open_lexicon(folder, lender), EntityTypes.of(open_saved(folder, lender, "types"))
    )
    lexicon = Lexicon(wiki.path / STORE_FILE)
    texts = Articles.load(counted.counts).texts["text"]
    pages = open_index(folder, lexicon.lang)
    with progress(f"{lexicon.lang}: borrowing the names of '{lender}'", None, "names"):
        loan = lend(lent, pages, lexicon, types, texts, wiki.manifest["totals"]["texts"])
        return Loan.of_arrays(loan.arrays())


def _write(job: Job, pool: Pool, draft: Draft, stages: Stages) -> Manifest:
    wikis = [stages.pin(lang) for lang in (job.lang, *pool.graphs)]
    split = Split.of(wikis[0], SETTINGS.training_characters)
    lexicon = keep_store(wikis[0], draft)
    job.needs("types", job.lang)
    types = EntityTypes.of(open_saved(job.folder, job.lang, "types"))
    text_bytes = sum(group.size for group in wikis[0].texts())
    stages.check_space(
        2 * count_bytes(lexicon, count_links(wikis[:1]), text_bytes) + _GRAPH_BYTES_PER_LINK * count_links(wikis)
    )
    counted = count(lexicon, types, wikis, split, stages, job.options.resources)
    loan = borrow(job.folder, pool.lender, wikis[0], types, counted) if pool.lender else None
    with (
        working_copy(lexicon, types, loan, counted, stages) as sample,
        sample.holding_out(split.dev) as dev,
        sample.holding_out(split.test) as test,
    ):
        trained = _MODEL.open(stages.run("model", partial(_train, sample, split.folds)), "Remove it, and fit again.")
        model = model_of(trained, borrows=bool(loan))
        thresholds, scores = validate(sample.wiki, model, dev, test)
    if "features" in trained.manifest:
        model.save(draft)
    else:
        inform(f"{lexicon.lang}: this wiki has few links to learn from, so it uses mboe's general model.")
    if loan:
        draft.add(loan.arrays())
    for folder, dtypes in ((counted.counts, COUNT_TYPES), (counted.graph, GRAPH_TYPES)):
        for name, dtype in dtypes.items():
            draft.share(folder / name, dtype)
    article_counts = {"sampled": sum(map(len, split.folds)), "dev": len(split.dev), "test": len(split.test)}
    return {
        "pool": pool.langs,
        "chosen_pool": pool.chosen,
        "lender": pool.lender,
        "is_small": pool.is_small,
        "uses_types": True,
        "articles": {"all": wikis[0].manifest["totals"]["texts"], **article_counts},
        "thresholds": thresholds,
        "scores": scores,
    }


def fit_wikifier(job: Job) -> Rows:
    """Fit a language's wikifier unless it is up to date, and return its scores on held-out articles."""
    lexicon = job.lexicon(job.lang)
    pool = Pool.of(job, lexicon)
    lexicons = [lexicon, *(open_lexicon(job.folder, lang) for lang in pool.langs)]
    lender_types = job.needs("types", pool.lender)["identity"] if pool.lender else None
    identity = wiki_identity(RULES, lexicons)
    if pool.langs:
        identity = fingerprint(identity, pool.graphs, lender_types)
    if job.is_done(identity):
        # Types follow the items, so they may be out of date when the rest is not.
        job.needs("types", job.lang)
        if job.earlier()["chosen_pool"] != pool.chosen:
            kind_of(job.fit.name).update(job.path, {"chosen_pool": pool.chosen})
    return list(job.save(identity, partial(_write, job, pool))["scores"])
