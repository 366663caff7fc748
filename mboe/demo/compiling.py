"""The command `compile`. It does each job once on a miniature wiki, so that numba compiles and caches every kernel."""

import json
import tempfile
import warnings
from pathlib import Path

import mboe
from mboe_core.runtime.progress import inform, quiet

# The pages of a Russian wiki, by title. numba compiles the matcher of names once for languages that inflect them, as
# these pages do, and once for the others.
_INFLECTED = {
    "Москва": "Москва дальше от [[Варшава|Варшавы]], чем от [[Полтава|Полтавы]].",
    "Варшава": "Варшава стоит западнее [[Москва|Москвы]] и [[Полтава|Полтавы]].",
    "Полтава": "Полтава южнее [[Москва|Москвы]] и восточнее [[Варшава|Варшавы]].",
}
_TEXTS = [
    "JK Rowling left <b>Japan</b> for Paris on May 13. Acme stayed in 東京.",
    "from tokyo to paris",
    "До Москвы",
    # Every step of cleaning has something to do here.
    "From: Ann <ann@example.org>\nSubject: Ja\xadpan\n\n> See https://example.org for\n> news of #Paris and #tokyo.",
]
# A Wikidata dump of one item.
_ITEM = {"type": "item", "id": "Q17", "sitelinks": {"dewiki": {"site": "dewiki", "title": "Japan"}}}


def _build(folder: Path) -> "mboe.KnowledgeBase":
    """Build English, Japanese and a tiny Russian wiki, and load Wikidata, so that every reader of dumps runs."""
    from mboe.demo.mirror import as_xml, write_mirror

    write_mirror(folder / "mirror")  # the dumps of mboe's miniature demo wiki, as a local mirror of Wikimedia's
    kb = mboe.build("en", "ja", data=folder / "data", mirror=folder / "mirror", workers=1)
    # The oldest XML schema does not mark redirects, so it runs the kernel that finds them in the wikitext.
    pages = [(page_id, *page) for page_id, page in enumerate(_INFLECTED.items(), 1)]
    (folder / "ru.xml").write_text(as_xml("ru", pages, schema="0.3"), "utf-8")
    mboe.build("ru", data=kb, dumps=[folder / "ru.xml"], workers=1)
    (folder / "items.json").write_text(json.dumps(_ITEM))
    return mboe.wikidata(folder / "items.json", data=kb, workers=1)


def _use(kb: "mboe.KnowledgeBase", lang: str, names: Path) -> None:
    """Fit, annotate, detect, search and look up in one language, only to compile the kernels that those call.

    `names` is a file of a user's own names, which have kernels of their own.
    """
    for method in ("wifi", "esa"):  # wikification, and explicit semantic analysis
        mboe.fit(method, lang=lang, data=kb, workers=1)
        mboe.Annotator(kb, method, hub="en").annotate(_TEXTS, lang)
    mboe.Annotator(kb, names=names, explain=True).annotate(_TEXTS, lang)
    mboe.Annotator(kb, alternatives=1).annotate(_TEXTS, lang, spans=[[(0, 9)]] * len(_TEXTS))
    mboe.Annotator(kb).reconcile(["Japan", "Pariss"], lang)
    kb.dictionary(lang).detect(_TEXTS, names=names)
    for key in ("Japan", "Japn", "Москвы"):  # exact, misspelt and inflected
        kb.search(key, lang)
        kb.lookup(key, lang, hub="en")


def _count_as_for_a_large_wiki(folder: Path) -> None:
    """Run the kernel that a wikifier's fit needs only on a large wiki, on a file of one word-entity pair."""
    from mboe_annotate.wifi.training.counting import count_pairs

    (folder / "pairs").write_bytes(bytes(8))  # a pair is stored as a 64-bit hash
    count_pairs(folder / "pairs")


def compile() -> None:
    """Compile all of mboe's code now, as for a container image.

    Otherwise each command compiles the numba kernels that it needs, the first time that it runs.
    """
    inform("Compiling mboe's code for this machine, which takes a minute or two the first time.")
    with tempfile.TemporaryDirectory() as scratch, quiet(), warnings.catch_warnings(action="ignore"):
        folder = Path(scratch)
        kb = _build(folder)
        (folder / "names.csv").write_text("name,id,type\nAcme,acme,ORG\n")
        for lang in kb.languages:
            _use(kb, lang, folder / "names.csv")
        mboe.fit("wifi", lang="ja", pool=["en"], data=kb, workers=1)
        mboe.Annotator(kb).annotate(_TEXTS, "ja")
        # "ner" fits the tagger of named entities, and "nea" annotates with it. AdaBoost has a kernel of its own.
        mboe.fit("ner", lang="en", algorithm="adaboost", data=kb, workers=1)
        mboe.Annotator(kb, "nea").annotate(_TEXTS, "en")
        mboe.embed("en", method="wikipedia2vec", min_links=1, epochs=1, data=kb, workers=1)
        _count_as_for_a_large_wiki(folder)
    inform("All is compiled.")
