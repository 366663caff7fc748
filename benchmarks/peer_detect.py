"""Time wikipedia2vec's detection, in its own environment. Loading and tokenising are not counted."""

import json
import sys
import time
from pathlib import Path

from wikipedia2vec.dictionary import Dictionary
from wikipedia2vec.mention_db import MentionDB
from wikipedia2vec.utils.tokenizer import get_tokenizer

dictionary, mentions, paragraphs = sys.argv[1:]
database = MentionDB.load(mentions, Dictionary.load(dictionary))
texts = json.loads(Path(paragraphs).read_bytes())
tokens = [get_tokenizer("regexp").tokenize(text) for text in texts]
times = []
for _ in range(3):
    began = time.process_time()
    found = sum(len(database.detect_mentions(text, words)) for text, words in zip(texts, tokens, strict=True))
    times.append(time.process_time() - began)
print(json.dumps({"cpu": sorted(times)[1], "rows": found}))
