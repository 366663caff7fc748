"""TED talks with their topics: TED-CLDC, or the WIT3 files that it was made from."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from mboe_core.errors import MboeError
from mboe_core.languages import wiki_code
from mboe_core.progress import say
from mboe_core.readers.documents import Document
from mboe_core.readers.records import reading
from mboe_train.tasks.task import Task, absent, hold_out, lacks_source

TOPICS = [
    "art", "arts", "biology", "business", "creativity", "culture", "design", "economics", "education",
    "entertainment", "global", "health", "politics", "science", "technology",
]  # fmt: skip
FIRST_TEST_TALK = 1500
# The paper holds out 5%, which is too few talks to stop on when the corpus is small.
DEV_SHARE, MIN_DEV_TALKS = 0.05, 10

# Talks by language, split and id.
Talks = dict[str, dict[str, dict[str, Document]]]


def _untagged(text: str, code: str) -> str:
    """TED-CLDC ends every token in its language, and writes _UNK_ for a word that it saw once."""
    suffix = f"_{code}"
    lines = ([token.removesuffix(suffix) for token in line.split()] for line in text.rstrip().splitlines())
    return "\n".join(" ".join(token for token in line if token not in ("", "_UNK_")) for line in lines)


def _read_cldc(pairs: list[Path]) -> Talks:
    """A talk is repeated under each topic, and English once for each other language. Each is read once."""
    talks: Talks = defaultdict(lambda: defaultdict(dict))
    for pair in pairs:
        code = pair.name.partition("-")[0]
        lang = wiki_code(code)
        for path in sorted(pair.glob("*/*/*/*.ted")):
            split, topic, side, _ = path.relative_to(pair).parts
            known = talks[lang][split]
            if path.stem not in known:
                with reading(path) as file:
                    known[path.stem] = Document(path.stem, _untagged(file.read(), code), lang, [])
            if side == "positive" and topic not in known[path.stem].label:
                known[path.stem].label.append(topic)
    return talks


def _read_wit3(paths: list[Path]) -> Talks:
    talks: Talks = defaultdict(lambda: defaultdict(dict))
    for path in paths:
        lang = wiki_code(path.suffixes[-2][1:])
        try:
            docs = list(ElementTree.parse(path).iter("doc"))
        except (ElementTree.ParseError, ValueError, LookupError) as error:  # the last two are for its encoding
            raise MboeError(f"{path} is not well-formed XML in UTF-8: {error}. Download it again.") from error
        for doc in docs:
            number = (doc.findtext("talkid") or doc.get("docid", "")).strip()
            if not number.isdecimal():
                raise MboeError(f"{path} has a talk without a numeric <talkid>. Use WIT3's files as they are.")
            keywords = {
                word.strip().lower().removesuffix(" issues") for word in doc.findtext("keywords", "").split(",")
            }
            text = "\n".join(" ".join((segment.text or "").split()) for segment in doc.iter("seg"))
            split = "test" if int(number) >= FIRST_TEST_TALK else "train"
            talks[lang][split][number] = Document(number, text, lang, [topic for topic in TOPICS if topic in keywords])
    return talks


def read_ted(folder: Path, lang: str) -> Task:
    pairs = [path for path in sorted([*folder.glob("??-??"), *folder.glob("*/??-??")]) if any(path.glob("*/*/*/*.ted"))]
    wit3 = [path for path in sorted(folder.rglob("*.xml")) if re.search(r"\.\w+-\w+\.[\w-]+\.xml$", path.name)]
    if not pairs and not wit3:
        raise absent(
            "TED data",
            folder,
            "Get TED-CLDC from http://www.clg.ox.ac.uk/tedcldc.html and unpack it, to folders such as "
            "en-de/train/art/positive, or get WIT3's XML files, named like IWSLT17.TED.tst2010.en-de.en.xml.",
        )
    talks = _read_cldc(pairs) if pairs else _read_wit3(wit3)
    say(f"Read {'TED-CLDC' if pairs else 'WIT3'} in {', '.join(sorted(talks))}.")
    trainable = [code for code, splits in talks.items() if splits["train"]]
    if lang not in trainable:
        raise lacks_source(folder, lang, trainable)
    train, dev = list(talks[lang]["train"].values()), list(talks[lang]["dev"].values())
    if not dev:
        train, dev = hold_out(train, max(DEV_SHARE, min(MIN_DEV_TALKS / len(train), 0.2)))
    order = sorted(talks, key=lambda code: (code != lang, code))
    tests = {("test", code): list(talks[code]["test"].values()) for code in order if talks[code]["test"]}
    return Task("ted", lang, train, dev, tests, TOPICS)
