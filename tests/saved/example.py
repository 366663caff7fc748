"""One of each stored format, and the answers that they give. `python -m tests.saved.example ARCHIVE` saves them."""

import contextlib
import json
import os
import pickle
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import spacy

import mboe
from mboe_core.saving.drafts import manifest_text
from tests import borrowers, senses, wikis
from tests.encoders import write_encoder

TEXTS = ["Then Marie Curie saw Venus there.", "with Guitar and Mercury of Piano and Cello."]
TEXTS_JA = ["金星と土星", "ギターとチェロ"]
TEXTS_RU = [f"Она живёт в {borrowers.cyrillic(town)} теперь." for town in borrowers.TOWNS[-4:]]


def _unpickled(root):
    """The pickle names its data folder by a relative path, as no real one does, so that it can be moved."""
    with contextlib.chdir(root):
        return pickle.loads((root / "data/classifier.pickle").read_bytes())


def answers(root):
    """What a user would ask of the files under `root`."""
    kb = mboe.KnowledgeBase(root / "data")
    rows = {}
    for table in (*wikis.TABLES, "sitelinks"):
        rows[table] = kb.sql(f"select *, count(*) over () as total from {table} order by all limit 3").to_dicts()
    rows["store"] = kb.dictionary("ja").detect(TEXTS_JA).to_dicts()
    for method in ("wifi", "nea", "esa"):
        rows[method] = mboe.Annotator(kb, method).annotate(TEXTS, "en").head(8).to_dicts()
    rows["embeddings"] = kb.lookup("Q1", "en", embeddings="fixed")["neighbours"][0].to_list()
    for name, path in (
        ("model", "data/models/sides-paper"),
        ("export", "export"),
        ("fixed model", "data/models/fixed"),
        ("adapted model", "data/models/quick"),
        ("export of entities", "data/exported"),
        ("static model", "data/models/static"),
        ("export of static", "data/exported-static"),
    ):
        if not (root / path).exists():
            continue
        probabilities = mboe.Classifier.load(root / path).predict_proba(TEXTS_JA, "ja")
        rows[name] = [{"first": first} for first in probabilities[:, 0].tolist()]
    nlp = spacy.load(root / "spacy", config={"components.mboe.data": str(kb.path)})
    if (root / "data/annotators/en/types").exists():
        rows["types"] = kb.sql("from types order by all limit 3").to_dicts()
        rows["adaboost"] = mboe.Annotator(kb, "nea").annotate(TEXTS, "ja").to_dicts()
        rows["classes"] = kb.sql("from instance_of join labels using (qid)").to_dicts()
        rows["own names"] = (
            mboe.Classifier.load(root / "data/exported").explain(["明星"], "ja")["entities"][0].to_list()
        )
        rows["pickle"] = [{"first": _unpickled(root).predict_proba(TEXTS_JA, "ja")[0, 0]}]
        rows["spacy's names"] = [{"qid": span.kb_id_} for span in nlp("the morning star").ents]
    if (root / "pack").exists():
        with tempfile.TemporaryDirectory() as scratch:
            pulled = mboe.Annotator(mboe.pull(root / "pack", tables=True, data=scratch), hub="de", unlinked=True)
            rows["pack"] = pulled.annotate([text.lower() for text in TEXTS], "en").to_dicts()
        rows["pulled"] = mboe.Annotator(root / "pulled").annotate(TEXTS, "en").to_dicts()
    if (root / "borrowers").exists():
        rows["named fit"] = mboe.Annotator(kb, fit="desk").annotate(["of the Comet"], "en").select("qid").to_dicts()
        borrowed = mboe.Annotator(root / "borrowers/data").annotate(TEXTS_RU, "ru")
        rows["borrowed names"] = borrowed.select("text", "qid", "title").to_dicts()
    rows["spacy"] = [{"qid": span.kb_id_} for span in nlp(TEXTS[1]).ents]
    return rows


def write_gold(path):
    """This team has a name of its own for Pluto."""
    texts = [f"{word} of the Comet" for words in senses.WORDS["en"] for word in words]
    documents = [
        {"text": text, "labels": [{"id": 0, "span": [text.index("Comet"), len(text)], "entity_id": "Q5"}]}
        for text in texts
    ]
    path.write_text("\n".join(map(json.dumps, documents)))
    return path


