"""Time wikimapper on a list of titles, in its own environment. Each line of input asks for one more pass."""

import json
import sys
import time
from pathlib import Path

from wikimapper import WikiMapper

mapper = WikiMapper(sys.argv[1])
titles = json.loads(Path(sys.argv[2]).read_bytes())
for _ in sys.stdin:
    began = time.process_time()
    qids = [mapper.title_to_id(title) for title in titles]
    print(json.dumps({"cpu": time.process_time() - began, "qids": qids}), flush=True)
