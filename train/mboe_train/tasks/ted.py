"""Download and read TED talks, as a multi-label task of 15 topics.

Three layouts are read, in this order of preference:

- TED-CLDC, the benchmark that the M-BoE paper uses: files such as `en-de/train/art/positive/123.ted`.
- The full release of WIT3, the corpus that TED-CLDC was made from: a zip of XML for each language, such as
  `ted_en-20160408.zip`. This is what `fetch_ted` downloads.
- WIT3's files for the IWSLT evaluations, such as `IWSLT17.TED.tst2010.en-de.en.xml`.

The source language is the one that is trained on. A built language is one whose dictionary is in the data folder.
"""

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
from mboe_core.runtime.progress import inform, warn
from mboe_core.saving.files import replacing
from mboe_train.tasks.fetching import EVERY_LANGUAGE
from mboe_train.tasks.task import Task, hold_out, missing_data_error, missing_source_error

TOPICS = [
    "art", "arts", "biology", "business", "creativity", "culture", "design", "economics", "education",
    "entertainment", "global", "health", "politics", "science", "technology",
]  # fmt: skip
FIRST_TEST_TALK = 1500  # WIT3's talks from this id onwards are the test set
# The paper holds out 5%. In a small corpus that is too few talks for early stopping, so the share is raised to give
# MIN_DEV_TALKS, but not beyond MAX_DEV_SHARE.
DEV_SHARE = 0.05
MIN_DEV_TALKS = 10
MAX_DEV_SHARE = 0.2

REPOSITORY = "IWSLT/ted_talks_iwslt"
ARCHIVE = "data/XML_releases.tgz"
RELEASE = "20160408"
_ZIP = re.compile(r"ted_([a-z][a-z-]*)-([0-9]{8})\.zip")  # the groups are the language and the date
# The full release's codes that need their own mapping to Wikipedia's. Its `zh` is Cantonese, and its `zh-cn` is
# Mandarin. Brazilian Portuguese is preferred because it has far more talks than Portugal's `pt`.
_RELEASE_CODES = {"zh": "zh-yue", "zh-cn": "zh", "pt-br": "pt"}

# talks[language][split][talk id]
Talks = dict[str, dict[str, dict[str, Document]]]


def _strip_language_tags(text: str, code: str) -> str:
    """Return a TED-CLDC text without its language tags and its unknown-word tokens.

    That corpus ends every token in the language's code, as in "house_en", and writes _UNK_ for a word that it saw once.
    """
    suffix = f"_{code}"
    lines = ([token.removesuffix(suffix) for token in line.split()] for line in text.rstrip().splitlines())
    return "\n".join(" ".join(token for token in line if token not in ("", "_UNK_")) for line in lines)


def _read_cldc(pairs: list[Path]) -> Talks:
    """Read TED-CLDC's folders of language pairs, such as `en-de`, whose texts are in the pair's first language.

    A talk has a copy under each topic, in either `positive` or `negative`, and English has copies for each other
    language. Each talk's text is read once, and its labels are the topics under which it is positive.
    """
    talks: Talks = defaultdict(lambda: defaultdict(dict))
    for pair in pairs:
        code = pair.name.partition("-")[0]
        lang = wiki_code(code)
        for path in sorted(pair.glob("*/*/*/*.ted")):
            split, topic, side, _ = path.relative_to(pair).parts
            known = talks[lang][split]
            if path.stem not in known:
                with reading(path) as file:
                    known[path.stem] = Document(path.stem, _strip_language_tags(file.read(), code), lang, label=[])
            if side == "positive" and topic not in known[path.stem].label:
                known[path.stem].label.append(topic)
    return talks


def _topics(keywords: str) -> list[str]:
    """Return the TOPICS among a talk's comma-separated keywords. The keyword "global issues" is the topic "global"."""
    words = {word.strip().lower().removesuffix(" issues") for word in keywords.split(",")}
    return [topic for topic in TOPICS if topic in words]


