"""One of each stored format, and the answers that they give. `python -m tests.saved.example ARCHIVE` saves them."""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import spacy

import mboe
from tests import senses, wikis
from tests.encoders import write_encoder

TEXTS = ["Then Marie Curie saw Venus there.", "with Guitar and Mercury of Piano and Cello."]
TEXTS_JA = ["金星と土星", "ギターとチェロ"]


def answers(root):
    """What a user would ask of the files under `root`."""
    kb, rows = mboe.KnowledgeBase(root / "data"), {}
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
    ):
        if not (root / path).exists():
            continue
        probabilities = mboe.Classifier.load(root / path).predict_proba(TEXTS_JA, "ja")
        rows[name] = [{"first": first} for first in probabilities[:, 0].tolist()]
    nlp = spacy.load(root / "spacy", config={"components.mboe.data": str(kb.path)})
    rows["spacy"] = [{"qid": span.kb_id_} for span in nlp(TEXTS[1]).ents]
    return rows


def make():
    """In the working directory, with relative paths wherever a manifest keeps what it was given."""
    here, encoder = Path(), write_encoder(Path("encoder"))
    for lang, notes in (("en", 900), ("ja", 10)):
        wikis.build(here, *senses.pages(lang, notes), lang, [(senses.SUBJECTS[lang][0][0], "de", "Venus (Planet)")])
    Path("items.json").write_text('[\n{"type":"item","id":"Q1","sitelinks":{"dewiki":{"title":"Venus (Planet)"}}}\n]\n')
    mboe.wikidata("items.json")
    # As a large wiki is fitted. The first archive has a small one's.
    with patch("mboe_annotate.wifi.counting.MAX_HASHED_LINKS", 0):
        mboe.fit("wifi", lang="en")
    mboe.fit("esa", lang="en")
    mboe.fit("ner", senses.write_names(Path("names.txt")), lang="en")
    lines = [f"{title},{side}" for side, titles in enumerate(senses.SUBJECTS["en"]) for title in titles[:4]]
    Path("sides.csv").write_text("\n".join(["text,label", *lines * 8]))
    Path("fixed.txt").write_text("".join(f"Q{item} {item % 3} {item % 5} {item} 1\n" for item in range(1, 9)))
    mboe.embed("en", import_file="fixed.txt")
    mboe.train("sides.csv", lang="en", encoder=encoder, sentence_encoder=encoder, recipes=["paper", "text"], epochs=3)
    mboe.train("sides.csv", lang="en", encoder=encoder, embeddings="fixed", name="fixed", epochs=3)
    mboe.export("sides-paper", "export", langs=["ja"])
    mboe.train("sides.csv", lang="en", sentence_encoder=encoder, recipes=["quick"], name="quick")
    with patch("mboe_train.training.adapting.SHORTEST", 1):
        mboe.adapt("quick", "ja")
    mboe.train("sides.csv", lang="en", sentence_encoder=encoder, recipes=["entities"], name="entities")
    mboe.export("entities", "data/exported", langs=["ja"])
    nlp = spacy.blank("en")
    nlp.add_pipe("mboe")
    nlp.to_disk("spacy")
    Path("data/catalog.duckdb").unlink()


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "x:xz") as archive, tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.pop("MBOE_DATA", None)
        make()
        for name in ("data", "export", "spacy"):
            archive.add(name, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))
        Path("answers.json").write_text(json.dumps(answers(Path(scratch)), ensure_ascii=False, indent=1))
        archive.add("answers.json")
