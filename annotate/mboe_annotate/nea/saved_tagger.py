"""Training the tagger on a user's files or on the wiki, and opening it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mboe_annotate.entity_types.fitting import fit_types
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.measures import percentages
from mboe_annotate.nea.adaboost import AdaBoostTagger, train_adaboost
from mboe_annotate.nea.conll import Sentence, read_sentences
from mboe_annotate.nea.crf import CrfTagger, train_crf
from mboe_annotate.nea.names import Tagger
from mboe_annotate.nea.wiki_sentences import wiki_sentences
from mboe_annotate.saved_fits import (
    NotFitted,
    check_whole,
    drafting,
    finish,
    fitting_alone,
    manifest_of,
    replaced_manifest,
)
from mboe_core.catalog import BUILD
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.progress import progress, say, warn, warn_once
from mboe_core.readers.identifying import other_language
from mboe_core.resources import Resources
from mboe_core.saving.files import file_record, fingerprint
from mboe_core.walking import row_groups
from mboe_dictionaries.lexicon import open_lexicon

MODEL_FILES = {"crf": "model.crfsuite", "adaboost": "model.npz"}
_TRAINERS = {"crf": train_crf, "adaboost": train_adaboost}


@dataclass(frozen=True)
class Training:
    files: Sequence[Path]  # with none, the wiki's own links
    test: Path | None
    encoding: str
    algorithm: str | None  # None is that of the earlier tagger, or else the CRF


def open_tagger(folder: DataFolder, lang: str) -> Tagger:
    path, command = folder.annotator(lang, "ner"), f"mboe fit ner --lang {lang}"
    if not (manifest := manifest_of(folder, lang, "ner")):
        raise NotFitted(
            f"The method nea has no tagger for '{lang}' in {folder.root}. "
            f"Run `{command}`, or give `mboe annotate` a Hugging Face model with --tagger.",
            command,
        )
    check_whole(path, manifest, f"{command} --force")
    if (trained := manifest.get("written_in") or manifest["lang"]) != lang:
        warn_once(f"The tagger in {path} was trained on text in '{trained}', and is run on '{lang}'.")
    model = path / MODEL_FILES[manifest.get("algorithm", "crf")]
    return AdaBoostTagger(model) if manifest.get("algorithm") == "adaboost" else CrfTagger(model.read_bytes())


def entity_scores(tagger: Tagger, sentences: Sequence[Sentence]) -> list[dict[str, Any]]:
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
    types, tables = EntityTypes(folder.annotator(lang, "types")), folder.current(lang).resolve() / "tables"
    with progress(f"{lang}: tagging sentences by their links", None, "sentences"):
        sentences = wiki_sentences(open_lexicon(folder, lang), types, tables, row_groups(tables / "texts"))
    if not any(sentence.names for sentence in sentences):
        raise MboeError(
            f"The wiki '{lang}' has no sentence with typed links to learn from. Give a file of tagged sentences."
        )
    return sentences


def _source(manifest: dict[str, Any]) -> str:
    return ", ".join(record["name"] for record in manifest["inputs"]) or "the wiki"


def fit_tagger(
    folder: DataFolder, lang: str, training: Training, resources: Resources, force: bool
) -> list[dict[str, Any]]:
    """Return the scores on the test file, or without one the size of the training data."""
    inputs, earlier = list(map(file_record, training.files)), replaced_manifest(folder, lang, "ner")
    algorithm = training.algorithm or earlier.get("algorithm", "crf")
    if not training.algorithm and algorithm != "crf":
        say(f"{lang}: using {algorithm}, as the earlier tagger did. To change that, give --algorithm crf.")
    sentences = [sentence for path in training.files for sentence in read_sentences(path, training.encoding)]
    held_out = read_sentences(training.test, training.encoding) if training.test else None
    has_prose = folder.is_built(lang) and BUILD.read(folder.current(lang))["totals"]["texts"]
    types = fit_types(folder, lang, resources)["identity"] if has_prose or not inputs else None
    # The 1 keeps a CRF's identity what the first format's was.
    identity = fingerprint(
        1 if algorithm == "crf" else algorithm, [(own.text, own.names) for own in sentences] or types
    )
    path = folder.annotator(lang, "ner")
    manifest = {} if force else manifest_of(folder, lang, "ner")
    if manifest.get("identity") == identity:
        say(f"{path} is already fitted, on the same data.")
    elif manifest and (manifest["inputs"] or inputs):
        how = f"{manifest.get('algorithm', 'crf')} on {_source(manifest)}"
        raise MboeError(f"There is already a tagger at {path}, trained on other data ({how}). --force replaces it.")
    else:
        sentences = sentences or _from_wiki(folder, lang)
        summary = [{"sentences": len(sentences), "names": sum(len(sentence.names) for sentence in sentences)}]
        manifest = {"lang": lang, "identity": identity, "inputs": inputs, "summary": summary, "algorithm": algorithm}
        if inputs and (other := other_language(" ".join(sentence.text for sentence in sentences[:20]), lang)):
            warn(f"The sentences look like '{other}', and the tagger is for '{lang}'. Check --lang.")
            manifest["written_in"] = other
        if not inputs and earlier.get("inputs"):
            warn(f"The earlier tagger learned from {_source(earlier)}. With no file, this one learns from the wiki.")
        say(f"{lang}: training on {len(sentences):,} sentences.")
        with fitting_alone(folder, lang, "ner"), drafting(path) as draft:
            _TRAINERS[algorithm](sentences, draft / MODEL_FILES[algorithm])
            finish(draft, "ner", manifest, {})
        say(f"Saved {path}.")
    return entity_scores(open_tagger(folder, lang), held_out) if held_out else list(manifest["summary"])
