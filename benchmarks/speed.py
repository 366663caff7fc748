"""Building and detecting, beside wikipedia2vec 2.0.0, in CPU seconds.

python -m benchmarks.speed --mirror DIR fr en
"""

import argparse
import bz2
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import mboe
from benchmarks.measuring import MBOE, measure, median_of, peer
from mboe_core.languages import database_name

PARAGRAPHS = 20_000
PEER_THRESHOLDS = {"min_link_probability": 0.2, "min_commonness": 0.01}


def cpu_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return statistics.median(times)


def single_file(parts: list[Path], path: Path) -> Path:
    """wikipedia2vec takes one XML document, so parts are joined."""
    if len(parts) == 1:
        return parts[0]
    with bz2.open(path, "wb") as file:
        for number, part in enumerate(parts):
            xml = bz2.decompress(part.read_bytes())
            file.write(xml[xml.index(b"<page>") if number else 0 : xml.rindex(b"</mediawiki>")])
        file.write(b"</mediawiki>\n")
    return path


def compare_builds(mirror: Path, lang: str, work: Path) -> None:
    parts = sorted(max((mirror / database_name(lang)).iterdir()).glob("*pages-articles*.xml*.bz2"))
    dump = single_file(parts, work / "dump.xml.bz2")
    tool = peer("wikipedia2vec")
    stages = [
        measure(tool, "build-dump-db", dump, work / "db"),
        measure(tool, "build-dictionary", work / "db", work / "dictionary"),
        measure(tool, "build-mention-db", work / "db", work / "dictionary", work / "mentions"),
    ]
    theirs = sum(stage.cpu for stage in stages)

    def build(name: str, *flags: object):
        return measure(*MBOE, "build", lang, "--mirror", mirror, "--data", work / name, *flags)

    # The first build also fills numba's cache, which happens once for an installation.
    build("data")
    ours = median_of([build(f"again-{number}") for number in range(3)])
    print(f"{lang} build: wikipedia2vec {theirs:.1f} CPU s; mboe {ours}; {theirs / ours.cpu:.1f} times as fast")


def compare_detection(lang: str, work: Path) -> None:
    kb = mboe.KnowledgeBase(work / "data")
    paragraphs = kb.sql(f"""
        from (select unnest(string_split(text, chr(10))) as paragraph from texts)
        where length(paragraph) >= 100 order by hash(paragraph) limit {PARAGRAPHS}
    """)["paragraph"].to_list()
    (work / "paragraphs.json").write_text(json.dumps(paragraphs))
    files = (work / name for name in ("dictionary", "mentions", "paragraphs.json"))
    theirs = json.loads(measure(peer("python"), Path(__file__).with_name("peer_detect.py"), *files).output)

    dictionary = kb.dictionary(lang)
    megabytes = sum(len(text.encode()) for text in paragraphs) / 1e6
    batches = [paragraphs[start : start + 1000] for start in range(0, len(paragraphs), 1000)]
    print(f"{lang} detection: wikipedia2vec {megabytes / theirs['cpu']:.2f} MB/s ({theirs['rows']:,} candidates)")
    for name, thresholds in (("its own", {}), ("wikipedia2vec's", PEER_THRESHOLDS)):

        def candidates(thresholds=thresholds) -> int:
            return sum(len(dictionary.detect(batch, **thresholds)) for batch in batches)

        rows = candidates()
        ours = cpu_seconds(candidates)
        print(
            f"{lang} detection: mboe at {name} thresholds {megabytes / ours:.1f} MB/s ({rows:,} candidates); "
            f"{theirs['cpu'] / ours:.1f} times as fast"
        )
    joined = "\n".join(paragraphs)
    long = [joined[start : start + 1_000_000] for start in range(0, len(joined), 1_000_000)]
    as_long = cpu_seconds(lambda: [len(dictionary.detect([text])) for text in long])
    singly = cpu_seconds(lambda: [len(dictionary.detect([text])) for text in paragraphs], 1)
    print(
        f"{lang} detection: 1 MB documents {megabytes / as_long:.1f} MB/s; "
        f"a call a paragraph {megabytes / singly:.1f} MB/s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("langs", nargs="*", default=["fr"])
    parser.add_argument("--mirror", type=Path, required=True, help="a folder laid out like dumps.wikimedia.org")
    arguments = parser.parse_args()
    for code in arguments.langs:
        with tempfile.TemporaryDirectory() as folder:
            compare_builds(arguments.mirror, code, Path(folder))
            compare_detection(code, Path(folder))
