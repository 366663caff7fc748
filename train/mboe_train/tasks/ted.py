"""TED talks with their topics: TED-CLDC, or the WIT3 files that it was made from."""

import re
import shutil
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from mboe_core.errors import MboeError
from mboe_core.languages import wiki_code
from mboe_core.readers.documents import Document
from mboe_core.readers.records import reading
from mboe_core.runtime.progress import say, warn
from mboe_core.saving.files import replacing
from mboe_train.tasks.fetching import EVERY_LANGUAGE
from mboe_train.tasks.task import Task, absent, hold_out, lacks_source

TOPICS = [
    "art", "arts", "biology", "business", "creativity", "culture", "design", "economics", "education",
    "entertainment", "global", "health", "politics", "science", "technology",
]  # fmt: skip
FIRST_TEST_TALK = 1500
# The paper holds out 5%, which is too few talks to stop on when the corpus is small.
DEV_SHARE = 0.05
MIN_DEV_TALKS = 10

REPOSITORY = "IWSLT/ted_talks_iwslt"
ARCHIVE = "data/XML_releases.tgz"
RELEASE = "20160408"
_ZIP = re.compile(r"ted_([a-z][a-z-]*)-([0-9]{8})\.zip")
# The full release's codes that are not read as language tags. Its `zh` is Cantonese, and its `zh-cn` is Mandarin.
# Brazil's Portuguese has far more talks than Portugal's `pt`.
_RELEASE_CODES = {"zh": "zh-yue", "zh-cn": "zh", "pt-br": "pt"}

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


def _topics(keywords: str) -> list[str]:
    words = {word.strip().lower().removesuffix(" issues") for word in keywords.split(",")}
    return [topic for topic in TOPICS if topic in words]


def _split(number: str) -> str:
    return "test" if int(number) >= FIRST_TEST_TALK else "train"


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
            text = "\n".join(" ".join((segment.text or "").split()) for segment in doc.iter("seg"))
            talks[lang][_split(number)][number] = Document(number, text, lang, _topics(doc.findtext("keywords", "")))
    return talks


def _talks_in(path: Path) -> Iterator[tuple[str, str, str]]:
    """The id, keywords and text of each talk in one of the full release's zips."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".xml") and "__MACOSX" not in name]
            for name in names:
                with archive.open(name) as file:
                    for _, talk in ElementTree.iterparse(file):
                        if talk.tag == "file":
                            lines = [line.text or "" for line in talk.iter("seekvideo")]
                            text = talk.findtext("content", "").strip() or "\n".join(lines).strip()
                            yield talk.findtext(".//talkid", "").strip(), talk.findtext(".//keywords", ""), text
                            talk.clear()
    except (ElementTree.ParseError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, LookupError) as error:
        raise MboeError(f"{path} is not a whole zip of well-formed XML: {error}. Download it again.") from error


def _zips_by_language(folder: Path) -> dict[str, Path]:
    """Return the zip to read for each Wikipedia.

    Where several fit, the newest release wins, then a code in `_RELEASE_CODES`, and then the shortest code.
    """
    named = [(match, path) for path in folder.rglob("ted_*.zip") if (match := _ZIP.fullmatch(path.name))]

    def preference(match: re.Match[str]) -> tuple[int, bool, int, str]:
        code, date = match.groups()
        return -int(date), code not in _RELEASE_CODES, len(code), code

    zips: dict[str, Path] = {}
    for match, path in sorted(named, key=lambda pair: preference(pair[0])):
        with suppress(MboeError):  # It is in a language with no Wikipedia.
            zips.setdefault(_RELEASE_CODES.get(match[1]) or wiki_code(match[1]), path)
    return zips


def _read_release(zips: dict[str, Path], source: str, built: Collection[str]) -> Talks:
    """The labels are English's. Of the other languages, only the test talks are kept."""
    if "en" not in zips:
        folder = next(iter(zips.values())).parent
        raise MboeError(f"{folder} has no ted_en-{RELEASE}.zip, which has the talks' labels. Put it there too.")
    labels = {number: _topics(keywords) for number, keywords, _ in _talks_in(zips["en"])}
    talks: Talks = defaultdict(lambda: defaultdict(dict))
    for lang in sorted({source, *built} & set(zips)):
        unusable = 0
        for number, _, text in _talks_in(zips[lang]):
            if not (number.isdecimal() and number in labels and text):
                unusable += 1
            elif lang == source or _split(number) == "test":
                talks[lang][_split(number)][number] = Document(number, text, lang, labels[number])
        if unusable:
            warn(f"Talks in {zips[lang].name} that have no text, id or English original are left out: {unusable:,}.")
    if unbuilt := len(set(zips) - {source, *built}):
        say(f"Languages of the talks that are not built, and so are not scored: {unbuilt:,}.")
    return talks


def fetch_ted(home: Path, _langs: set[str]) -> set[str]:
    """Every language comes at once."""
    from huggingface_hub import hf_hub_download

    say(f"Fetching WIT3's TED talks from {REPOSITORY}: 1.67 GB, under CC BY-NC-ND, so not for commercial use.")
    with tarfile.open(hf_hub_download(REPOSITORY, ARCHIVE, repo_type="dataset"), "r|*") as archive:
        for member in archive:
            match = _ZIP.fullmatch(Path(member.name).name)
            if match and match[2] == RELEASE and member.isfile() and (contents := archive.extractfile(member)):
                with replacing(home / match[0]) as draft, draft.open("wb") as file:
                    shutil.copyfileobj(contents, file)
    return {EVERY_LANGUAGE}


def read_ted(folder: Path, lang: str, built: Collection[str] = ()) -> Task:
    pairs = [path for path in sorted([*folder.glob("??-??"), *folder.glob("*/??-??")]) if any(path.glob("*/*/*/*.ted"))]
    wit3 = [path for path in sorted(folder.rglob("*.xml")) if re.search(r"\.\w+-\w+\.[\w-]+\.xml$", path.name)]
    zips = _zips_by_language(folder)
    if not (pairs or wit3 or zips):
        raise absent(
            "TED data",
            folder,
            "Leave out --dataset to fetch WIT3. Or get TED-CLDC from http://www.clg.ox.ac.uk/tedcldc.html "
            "and unpack it, to folders such as en-de/train/art/positive, or WIT3's files, named like "
            "ted_en-20160408.zip or IWSLT17.TED.tst2010.en-de.en.xml.",
        )
    talks = _read_cldc(pairs) if pairs else _read_release(zips, lang, built) if zips else _read_wit3(wit3)
    say(f"Read {'TED-CLDC' if pairs else 'WIT3'} in {', '.join(sorted(talks))}.")
    trainable = [code for code, splits in talks.items() if splits["train"]]
    if lang not in trainable:
        raise lacks_source(folder, lang, trainable or list(zips))
    train = list(talks[lang]["train"].values())
    dev = list(talks[lang]["dev"].values())
    if not dev:
        train, dev = hold_out(train, max(DEV_SHARE, min(MIN_DEV_TALKS / len(train), 0.2)))
    order = sorted(talks, key=lambda code: (code != lang, code))
    tests = {("test", code): list(talks[code]["test"].values()) for code in order if talks[code]["test"]}
    return Task("ted", lang, train, dev, tests, TOPICS)
