"""Train the linker's general model, which ships with mboe, and write it into the package.

python -m benchmarks.general_model SHARED --data DIR [--parts PART ...]

DIR must have the sample's wikis, built and with their types fitted, and English's wikifier. The articles that
`mboe fit wifi` scores itself on are not trained on. SHARED has `mirror` and `linking/columns.csv`.

Run this again whenever the linker's features or labels change. A part corrects earlier ones, so train it again too.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
import polars as pl

import mboe
from benchmarks.own_data import read_columns
from benchmarks.wiki_tables import enumerations, table_columns
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.fits.saved import open_saved
from mboe_annotate.fits.stages import Stages, Wiki
from mboe_annotate.wifi import model
from mboe_annotate.wifi.given.placing import placed_cells
from mboe_annotate.wifi.given.proposing import propose_for
from mboe_annotate.wifi.training.articles import MISSING
from mboe_annotate.wifi.training.boosting import Examples
from mboe_annotate.wifi.training.examples import Sample, examples_of, without_pages
from mboe_annotate.wifi.training.given_examples import examples_on, given_examples_of
from mboe_annotate.wifi.training.learning import Split, boosted, borrow, count, training_examples, working_copy
from mboe_annotate.wifi.wikifier import Wikifier
from mboe_annotate.wifi.words import Knowledge, read
from mboe_core.folder import DataFolder
from mboe_core.runtime.machine import Resources
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.finding import NameFinder
from mboe_dictionaries.lexicon import open_lexicon

# For each part, the most text to take from each wiki. The small ones teach the model what to do with few counts.
CHARACTERS = {
    model.LINKS: {"en": 24_000_000, "ru": 8_000_000, "fr": 2_500_000, "ja": 2_000_000, "ka": 1_000_000, "gd": 500_000},
    model.BORROWED_NAMES: dict.fromkeys(("ru", "fr", "ja", "ka", "kk", "gd"), 2_000_000)
    | dict.fromkeys(("kab", "ln", "pap", "crh", "ltg"), 1_000_000),
    model.GIVEN_SPANS: {
        "en": 20_000_000,
        "ru": 3_000_000,
        "fr": 1_000_000,
        "ja": 500_000,
        "kk": 500_000,
        "gd": 500_000,
    },
}
TREES = {model.LINKS: 150, model.BORROWED_NAMES: 40, model.GIVEN_SPANS: 150, model.COLUMNS: 200}
EVEN_TREES = 30
FOR_LISTS = {"learning_rate": 0.2, "lambda_l2": 200, "min_data_in_leaf": 300}
FOR_EVEN_COLUMNS = {"learning_rate": 0.2, "lambda_l2": 30, "min_data_in_leaf": 20, "num_leaves": 8}
TABLE_FOLDS = 8
HIDDEN_LEAVES = 0.6
HIDDEN_OTHERS = 0.08
FAMOUS_DEGREE = 50
MISSPELT = 0.04
ENUMERATION_WEIGHT = 2
LONG_ENUMERATION = 5
SHORT_ENUMERATIONS = 6  # one in this many of the others is taken too


@contextmanager
def sample_of(
    folder: DataFolder, lang: str, borrows: bool, split_of: Callable[[Wiki], Split]
) -> Iterator[tuple[Sample, Split]]:
    """Yield a wiki as `mboe fit wifi` trains on it, with English pooled if it `borrows`."""
    lexicon = open_lexicon(folder, lang)
    types = EntityTypes.of(open_saved(folder, lang, "types"))
    with tempfile.TemporaryDirectory(dir=folder.root) as work:
        stages = Stages(folder, lang, Path(work))
        wikis = [stages.pin(code) for code in ((lang, "en") if borrows else (lang,))]
        split = split_of(wikis[0])
        counted = count(lexicon, types, wikis, split, stages, Resources.of(None, None))
        loan = borrow(folder, "en", wikis[0], types, counted) if borrows else None
        with working_copy(lexicon, types, loan, counted, stages) as sample:
            yield replace(sample, wiki=replace(sample.wiki, index=open_index(folder, lang))), split


def article_examples(folder: DataFolder, part: str) -> Examples:
    collect = given_examples_of if part == model.GIVEN_SPANS else examples_of
    examples = []
    for lang, characters in CHARACTERS[part].items():
        borrows = part != model.LINKS and lang != "en"
        with sample_of(folder, lang, borrows, partial(Split.of, training_characters=characters)) as (sample, split):
            examples.append(training_examples(sample, split.folds, collect))
    return Examples.joined(examples)


def with_entities(wiki: Knowledge, cells: pl.DataFrame) -> pl.DataFrame:
    """Add the `entity` of each cell's `title`, or MISSING."""
    rows = wiki.index.candidates(wiki.index.by_title(cells["title"].fill_null("")))
    entities = np.where(rows >= 0, wiki.lexicon.entities_of(wiki.index.arrays["page_id"][rows]), -1)
    return cells.with_columns(entity=np.where(entities >= 0, entities, MISSING))


