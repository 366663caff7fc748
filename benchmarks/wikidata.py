"""Reading sitelinks beside qwikidata, on gzip that holds 2 GB, made by repeating a sample under new ids.

python -m benchmarks.wikidata SAMPLE.json.bz2
"""

import bz2
import gzip
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import MBOE, measure, median_of, peer

SIZE = 2 * 10**9
QWIKIDATA = """
import sys
from qwikidata.json_dump import WikidataJsonDump
print(sum(len(entity.get("sitelinks", ())) for entity in WikidataJsonDump(sys.argv[1])))
"""


def write_dump(sample: Path, path: Path) -> int:
    body = bz2.decompress(sample.read_bytes()).strip()[1:-1].strip()
    copies = SIZE // len(body) + 1
    with gzip.open(path, "wb", 4) as file:
        for copy in range(1, copies + 1):
            renamed = re.sub(rb'(?m)^(\{"type":"item","id":"Q)', rb"\g<1>%d0000" % copy, body)
            file.write((b"[\n" if copy == 1 else b",\n") + renamed)
        file.write(b"\n]\n")
    return copies * len(body)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "entities.json.gz")
        megabytes = write_dump(Path(sys.argv[1]), dump) / 1e6
        theirs = []
        ours = []
        for number in range(3):
            theirs.append(measure(peer("python"), "-c", QWIKIDATA, dump))
            ours.append(measure(*MBOE, "wikidata", dump, "--data", Path(folder, str(number))))
        slow = median_of(theirs)
        fast = median_of(ours)
        print(f"{megabytes:,.0f} MB of JSON, {slow.output.strip()} sitelinks\n{fast.output}")
        print(f"qwikidata {slow}\nmboe {fast}\n{slow.cpu / fast.cpu:.1f} times as fast")