def _split_of(talk_id: str) -> str:
    """Return the split that a WIT3 talk belongs to."""
    return "test" if int(talk_id) >= FIRST_TEST_TALK else "train"


def _read_iwslt_files(paths: list[Path]) -> Talks:
    """Read WIT3's XML files for IWSLT. Each file's language is the part of its name before `.xml`."""
    talks: Talks = defaultdict(lambda: defaultdict(dict))
    for path in paths:
        lang = wiki_code(path.suffixes[-2][1:])  # "en" in "….en-de.en.xml"
        try:
            docs = list(ElementTree.parse(path).iter("doc"))
        except (ElementTree.ParseError, ValueError, LookupError) as error:  # a bad encoding gives the last two
            raise MboeError(f"{path} is not well-formed XML in UTF-8: {error}. Download it again.") from error
        for doc in docs:
            talk_id = (doc.findtext("talkid") or doc.get("docid", "")).strip()
            if not talk_id.isdecimal():
                raise MboeError(f"{path} has a talk without a numeric <talkid>. Use WIT3's files as they are.")
            text = "\n".join(" ".join((segment.text or "").split()) for segment in doc.iter("seg"))
            talks[lang][_split_of(talk_id)][talk_id] = Document(
                talk_id, text, lang, _topics(doc.findtext("keywords", ""))
            )
    return talks


def _talks_in(path: Path) -> Iterator[tuple[str, str, str]]:
    """Yield the id, the keywords and the text of each talk in one zip of the full release."""
    try:
        with zipfile.ZipFile(path) as archive:
            # A zip that was made on macOS has a metadata file of the same name for each file, under __MACOSX.
            names = [name for name in archive.namelist() if name.endswith(".xml") and "__MACOSX" not in name]
            for name in names:
                with archive.open(name) as file:
                    for _, talk in ElementTree.iterparse(file):
                        if talk.tag == "file":  # the release's element for one talk
                            # The text is the transcript, or else the subtitles' lines.
                            lines = [line.text or "" for line in talk.iter("seekvideo")]
                            text = talk.findtext("content", "").strip() or "\n".join(lines).strip()
                            yield talk.findtext(".//talkid", "").strip(), talk.findtext(".//keywords", ""), text
                            talk.clear()  # to free its memory
    except (ElementTree.ParseError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, LookupError) as error:
        raise MboeError(f"{path} is not a whole zip of well-formed XML: {error}. Download it again.") from error


def _zips_by_language(folder: Path) -> dict[str, Path]:
    """Return the zip of the full release to read for each language, by its Wikipedia code.

    Where several match, the newest release wins, then a code in `_RELEASE_CODES`, and then the shortest code.
    """
    named = [(match, path) for path in folder.rglob("ted_*.zip") if (match := _ZIP.fullmatch(path.name))]

    def preference(match: re.Match[str]) -> tuple[int, bool, int, str]:
        code, date = match.groups()
        return -int(date), code not in _RELEASE_CODES, len(code), code

    zips: dict[str, Path] = {}
    for match, path in sorted(named, key=lambda pair: preference(pair[0])):
        with suppress(MboeError):  # Skip a language that has no Wikipedia.
            zips.setdefault(_RELEASE_CODES.get(match[1]) or wiki_code(match[1]), path)
    return zips


def _read_release(zips: dict[str, Path], source: str, built: Collection[str]) -> Talks:
    """Read the full release: all the talks in the `source` language, and the test talks in the `built` ones.

    Every talk takes its labels from the keywords of its English original.
    """
    if "en" not in zips:
        folder = next(iter(zips.values())).parent
        raise MboeError(f"{folder} has no ted_en-{RELEASE}.zip, which has the talks' labels. Put it there too.")
    labels = {talk_id: _topics(keywords) for talk_id, keywords, _ in _talks_in(zips["en"])}
    talks: Talks = defaultdict(lambda: defaultdict(dict))
    for lang in sorted({source, *built} & set(zips)):
        unusable = 0
        for talk_id, _, text in _talks_in(zips[lang]):
            if not (talk_id.isdecimal() and talk_id in labels and text):
                unusable += 1
            elif lang == source or _split_of(talk_id) == "test":
                talks[lang][_split_of(talk_id)][talk_id] = Document(talk_id, text, lang, labels[talk_id])
        if unusable:
            warn(f"Talks in {zips[lang].name} that have no text, id or English original are left out: {unusable:,}.")
    if unbuilt := len(set(zips) - {source, *built}):
        inform(f"Languages of the talks that are not built, and so are not scored: {unbuilt:,}.")
    return talks