def column_examples(wiki: Knowledge, cells: pl.DataFrame, hidden: np.ndarray, base: model.Forest) -> Examples:
    """Return the examples in rows of column, name, entity and weight, for a wiki that lacks the `hidden` entities."""
    shown = without_pages(wiki, hidden)
    examples = []
    for column in cells.unique(["column", "name"], maintain_order=True).partition_by("column"):
        placed = placed_cells(NameFinder(wiki.lexicon), column["name"].to_list())
        reading = read(shown, placed.clean)
        spans = placed.in_tokens(reading.text.tokens)
        proposal = propose_for(reading, spans, is_column=True).without(hidden)
        if len(proposal.candidates):
            found = examples_on(
                reading, proposal, spans, column["entity"].to_numpy(), wiki, partial(model.tree_scores, base)
            )
            examples.append(found._replace(weight=np.full_like(found.weight, column["weight"][0])))
    return Examples.joined(examples)


def misspelt(name: str, draws: np.random.Generator) -> str:
    """Drop, double or swap a letter, but not the first."""
    at = draws.integers(1, max(len(name) - 1, 2))
    one = name[at : at + 1]
    two = name[at + 1 : at + 2]
    return name[:at] + str(draws.choice([two, one + one + two, two + one])) + name[at + 2 :] if len(name) > 5 else name


def wiki_columns(folder: DataFolder, dump: Path) -> pl.DataFrame:
    """Return rows of column, page_id, name, title and weight, from English's tables and some of its enumerations."""
    listed = enumerations(mboe.KnowledgeBase(folder.root), "en")
    listed = listed.filter((pl.len().over("column") >= LONG_ENUMERATION) | (pl.col("column") % SHORT_ENUMERATIONS == 0))
    listed = listed.with_columns(column=-1 - pl.col("column"), weight=ENUMERATION_WEIGHT)
    cells = pl.concat([table_columns(dump).with_columns(weight=1), listed])
    draws = np.random.default_rng(0)
    names = [misspelt(name, draws) if draws.random() < MISSPELT else name for name in cells["name"]]
    cells = cells.with_columns(name=pl.Series(names))
    # Users also give two names, or one. So the first cells of some columns are also a column by themselves.
    is_first = pl.int_range(pl.len()).over("column") < pl.col("column") % 5 - 2
    return pl.concat([cells, cells.filter(is_first).with_columns(column=pl.col("column") + (1 << 32))])


def wiki_examples(folder: DataFolder, cells: pl.DataFrame, base: model.Forest) -> Examples:
    """Return the examples in some `wiki_columns`, each with its article held out.

    The sample has a page for every link's target. So most pages that only the column's article links are hidden, as are
    a few others that are not famous.
    """
    random = np.random.default_rng(0)
    folds = np.array_split(random.permutation(cells["page_id"].unique().sort()), TABLE_FOLDS)
    examples = []
    with sample_of(folder, "en", False, lambda _: Split(folds, folds[0][:0], folds[0][:0])) as (sample, _):
        cells = with_entities(sample.wiki, cells)
        degree = sample.wiki.graph.degree
        for fold in folds:
            in_fold = cells.filter(pl.col("page_id").is_in(fold.tolist()))
            linked = np.setdiff1d(in_fold["entity"], [MISSING])
            chance = np.where(degree[linked] == 1, HIDDEN_LEAVES, HIDDEN_OTHERS * (degree[linked] < FAMOUS_DEGREE))
            hidden = linked[random.random(len(linked)) < chance]
            with sample.holding_out(fold):
                examples.append(column_examples(sample.wiki, in_fold, hidden, base))
    return Examples.joined(examples)


def column_trees(folder: DataFolder, shared: Path, base: model.Forest) -> model.Forest:
    """Return trees that learn from the wiki's own lists, and a few more from the even columns of columns.csv."""
    (dump,) = (shared / "mirror" / "enwiki").iterdir()
    from_wiki = boosted(base, wiki_examples(folder, wiki_columns(folder, dump), base), TREES[model.COLUMNS], FOR_LISTS)
    wiki = replace(Wikifier(Engine(folder, Linking()), "en").wiki, index=open_index(folder, "en"))
    even = read_columns(shared / "linking" / "columns.csv").filter(pl.col("column") % 2 == 0)
    examples = column_examples(wiki, with_entities(wiki, even.with_columns(weight=1)), np.zeros(0, np.int64), base)
    return from_wiki.then(boosted(base.then(from_wiki), examples, EVEN_TREES, FOR_EVEN_COLUMNS))


def trained(folder: DataFolder, shared: Path, part: str, forests: dict[str, model.Forest]) -> model.Forest:
    if part == model.COLUMNS:
        return column_trees(folder, shared, forests[model.LINKS].then(forests[model.GIVEN_SPANS]))
    base = model.Forest.of_dump([]) if part == model.LINKS else forests[model.LINKS]
    return boosted(base, article_examples(folder, part), TREES[part])


def save(parts: dict[str, model.Forest]) -> None:
    path = Path(model.__file__).with_name(model.GENERAL_MODEL)
    part_of_tree = np.repeat(list(parts), [len(forest.value) for forest in parts.values()])
    forest = reduce(model.Forest.then, parts.values())
    np.savez_compressed(path, features=np.array(model.ALL_FEATURES), parts=part_of_tree, **forest.arrays())
    print(f"{path}: {len(part_of_tree)} trees in {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=TREES, default=list(TREES))
    given = parser.parse_args()
    forests = {part: model.general_model(part) for part in TREES if part not in given.parts}
    for part in filter(given.parts.__contains__, TREES):
        forests[part] = trained(DataFolder.at(given.data), given.shared, part, forests)
    save(forests)
