"""`mboe fit ner`: training a named entity tagger on a user's CoNLL-style files, or else on the wiki's own links.

The saved tagger is a *fit*. Its manifest has `inputs` (a record of each training file, and none if it learned from the
wiki), `algorithm`, and `identity`, a hash of the algorithm and the training data by which a repeated fit is skipped.

A `Job` is the task of making one fit. `job.earlier()` is the manifest of the existing fit, or {} if there is none.
`job.needs` brings another fit up to date and returns its manifest. `job.save` calls a function to write the fit,
unless one with the same identity is already saved.
"""

from collections.abc import Sequence
from functools import partial
from pkgutil import resolve_name

from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.fits.fitting import Job, Manifest, Rows
from mboe_annotate.fits.measures import percentages
from mboe_annotate.fits.saved import open_saved
from mboe_annotate.methods import TAGGER_TRAINERS
from mboe_annotate.nea.names import Tagger, open_tagger
from mboe_annotate.nea.sentences import Sentence, read_sentences
from mboe_annotate.nea.wiki_sentences import wiki_sentences
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.readers.identifying import other_language
from mboe_core.runtime.progress import inform, progress, warn
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import file_record, fingerprint
from mboe_core.tables.catalog import BUILD
from mboe_core.tables.row_groups import row_groups
from mboe_dictionaries.lexicon import open_lexicon


def entity_scores(tagger: Tagger, sentences: Sequence[Sentence]) -> Rows:
    """Return precision, recall and F1 for each type, and for "all". As in CoNLL, span and type must match exactly."""
    # Each name is (sentence, start, stop, type).
    gold = {(number, *name) for number, sentence in enumerate(sentences) for name in sentence.names}
    tagged = tagger.tag([sentence.text for sentence in sentences])
    predicted = {
        (number, start, stop, entity_type)
        for number, names in enumerate(tagged)
        for start, stop, entity_type, _confidence in names
    }

    def count(names: set[tuple[int, int, int, str]], wanted_type: str) -> int:
        return sum(wanted_type in (entity_type, "all") for *_, entity_type in names)

    rows = []
    gold_types = sorted({name[-1] for name in gold})
    for row_type in (*gold_types, "all"):
        gold_count = count(gold, row_type)
        scores = percentages(count(gold & predicted, row_type), count(predicted, row_type), gold_count)
        rows.append({"type": row_type, "names": gold_count, **scores})
    return rows


def _sentences_from_wiki(folder: DataFolder, lang: str) -> list[Sentence]:
    """Return sentences that are tagged by the types of their links. The language's entity types must be fitted."""
    types = EntityTypes.of(open_saved(folder, lang, "types"))
    # The path goes through a symbolic link to the current build. Resolving it keeps every read within one build.
    tables = folder.tables(lang).resolve()
    with progress(f"{lang}: tagging sentences by their links", None, "sentences"):
        # This samples the articles' texts, from a random few of their table's Parquet row groups.
        sentences = wiki_sentences(open_lexicon(folder, lang), types, tables, row_groups(tables / "texts"))
    if not any(sentence.names for sentence in sentences):
        raise MboeError(
            f"The wiki '{lang}' has no sentence with typed links to learn from. Give a file of tagged sentences."
        )
    return sentences


def _training_source(manifest: Manifest) -> str:
    """Return what a saved tagger was trained on, for a message: the names of its files, or "the wiki"."""
    return ", ".join(record["name"] for record in manifest["inputs"]) or "the wiki"


def _write(job: Job, algorithm: str, from_files: list[Sentence], draft: Draft, _: object) -> Manifest:
    """Train a tagger into `draft`, on `from_files` or else on the wiki, and return the manifest's fields.

    The last argument is the work folder that `Job.save` passes to every method, which is not needed here.
    """
    lang = job.lang
    earlier = job.earlier()
    sentences = from_files or _sentences_from_wiki(job.folder, job.lang)
    first_sentences = " ".join(sentence.text for sentence in from_files[:20])
    # The language that the user's sentences are plainly in, if that is not `lang`.
    other_lang = other_language(first_sentences, lang) if from_files else None
    if other_lang:
        warn(f"The sentences look like '{other_lang}', and the tagger is for '{lang}'. Check --lang.")
    if not from_files and earlier and earlier["inputs"]:
        warn(
            f"The earlier tagger learned from {_training_source(earlier)}. With no file, this one learns from the wiki."
        )
    inform(f"{lang}: training on {len(sentences):,} sentences.")
    train = resolve_name(TAGGER_TRAINERS[algorithm])
    train(sentences, draft)
    return {
        "inputs": list(map(file_record, job.options.files)),
        "summary": [{"sentences": len(sentences), "names": sum(len(sentence.names) for sentence in sentences)}],
        "algorithm": algorithm,
        "written_in": other_lang or lang,  # the language of the training sentences
    }


def fit_tagger(job: Job) -> Rows:
    """Train and save a language's tagger, unless it is up to date. Return its test scores, or its training size."""
    folder = job.folder
    lang = job.lang
    options = job.options
    earlier = job.earlier()
    algorithm = options.algorithm or (earlier["algorithm"] if earlier else "crf")
    if algorithm not in TAGGER_TRAINERS:
        raise MboeError(f"Unknown algorithm {algorithm!r}. Use {' or '.join(TAGGER_TRAINERS)}.")
    if not options.algorithm and algorithm != "crf":
        inform(f"{lang}: using {algorithm}, as the earlier tagger did. To change that, give --algorithm crf.")
    inputs = list(map(file_record, options.files))  # each file's name, size and modification time
    sentences = [sentence for path in options.files for sentence in read_sentences(path, options.encoding)]
    held_out = read_sentences(options.test, options.encoding) if options.test else None
    # A build's manifest counts the articles that have text.
    has_prose = folder.is_built(lang) and BUILD.read(folder.current(lang))["totals"]["texts"]
    # Training on the wiki needs its entity types. Linking uses them too, so even with files to train on, they are
    # fitted if the wiki has text.
    types_identity = job.needs("types", lang)["identity"] if has_prose or not inputs else None
    # For a tagger that learns from the wiki, the identity of the types stands for the training data.
    training_data = [(sentence.text, sentence.names) for sentence in sentences] if sentences else types_identity
    # Saved CRFs were hashed with a 1 in place of the algorithm's name. Keeping it lets them count as up to date.
    identity = fingerprint(1 if algorithm == "crf" else algorithm, training_data)
    # Without --force, only a tagger that learned from the wiki is replaced, and only by another such tagger.
    if earlier and not options.force and earlier["identity"] != identity and (earlier["inputs"] or inputs):
        how = f"{earlier['algorithm']} on {_training_source(earlier)}"
        raise MboeError(f"There is already a tagger at {job.path}, trained on other data ({how}). --force replaces it.")
    manifest = job.save(identity, partial(_write, job, algorithm, sentences))
    return entity_scores(open_tagger(folder, lang), held_out) if held_out else list(manifest["summary"])
