"""Training the tagger on a user's files or on the wiki."""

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
from mboe_core.runtime.progress import progress, say, warn
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import file_record, fingerprint
from mboe_core.tables.catalog import BUILD
from mboe_core.tables.row_groups import row_groups
from mboe_dictionaries.lexicon import open_lexicon


def entity_scores(tagger: Tagger, sentences: Sequence[Sentence]) -> Rows:
    """CoNLL's scores, for which a name needs its exact span and its type: of each type, and of all."""
    gold = {(at, *name) for at, sentence in enumerate(sentences) for name in sentence.names}
    tagged = tagger.tag([sentence.text for sentence in sentences])
    found = {(at, *name[:3]) for at, names in enumerate(tagged) for name in names}
    rows = []
    for kind in (*sorted({name[-1] for name in gold}), "all"):
        right, made, wanted = (sum(kind in (name[-1], "all") for name in part) for part in (gold & found, found, gold))
        rows.append({"type": kind, "names": wanted, **percentages(right, made, wanted)})
    return rows


def _from_wiki(folder: DataFolder, lang: str) -> list[Sentence]:
    types = EntityTypes.of(open_saved(folder, lang, "types"))
    tables = folder.tables(lang).resolve()
    with progress(f"{lang}: tagging sentences by their links", None, "sentences"):
        sentences = wiki_sentences(open_lexicon(folder, lang), types, tables, row_groups(tables / "texts"))
    if not any(sentence.names for sentence in sentences):
        raise MboeError(
            f"The wiki '{lang}' has no sentence with typed links to learn from. Give a file of tagged sentences."
        )
    return sentences


def _source(manifest: Manifest) -> str:
    return ", ".join(record["name"] for record in manifest["inputs"]) or "the wiki"


def _write(job: Job, algorithm: str, given: list[Sentence], draft: Draft, _: object) -> Manifest:
    lang = job.lang
    earlier = job.earlier()
    sentences = given or _from_wiki(job.folder, job.lang)
    if other := given and other_language(" ".join(sentence.text for sentence in given[:20]), lang):
        warn(f"The sentences look like '{other}', and the tagger is for '{lang}'. Check --lang.")
    if not given and earlier and earlier["inputs"]:
        warn(f"The earlier tagger learned from {_source(earlier)}. With no file, this one learns from the wiki.")
    say(f"{lang}: training on {len(sentences):,} sentences.")
    resolve_name(TAGGER_TRAINERS[algorithm])(sentences, draft)
    return {
        "inputs": list(map(file_record, job.options.files)),
        "summary": [{"sentences": len(sentences), "names": sum(len(sentence.names) for sentence in sentences)}],
        "algorithm": algorithm,
        "written_in": other or lang,
    }


def fit_tagger(job: Job) -> Rows:
    """Return the scores on the test file, or without one the size of the training data."""
    folder = job.folder
    lang = job.lang
    options = job.options
    earlier = job.earlier()
    algorithm = options.algorithm or (earlier["algorithm"] if earlier else "crf")
    if algorithm not in TAGGER_TRAINERS:
        raise MboeError(f"Unknown algorithm {algorithm!r}. Use {' or '.join(TAGGER_TRAINERS)}.")
    if not options.algorithm and algorithm != "crf":
        say(f"{lang}: using {algorithm}, as the earlier tagger did. To change that, give --algorithm crf.")
    inputs = list(map(file_record, options.files))
    sentences = [sentence for path in options.files for sentence in read_sentences(path, options.encoding)]
    held_out = read_sentences(options.test, options.encoding) if options.test else None
    has_prose = folder.is_built(lang) and BUILD.read(folder.current(lang))["totals"]["texts"]
    types = job.needs("types", lang)["identity"] if has_prose or not inputs else None
    # Saved CRFs have a 1 in the place of their algorithm's name.
    data = [(sentence.text, sentence.names) for sentence in sentences] or types
    identity = fingerprint(1 if algorithm == "crf" else algorithm, data)
    if earlier and not options.force and earlier["identity"] != identity and (earlier["inputs"] or inputs):
        how = f"{earlier['algorithm']} on {_source(earlier)}"
        raise MboeError(f"There is already a tagger at {job.path}, trained on other data ({how}). --force replaces it.")
    manifest = job.save(identity, partial(_write, job, algorithm, sentences))
    return entity_scores(open_tagger(folder, lang), held_out) if held_out else list(manifest["summary"])