def make():
    """In the working directory, with relative paths wherever a manifest keeps what it was given."""
    here = Path()
    encoder = write_encoder(Path("encoder"))
    for lang, notes in (("en", 900), ("ja", 10)):
        wikis.build(here, *senses.pages(lang, notes), lang, [(senses.SUBJECTS[lang][0][0], "de", "Venus (Planet)")])
    claims = {"P31": [{"mainsnak": {"datavalue": {"value": {"id": "Q6999"}}}}]}
    item = {"id": "Q1", "sitelinks": {"dewiki": {"title": "Venus (Planet)"}}, "labels": {"de": {"value": "Venus"}}}
    Path("items.json").write_text(json.dumps(item | {"claims": claims}))
    mboe.wikidata("items.json", classes=True, labels=["de"])
    Path("own.csv").write_text("name,qid\n明星,Q1\nmorning star,Q1\n")
    # As a large wiki is fitted. The first archive has a small one's.
    with patch("mboe_annotate.wifi.training.counting.MAX_HASHED_LINKS", 0):
        mboe.fit("wifi", lang="en")
    mboe.fit("wifi", write_gold(Path("gold.jsonl")), lang="en", name="desk")
    mboe.fit("esa", lang="en")
    mboe.fit("ner", senses.write_names(Path("names.txt")), lang="en")
    with patch("mboe.papers.adaboost.ROUNDS_FOR_A_TYPE", 10):
        mboe.fit("ner", "names.txt", lang="ja", algorithm="adaboost")
    lines = [f"{title},{side}" for side, titles in enumerate(senses.SUBJECTS["en"]) for title in titles[:4]]
    Path("sides.csv").write_text("\n".join(["text,label", *lines * 8]))
    Path("fixed.txt").write_text("".join(f"Q{item} {item % 3} {item % 5} {item} 1\n" for item in range(1, 9)))
    mboe.embed("en", import_file="fixed.txt")
    mboe.train("sides.csv", lang="en", encoder=encoder, sentence_encoder=encoder, recipes=["paper", "text"], epochs=3)
    mboe.train("sides.csv", lang="en", encoder=encoder, embeddings="fixed", name="fixed", epochs=3)
    mboe.export("sides-paper", "export", langs=["ja"])
    mboe.train("sides.csv", lang="en", sentence_encoder=encoder, recipes=["quick"], name="quick")
    with patch("mboe_train.wiki_statistics.SHORTEST", 1):
        mboe.adapt("quick", "ja")
    mboe.train("sides.csv", lang="en", sentence_encoder=encoder, recipes=["entities"], name="entities", names="own.csv")
    state = mboe.Classifier.load("entities").__getstate__()
    manifest = json.loads(state["_saved"]["manifest.json"]) | {"data": "data"}
    state["_saved"]["manifest.json"] = manifest_text(manifest).encode()
    with patch.object(mboe.Classifier, "__getstate__", lambda _: state | {"kb": "data"}):
        Path("data/classifier.pickle").write_bytes(pickle.dumps(mboe.Classifier()))
    mboe.export("entities", "data/exported", langs=["ja"])
    with patch("mboe_train.wiki_statistics.SHORTEST", 1):
        mboe.train("sides.csv", lang="en", sentence_encoder=encoder, recipes=["static"], name="static")
        mboe.export("static", "data/exported-static", langs=["ja"])
    mboe.pull(mboe.pack("en", to="pack", tables=True), data="pulled")
    Path("pulled/catalog.duckdb").unlink()
    nlp = spacy.blank("en")
    nlp.add_pipe("mboe", config={"names": "own.csv"})
    nlp.to_disk("spacy")
    Path("data/catalog.duckdb").unlink()
    Path("borrowers").mkdir()
    borrowers.build(Path("borrowers"))
    Path("borrowers/data/catalog.duckdb").unlink()


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "x:xz") as archive, tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.pop("MBOE_DATA", None)
        make()
        for name in ("data", "export", "spacy", "pack", "pulled", "borrowers/data"):
            archive.add(name, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))
        Path("answers.json").write_text(json.dumps(answers(Path(scratch)), ensure_ascii=False, indent=1))
        archive.add("answers.json")
