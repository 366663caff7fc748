"""Reading sitelinks beside qwikidata, on gzip that holds 2 GB, made by repeating a sample under new ids.

python -m benchmarks.wikidata SAMPLE.json.bz2 [--all-sitelinks]

A sample's entities are well known, and have dozens of sitelinks each. Most of Wikidata's have none, and it has fewer
sitelinks than entities. So three copies in ten keep about three of their sitelinks, and the others none.
"""

import argparse
import bz2
import gzip
import json
import random
import tempfile
from pathlib import Path

from benchmarks.measuring import MBOE, measure, median_of, peer

SIZE = 2 * 10**9
SHARE_WITH_SITELINKS = 0.3
FURTHER_SITELINKS = 2.5  # the mean of the exponential distribution of those beyond an entity's first
QWIKIDATA = """
import sys
from qwikidata.json_dump import WikidataJsonDump
print(sum(len(entity.get("sitelinks", ())) for entity in WikidataJsonDump(sys.argv[1])))
"""


def write_dump(sample: Path, path: Path, all_sitelinks: bool) -> int:
    """Return the bytes of JSON."""
    entities = json.loads(bz2.decompress(sample.read_bytes()))
    sitelinks = [list((entity.pop("sitelinks", None) or {}).items()) for entity in entities]
    nonempty = [of_entity for of_entity in sitelinks if of_entity]
    # Each entity's other fields, without the id and the braces.
    bodies = [
        json.dumps(entity, separators=(",", ":"))[1:-1].replace(f'"id":"{entity["id"]}",', "", 1) for entity in entities
    ]
    chance = random.Random(0)
    size = count = 0
    with gzip.open(path, "wb", 4) as file:
        while size < SIZE:
            kept = sitelinks[count % len(entities)]
            if not all_sitelinks:
                source = chance.choice(nonempty) if chance.random() < SHARE_WITH_SITELINKS else []
                wanted = 1 + int(chance.expovariate(1 / FURTHER_SITELINKS))
                kept = chance.sample(source, min(wanted, len(source)))
            own_sitelinks = json.dumps(dict(kept), separators=(",", ":"))
            line = f'{{"id":"Q{count + 1}",{bodies[count % len(entities)]},"sitelinks":{own_sitelinks}}}'
            size += file.write((",\n" if count else "[\n").encode() + line.encode())
            count += 1
        file.write(b"\n]\n")
    print(f"{count:,} entities")
    return size


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sample", type=Path)
    parser.add_argument("--all-sitelinks", action="store_true", help="keep every entity's sitelinks")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "entities.json.gz")
        megabytes = write_dump(given.sample, dump, given.all_sitelinks) / 1e6
        theirs = []
        ours = []
        for number in range(3):
            theirs.append(measure(peer("python"), "-c", QWIKIDATA, dump))
            ours.append(measure(*MBOE, "wikidata", dump, "--data", Path(folder, str(number))))
        slow = median_of(theirs)
        fast = median_of(ours)
        print(f"{megabytes:,.0f} MB of JSON, {slow.output.strip()} sitelinks\n{fast.output}")
        print(f"qwikidata {slow}\nmboe {fast}\n{slow.cpu / fast.cpu:.1f} times as fast")
