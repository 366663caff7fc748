"""The memory that one huge document takes, and how many cores a collection keeps busy.

python -m benchmarks.streams document DATA WORK [--command detect] [--format jsonl csv parquet] [--megabytes 60]
python -m benchmarks.streams collection DATA WORK [--command annotate] [--megabytes 60]

The text is the built wiki's own, repeated if need be. A collection is run on one core and then on all, as paragraphs.
"""

import argparse
import filecmp
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.measuring import MBOE, measure


def paragraphs(data: Path, lang: str, size: float) -> Iterator[bytes]:
    for path in cycle(sorted(data.glob(f"tables/texts/lang={lang}/*.parquet"))):
        for batch in pq.ParquetFile(path).iter_batches(100, columns=["text"]):
            for line in "\n".join(batch["text"].to_pylist()).encode().splitlines():
                size -= len(line) + 1
                if size < 0:
                    return
                yield line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["document", "collection"])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--command", default="detect", help="With its flags, such as 'annotate --method esa'.")
    parser.add_argument("--lang", default="en")
    parser.add_argument("--format", nargs="+", default=["jsonl"])
    parser.add_argument("--megabytes", type=float, default=60)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    text = options.work / "text.txt"
    separator = b" " if options.kind == "document" else b"\n"
    text.write_bytes(separator.join(paragraphs(options.data, options.lang, options.megabytes * 1e6)))
    command = (*MBOE, *options.command.split(), text, "--lang", options.lang, "--data", options.data, "--output")
    for suffix in options.format:
        one, every = (options.work / f"{name}.{suffix}" for name in ("one", "every"))
        print(f"{suffix}, every core: {measure(*command, every)}, {every.stat().st_size / 1e6:,.0f} MB of rows")
        if options.kind == "collection":
            print(f"{suffix}, one core: {measure('taskset', '-c', '0', *command, one)}")
            print("The same bytes." if filecmp.cmp(one, every, shallow=False) else "THE FILES DIFFER.")
            one.unlink()
        every.unlink()


if __name__ == "__main__":
    main()
