"""Training the tagger on a user's files, and opening it again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mboe_annotate.measures import percentages
from mboe_annotate.nea.conll import Sentence, read_sentences
from mboe_annotate.nea.crf import CrfTagger, train_crf
from mboe_annotate.saved_fits import FORMATS, NotFitted, check_whole, drafting, finish, manifest_of
from mboe_core.artifacts import file_record, fingerprint
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.progress import say

MODEL_FILE = "model.crfsuite"


def open_tagger(folder: DataFolder, lang: str) -> CrfTagger:
    path, command = folder.annotator(lang, "ner"), f"mboe fit ner FILE --lang {lang}"
    if not (manifest := manifest_of(folder, lang, "ner")):
        raise NotFitted(
            f"The method nea has no tagger for '{lang}' in {folder.root}. "
            f"Run `{command}`, or name a Hugging Face model with --tagger.",
            command,
        )
    check_whole(path, manifest, f"{command} --force")
    return CrfTagger((path / MODEL_FILE).read_bytes())


def entity_scores(tagger: CrfTagger, sentences: Sequence[Sentence]) -> list[dict[str, Any]]:
    """CoNLL's scores, for which a name needs its exact span and its type: of each type, and of all."""
    gold = {(at, *name) for at, sentence in enumerate(sentences) for name in sentence.names}
    tagged = tagger.tag([sentence.text for sentence in sentences])
    found = {(at, *name[:3]) for at, names in enumerate(tagged) for name in names}
    rows = []
    for kind in (*sorted({name[-1] for name in gold}), "all"):
        right, made, wanted = (sum(kind in (name[-1], "all") for name in part) for part in (gold & found, found, gold))
        rows.append({"type": kind, "names": wanted, **percentages(right, made, wanted)})
    return rows


def fit_tagger(
    folder: DataFolder, lang: str, files: Sequence[Path], test: Path | None, encoding: str, force: bool
) -> list[dict[str, Any]]:
    """Return the scores on `test`, or without it the size of the training data."""
    inputs = list(map(file_record, files))
    sentences = [sentence for path in files for sentence in read_sentences(path, encoding)]
    held_out = read_sentences(test, encoding) if test else None
    identity = fingerprint(FORMATS["ner"].version, [(sentence.text, sentence.names) for sentence in sentences])
    summary = [{"sentences": len(sentences), "names": sum(len(sentence.names) for sentence in sentences)}]
    path = folder.annotator(lang, "ner")
    earlier = {} if force else manifest_of(folder, lang, "ner")
    if earlier and earlier["identity"] != identity:
        names = ", ".join(record["name"] for record in earlier["inputs"])
        raise MboeError(f"There is already a tagger at {path}, trained on other data ({names}). --force replaces it.")
    if earlier:
        say(f"{path} is already fitted, on the same data.")
    else:
        say(f"{lang}: training on {len(sentences):,} sentences.")
        with drafting(folder, lang, "ner") as draft:
            train_crf(sentences, draft / MODEL_FILE)
            finish(draft, "ner", {"lang": lang, "identity": identity, "inputs": inputs, "summary": summary}, {})
        say(f"Saved {path}.")
    return entity_scores(open_tagger(folder, lang), held_out) if held_out else summary
