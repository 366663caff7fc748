"""What a crowded word table costs the wikifier on held-out articles. It replaces the language's fit.

python -m benchmarks.word_table fr --data DIR
"""

import argparse
import math
import time
from pathlib import Path
from unittest.mock import patch

import mboe
from mboe_annotate.wifi import counting

ENGLISH_LINKS = 300_000_000


def compare(lang: str, kb: mboe.KnowledgeBase) -> None:
    links = kb.sql(f"select count(*) from links where lang = '{lang}'").item()
    crowded = round(math.log2(links * 2**counting.MAX_WORD_BITS / ENGLISH_LINKS))
    for name, bits, hashed_links in (
        ("English's slots a link, everything hashed", crowded, links),
        ("English's slots a link, the words beside links apart", crowded, 0),
        ("As it is fitted", counting.MAX_WORD_BITS, counting.MAX_HASHED_LINKS),
    ):
        began = time.process_time()
        with patch.multiple(counting, MAX_WORD_BITS=bits, MAX_HASHED_LINKS=hashed_links):
            scores = mboe.fit("wifi", lang=lang, data=kb, force=True).filter(split="test")
        slots = (kb.path / "annotators" / lang / "wifi" / "words").stat().st_size / 4
        print(f"{name}: {slots / links:.2f} slots a link, {time.process_time() - began:.0f} CPU s")
        print(scores["system", "ambiguous", "ambiguous_accuracy", "f1"].rows(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lang")
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    compare(arguments.lang, mboe.KnowledgeBase(arguments.data))
