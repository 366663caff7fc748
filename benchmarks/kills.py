"""Kill builds at random moments, run each again, and compare its tables with those of an unbroken build.

python -m benchmarks.kills MIRROR LANG
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mboe
from benchmarks.measuring import MBOE, measure

BUILDS = 20
TABLES = ("pages", "texts", "links", "mentions", "mention_entity", "interlanguage", "langlinks")


def digest(data: Path, lang: str) -> list[object]:
    kb = mboe.KnowledgeBase(data)
    tables = [kb.sql(f"select count(*), bit_xor(hash(row)) from {table} as row").row(0) for table in TABLES]
    return [*tables, kb.dictionary(lang).detect(kb.sql("from texts order by page_id limit 20")["text"]).rows()]


if __name__ == "__main__":
    mirror, lang = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        command = (*MBOE, "build", lang, "--mirror", mirror, "--data")
        seconds = min(measure(*command, f"{folder}/whole-{count}", "--workers", count).wall for count in (1, 2))
        expected = digest(Path(folder, "whole-1"), lang)
        print("one worker and two agree:", digest(Path(folder, "whole-2"), lang) == expected)
        same = killed = 0
        while killed < BUILDS:
            data = Path(tempfile.mkdtemp(dir=folder))
            with subprocess.Popen([*command, data], stderr=subprocess.DEVNULL) as process:
                time.sleep(random.uniform(0.1, 1) * seconds)
                process.kill()
            if process.returncode:
                measure(*command, data)
                killed = killed + 1
                same = same + (digest(data, lang) == expected)
        print(f"{same} of {killed} killed builds ended with the same tables and detections")
        sys.exit(same != killed)
