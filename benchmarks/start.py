"""The start of `annotate` on one sentence, in CPU seconds: the first after an install, and the later ones.

python -m benchmarks.start DATA ja 日本はフランスに勝った。

A later one is set beside a process that only imports the libraries which `annotate` works with.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import MBOE, measure, median_of

LIBRARIES = "numpy, numba, polars, pyarrow, pyarrow.compute, lmdb, regex, msgspec, fasttext, typer, rich.progress"

if __name__ == "__main__":
    data, lang, sentence = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        (text := Path(folder, "text.txt")).write_text(sentence, "utf-8")
        annotate = (*MBOE, "annotate", text, "--lang", lang, "--hub", "en", "--data", data)
        first = measure(*annotate).cpu
        runs = [(measure(*annotate), measure(sys.executable, "-c", f"import {LIBRARIES}")) for _ in range(9)]
    later, imports = (median_of(list(usages)).cpu for usages in zip(*runs, strict=True))
    print(f"first {first:.1f} s, {first / later:.1f} times a later one")
    print(f"later {later:.2f} s, {later / imports:.2f} times the imports, {imports:.2f} s")