def fetch_ted(task_folder: Path, _langs: set[str]) -> set[str]:
    """Download the full release, and unpack its zips into `task_folder`.

    All languages come in one archive, so `_langs` is ignored, and the result marks every language as fetched.
    """
    from huggingface_hub import hf_hub_download

    inform(f"Fetching WIT3's TED talks from {REPOSITORY}: 1.67 GB, under CC BY-NC-ND, so not for commercial use.")
    # The mode "r|*" reads the archive as a stream, whatever its compression.
    with tarfile.open(hf_hub_download(REPOSITORY, ARCHIVE, repo_type="dataset"), "r|*") as archive:
        for member in archive:
            match = _ZIP.fullmatch(Path(member.name).name)
            if match and match[2] == RELEASE and member.isfile() and (contents := archive.extractfile(member)):
                with replacing(task_folder / match[0]) as draft, draft.open("wb") as file:
                    shutil.copyfileobj(contents, file)
    return {EVERY_LANGUAGE}


def read_ted(folder: Path, lang: str, built: Collection[str] = ()) -> Task:
    """Return the task that trains in `lang` and tests in every language read, from whichever layout the folder has.

    Of the full release, only `lang` and the `built` languages are read.
    """
    # Look for all three layouts: TED-CLDC's folders such as `en-de`, IWSLT's files such as `….en-de.en.xml`, and zips.
    pairs = [path for path in sorted([*folder.glob("??-??"), *folder.glob("*/??-??")]) if any(path.glob("*/*/*/*.ted"))]
    iwslt_files = [path for path in sorted(folder.rglob("*.xml")) if re.search(r"\.\w+-\w+\.[\w-]+\.xml$", path.name)]
    zips = _zips_by_language(folder)
    if not (pairs or iwslt_files or zips):
        raise missing_data_error(
            "TED data",
            folder,
            "Leave out --dataset to fetch WIT3. Or get TED-CLDC from http://www.clg.ox.ac.uk/tedcldc.html "
            "and unpack it, to folders such as en-de/train/art/positive, or WIT3's files, named like "
            "ted_en-20160408.zip or IWSLT17.TED.tst2010.en-de.en.xml.",
        )
    if pairs:
        talks = _read_cldc(pairs)
    elif zips:
        talks = _read_release(zips, lang, built)
    else:
        talks = _read_iwslt_files(iwslt_files)
    inform(f"Read {'TED-CLDC' if pairs else 'WIT3'} in {', '.join(sorted(talks))}.")
    trainable = [code for code, splits in talks.items() if splits["train"]]
    if lang not in trainable:
        # The error suggests other languages. Of the full release, the training talks were read only in `lang`, so there
        # it suggests every language that has a zip.
        raise missing_source_error(folder, lang, trainable or list(zips))
    train = list(talks[lang]["train"].values())
    dev = list(talks[lang]["dev"].values())
    if not dev:  # Only a TED-CLDC folder can have a split of that name.
        dev_share = max(DEV_SHARE, min(MIN_DEV_TALKS / len(train), MAX_DEV_SHARE))
        train, dev = hold_out(train, dev_share)
    order = sorted(talks, key=lambda code: (code != lang, code))  # the source language first
    tests = {("test", code): list(talks[code]["test"].values()) for code in order if talks[code]["test"]}
    return Task("ted", lang, train, dev, tests, labels=TOPICS)
